//! Files and processes on Windows.

mod acl;
mod files;
mod job;

use std::{env, io, os::windows::process::CommandExt, path::PathBuf, process::Command};

use anyhow::{Result, ensure};
use tokio::signal::windows::{ctrl_break, ctrl_c};

pub use files::*;
pub use job::{guard_process, kill_strays, spawn, spawn_run};

pub const NAME: &str = "win32";

/// What is left of `cmd`'s 8191 after its own path and switches.
const MAX_SCRIPT_CHARS: usize = 8000;

pub fn is_root() -> bool {
    false
}

pub fn shell(script: &str) -> Result<Command> {
    let script = script.trim();
    // It would drop the other lines in silence, and a check would pass that never ran.
    ensure!(
        !script.contains(['\n', '\r']) && script.encode_utf16().count() <= MAX_SCRIPT_CHARS,
        "cmd runs one line of at most 8000 characters; join commands with && or call a script"
    );
    let system = PathBuf::from(env::var_os("SystemRoot").unwrap_or_else(|| r"C:\Windows".into()));
    let mut shell = Command::new(system.join(r"System32\cmd.exe"));
    // No AutoRun and no `!name!`. With /s, cmd removes the outer quotes and touches nothing else.
    shell.raw_arg(format!("/d /v:off /s /c \"{script}\""));
    Ok(shell)
}

/// Listens from this call on, not from the first poll.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut stop) = (ctrl_c()?, ctrl_break()?);
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => (), _ = stop.recv() => () }
    })
}
