//! Runs a program in a Job Object, which ends its processes together and confines nothing else.

use std::{fs, io, os::windows::io::OwnedHandle, process::Stdio};

use tokio::{
    io::AsyncWriteExt,
    process::{ChildStdin, Command},
};

use super::{
    Ending, Enforced, Invocation, LoopbackServer, Observed, Output, Policy, Streams, Tier,
};
use crate::{Error, Result, os};

/// Nothing is denied here, so no denial needs them.
pub fn listening_ports() -> Vec<u16> {
    Vec::new()
}

/// Always fails: on Windows the node starts each program itself.
pub fn supervise() -> Result<()> {
    Err(Error::NeedsLinux)
}

/// Runs the program to its end. What is enforced is in `observed` before the program can act.
pub async fn run(
    tier: Tier,
    policy: &Policy,
    invocation: Invocation,
    gateway: impl LoopbackServer,
    output: &mut Output,
    observed: &mut Observed,
) -> Result<Ending> {
    if tier != Tier::Ordinary {
        return Err(Error::NeedsLinux);
    }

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
    let is_attached = matches!(invocation.streams, Streams::Attached);
    let mut child = os::spawn_run(&mut command, policy.limits, is_attached)
        .map_err(|cause| invocation.program.not_started(cause))?;
    // The command holds the pipe's writing end, and reading would never finish while that is open.
    drop(command);

    let stdin = child.process.stdin.take();
    let stdout = tokio::fs::File::from_std(fs::File::from(OwnedHandle::from(stdout)));
    let stderr = child.process.stderr.take();

    // This owns the child, so that what it left behind ends with it and lets go of the pipes.
    let ending = async move {
        tokio::select! {
            status = child.process.wait() => {
                Ok(Ending::Exited(status?.code().expect("on Windows every process has an exit code")))
            }
            error = gateway.serve(None) => Err(Error::GatewayFailed(error)),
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
