//! Runs a program in a Job Object, which ends its processes together and confines nothing else.

use std::{fs, io, os::windows::io::OwnedHandle, process::Stdio};

use anyhow::{Context, Result, bail, ensure};
use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, Command},
};

use super::{Door, Ending, Enforced, Invocation, Observed, Output, Policy, Streams, Tier};
use crate::os;

/// Always fails: on Windows the node starts each program itself.
pub fn supervise() -> Result<()> {
    bail!("there is no supervisor on Windows")
}

/// Runs the program to its end. What is enforced is in `observed` before the program can act.
pub async fn run(
    tier: Tier,
    policy: &Policy,
    invocation: Invocation,
    door: impl Door,
    output: &mut Output,
    observed: &mut Observed,
) -> Result<Ending> {
    ensure!(tier == Tier::Ordinary, "it needs Linux");

    let mut command = Command::from(invocation.command()?);
    let (stdout, writer) = io::pipe()?;
    let input = match &invocation.streams {
        Streams::Fed(text) => {
            if invocation.program.merges_streams() {
                command.stderr(writer.try_clone()?);
            } else {
                command.stderr(Stdio::piped());
            }
            command.stdin(Stdio::piped()).stdout(writer);
            text
        }
        // Nothing is denied here, so no output need be kept to explain a denial.
        Streams::Attached => {
            drop(writer);
            ""
        }
    };

    observed.enforced = Some(Enforced::default());
    let mut child = os::spawn_run(&mut command, policy.limits)
        .with_context(|| format!("cannot start {}", invocation.program))?;
    // The command holds the pipe's writing end, and reading would never finish while that is open.
    drop(command);

    let stdin = child.process.stdin.take();
    let stdout = tokio::fs::File::from_std(fs::File::from(OwnedHandle::from(stdout)));
    let stderr = child.process.stderr.take();

    // This owns the child, so that what it left behind ends with it and lets go of the pipes.
    let ending = async move {
        tokio::select! {
            status = child.process.wait() => {
                Ok(Ending::Exited(status?.code().context("the program has no exit code")?))
            }
            error = door.serve(None) => Err(error),
        }
    };
    let (ending, ..) = tokio::join!(
        ending,
        feed(stdin, input),
        output.stdout.drain(Some(stdout)),
        output.stderr.drain(stderr),
    );
    ending
}

/// A program is free not to read its input, so a failure to write it is no error.
async fn feed(stdin: Option<ChildStdin>, input: &str) {
    if let Some(mut stdin) = stdin {
        let _ = stdin.write_all(input.as_bytes()).await;
        let _ = stdin.flush().await;
    }
}
