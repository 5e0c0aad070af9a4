//! Lets a program connect to the servers that an earlier one left, and shares nothing else.
//!
//! Each program keeps its own boundary. The supervisor that stays with the servers takes requests
//! on a socket, and each request is one descriptor. If that is a pipe, the supervisor writes the
//! servers' addresses to it. If it is a TCP connection from another network namespace, the
//! supervisor relays it to the server at the same address.

use std::{
    collections::HashSet,
    fs,
    io::{self, BufRead},
    net::{
        IpAddr, Ipv4Addr, Ipv6Addr, Shutdown, SocketAddr, TcpListener, TcpStream, ToSocketAddrs,
    },
    os::fd::{AsFd, OwnedFd},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
    time::Duration,
};

use rustix::fs::{FileType, fstat};

use super::control::{receive_descriptors, send_descriptors};
use crate::{Forward, servers::Neighbour};

pub const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
/// How often to poll for newly opened ports, to mirror them in another program's network.
const LOOK_EVERY: Duration = Duration::from_millis(50);
const MAX_PORTS: usize = 64;
const MAX_CONNECTIONS: usize = 256;
/// How a row of `/proc/net/tcp` marks a listening socket.
const LISTENING: &str = "0A";

/// Answers requests until there is nobody left to send one. `servers` lists their addresses.
/// One whose port is among the `forwards` is elsewhere.
pub fn answer(requests: &OwnedFd, servers: impl Fn() -> Vec<SocketAddr>, forwards: &[Forward]) {
    let connections = Arc::new(AtomicUsize::new(0));
    while let Ok(Some(request)) = receive_descriptors(requests).map(|mut all| all.pop()) {
        let is_a_pipe = fstat(&request)
            .is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Fifo);
        if is_a_pipe {
            let listed: Vec<_> = servers().into_iter().take(MAX_PORTS).collect();
            let _ = serde_json::to_writer(fs::File::from(request), &listed);
        } else if connections.load(Ordering::Relaxed) < MAX_CONNECTIONS {
            connections.fetch_add(1, Ordering::Relaxed);
            let (connections, forwards) = (connections.clone(), forwards.to_vec());
            thread::spawn(move || {
                let _ = join_to_its_server(&request.into(), &forwards);
                connections.fetch_sub(1, Ordering::Relaxed);
            });
        }
    }
}

/// Has the node itself be the neighbour that has the owner's servers.
pub fn for_forwards(forwards: Vec<Forward>) -> io::Result<Neighbour> {
    let (neighbour, requests) = Neighbour::new()?;
    let on_loopback =
        |port| [(Ipv4Addr::LOCALHOST, port).into(), (Ipv6Addr::LOCALHOST, port).into()];
    let servers: Vec<SocketAddr> = forwards.iter().flat_map(|it| on_loopback(it.port)).collect();
    thread::spawn(move || answer(&requests, || servers.clone(), &forwards));
    Ok(neighbour)
}

pub fn dial(forward: &Forward) -> io::Result<TcpStream> {
    let mut outcome = Err(io::ErrorKind::ConnectionRefused.into());
    for address in (forward.host.as_str(), forward.port).to_socket_addrs()? {
        outcome = outcome.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
    }
    outcome.and_then(|stream| stream.set_nodelay(true).map(|()| stream))
}

fn join_to_its_server(client: &TcpStream, forwards: &[Forward]) -> io::Result<()> {
    let address = client.local_addr()?;
    let server = match forwards.iter().find(|it| it.port == address.port()) {
        Some(forward) => dial(forward)?,
        None if forwards.is_empty() => TcpStream::connect(address)?,
        None => return Ok(()),
    };
    let copy = |mut from: &TcpStream, mut to: &TcpStream| {
        let _ = to.set_nodelay(true).and_then(|()| io::copy(&mut from, &mut to));
        to.shutdown(Shutdown::Write)
    };
    thread::scope(|scope| {
        scope.spawn(|| copy(client, &server));
        copy(&server, client)
    })
}

/// The addresses of a neighbour's servers. One that has ended has none.
pub fn servers_of(neighbour: &OwnedFd) -> Vec<SocketAddr> {
    let ask = || -> io::Result<_> {
        let (answer, request) = io::pipe()?;
        send_descriptors(neighbour, &[request.as_fd()])?;
        drop(request);
        Ok(serde_json::from_reader(io::BufReader::new(answer))?)
    };
    ask().unwrap_or_default()
}

/// Mirrors each port of the neighbours' servers in this private network namespace, including the
/// ports that they open later.
pub fn mirror(neighbours: Vec<OwnedFd>) {
    if neighbours.is_empty() {
        return;
    }
    let neighbours: Vec<_> = neighbours.into_iter().map(Arc::new).collect();
    let mut open = HashSet::new();
    let mut open_new_ports = move || {
        for neighbour in &neighbours {
            for address in servers_of(neighbour) {
                // If the program has already bound this port itself, the port is not mirrored.
                if open.len() < MAX_PORTS
                    && open.insert(address)
                    && let Ok(listener) = TcpListener::bind(address)
                {
                    let neighbour = neighbour.clone();
                    thread::spawn(move || pass_on(&listener, &neighbour));
                }
            }
        }
    };

    open_new_ports();
    thread::spawn(move || {
        loop {
            thread::sleep(LOOK_EVERY);
            open_new_ports();
        }
    });
}

fn pass_on(listener: &TcpListener, neighbour: &OwnedFd) -> io::Result<()> {
    loop {
        let (connection, _peer) = listener.accept()?;
        send_descriptors(neighbour, &[connection.as_fd()])?;
    }
}

/// The loopback addresses at which something listens in this process's own network.
pub fn listening_here() -> Vec<SocketAddr> {
    let tables = ["/proc/net/tcp", "/proc/net/tcp6"].into_iter().flat_map(fs::File::open);
    let rows = tables.flat_map(|table| io::BufReader::new(table).lines().map_while(Result::ok));

    let mut addresses = Vec::new();
    for (host, port) in rows.filter_map(|row| listener_in(&row)) {
        let hosts: &[IpAddr] = match host {
            IpAddr::V4(Ipv4Addr::UNSPECIFIED) => &[IpAddr::V4(Ipv4Addr::LOCALHOST)],
            IpAddr::V6(Ipv6Addr::UNSPECIFIED) => {
                &[IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)]
            }
            _ => &[host.to_canonical()],
        };
        addresses.extend(hosts.iter().map(|host| SocketAddr::new(*host, port)));
    }
    addresses
}

/// A row starts `NUMBER: HOST:PORT PEER STATE`. The host is in hex, as words of 32 bits.
fn listener_in(row: &str) -> Option<(IpAddr, u16)> {
    let [_number, address, _peer, LISTENING, ..] = row.split_whitespace().collect::<Vec<_>>()[..]
    else {
        return None;
    };
    let (host, port) = address.split_once(':')?;
    let words = hex::decode(host).ok()?;
    let bytes: Vec<_> = words
        .as_chunks()
        .0
        .iter()
        .flat_map(|word| u32::from_be_bytes(*word).to_ne_bytes())
        .collect();

    let host = <[u8; 4]>::try_from(&bytes[..])
        .map(IpAddr::from)
        .or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from));
    Some((host.ok()?, u16::from_str_radix(port, 16).ok()?))
}
