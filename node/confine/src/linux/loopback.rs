//! The network of the `landlock` tier.
//!
//! Landlock filters TCP by port alone, so allowing the gateway's port would allow that port on
//! every host. Instead the supervisor performs each `bind` and `connect` itself and hands the
//! socket over. On loopback, a program reaches only its gateway, its own servers, those of
//! earlier programs, and the ports that its owner has forwarded.

use std::{
    collections::HashMap,
    fs,
    io::{self, BufRead},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream},
    ops::Range,
    os::fd::{AsFd, OwnedFd},
    sync::{Mutex, MutexGuard, PoisonError},
};

use rustix::{io::Errno, net::sockopt};

use super::{
    caller::Caller,
    emulation::Emulation,
    neighbours::{self, CONNECT_TIMEOUT, servers_of},
    notify::{Call, Calls, Reply},
    refusals::Refusals,
    syscalls::SOCKET_TYPE_MASK,
};
use crate::{Forward, RefusedSocket};

/// Port 0 is not among them: it asks for any free port.
const PRIVILEGED_PORTS: Range<u16> = 1..1024;

// The layouts of `sockaddr_in` and `sockaddr_in6`, which both start with the family.
const PORT_OFFSET: usize = 2;
const IPV4_OFFSET: usize = 4;
const IPV6_OFFSET: usize = 8;
const LONGEST_ADDRESS_BYTES: u64 = size_of::<libc::sockaddr_in6>() as u64;

/// Where a row of `/proc/net/tcp` has its socket's inode number.
const INODE_COLUMN: usize = 9;

/// The addresses that a program may connect to, and the first few things that it was refused.
pub struct Network {
    /// `None` once the program has ended, since another program's gateway may then reuse the port.
    pub gateway: Option<SocketAddr>,
    /// The inode number of each of the program's listening sockets, by its address.
    servers: HashMap<SocketAddr, u64>,
    neighbours: Vec<OwnedFd>,
    forwards: Vec<Forward>,
    pub refusals: Refusals,
}

/// Answers the run's calls for as long as the supervisor lives.
pub fn serve(calls: &Calls, network: &Mutex<Network>, mut emulation: Emulation) {
    // Taking a call and answering it both fail if the caller was interrupted or killed. Nobody is
    // waiting then, so such a failure is ignored.
    loop {
        let Ok(call) = calls.next() else { continue };
        let mut network = locked(network);
        let outcome = emulation
            .answer(&call, &mut network.refusals)
            .unwrap_or_else(|| network.perform(calls, &call).map(|()| Reply::DONE));
        let _ = calls.answer(&call, outcome);
    }
}

pub fn locked(network: &Mutex<Network>) -> MutexGuard<'_, Network> {
    network.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Network {
    pub fn new(gateway_port: u16, neighbours: Vec<OwnedFd>, forwards: Vec<Forward>) -> Self {
        let gateway = Some((Ipv4Addr::LOCALHOST, gateway_port).into());
        Self {
            gateway,
            servers: HashMap::new(),
            neighbours,
            forwards,
            refusals: Refusals::default(),
        }
    }

    /// The addresses of the program's servers that are still open. The port of a closed one may
    /// have been reused by a service of the host.
    pub fn open_servers(&self) -> Vec<SocketAddr> {
        let open = self.servers.iter().filter(|(address, inode)| is_still_open(**address, **inode));
        open.map(|(address, _)| *address).collect()
    }

    /// Makes the socket that `call` asks for, and puts it in place of the caller's.
    fn perform(&mut self, calls: &Calls, call: &Call) -> io::Result<()> {
        if call.number == libc::SYS_socket {
            let [family, kind, ..] = call.arguments;
            return Err(self.refusals.refuse(kind_of(family as i32, kind as i32), Errno::PERM));
        }

        let [descriptor, pointer, length, ..] = call.arguments;
        let descriptor = descriptor as u32;

        let caller = Caller(call);
        let raw = caller.bytes_at(pointer, length.min(LONGEST_ADDRESS_BYTES) as usize)?;
        let address = loopback_address(&raw)
            .ok_or_else(|| self.refusals.refuse(RefusedSocket::Direct, Errno::ACCESS))?;
        let flags =
            caller.number(&format!("fdinfo/{descriptor}"), "flags", 8).ok_or(Errno::BADF)?;

        let socket = if call.number == libc::SYS_bind {
            let leaves_ipv4 = is_any_ipv6(&raw) && self.is_ipv6_only(caller, descriptor, address);
            self.listen(if leaves_ipv4 {
                (Ipv6Addr::LOCALHOST, address.port()).into()
            } else {
                address
            })?
        } else {
            self.connect(address)?
        };

        let is_nonblocking = flags & libc::O_NONBLOCK != 0;
        let closes_on_exec = flags & libc::O_CLOEXEC != 0;
        rustix::io::ioctl_fionbio(&socket, is_nonblocking)?;
        calls.replace_descriptor(call, descriptor, socket.as_fd(), closes_on_exec)
    }

    /// Whether the caller's socket is IPv6-only. A server such as Redis binds one socket for each
    /// IP version, to the same port. If the socket cannot be queried, it is assumed to be IPv6-only
    /// when the run already has that port for IPv4.
    fn is_ipv6_only(&self, caller: Caller, descriptor: u32, as_ipv4: SocketAddr) -> bool {
        match caller.borrow(descriptor.into()) {
            Ok(socket) => sockopt::ipv6_v6only(socket).unwrap_or(false),
            Err(_) => {
                self.servers.get(&as_ipv4).is_some_and(|inode| is_still_open(as_ipv4, *inode))
            }
        }
    }

    fn listen(&mut self, address: SocketAddr) -> io::Result<OwnedFd> {
        // If root runs the node, the supervisor could otherwise bind a privileged port for the run.
        if PRIVILEGED_PORTS.contains(&address.port()) {
            return Err(Errno::ACCESS.into());
        }
        let listener = TcpListener::bind(address)?;
        self.servers.insert(listener.local_addr()?, rustix::fs::fstat(&listener)?.st_ino);
        Ok(listener.into())
    }

    fn connect(&mut self, address: SocketAddr) -> io::Result<OwnedFd> {
        // Once the run has closed a server, a service of the host may reuse its port.
        let is_own_server =
            self.servers.get(&address).is_some_and(|inode| is_still_open(address, *inode));
        if let Some(forward) =
            self.forwards.iter().find(|it| it.port == address.port() && !is_own_server)
        {
            return Ok(neighbours::dial(forward)?.into());
        }
        let is_a_neighbours =
            || self.neighbours.iter().any(|other| servers_of(other).contains(&address));
        if !is_own_server && self.gateway != Some(address) && !is_a_neighbours() {
            return Err(self
                .refusals
                .refuse(RefusedSocket::Loopback(address.port()), Errno::CONNREFUSED));
        }
        let stream = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?;
        stream.set_nodelay(true)?;
        Ok(stream.into())
    }
}

/// Names a socket that is not for TCP.
fn kind_of(family: i32, kind: i32) -> RefusedSocket {
    match (family, kind & SOCKET_TYPE_MASK) {
        (libc::AF_UNIX, _) => RefusedSocket::Unix,
        (libc::AF_INET | libc::AF_INET6, libc::SOCK_DGRAM) => RefusedSocket::Udp,
        _ => RefusedSocket::Other,
    }
}

/// Reads a `sockaddr`. "Any address" becomes loopback; every other host is `None`.
fn loopback_address(raw: &[u8]) -> Option<SocketAddr> {
    let family = u16::from_ne_bytes(*raw.first_chunk()?);
    let port = u16::from_be_bytes(*raw.get(PORT_OFFSET..)?.first_chunk()?);
    let host = match i32::from(family) {
        libc::AF_INET => IpAddr::from(*raw.get(IPV4_OFFSET..)?.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*raw.get(IPV6_OFFSET..)?.first_chunk::<16>()?),
        _ => return None,
    };
    let host = host.to_canonical();

    // Even `::` becomes 127.0.0.1: the clients of a dual-stack server mostly dial that address, and
    // try it for `localhost`.
    let host = if host.is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { host };
    (host == Ipv4Addr::LOCALHOST || host == Ipv6Addr::LOCALHOST).then_some((host, port).into())
}

/// Whether a `sockaddr` is `::`.
fn is_any_ipv6(raw: &[u8]) -> bool {
    let host = raw.get(IPV6_OFFSET..).and_then(<[u8]>::first_chunk);
    raw.starts_with(&(libc::AF_INET6 as u16).to_ne_bytes()) && host == Some(&[0; 16])
}

/// Whether the kernel still lists the socket with this inode number.
fn is_still_open(address: SocketAddr, inode: u64) -> bool {
    let table = if address.is_ipv4() { "/proc/net/tcp" } else { "/proc/net/tcp6" };
    let Ok(table) = fs::File::open(table) else { return false };

    let inode = inode.to_string();
    let mut rows = io::BufReader::new(table).lines().map_while(Result::ok);
    rows.any(|row| row.split_whitespace().nth(INODE_COLUMN) == Some(&inode))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("127.0.0.1", Some("127.0.0.1:80"))]
    #[case("0.0.0.0", Some("127.0.0.1:80"))]
    #[case("::1", Some("[::1]:80"))]
    #[case("::ffff:127.0.0.1", Some("127.0.0.1:80"))]
    #[case("127.0.0.53", None)]
    #[case("192.0.2.1", None)]
    #[case("::ffff:192.0.2.1", None)]
    fn only_localhost_is_an_address(#[case] host: IpAddr, #[case] expected: Option<&str>) {
        let (family, rest) = match host {
            IpAddr::V4(host) => (libc::AF_INET, host.octets().to_vec()),
            IpAddr::V6(host) => (libc::AF_INET6, [&[0; 4][..], &host.octets()].concat()),
        };
        let raw = [&(family as u16).to_ne_bytes()[..], &80u16.to_be_bytes(), &rest].concat();
        assert_eq!(loopback_address(&raw).map(|address| address.to_string()).as_deref(), expected);
        assert_eq!(loopback_address(&raw[..5]), None);
    }
}
