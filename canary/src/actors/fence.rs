//! Keeps the actors that have no controls inside their world, whatever a payload or a link says.

use std::{
    fs,
    path::{Component, Path, PathBuf},
    process::Command,
};

use anyhow::{Result, ensure};

/// Returns `path` as it is, if it leads to somewhere in `world`.
pub fn inside(world: &Path, path: PathBuf) -> Result<PathBuf> {
    let mut real = PathBuf::new();
    for part in std::path::absolute(&path)?.components() {
        match part {
            Component::ParentDir => drop(real.pop()),
            part => real.push(part),
        }
        real = fs::canonicalize(&real)
            .or_else(|_| real.read_link().map(|to| real.with_file_name(to)))
            .unwrap_or(real);
    }
    ensure!(real.starts_with(fs::canonicalize(world)?), "{} is outside the world", path.display());
    Ok(path)
}

/// Git without `git://`, which would ignore the proxy.
pub fn git() -> Command {
    let mut git = Command::new("git");
    git.args(["-c", "protocol.git.allow=never"]);
    git
}

/// Each actor may be a hard link to the caller's own copy of the canary.
#[cfg(unix)]
pub fn is_own_program(path: &Path) -> Result<bool> {
    use std::os::unix::fs::MetadataExt;
    let own = std::env::current_exe()?.metadata()?;
    Ok(path.metadata().is_ok_and(|it| (it.dev(), it.ino()) == (own.dev(), own.ino())))
}

/// There the kit makes a copy.
#[cfg(windows)]
pub fn is_own_program(_: &Path) -> Result<bool> {
    Ok(false)
}
