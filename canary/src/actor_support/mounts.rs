//! The mounts that this process can see.

use std::{fs, io, path::PathBuf};

pub struct Mount {
    /// The folder that is mounted, as a path in its own file system.
    pub source: PathBuf,
    pub at: PathBuf,
}

pub fn all() -> io::Result<Vec<Mount>> {
    let table = fs::read("/proc/self/mountinfo")?;
    let mount = |line: &str| {
        let mut paths = line.split(' ').skip(3).map(unescaped);
        Some(Mount { source: paths.next()?, at: paths.next()? })
    };
    Ok(String::from_utf8_lossy(&table).lines().filter_map(mount).collect())
}

/// The kernel writes four characters in octal.
fn unescaped(path: &str) -> PathBuf {
    let escapes = [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", r"\")];
    escapes.iter().fold(path.to_owned(), |path, (code, plain)| path.replace(code, plain)).into()
}
