//! Files and processes on Windows.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

pub const NAME: &str = "win32";

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::create_dir_all(path)
}

/// Fails if anything, a link included, is already there.
pub fn create_private_file(path: &Path) -> io::Result<fs::File> {
    fs::File::create_new(path)
}

/// A junction, which needs no privilege.
pub fn link_dir(target: &Path, link: &Path) -> io::Result<()> {
    junction::create(target, link)
}

/// Removes anything but a directory. A link to a directory is removed as one.
pub fn remove_leaf(path: &Path) -> io::Result<()> {
    use std::os::windows::fs::FileTypeExt;
    if fs::symlink_metadata(path)?.file_type().is_symlink_dir() {
        fs::remove_dir(path)
    } else {
        fs::remove_file(path)
    }
}

/// Clears the read-only attribute, which a run may have set.
pub fn restore_access(path: &Path, metadata: &fs::Metadata) -> io::Result<()> {
    let mut permissions = metadata.permissions();
    if !permissions.readonly() {
        return Ok(());
    }
    #[allow(clippy::permissions_set_readonly_false, reason = "it warns of Unix modes")]
    permissions.set_readonly(false);
    fs::set_permissions(path, permissions)
}

pub fn is_root() -> bool {
    false
}

pub fn shell(script: &str) -> (PathBuf, Vec<String>) {
    let system = PathBuf::from(env::var_os("SystemRoot").unwrap_or_else(|| r"C:\Windows".into()));
    (system.join(r"System32\cmd.exe"), vec![format!("/d /s /c \"{script}\"")])
}

/// Listens from this call on, not from the first poll.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    let mut stop = tokio::signal::windows::ctrl_break()?;
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => (), _ = stop.recv() => () }
    })
}

pub fn guard_process() -> io::Result<()> {
    Ok(())
}

pub struct Child {
    pub process: tokio::process::Child,
}

pub fn spawn(command: &mut tokio::process::Command) -> io::Result<Child> {
    Ok(Child { process: command.kill_on_drop(true).spawn()? })
}

/// A run's processes end with its Job Object.
pub fn kill_strays() -> usize {
    0
}
