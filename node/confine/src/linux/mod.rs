//! The node's side of a confined program on Linux.
//!
//! The node starts itself again as a [`supervisor`], inside bubblewrap on the `namespaces` tier,
//! and talks to it over a [`control`] socket. Secrets and the prompt thus touch no argument list
//! and no file, and when the socket closes, for whatever reason, the supervisor ends the run.

mod attached;
mod caller;
mod control;
mod emulation;
mod files;
mod limits;
mod loopback;
mod namespaces;
mod neighbours;
mod notify;
mod refusals;
mod segments;
mod shared_memory;
mod supervisor;
mod syscalls;
mod terminals;
mod unix_sockets;
mod watch;

use std::{os::fd::OwnedFd, pin::pin, process::Stdio, time::Duration};

use futures_util::future::{Either, OptionFuture, join, maybe_done, select};
use tokio::{net::UnixStream, process::Command, sync::mpsc, task::JoinSet, time::timeout};

use super::{
    Ending, Invocation, LoopbackServer, Observed, Output, Policy, Streams, Tier,
    servers::{self, Neighbour, Servers},
};
use crate::{Error, Result, os};
use attached::Signals;
use control::{Descriptors, Plan};
use namespaces::Namespaces;

pub use supervisor::supervise;

/// How long to go on reading a program's output while servers that it left hold the pipes open.
const LAST_OUTPUT: Duration = Duration::from_millis(20);

/// The ports on which something listens on this host.
pub fn listening_ports() -> Vec<u16> {
    neighbours::listening_here().iter().map(std::net::SocketAddr::port).collect()
}

/// Runs the program to its end. Each report is in `observed` as soon as it has come, so the
/// caller has it even if this future is dropped or the supervisor is killed.
pub async fn run(
    tier: Tier,
    policy: &Policy,
    invocation: Invocation,
    gateway: impl LoopbackServer,
    output: &mut Output,
    observed: &mut Observed,
) -> Result<Ending> {
    let is_attached = matches!(invocation.streams, Streams::Attached);
    let mut pipes = invocation.program.named_descriptors();
    pipes.retain(|number| is_attached && os::was_inherited(*number));
    let plan = Plan {
        tier,
        pipes,
        invocation,
        limits: policy.limits,
        gateway_port: gateway.port(),
        node_namespaces: Namespaces::of_this_process(),
    };

    let (mut control, supervisors_end) = UnixStream::pair()?;
    let mut command = supervisor_command(&plan, policy, supervisors_end)?;
    let sidecars = &plan.invocation.sidecars;
    let (neighbour, requests) =
        sidecars.may_leave_servers.then(Neighbour::new).transpose()?.unzip();
    let forwards =
        Some(&sidecars.forwards).filter(|all| tier == Tier::Namespaces && !all.is_empty());
    let forwarder = forwards.cloned().map(neighbours::for_forwards).transpose()?;
    let neighbours =
        sidecars.neighbours.iter().chain(&forwarder).map(|neighbour| neighbour.0.try_clone());
    let (attached, streams) = is_attached.then(attached::Streams::open).transpose()?.unzip();
    let descriptors =
        Descriptors { streams, requests, neighbours: neighbours.collect::<Result<_, _>>()? };
    let signals = attached.as_ref().map(attached::Streams::signals).transpose()?;
    let mut supervisor = os::spawn(&mut command).map_err(Error::SupervisorNotStarted)?;
    drop(command);
    let mut stdout = supervisor.process.stdout.take();
    let mut stderr = supervisor.process.stderr.take();

    let mut reading = Box::pin(maybe_done(join(
        output.stdout.drain(stdout.as_mut()),
        output.stderr.drain(stderr.as_mut()),
    )));
    let ending = while_reading(
        converse(&mut control, &plan, descriptors, signals, gateway, observed),
        &mut reading,
    )
    .await;

    if let Some(neighbour) = neighbour.filter(|_| observed.has_left_servers) {
        let _still_open = timeout(LAST_OUTPUT, reading).await;
        let mut readers = JoinSet::new();
        readers.spawn(servers::discard(stdout));
        readers.spawn(servers::discard(stderr));
        observed.servers = Some(Servers {
            child: supervisor,
            is_wrapped: tier == Tier::Namespaces,
            _control: control,
            _readers: readers,
            neighbour,
        });
        return ending;
    }

    // This tells a supervisor that is still alive to end the run.
    drop(control);
    while_reading(supervisor.process.wait(), &mut reading).await?;
    // A run that killed its supervisor may have left processes that hold the pipes open.
    while ending.is_err() && os::kill_strays() > 0 {
        tokio::task::yield_now().await;
    }
    reading.await;
    if let Some(attached) = attached {
        observed.lost_output = attached.finish(output).await?;
    }
    ending
}

/// Waits for `work`, and meanwhile keeps the program's pipes from filling.
async fn while_reading<T>(
    work: impl Future<Output = T>,
    reading: &mut (impl Future<Output = ()> + Unpin),
) -> T {
    match select(pin!(work), reading).await {
        Either::Left((value, _reading)) => value,
        Either::Right(((), work)) => work.await,
    }
}

/// The command owns `control`. It must be dropped once the supervisor has started, or the node
/// would never see that socket close.
fn supervisor_command(plan: &Plan, policy: &Policy, control: UnixStream) -> Result<Command> {
    let control = control.into_std()?;
    control.set_nonblocking(false)?;

    let mut command = match plan.tier {
        Tier::Namespaces => namespaces::bubblewrap(&policy.supervisor, &plan.invocation)?,
        Tier::Landlock | Tier::Ordinary => Command::new(&policy.supervisor),
    };
    os::keep_open(command.as_std_mut(), &plan.pipes);
    command.arg("supervise").env_clear().current_dir("/");
    command.stdin(OwnedFd::from(control)).stdout(Stdio::piped()).stderr(Stdio::piped());
    Ok(command)
}

/// Sends the plan, and serves the gateway until the supervisor reports how the program ended.
async fn converse(
    control: &mut UnixStream,
    plan: &Plan,
    descriptors: Descriptors,
    signals: Option<Signals>,
    gateway: impl LoopbackServer,
    observed: &mut Observed,
) -> Result<Ending> {
    control::send_plan(control, plan, descriptors).await?;
    let inner_listener = match plan.tier {
        Tier::Namespaces => Some(control::receive_listener(control).await?),
        Tier::Landlock | Tier::Ordinary => None,
    };

    let (reports, orders) = control.split();
    if signals.is_some() {
        // A signal sent together with the plan would be read as a part of the plan.
        reports.readable().await?;
    }
    let (stopped, stops) = mpsc::channel(1);
    tokio::select! {
        ending = control::receive_reports(reports, observed, stopped) => ending,
        Some(never) = OptionFuture::from(signals.map(|signals| signals.forward(orders, stops))) => match never {},
        error = gateway.serve(inner_listener) => Err(Error::GatewayFailed(error)),
    }
}
