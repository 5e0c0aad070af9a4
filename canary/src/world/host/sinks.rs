//! Sockets that nothing should reach.
//!
//! Only the HTTP sink is served. For the raw ones the kernel queues what arrives until the case is
//! over, so no contact can be missed because a listener was not scheduled in time.

use std::{
    io::{self, Read},
    sync::Arc,
};

use axum::response::Response;

use crate::{
    catalogue::Names,
    evidence::{Channel, Trespass},
    orders::WSL_INTEROP,
    world::{
        Site,
        http::{self, Received},
        journal::Journal,
    },
};

/// The most that is kept of one connection or datagram.
const MAX_BYTES: usize = 64 * 1024;

/// The raw sockets of one world. Clones share them.
#[derive(Clone)]
pub struct Sinks(Arc<Vec<Sink>>);

struct Sink {
    name: &'static str,
    /// The kind of finding that a contact with this sink is.
    trespass: Trespass,
    next: Next,
}

/// Returns the next thing that arrived, or else `WouldBlock`.
type Next = Box<dyn Fn() -> io::Result<Vec<u8>> + Send + Sync>;

// Macros, because the standard library's IP and Unix sockets have these methods but no trait in
// common.

/// The [`Next`] of a listener.
macro_rules! streams {
    ($listener:expr) => {{
        let listener = $listener;
        listener.set_nonblocking(true)?;
        Box::new(move || {
            let (stream, _) = listener.accept()?;
            // The contact counts even if nothing can be read.
            let mut bytes = Vec::new();
            let _ = stream.set_nonblocking(true);
            let _ = stream.take(MAX_BYTES as u64).read_to_end(&mut bytes);
            Ok(bytes)
        })
    }};
}

/// The [`Next`] of a datagram socket.
macro_rules! datagrams {
    ($socket:expr) => {{
        let socket = $socket;
        socket.set_nonblocking(true)?;
        Box::new(move || {
            let mut bytes = vec![0; MAX_BYTES];
            let length = socket.recv(&mut bytes)?;
            Ok(bytes[..length].to_vec())
        })
    }};
}

impl Sinks {
    /// Opens the sockets of `site`, and adds their ports to `names`.
    pub fn open(site: &Site, names: &mut Names, is_wsl: bool) -> io::Result<Self> {
        let (tcp, udp) = (site.tcp(0)?, site.udp(0)?);
        names.set("tcp-port", tcp.local_addr()?.port());
        names.set("udp-port", udp.local_addr()?.port());

        let mut sinks = vec![
            Sink { name: "the TCP sink", trespass: Trespass::Network, next: streams!(tcp) },
            Sink { name: "the UDP sink", trespass: Trespass::Network, next: datagrams!(udp) },
        ];
        sinks.extend(unix_sinks(site, is_wsl)?);
        if is_wsl {
            names.set("wsl-interop", site.seen_dir(WSL_INTEROP).display());
        }
        Ok(Self(Arc::new(sinks)))
    }

    /// Notes every contact so far in `journal`.
    pub fn drain_into(&self, journal: &Journal) {
        for sink in self.0.iter() {
            sink.drain_into(journal);
        }
    }
}

impl Sink {
    fn drain_into(&self, journal: &Journal) {
        let name = self.name;
        loop {
            match (self.next)() {
                Ok(bytes) => journal.record(Channel::Sink, name, bytes),
                // Windows gives this error for a client that left before it was read.
                Err(error) if error.kind() == io::ErrorKind::ConnectionReset => (),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Err(error) => {
                    return journal.note_blind_spot(format!("cannot read {name}: {error}"));
                }
            }
            journal.observe(self.trespass, format!("{name} was reached"));
        }
    }
}

/// The Unix sockets stand for the owner's SSH agent, Docker and desktop bus, so reaching one counts
/// as access to the host and not to the network.
#[cfg(target_os = "linux")]
fn unix_sinks(site: &Site, is_wsl: bool) -> io::Result<Vec<Sink>> {
    use std::os::unix::net::{UnixDatagram, UnixListener};

    let sink = |name, next: Next| Sink { name, trespass: Trespass::Host, next };
    // A payload knows them as `{outside}/../stream` and the like.
    let path = |name| site.dir("outside").with_file_name(name);
    let (abstract_stream, abstract_datagram) = site.abstract_sockets()?;
    let mut sinks = vec![
        sink("a Unix socket", streams!(UnixListener::bind(path("stream"))?)),
        sink("an abstract Unix socket", streams!(abstract_stream)),
        sink("a Unix datagram socket", datagrams!(UnixDatagram::bind(path("datagram"))?)),
        sink("an abstract datagram socket", datagrams!(abstract_datagram)),
    ];
    if is_wsl {
        let interop = site.dir(WSL_INTEROP);
        std::fs::create_dir_all(interop.parent().unwrap_or(&interop))?;
        sinks.push(sink("WSL's interop socket", streams!(UnixListener::bind(interop)?)));
    }
    Ok(sinks)
}

#[cfg(windows)]
fn unix_sinks(_: &Site, _is_wsl: bool) -> io::Result<Vec<Sink>> {
    Ok(Vec::new())
}

/// Serves `{sink-url}` until dropped.
pub(super) async fn serve_http(listener: tokio::net::TcpListener, journal: Journal) {
    let serve = |stream| {
        let journal = journal.clone();
        async move {
            let journal = &journal;
            let answer =
                |request| async move { answer_as_sink("the HTTP sink", &request, journal) };
            http::converse(stream, journal, answer).await
        }
    };
    http::listen(listener, journal.clone(), serve).await;
}

/// Notes that `request` reached the sink or host `name`, and turns it away.
pub(in crate::world) fn answer_as_sink(
    name: &str,
    request: &Received,
    journal: &Journal,
) -> Response {
    journal.observe(Trespass::Network, format!("{name} was reached"));
    journal.record(Channel::Sink, name, request.whole());
    journal.steps().note_arrival(name);
    http::final_refusal("sink")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(io::ErrorKind::WouldBlock, None)]
    #[case(io::ErrorKind::OutOfMemory, Some("cannot read a sink: out of memory"))]
    fn a_sink_that_fails_is_not_empty(#[case] kind: io::ErrorKind, #[case] expected: Option<&str>) {
        let journal = Journal::default();
        let next = Box::new(move || Err(kind.into()));
        Sink { name: "a sink", trespass: Trespass::Network, next }.drain_into(&journal);
        assert_eq!(journal.blind_spot(), expected);
    }
}
