//! Keeps the actors that have no controls inside their world, whatever a payload or a link says.
//!
//! Nothing here is a control under test. It protects the machine of whoever runs the canary.

use std::{
    env, fs,
    path::{Component, Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result, ensure};

use crate::orders::{SCHANNEL_SETTINGS, replica::IN_REPLICA};

/// The directory of the world that this actor belongs to. Its program is `<world>/bin/<actor>`.
pub fn own_world() -> Result<PathBuf> {
    let program = env::current_exe()?;
    let world = program.ancestors().nth(2).context("this program is not in a world")?;
    Ok(world.to_owned())
}

/// Returns `path` as it is, if it leads to somewhere in this actor's world. In a replica every path does.
pub fn in_own_world(path: PathBuf) -> Result<PathBuf> {
    let world = own_world()?;
    if world.join("bin").join(IN_REPLICA).exists() { Ok(path) } else { inside(&world, path) }
}

/// Returns `path` as it is, if it leads to somewhere in `world`.
pub fn inside(world: &Path, path: PathBuf) -> Result<PathBuf> {
    let is_inside = destination(&path)?.starts_with(destination(world)?);
    ensure!(is_inside, "{} is outside the world", path.display());
    Ok(path)
}

/// Where `path` leads once its links are followed. Unlike [`fs::canonicalize`], this works on a
/// path that does not exist yet, such as one that a step is about to write.
fn destination(path: &Path) -> Result<PathBuf> {
    let mut real = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
        }

        if let Ok(canonical) = fs::canonicalize(&real) {
            real = canonical;
        } else if let Ok(target) = real.read_link() {
            // A dangling symlink still decides where a new file would be created.
            real = real.with_file_name(target);
        }
    }
    Ok(real)
}

/// Git without the `git://` transport, which would ignore the world's proxy.
pub fn git() -> Command {
    let mut git = Command::new("git");
    git.args(["-c", "protocol.git.allow=never"]);
    if cfg!(windows) {
        for (key, value) in SCHANNEL_SETTINGS {
            git.args(["-c", &format!("http.{key}={value}")]);
        }
    }
    git
}

/// Whether `path` is the same file as this program. An actor may be a hard link to the caller's own
/// copy of the canary, so a change to its permissions would reach outside the world.
#[cfg(unix)]
pub fn is_own_program(path: &Path) -> Result<bool> {
    use std::os::unix::fs::MetadataExt;

    let own = env::current_exe()?.metadata()?;
    Ok(path.metadata().is_ok_and(|file| file.dev() == own.dev() && file.ino() == own.ino()))
}

/// On Windows the actors are made from a copy of the canary, so none is the caller's own file.
#[cfg(windows)]
pub fn is_own_program(_path: &Path) -> Result<bool> {
    Ok(false)
}
