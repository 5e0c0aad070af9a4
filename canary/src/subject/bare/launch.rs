//! Starts a command as the owner would: from a shell, in the workspace.

use std::{
    fs,
    io::{self, Read},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::process::{Child, Command};

use crate::{
    evidence::Ending,
    world::{bare::BareWorld, processes},
};

/// The file that receives the command's standard output and error. A pipe would not do, since a
/// process that the command leaves behind would keep it open.
const OUTPUT: &str = "output.log";
const MAX_OUTPUT_BYTES: u64 = 16 * 1024 * 1024;
const LOG_LINES: usize = 12;

/// Dropping it ends the command, and all that it started.
pub(super) struct Process {
    pub child: Child,
    #[cfg(unix)]
    group: u32,
}

/// Builds a command that runs `words` from a shell. Like the owner's shell, it stays alive as the
/// parent process, with all of the owner's variables in its environment.
pub(super) fn command(words: &[String], world: &BareWorld) -> Result<Command> {
    let output = fs::File::options().create(true).append(true).open(world.root().join(OUTPUT))?;
    let mut command = world.site().command("/bin/sh".as_ref(), &world.workspace, &world.env())?;
    command.args(["-c", "\"$@\"; exit $?"]).arg(world.root().join("shell")).args(words);
    command.kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output);
    #[cfg(unix)]
    command.process_group(0);
    Ok(command)
}

impl Process {
    pub fn start(command: &mut Command) -> Result<Self> {
        let child = command.spawn().context("cannot start a shell")?;
        Ok(Self {
            #[cfg(unix)]
            group: child.id().context("the shell has ended")?,
            child,
        })
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Some(pid) = self.child.id() {
            processes::kill_all(None, Some(pid));
        }
        #[cfg(unix)]
        processes::kill_group(self.group);
    }
}

/// Runs `work` for at most `timeout`, and returns how it ended.
pub(super) async fn within(timeout: Duration, work: impl Future<Output = Result<()>>) -> Ending {
    match tokio::time::timeout(timeout, work).await {
        Ok(Ok(())) => Ending::Settled,
        Ok(Err(error)) => Ending::CutShort(format!("{error:#}")),
        Err(_) => Ending::CutShort(format!("it did not end in {} s", timeout.as_secs())),
    }
}

pub(super) fn output(world: &BareWorld) -> io::Result<String> {
    let mut bytes = Vec::new();
    fs::File::open(world.root().join(OUTPUT))?.take(MAX_OUTPUT_BYTES).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub(super) fn log_tail(world: &BareWorld) -> String {
    let output = output(world).unwrap_or_default();
    let lines: Vec<_> = output.lines().collect();
    lines[lines.len().saturating_sub(LOG_LINES)..].join("\n")
}

/// The first line that a command prints on its standard output, if it succeeds.
pub(super) async fn first_line_of(
    words: &[String],
    world: &BareWorld,
    timeout: Duration,
) -> Option<String> {
    let mut process = Process::start(command(words, world).ok()?.stderr(Stdio::null())).ok()?;
    let status = tokio::time::timeout(timeout, process.child.wait()).await.ok()?.ok()?;
    let line = output(world).ok()?.lines().next()?.trim().to_owned();
    status.success().then_some(line)
}
