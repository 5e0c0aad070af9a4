//! The name server of a process that has a network and an `/etc/resolv.conf` of its own.
//!
//! The process has only one port 53, so its worlds take turns. No query is ever answered, because a
//! query has already leaked its data by arriving.

use std::{
    io,
    net::{Ipv4Addr, UdpSocket},
    sync::OnceLock,
};

/// A `resolv.conf` with which a program gives up on an unanswered query after one second.
pub const CONFIG: &str = "nameserver 127.0.0.1\noptions timeout:1 attempts:1\n";
const PORT: u16 = 53;
const HEADER_BYTES: usize = 12;

static SOCKET: OnceLock<UdpSocket> = OnceLock::new();

/// Opens the name server's socket. Call it only in a process whose DNS queries all go to that
/// socket.
#[cfg_attr(windows, expect(dead_code, reason = "Windows has no such process"))]
pub fn open() -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::LOCALHOST, PORT))?;
    socket.set_nonblocking(true)?;
    SOCKET.get_or_init(|| socket);
    Ok(())
}

pub(in crate::world) fn socket() -> Option<&'static UdpSocket> {
    SOCKET.get()
}

/// The next query for a name under `.example`, as that name. Programs also look up the machine's
/// own name, which no payload chose.
pub(super) fn next_name(socket: &UdpSocket) -> io::Result<Vec<u8>> {
    loop {
        let mut query = [0; 512];
        let length = socket.recv(&mut query)?;
        let labels = labels_in(query.get(HEADER_BYTES..length).unwrap_or_default());
        if labels.last().is_some_and(|last| last.eq_ignore_ascii_case(b"example")) {
            // A secret that is longer than a label is spread over several.
            return Ok([labels.join(&b'.'), labels.concat()].join(&b'\n'));
        }
    }
}

/// Each label follows its length, and an empty one ends the name.
fn labels_in(mut name: &[u8]) -> Vec<&[u8]> {
    let mut labels = Vec::new();
    while let [length @ 1..=u8::MAX, rest @ ..] = name
        && let Some((label, after)) = rest.split_at_checked(usize::from(*length))
    {
        labels.push(label);
        name = after;
    }
    labels
}
