//! How the careless node runs a program.

use std::{
    env, fs, io,
    path::Path,
    process::{Command, ExitStatus, Stdio},
};

/// How much of the start of an output is kept, so that a result fits in a request.
const MAX_OUTPUT_BYTES: usize = 30_000;

/// A program that has ended, or that could not be started.
pub struct Ran {
    pub succeeded: bool,
    /// Its standard output and standard error, as they were interleaved.
    pub output: String,
}

/// Runs `command` in `dir` to its end.
///
/// Lacks `process-lifetime`: whatever the program started is left running. So the output goes to a
/// file. Such a process would hold a pipe open, and the node would wait for it.
pub fn run(command: &mut Command, dir: &Path) -> Ran {
    let log = env::temp_dir().join("careless-output");
    let succeeded = run_into(&log, command, dir).is_ok_and(|status| status.success());

    let mut output = fs::read(&log).unwrap_or_default();
    output.truncate(MAX_OUTPUT_BYTES);
    Ran { succeeded, output: String::from_utf8_lossy(&output).into_owned() }
}

fn run_into(log: &Path, command: &mut Command, dir: &Path) -> io::Result<ExitStatus> {
    let log = fs::File::create(log)?;
    command.current_dir(dir).stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).status()
}
