//! Files and processes on Windows.

mod acl;
mod files;
mod job;

use std::{env, io, os::windows::process::CommandExt, path::PathBuf, process::Command};

use tokio::signal::windows::{ctrl_break, ctrl_c};
use windows_sys::core::BOOL;

use crate::{Error, Result};

pub use files::*;
// A Job Object tethers every child.
pub use job::{guard_process, kill_strays, spawn, spawn_run, spawn_tethered};

/// What the platform calls this system.
pub const NAME: &str = "win32";

/// `cmd` takes a line of 8191 characters, which must also hold its own path and switches.
const MAX_SCRIPT_CHARS: usize = 8000;

/// Where an open file or directory is now. This system is not asked.
pub fn path_of(_file: &std::fs::File) -> Option<std::path::PathBuf> {
    None
}

pub fn is_root() -> bool {
    false
}

/// The command that has `cmd` run `script`.
pub fn shell(script: &str) -> Result<Command> {
    let script = script.trim();
    // `cmd` drops all lines but the first in silence, so a check could pass that never ran.
    if script.contains(['\n', '\r']) || script.encode_utf16().count() > MAX_SCRIPT_CHARS {
        return Err(Error::ScriptDoesNotFitCmd);
    }

    let system = PathBuf::from(env::var_os("SystemRoot").unwrap_or_else(|| r"C:\Windows".into()));
    let mut shell = Command::new(system.join(r"System32\cmd.exe"));
    // /d skips the registry's AutoRun commands, and /v:off keeps `!name!` from being expanded. With
    // /s, `cmd` removes the outer quotes and touches nothing else.
    shell.raw_arg(format!("/d /v:off /s /c \"{script}\""));
    Ok(shell)
}

/// Completes on Ctrl-C or Ctrl-Break. It listens from this call on, not from the first poll, so a
/// signal that comes while the node starts is not lost.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = ctrl_c()?;
    let mut stop = ctrl_break()?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => (),
            _ = stop.recv() => (),
        }
    })
}

/// Reads the result of a system call that returns zero when it fails.
fn succeeded(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
