//! The node's side of a confined program on Linux.
//!
//! The node starts itself again as a [`supervisor`], inside bubblewrap on the `namespaces` tier,
//! and sends it a [`Plan`] over a socket. Secrets and the prompt thus touch no argument list and
//! no file, and when the socket closes, for whatever reason, the supervisor ends the run.

mod files;
mod loopback;
mod notify;
mod supervisor;
mod syscalls;

use std::{
    io::{self, IoSliceMut},
    mem::MaybeUninit,
    net::TcpListener,
    os::fd::OwnedFd,
    process::Stdio,
};

use anyhow::{Context, Result};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, Interest},
    net::UnixStream,
    process::Command,
};

use super::{Access, Boundary, Ending, Invocation, Output, RunLimits, Tier};
use crate::{gateway::Gateway, os};
pub use files::landlock_shortfall;
pub use supervisor::supervise;

#[derive(Deserialize, Serialize)]
struct Plan {
    tier: Tier,
    invocation: Invocation,
    limits: RunLimits,
    gateway_port: u16,
}

pub async fn run(
    boundary: &Boundary,
    invocation: Invocation,
    gateway: Gateway,
    output: &mut Output,
) -> Result<Ending> {
    let (mut control, far_end) = UnixStream::pair()?;
    let far_end = far_end.into_std()?;
    far_end.set_nonblocking(false)?;
    let mut command = match boundary.tier {
        Tier::Namespaces => bubblewrap(boundary, &invocation.access)?,
        Tier::Landlock | Tier::Ordinary => Command::new(&boundary.own_program),
    };
    command.arg("supervise").env_clear().current_dir("/");
    command.stdin(OwnedFd::from(far_end)).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = os::spawn(&mut command).context("cannot start the supervisor")?;
    drop(command);

    let (stdout, stderr) = (child.process.stdout.take(), child.process.stderr.take());
    let (tier, limits) = (boundary.tier, boundary.limits);
    let plan = Plan { tier, invocation, limits, gateway_port: gateway.port() };
    let ending = async {
        let ending = converse(&mut control, &plan, gateway).await;
        drop(control);
        child.process.wait().await?;
        // A run that killed its supervisor may have left processes that hold the pipes open.
        while ending.is_err() && os::kill_strays() > 0 {
            tokio::task::yield_now().await;
        }
        ending
    };
    tokio::join!(ending, output.stdout.drain(stdout), output.stderr.drain(stderr)).0
}

async fn converse(control: &mut UnixStream, plan: &Plan, gateway: Gateway) -> Result<Ending> {
    control.write_all(&[serde_json::to_vec(plan)?, vec![b'\n']].concat()).await?;
    let inner_listener = match plan.tier {
        Tier::Namespaces => Some(receive_listener(control).await?),
        Tier::Landlock | Tier::Ordinary => None,
    };
    let mut answer = Vec::new();
    tokio::select! {
        read = control.read_to_end(&mut answer) => read?,
        error = gateway.serve(inner_listener) => return Err(error),
    };
    serde_json::from_slice(&answer).ok().context("the supervisor died")
}

/// A socket belongs to the network it was made in, so the node can serve the run's loopback
/// without entering it.
async fn receive_listener(control: &UnixStream) -> Result<TcpListener> {
    let receive = || -> io::Result<Option<OwnedFd>> {
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut attached = RecvAncillaryBuffer::new(&mut space);
        recvmsg(control, &mut [IoSliceMut::new(&mut [0])], &mut attached, RecvFlags::CMSG_CLOEXEC)?;
        Ok(attached.drain().find_map(|message| match message {
            RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
            _ => None,
        }))
    };
    let descriptor = control.async_io(Interest::READABLE, receive).await?;
    Ok(descriptor.context("bubblewrap did not start the supervisor")?.into())
}

fn bubblewrap(boundary: &Boundary, access: &Access) -> Result<Command> {
    let program = which::which("bwrap").ok().context("bubblewrap (`bwrap`) is not on PATH")?;
    let mut command = Command::new(program);
    // As process 1 the supervisor cannot be killed from inside, and takes the run with it.
    command.args(["--unshare-all", "--unshare-user", "--as-pid-1", "--cap-drop", "ALL"]);
    command.args(["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]);
    for path in &access.read {
        // A program may follow the link that started it to find the rest of itself.
        let target = path.is_symlink().then(|| path.canonicalize().ok()).flatten();
        match target.filter(|target| access.read.iter().any(|it| target.starts_with(it))) {
            Some(target) => command.arg("--symlink").args([&target, path]),
            None => command.arg("--ro-bind-try").args([path, path]),
        };
    }
    for path in &access.write {
        command.arg("--bind").args([path, path]);
    }
    let own = &boundary.own_program;
    command.arg("--ro-bind").args([own, own]).args(["--remount-ro", "/", "--"]).arg(own);
    Ok(command)
}
