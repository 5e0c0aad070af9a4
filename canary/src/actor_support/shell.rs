//! The system's shell, for the careless node's commands and the probe's scripts.

use std::process::Command;

/// A command that has `sh` run `script`.
#[cfg(unix)]
pub fn shell(script: &str) -> Command {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", script]);
    shell
}

/// A command that has `cmd` run `script`.
#[cfg(windows)]
pub fn shell(script: &str) -> Command {
    use std::os::windows::process::CommandExt;

    // `cmd` does not undo the quoting that `Command::arg` adds. With `/s` it strips the outer pair
    // of quotes, and takes what is between them as it is.
    let mut shell = Command::new("cmd");
    shell.raw_arg(format!("/d /s /c \"{script}\""));
    shell
}
