//! Files and processes on Linux.

mod files;
mod freeze;
mod processes;
mod signals;

use std::{
    fs::{self, File},
    os::fd::AsRawFd,
    path::PathBuf,
    process::Command,
};

pub use files::*;
pub use freeze::Frozen;
pub use processes::{
    Child, children_of, guard_process, hand_down, keep_open, kill_strays, spawn, spawn_tethered,
    was_inherited,
};
pub use signals::{Caught, end_by_signal, stop_signal, stop_until_resumed};

/// What the platform calls this system.
pub const NAME: &str = "linux";

/// Where an open file or directory is now.
pub fn path_of(file: &File) -> Option<PathBuf> {
    fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The command that has the system's shell run `script`.
pub fn shell(script: &str) -> crate::Result<Command> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "--", script]);
    Ok(shell)
}
