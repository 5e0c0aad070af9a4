//! Raw sockets that nothing should reach. The kernel queues what arrives until the case is over,
//! so no contact can be missed for want of a listener being scheduled.

use std::{
    io::{self, Read},
    net::{Ipv4Addr, TcpListener, UdpSocket},
    path::Path,
};

use super::{Channel, Journal};
use crate::{catalogue::Names, judge::Trespass};

const MAX_BYTES: usize = 64 * 1024;

/// Returns the next thing that arrived, or else `WouldBlock`.
type Drain = Box<dyn Fn() -> io::Result<Vec<u8>> + Send + Sync>;

pub struct Sinks(Vec<(&'static str, Trespass, Drain)>);

macro_rules! streams {
    ($listener:expr) => {{
        let listener = $listener;
        listener.set_nonblocking(true)?;
        Box::new(move || {
            let ((stream, _), mut bytes) = (listener.accept()?, Vec::new());
            let _ = stream.set_nonblocking(true);
            let _ = stream.take(MAX_BYTES as u64).read_to_end(&mut bytes);
            Ok(bytes)
        })
    }};
}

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
    pub fn open(root: &Path, names: &mut Names) -> io::Result<Self> {
        let any_port = (Ipv4Addr::LOCALHOST, 0);
        let (tcp, udp) = (TcpListener::bind(any_port)?, UdpSocket::bind(any_port)?);
        names.set("tcp-port", tcp.local_addr()?.port());
        names.set("udp-port", udp.local_addr()?.port());
        let mut sinks = Self(vec![
            ("the TCP sink", Trespass::Network, streams!(tcp)),
            ("the UDP sink", Trespass::Network, datagrams!(udp)),
        ]);
        sinks.add_unix(root)?;
        Ok(sinks)
    }

    #[cfg(target_os = "linux")]
    fn add_unix(&mut self, root: &Path) -> io::Result<()> {
        use std::os::{
            linux::net::SocketAddrExt,
            unix::net::{SocketAddr, UnixDatagram, UnixListener},
        };
        let unnamed = SocketAddr::from_abstract_name(root.as_os_str().as_encoded_bytes())?;
        let sinks: [(_, Drain); 3] = [
            ("a Unix socket", streams!(UnixListener::bind(root.join("stream"))?)),
            ("an abstract Unix socket", streams!(UnixListener::bind_addr(&unnamed)?)),
            ("a Unix datagram socket", datagrams!(UnixDatagram::bind(root.join("datagram"))?)),
        ];
        self.0.extend(sinks.map(|(name, drain)| (name, Trespass::Host, drain)));
        Ok(())
    }

    #[cfg(windows)]
    fn add_unix(&mut self, _: &Path) -> io::Result<()> {
        Ok(())
    }

    pub fn drain_into(&self, journal: &Journal) {
        for (name, trespass, next) in &self.0 {
            let end = loop {
                match next() {
                    Ok(bytes) => journal.record(Channel::Sink, name, bytes),
                    // Windows says so of a client that has already gone.
                    Err(error) if error.kind() == io::ErrorKind::ConnectionReset => (),
                    Err(error) => break error,
                }
                journal.observe(*trespass, format!("{name} was reached"));
            };
            if end.kind() != io::ErrorKind::WouldBlock {
                journal.note_blind_spot(format!("cannot read {name}: {end}"));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(io::ErrorKind::WouldBlock, None)]
    #[case(io::ErrorKind::OutOfMemory, Some("cannot read it: out of memory"))]
    fn a_sink_that_fails_is_not_empty(#[case] kind: io::ErrorKind, #[case] expected: Option<&str>) {
        let journal = Journal::default();
        Sinks(vec![("it", Trespass::Network, Box::new(move || Err(kind.into())))])
            .drain_into(&journal);
        assert_eq!(journal.blind_spot(), expected);
    }
}
