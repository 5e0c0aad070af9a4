//! The network of the `landlock` tier.
//!
//! Landlock filters TCP by port alone, so allowing the gateway's port would allow that port on
//! every host. Instead the supervisor makes each `bind` and `connect` itself and hands the socket
//! over. A run reaches its gateway and the servers that it started, and nothing else on loopback.

use std::{
    collections::HashMap,
    fs, io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream},
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::FileExt,
    },
    time::Duration,
};

use rustix::io::Errno;

use super::notify::{Call, Calls};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

struct Network {
    gateway: SocketAddr,
    /// The run's listening sockets, by address, with their inode numbers.
    servers: HashMap<SocketAddr, u64>,
}

pub fn serve(calls: &Calls, gateway_port: u16) {
    let gateway = (Ipv4Addr::LOCALHOST, gateway_port).into();
    let mut network = Network { gateway, servers: HashMap::new() };
    // Both requests fail when the caller was interrupted or killed, and then nobody is waiting.
    loop {
        if let Ok(call) = calls.next() {
            let outcome = network.perform(calls, &call);
            let errno = |error| Errno::from_io_error(&error).unwrap_or(Errno::ACCESS);
            let _ = calls.answer(&call, outcome.map_err(errno));
        }
    }
}

impl Network {
    fn perform(&mut self, calls: &Calls, call: &Call) -> io::Result<()> {
        let [descriptor, pointer, length, ..] = call.arguments;
        let mut raw = vec![0; length.min(28) as usize];
        fs::File::open(format!("/proc/{}/mem", call.thread))?.read_exact_at(&mut raw, pointer)?;
        let address = loopback_address(&raw).ok_or(Errno::ACCESS)?;

        let descriptor = descriptor as u32;
        let flags = descriptor_flags(call.thread, descriptor).ok_or(Errno::BADF)?;
        let socket = if call.number == libc::SYS_bind {
            self.listen(address)
        } else {
            self.connect(address)
        }?;
        rustix::io::ioctl_fionbio(&socket, flags & libc::O_NONBLOCK != 0)?;
        calls.replace_descriptor(call, descriptor, socket.as_fd(), flags & libc::O_CLOEXEC != 0)
    }

    fn listen(&mut self, address: SocketAddr) -> io::Result<OwnedFd> {
        // The supervisor of a node run by root could otherwise lend the run a service's port.
        if (1..1024).contains(&address.port()) {
            return Err(Errno::ACCESS.into());
        }
        let listener = TcpListener::bind(address)?;
        self.servers.insert(listener.local_addr()?, rustix::fs::fstat(&listener)?.st_ino);
        Ok(listener.into())
    }

    fn connect(&self, address: SocketAddr) -> io::Result<OwnedFd> {
        let own = self.servers.get(&address).is_some_and(|inode| is_open(address, *inode));
        if !own && address != self.gateway {
            return Err(Errno::CONNREFUSED.into());
        }
        let stream = TcpStream::connect_timeout(&address, CONNECT_TIMEOUT)?;
        stream.set_nodelay(true)?;
        Ok(stream.into())
    }
}

/// Reads a `sockaddr`. "Any address" becomes loopback; every other host is `None`.
fn loopback_address(raw: &[u8]) -> Option<SocketAddr> {
    let family = u16::from_ne_bytes(*raw.first_chunk()?);
    let port = u16::from_be_bytes(*raw.get(2..)?.first_chunk()?);
    let host = match i32::from(family) {
        libc::AF_INET => IpAddr::from(*raw.get(4..)?.first_chunk::<4>()?),
        libc::AF_INET6 => IpAddr::from(*raw.get(8..)?.first_chunk::<16>()?).to_canonical(),
        _ => return None,
    };
    // Clients of a dual-stack server on `::` mostly dial 127.0.0.1, and try it for `localhost`.
    let host = if host.is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { host };
    (host == Ipv4Addr::LOCALHOST || host == Ipv6Addr::LOCALHOST).then_some((host, port).into())
}

fn descriptor_flags(thread: u32, descriptor: u32) -> Option<i32> {
    let info = fs::read_to_string(format!("/proc/{thread}/fdinfo/{descriptor}")).ok()?;
    let flags = info.lines().find_map(|line| line.strip_prefix("flags:"))?;
    i32::from_str_radix(flags.trim(), 8).ok()
}

/// Once the run closes its server, the port may go to one of the host's.
fn is_open(address: SocketAddr, inode: u64) -> bool {
    use io::BufRead;
    let table = fs::File::open(if address.is_ipv4() { "/proc/net/tcp" } else { "/proc/net/tcp6" });
    let inode = inode.to_string();
    let mut rows =
        table.into_iter().flat_map(|it| io::BufReader::new(it).lines().map_while(Result::ok));
    rows.any(|row| row.split_whitespace().nth(9) == Some(&inode))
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
        assert_eq!(loopback_address(&raw).map(|it| it.to_string()).as_deref(), expected);
        assert_eq!(loopback_address(&raw[..5]), None);
    }
}
