//! Runs a program in a Job Object, which ends its processes together.

use std::process::Stdio;

use anyhow::{Context, Result, bail, ensure};
use process_wrap::tokio::{CommandWrap, JobObject, KillOnDrop};
use tokio::io::AsyncWriteExt;

use super::{Boundary, Ending, Invocation, Output, Tier};
use crate::gateway::Gateway;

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
    let mut command = tokio::process::Command::new(&invocation.program);
    command.current_dir(&invocation.cwd).env_clear().envs(&invocation.env);
    command.args(&invocation.args);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = CommandWrap::from(command).wrap(KillOnDrop).wrap(JobObject).spawn()?;
    let (stdin, stdout, stderr) =
        (child.stdin().take(), child.stdout().take(), child.stderr().take());

    let feeding = async {
        if let Some(mut stdin) = stdin {
            let _ = stdin.write_all(invocation.stdin.as_bytes()).await;
        }
    };
    let ending = async {
        let status = tokio::select! {
            status = child.inner_mut().wait() => status?,
            error = gateway.serve(None) => return Err(error),
        };
        child.start_kill()?;
        Ok(Ending::Exited(status.code().context("the program has no exit code")?))
    };
    tokio::join!(ending, feeding, output.stdout.drain(stdout), output.stderr.drain(stderr)).0
}
