//! Private Unix sockets for a run on `landlock`, on kernels that can block all other Unix sockets.
//!
//! `connect` is passed to the kernel, since Landlock checks it. The supervisor performs each `bind`
//! and `listen`, since Landlock would let a run take an abstract name, such as the X server's, and
//! wait there for the owner's programs.

use std::{io, os::fd::OwnedFd, thread};

use landlock::{
    AccessFs, AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, path_beneath_rules,
};
use rustix::{
    fs::Mode,
    io::Errno,
    net::{self, AddressFamily, SocketAddrUnix},
    process,
    thread::{CapabilitySet, CapabilitySets},
};

use super::{
    caller::Caller,
    notify::{Call, Reply},
    refusals::Refusals,
    syscalls::SOCKET_TYPE_MASK,
};
use crate::{Access, RefusedSocket, Result};

const FAMILY_BYTES: usize = size_of::<libc::sa_family_t>();

pub struct UnixSockets {
    /// The ruleset that allows a socket file to be created only where the run may write.
    places: RulesetCreated,
}

impl UnixSockets {
    /// Forbids the calling thread to make TCP connections itself. A run could otherwise turn a Unix
    /// `connect` that was passed to the kernel into a TCP one.
    pub fn confine(access: &Access) -> Result<Self> {
        let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        strict()
            .handle_access(AccessNet::BindTcp | AccessNet::ConnectTcp)?
            // Every ruleset forbids moves between directories, unless it allows them.
            .handle_access(AccessFs::Refer)?
            .create()?
            .add_rules(path_beneath_rules(["/"], AccessFs::Refer))?
            .restrict_self()?;

        // The directories are opened now, before the run could put a link in the place of one.
        let directories = access.write.iter().filter(|path| path.is_dir());
        let places = strict().handle_access(AccessFs::MakeSock)?.create()?;
        Ok(Self { places: places.add_rules(path_beneath_rules(directories, AccessFs::MakeSock))? })
    }

    /// `None` unless `call` makes, binds or connects a Unix socket of a kind that is allowed.
    pub fn answer(&self, call: &Call, refusals: &mut Refusals) -> Option<io::Result<Reply>> {
        if call.number == libc::SYS_socket {
            let [family, kind, ..] = call.arguments.map(|argument| argument as i32);
            let connects = [libc::SOCK_STREAM, libc::SOCK_SEQPACKET];
            let is_allowed =
                family == libc::AF_UNIX && connects.contains(&(kind & SOCKET_TYPE_MASK));
            return is_allowed.then_some(Ok(Reply::LeftToTheKernel));
        }

        let caller = Caller(call);
        let [descriptor, pointer, length, ..] = call.arguments;
        let length = (length as u32 as usize).min(size_of::<libc::sockaddr_un>());
        let address = caller.bytes_at(pointer, length).ok()?;
        let (family, name) = address.split_first_chunk::<FAMILY_BYTES>()?;
        if i32::from(u16::from_ne_bytes(*family)) != libc::AF_UNIX {
            return None;
        }

        Some(match name.split(|byte| *byte == 0).next() {
            _ if call.number == libc::SYS_connect => Ok(Reply::LeftToTheKernel),
            Some([]) | None => Err(refusals.refuse(RefusedSocket::Unix, Errno::PERM)),
            Some(path) => self.bind(caller, descriptor, path).map(|()| Reply::DONE),
        })
    }

    /// Does nothing unless `descriptor` is a Unix socket.
    pub fn listen(&self, caller: Caller, descriptor: u64, backlog: i32) -> io::Result<()> {
        // A socket that cannot be borrowed cannot have been bound here either.
        let Ok(socket) = caller.borrow(descriptor) else { return Ok(()) };
        let address = net::getsockname(&socket)?;
        if address.address_family() != AddressFamily::UNIX {
            return Ok(());
        }
        // The kernel gives some sockets an abstract name without being asked.
        SocketAddrUnix::try_from(address)?.path_bytes().ok_or(Errno::INVAL)?;
        Ok(net::listen(&socket, backlog)?)
    }

    fn bind(&self, caller: Caller, descriptor: u64, path: &[u8]) -> io::Result<()> {
        let (socket, address) = (caller.borrow(descriptor)?, SocketAddrUnix::new(path)?);
        let places = self.places.try_clone()?;
        let mask = caller.number("status", "Umask", 8).ok_or(Errno::SRCH)?;

        // Nothing else in the supervisor uses a relative path, or makes a file.
        process::fchdir(caller.open("cwd")?)?;
        let own_mask = process::umask(Mode::from_bits_truncate(mask.cast_unsigned()));
        let bound = thread::Builder::new()
            .spawn(move || bind_within(places, &socket, &address))
            .and_then(|thread| thread.join().unwrap_or(Err(Errno::ACCESS.into())));
        process::umask(own_mask);
        bound
    }
}

/// Confines the calling thread irreversibly before it binds, so that Landlock checks where the path
/// really leads.
fn bind_within(
    places: RulesetCreated,
    socket: &OwnedFd,
    address: &SocketAddrUnix,
) -> io::Result<()> {
    let none = CapabilitySet::empty();
    let capabilities = CapabilitySets { effective: none, permitted: none, inheritable: none };
    rustix::thread::set_capabilities(None, capabilities)?;
    places.restrict_self().map_err(io::Error::other)?;
    Ok(net::bind(socket, address)?)
}
