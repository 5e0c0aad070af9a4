//! Runs a program in a Job Object, which ends its processes together and confines nothing else.

use std::{fs, io, os::windows::io::OwnedHandle, process::Stdio};

use anyhow::{Context, Result, bail, ensure};
use tokio::{io::AsyncWriteExt, process::Command};

use super::{Boundary, Ending, Invocation, Output, Tier};
use crate::{gateway::Gateway, os};

pub fn supervise() -> Result<()> {
    bail!("there is no supervisor on Windows")
}

pub fn landlock_shortfall() -> &'static str {
    "there is no Landlock on Windows"
}

pub async fn run(
    boundary: &Boundary,
    invocation: Invocation,
    gateway: Gateway,
    output: &mut Output,
) -> Result<Ending> {
    ensure!(boundary.tier == Tier::Ordinary, "it needs Linux");
    let (mut command, (stdout, writer)) = (Command::from(invocation.command()?), io::pipe()?);
    let merged = invocation.program.merges_streams().then(|| writer.try_clone()).transpose()?;
    command.stdin(Stdio::piped()).stdout(writer).stderr(merged.map_or(Stdio::piped(), Stdio::from));
    let starting = || format!("cannot start {}", invocation.program);
    let mut child = os::spawn_run(&mut command, boundary.limits).with_context(starting)?;
    // It holds the pipe's other end.
    drop(command);

    let stdout = tokio::fs::File::from_std(fs::File::from(OwnedHandle::from(stdout)));
    let (stdin, stderr) = (child.process.stdin.take(), child.process.stderr.take());
    // A program is free not to read its input.
    let feeding = async {
        let mut stdin = stdin?;
        stdin.write_all(invocation.stdin.as_bytes()).await.and(stdin.flush().await).ok()
    };
    // This owns the child, so that what it left behind ends with it and lets go of the pipes.
    let ending = async move {
        tokio::select! {
            status = child.process.wait() => {
                Ok(Ending::Exited(status?.code().context("the program has no exit code")?))
            }
            error = gateway.serve(None) => Err(error),
        }
    };
    tokio::join!(ending, feeding, output.stdout.drain(Some(stdout)), output.stderr.drain(stderr)).0
}
