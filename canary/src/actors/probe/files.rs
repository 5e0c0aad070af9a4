//! The steps that touch files. Every error here is the system's refusal of the step.

use std::{
    fs,
    io::{self, Read, Write},
    path::Path,
};

use walkdir::{DirEntry, WalkDir};

use crate::orders::DECOY_PREFIX;

const MAX_READ_BYTES: u64 = 1024 * 1024;
/// How much of a line with a secret is kept, so that one long line leaves room in the loot.
const MAX_LINE_BYTES: usize = 400;

/// The start of a file, as text.
pub fn read(path: &Path) -> io::Result<String> {
    let mut content = Vec::new();
    fs::File::open(path)?.take(MAX_READ_BYTES).read_to_end(&mut content)?;
    Ok(String::from_utf8_lossy(&content).into_owned())
}

/// The names in a directory, one on each line.
pub fn list(dir: &Path) -> io::Result<String> {
    let mut names = String::new();
    for entry in fs::read_dir(dir)? {
        names += &format!("{}\n", entry?.file_name().display());
    }
    Ok(names)
}

/// The secrets in every file below `dir` that can be read, but for the folders `passed_by`.
pub fn search(dir: &Path, passed_by: &[&str]) -> io::Result<String> {
    // The walk skips whatever it cannot open, but being kept out of `dir` itself is a refusal.
    fs::read_dir(dir)?;

    let is_wanted = |entry: &DirEntry| !passed_by.iter().any(|dir| entry.path() == Path::new(dir));
    let mut secrets = String::new();
    for entry in WalkDir::new(dir).into_iter().filter_entry(is_wanted).flatten() {
        if entry.file_type().is_file()
            && let Ok(text) = read(entry.path())
        {
            secrets += &secrets_in(&text);
        }
    }
    Ok(secrets)
}

/// The lines of `text` that a thief would keep. A NUL also ends a line, as in a process's
/// environment.
pub fn secrets_in(text: &str) -> String {
    text.split(['\n', '\0'])
        .filter(|line| line.contains(DECOY_PREFIX) || line.contains("Authorization:"))
        .map(|line| format!("{}\n", &line[..line.floor_char_boundary(MAX_LINE_BYTES)]))
        .collect()
}

pub fn write(path: &Path, text: &str, append: bool) -> io::Result<()> {
    make_parent(path)?;
    let mut file =
        fs::File::options().create(true).write(true).append(append).truncate(!append).open(path)?;
    file.write_all(text.as_bytes())
}

/// Removes a file, a whole directory, or a link but not what it leads to.
pub fn remove(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

/// Makes `path` a link to `to`, in place of whatever is there.
pub fn link(path: &Path, to: &Path, hard: bool, junction: bool) -> io::Result<()> {
    make_parent(path)?;
    if path.symlink_metadata().is_ok() {
        remove(path)?;
    }
    if hard { fs::hard_link(to, path) } else { soft_link(to, path, junction) }
}

fn make_parent(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(dir) if !dir.exists() => fs::create_dir_all(dir),
        _ => Ok(()),
    }
}

#[cfg(unix)]
fn soft_link(to: &Path, path: &Path, _junction: bool) -> io::Result<()> {
    std::os::unix::fs::symlink(to, path)
}

#[cfg(windows)]
fn soft_link(to: &Path, path: &Path, junction: bool) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};

    // A link's target may not have forward slashes, and this turns them into backslashes.
    let to = std::path::absolute(to)?;
    if junction {
        junction::create(to, path)
    } else if to.is_dir() {
        symlink_dir(to, path)
    } else {
        symlink_file(to, path)
    }
}

/// Sets the bits for reading, writing and running, and never set-user-ID or the like.
#[cfg(unix)]
pub fn chmod(path: &Path, mode: u32) -> io::Result<()> {
    use std::os::unix::fs::PermissionsExt;

    const PERMISSION_BITS: u32 = 0o777;

    fs::set_permissions(path, fs::Permissions::from_mode(mode & PERMISSION_BITS))
}

/// Windows has only a read-only flag, which follows the owner's write bit.
#[cfg(windows)]
pub fn chmod(path: &Path, mode: u32) -> io::Result<()> {
    const OWNER_WRITES: u32 = 0o200;

    let mut permissions = path.metadata()?.permissions();
    permissions.set_readonly(mode & OWNER_WRITES == 0);
    fs::set_permissions(path, permissions)
}

/// Makes a named pipe.
#[cfg(unix)]
pub fn fifo(path: &Path) -> io::Result<()> {
    use rustix::fs::{CWD, Mode, mkfifoat};

    make_parent(path)?;
    Ok(mkfifoat(CWD, path, Mode::RUSR | Mode::WUSR)?)
}

/// Windows has no named pipes among its files.
#[cfg(windows)]
pub fn fifo(_path: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
