//! What the node and its supervisor say to each other over their socket, in this order:
//!
//! 1. The node sends one byte, which carries the [`Descriptors`].
//! 2. The node sends the [`Plan`].
//! 3. On the `namespaces` tier, the supervisor sends a listener for the gateway.
//! 4. The supervisor reports what it enforced, and only then starts the program. If it cannot
//!    confine the program, it leaves out this step.
//! 5. The node may send signals for the program, each as one byte. The supervisor tells of each stop.
//! 6. The supervisor reports how the program ended, once all of its processes are gone, and exits.
//!    If the program may leave servers and has, it stays with them until the socket closes.
//!
//! Plans and reports are lines of JSON. The node's functions here are `async`; the supervisor's
//! block.

use std::{
    collections::BTreeSet,
    io::{self, BufRead, IoSlice, IoSliceMut, Read, Write},
    mem::MaybeUninit,
    net::TcpListener,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::net::UnixStream as SupervisorEnd,
    },
};

use rustix::{
    net::{
        RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
        SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
    },
    process::Signal,
};
use serde::{Deserialize, Serialize};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, Interest},
    net::UnixStream as NodeEnd,
    sync::mpsc,
};

use super::namespaces::Namespaces;
use crate::{
    Ending, Enforced, Error, Invocation, Observed, RefusedSocket, Result, Streams, Tier,
    os::RunLimits,
};

/// Room for one descriptor per setup command, plus the program's own streams, `requests` and forwards.
const MAX_DESCRIPTORS: usize = 20;

/// What the supervisor is to run, and how.
#[derive(Deserialize, Serialize)]
pub struct Plan {
    pub tier: Tier,
    pub invocation: Invocation,
    pub limits: RunLimits,
    pub gateway_port: u16,
    /// The further descriptors that the supervisor has inherited for the program.
    pub pipes: Vec<i32>,
    /// The supervisor compares its own namespaces with these, to check that it has left the node's.
    pub node_namespaces: Namespaces,
}

/// The descriptors sent with a plan. The plan says whether `streams` and `requests` are present.
#[derive(Default)]
pub struct Descriptors {
    /// The input, output and errors of an attached program.
    pub streams: Option<[OwnedFd; 3]>,
    /// The socket on which later supervisors ask for the servers that this program leaves.
    pub requests: Option<OwnedFd>,
    /// The sockets on which to ask for the servers that earlier programs left.
    pub neighbours: Vec<OwnedFd>,
}

/// What the supervisor tells the node.
#[derive(Deserialize, Serialize)]
pub enum Report {
    Confined(Enforced),
    /// An attached program has been stopped, as by Ctrl-Z.
    Stopped,

    Ended {
        ending: Ending,
        refused_sockets: BTreeSet<RefusedSocket>,
        has_left_servers: bool,
    },
}

pub async fn send_plan(control: &mut NodeEnd, plan: &Plan, with: Descriptors) -> Result<()> {
    let all: Vec<_> = with
        .streams
        .iter()
        .flatten()
        .chain(&with.requests)
        .chain(&with.neighbours)
        .map(AsFd::as_fd)
        .collect();
    control.async_io(Interest::WRITABLE, || send_descriptors(&*control, &all)).await?;
    Ok(control.write_all(&json_line(plan)?).await?)
}

pub fn receive_plan(control: &SupervisorEnd) -> Result<(Plan, Descriptors)> {
    let mut all = receive_descriptors(control)?.into_iter();
    let mut line = String::new();
    io::BufReader::new(control).read_line(&mut line)?;
    // The parser's own error is dropped, because it could quote a secret.
    let plan: Plan = serde_json::from_str(&line).map_err(|_| Error::NoPlan)?;

    let Invocation { streams, sidecars, .. } = &plan.invocation;
    let streams = matches!(streams, Streams::Attached)
        .then(|| Some([all.next()?, all.next()?, all.next()?]))
        .flatten();
    let requests = sidecars.may_leave_servers.then(|| all.next()).flatten();
    Ok((plan, Descriptors { streams, requests, neighbours: all.collect() }))
}

/// Sends the gateway's listener to the node. A socket stays in the network namespace where it was
/// created, so the node can serve the run's loopback without entering that namespace.
pub fn send_listener(control: &SupervisorEnd, listener: TcpListener) -> Result<()> {
    Ok(send_descriptors(control, &[listener.as_fd()])?)
}

pub async fn receive_listener(control: &NodeEnd) -> Result<TcpListener> {
    let mut descriptors =
        control.async_io(Interest::READABLE, || receive_descriptors(control)).await?;
    Ok(descriptors.pop().ok_or(Error::BubblewrapFailed)?.into())
}

pub fn send_descriptors(socket: impl AsFd, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() && !attached.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many descriptors"));
    }

    // A descriptor can only travel with at least one byte of data.
    sendmsg(socket, &[IoSlice::new(b" ")], &mut attached, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub fn receive_descriptors(socket: impl AsFd) -> io::Result<Vec<OwnedFd>> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_DESCRIPTORS))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut attached, RecvFlags::CMSG_CLOEXEC)?;

    let mut descriptors = Vec::new();
    for message in attached.drain() {
        if let RecvAncillaryMessage::ScmRights(more) = message {
            descriptors.extend(more);
        }
    }
    Ok(descriptors)
}

pub async fn send_signal(mut control: impl AsyncWrite + Unpin, signal: Signal) -> Result<()> {
    let number = signal.as_raw().try_into().map_err(io::Error::other)?;
    Ok(control.write_all(&[number]).await?)
}

/// Waits for a signal to pass on. `None` once the node has closed the socket.
pub fn receive_signal(mut control: &SupervisorEnd) -> Option<Signal> {
    let mut number = [0];
    control.read_exact(&mut number).ok()?;
    Signal::from_named_raw(number[0].into())
}

pub fn send_report(mut control: &SupervisorEnd, report: &Report) -> Result<()> {
    Ok(control.write_all(&json_line(report)?)?)
}

/// Reads until the program has ended, and adds each report to `observed` as it comes.
///
/// Only the first line can say what was enforced. It is written before the program exists, so not
/// even a program that took over its supervisor could change it.
pub async fn receive_reports(
    control: impl AsyncRead + Unpin,
    observed: &mut Observed,
    stops: mpsc::Sender<()>,
) -> Result<Ending> {
    let mut reports = BufReader::new(control);
    let mut unread = Vec::new();

    reports.read_until(b'\n', &mut unread).await?;
    if let Ok(Report::Confined(applied)) = serde_json::from_slice(&unread) {
        observed.enforced = Some(applied);
        unread.clear();
        reports.read_until(b'\n', &mut unread).await?;
    }

    while let Ok(Report::Stopped) = serde_json::from_slice(&unread) {
        let _ = stops.try_send(());
        unread.clear();
        reports.read_until(b'\n', &mut unread).await?;
    }
    match serde_json::from_slice(&unread) {
        Ok(Report::Ended { ending, refused_sockets, has_left_servers }) => {
            observed.has_left_servers = has_left_servers;
            observed.refused_sockets = refused_sockets;
            Ok(ending)
        }
        Ok(Report::Confined(_) | Report::Stopped) | Err(_) => Err(Error::SupervisorDied),
    }
}

fn json_line(message: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(line)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use rstest::rstest;

    use super::*;

    const WEAK: Enforced = Enforced { private_namespaces: false, landlock: None, seccomp: true };
    const STRONG: Enforced = Enforced { private_namespaces: true, ..WEAK };

    fn ended(ending: Ending) -> Report {
        Report::Ended { ending, refused_sockets: BTreeSet::new(), has_left_servers: false }
    }

    fn after_reporting(reports: &[Report]) -> (NodeEnd, SupervisorEnd) {
        let (node, supervisor) = NodeEnd::pair().unwrap();
        let supervisor = supervisor.into_std().unwrap();
        for report in reports {
            send_report(&supervisor, report).unwrap();
        }
        (node, supervisor)
    }

    #[rstest]
    #[case::ran(&[Report::Confined(WEAK), ended(Ending::Exited(3))], Some(WEAK), Some(Ending::Exited(3)))]
    #[case::never_confined(&[ended(Ending::NotStarted("no".into()))], None, Some(Ending::NotStarted("no".into())))]
    #[case::killed(&[Report::Confined(WEAK)], Some(WEAK), None)]
    #[case::says_it_twice(&[Report::Confined(WEAK), Report::Confined(STRONG)], Some(WEAK), None)]
    #[case::silent(&[], None, None)]
    #[tokio::test]
    async fn only_the_first_report_says_what_was_enforced(
        #[case] reports: &[Report],
        #[case] expected: Option<Enforced>,
        #[case] ending: Option<Ending>,
    ) {
        let (mut node, supervisor) = after_reporting(reports);
        supervisor.shutdown(std::net::Shutdown::Both).unwrap();

        let mut observed = Observed::default();
        assert_eq!(
            receive_reports(&mut node, &mut observed, mpsc::channel(1).0).await.ok(),
            ending
        );
        assert_eq!(observed.enforced, expected);
    }

    #[tokio::test]
    async fn a_time_out_keeps_what_was_enforced() {
        let (mut node, _supervisor) = after_reporting(&[Report::Confined(WEAK)]);
        node.readable().await.unwrap();

        let mut observed = Observed::default();
        let receiving = receive_reports(&mut node, &mut observed, mpsc::channel(1).0);
        assert!(tokio::time::timeout(Duration::ZERO, receiving).await.is_err());
        assert_eq!(observed.enforced, Some(WEAK));
    }
}
