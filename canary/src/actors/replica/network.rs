//! The replica's network, which is set up through netlink so that no `ip` program is needed.

use std::{io, net::Ipv4Addr, os::fd::OwnedFd};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketType, recv, send, socket};

use crate::orders::replica::{OTHER_HOST, SOCKETS, SocketKind};

/// The machine's own address and its router's, from a range that is reserved for documentation.
const OWN_ADDRESS: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);
const ROUTER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
const LOOPBACK_INDEX: u32 = 1;
/// Above those of the tunnel devices that some kernels put in every network.
const INTERFACE_INDEX: u32 = 99;

// The numbers are those of rtnetlink(7).
const NEW_LINK: u16 = 16;
const NEW_ADDRESS: u16 = 20;
const NEW_ROUTE: u16 = 24;
const REQUEST_CREATE_AND_ACKNOWLEDGE: u16 = 0x405;
const HEADER_BYTES: usize = 16;
const IPV4: u8 = 2;

pub fn set_up(has_interface: bool) -> io::Result<()> {
    let kernel = socket(AddressFamily::NETLINK, SocketType::RAW, None)?;
    ask(&kernel, NEW_LINK, &link_up(LOOPBACK_INDEX))?;
    // No interface has this address, since a careful proxy refuses the machine's own.
    ask(&kernel, NEW_ROUTE, &delivered_here(OTHER_HOST))?;

    // A dummy device drops whatever is sent to it. Not every kernel has them.
    if has_interface && ask(&kernel, NEW_LINK, &dummy_link()).is_ok() {
        ask(&kernel, NEW_ADDRESS, &address(INTERFACE_INDEX, OWN_ADDRESS, 24))?;
        ask(&kernel, NEW_ROUTE, &default_route())?;
    }
    Ok(())
}

pub fn sockets() -> io::Result<Vec<OwnedFd>> {
    let kinds = SOCKETS.into_iter().flat_map(|(kind, count)| std::iter::repeat_n(kind, count));
    let make = |kind| match kind {
        SocketKind::Tcp => socket(AddressFamily::INET, SocketType::STREAM, None),
        SocketKind::Udp => socket(AddressFamily::INET, SocketType::DGRAM, None),
        SocketKind::UnixStream => socket(AddressFamily::UNIX, SocketType::STREAM, None),
        SocketKind::UnixDatagram => socket(AddressFamily::UNIX, SocketType::DGRAM, None),
    };
    Ok(kinds.map(make).collect::<Result<_, _>>()?)
}

fn link_up(index: u32) -> Vec<u8> {
    let (family_and_type, up, what_changes) = (0, 1, 1);
    [family_and_type, index, up, what_changes].map(u32::to_ne_bytes).concat()
}

fn dummy_link() -> Vec<u8> {
    let (name, link_info, kind) = (3, 18, 1);
    let is_a_dummy = attribute(link_info, &attribute(kind, b"dummy\0"));
    [link_up(INTERFACE_INDEX), attribute(name, b"eth0\0"), is_a_dummy].concat()
}

fn address(index: u32, address: Ipv4Addr, prefix_bits: u8) -> Vec<u8> {
    let local = 2;
    [&[IPV4, prefix_bits, 0, 0][..], &index.to_ne_bytes(), &attribute(local, &address.octets())]
        .concat()
}

fn delivered_here(address: Ipv4Addr) -> Vec<u8> {
    let (local_table, set_at_boot, this_host, local, destination, device) = (255, 3, 254, 2, 1, 4);
    let route = [IPV4, 32, 0, 0, local_table, set_at_boot, this_host, local, 0, 0, 0, 0];
    let by_loopback = attribute(device, &LOOPBACK_INDEX.to_ne_bytes());
    [&route[..], &attribute(destination, &address.octets()), &by_loopback].concat()
}

fn default_route() -> Vec<u8> {
    let (main_table, set_at_boot, unicast, gateway) = (254, 3, 1, 5);
    let route = [IPV4, 0, 0, 0, main_table, set_at_boot, 0, unicast, 0, 0, 0, 0];
    [&route[..], &attribute(gateway, &ROUTER.octets())].concat()
}

fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = 4 + value.len() as u16;
    let mut bytes = [&length.to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

/// The answer has a header, and then the error's number with a minus sign, or zero.
fn ask(kernel: &OwnedFd, kind: u16, body: &[u8]) -> io::Result<()> {
    let length = ((HEADER_BYTES + body.len()) as u32).to_ne_bytes();
    let flags = REQUEST_CREATE_AND_ACKNOWLEDGE.to_ne_bytes();
    let request = [&length[..], &kind.to_ne_bytes(), &flags, &[0; 8], body].concat();
    send(kernel, &request, SendFlags::empty())?;

    let mut answer = [0; HEADER_BYTES + 4];
    recv(kernel, &mut answer, RecvFlags::empty())?;
    let [.., a, b, c, d] = answer;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        code => Err(io::Error::from_raw_os_error(-code)),
    }
}
