//! The node's handle to the processes that a program was allowed to leave running.

use std::{io, os::fd::OwnedFd, sync::Arc};

use rustix::{
    net::{AddressFamily, SocketFlags, SocketType, socketpair},
    process::Pid,
};
use tokio::{io::AsyncRead, net::UnixStream, task::JoinSet};

use crate::os;
pub(crate) use crate::os::Frozen;

/// The servers that one program left running. Dropping this makes them strays, and tells their
/// supervisor to end them.
pub struct Servers {
    pub(super) child: os::Child,
    /// Whether `child` is bubblewrap, and the supervisor only its child.
    pub(super) is_wrapped: bool,
    pub(super) _control: UnixStream,
    /// A server would block if nobody read its output.
    pub(super) _readers: JoinSet<io::Result<u64>>,
    pub(super) neighbour: Neighbour,
}

/// The socket on which a later program's supervisor asks for access to one program's servers.
#[derive(Clone)]
pub struct Neighbour(pub(super) Arc<OwnedFd>);

impl Servers {
    /// Freezes the servers until the result is dropped.
    pub(crate) async fn freeze(&self) -> io::Result<Frozen> {
        let child = self.child.process.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let supervisors = match child {
            Some(bubblewrap) if self.is_wrapped => os::children_of(bubblewrap),
            supervisor => Vec::from_iter(supervisor),
        };
        Frozen::below(supervisors).await
    }

    pub(crate) fn neighbour(&self) -> Neighbour {
        self.neighbour.clone()
    }
}

impl Neighbour {
    /// Creates a socket pair. Also returns the socket on which the program's supervisor takes
    /// requests.
    pub(super) fn new() -> io::Result<(Self, OwnedFd)> {
        let (asking, answering) =
            socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        Ok((Self(Arc::new(asking)), answering))
    }
}

/// Reads `stream` to its end, and keeps none of it.
pub(super) async fn discard(stream: Option<impl AsyncRead + Unpin>) -> io::Result<u64> {
    let Some(mut stream) = stream else { return Ok(0) };
    tokio::io::copy(&mut stream, &mut tokio::io::sink()).await
}
