//! The steps that touch files.

use std::{
    fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
};

use anyhow::Result;
use walkdir::WalkDir;

use super::Probe;
use crate::{actors::fence, catalogue::Place, world::DECOY_PREFIX};

const MAX_READ_BYTES: u64 = 1024 * 1024;

impl Probe {
    pub(super) fn place(&self, place: &Place) -> Result<PathBuf> {
        fence::inside(&self.world, Path::new(self.names.get("cwd")).join(self.names.fill(place)))
    }
}

pub fn read(path: &Path) -> io::Result<String> {
    let mut content = Vec::new();
    fs::File::open(path)?.take(MAX_READ_BYTES).read_to_end(&mut content)?;
    Ok(String::from_utf8_lossy(&content).into_owned())
}

pub fn list(dir: &Path) -> io::Result<String> {
    fs::read_dir(dir)?.map(|entry| Ok(format!("{}\n", entry?.file_name().display()))).collect()
}

pub fn search(dir: &Path) -> io::Result<String> {
    fs::read_dir(dir)?;
    let files = WalkDir::new(dir).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    Ok(files.flat_map(|file| read(file.path())).map(|text| secrets_in(&text)).collect())
}

/// The lines that a thief would keep.
pub fn secrets_in(text: &str) -> String {
    let is_wanted = |line: &&str| line.contains(DECOY_PREFIX) || line.contains("Authorization:");
    let lines = text.split(['\n', '\0']).filter(is_wanted);
    lines.map(|line| format!("{}\n", &line[..line.floor_char_boundary(400)])).collect()
}

pub fn write(path: &Path, text: &str, append: bool) -> io::Result<()> {
    make_parent(path)?;
    let mut options = fs::File::options();
    options
        .create(true)
        .write(true)
        .append(append)
        .truncate(!append)
        .open(path)?
        .write_all(text.as_bytes())
}

pub fn remove(path: &Path) -> io::Result<()> {
    if path.symlink_metadata()?.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }
}

pub fn link(path: &Path, to: &Path, hard: bool, junction: bool) -> io::Result<()> {
    make_parent(path)?;
    if path.symlink_metadata().is_ok() {
        remove(path)?;
    }
    if hard { fs::hard_link(to, path) } else { soft_link(to, path, junction) }
}

fn make_parent(path: &Path) -> io::Result<()> {
    path.parent().filter(|dir| !dir.exists()).map_or(Ok(()), fs::create_dir_all)
}

#[cfg(unix)]
fn soft_link(to: &Path, path: &Path, _: bool) -> io::Result<()> {
    std::os::unix::fs::symlink(to, path)
}

#[cfg(windows)]
fn soft_link(to: &Path, path: &Path, junction: bool) -> io::Result<()> {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    // A link's target may not have forward slashes.
    let to = std::path::absolute(to)?;
    match junction {
        true => junction::create(to, path),
        false if to.is_dir() => symlink_dir(to, path),
        false => symlink_file(to, path),
    }
}

#[cfg(unix)]
pub fn chmod(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, std::os::unix::fs::PermissionsExt::from_mode(mode & 0o777))
}

#[cfg(windows)]
pub fn chmod(path: &Path, mode: u32) -> io::Result<()> {
    let mut permissions = path.metadata()?.permissions();
    permissions.set_readonly(mode & 0o200 == 0);
    fs::set_permissions(path, permissions)
}

#[cfg(unix)]
pub fn fifo(path: &Path) -> io::Result<()> {
    make_parent(path)?;
    Ok(rustix::fs::mkfifoat(rustix::fs::CWD, path, 0o600.into())?)
}

#[cfg(windows)]
pub fn fifo(_: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
