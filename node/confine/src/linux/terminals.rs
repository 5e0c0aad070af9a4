//! Pseudo-terminals of the run's own on `landlock`.
//!
//! A run may create a pty with `/dev/ptmx`. The slave appears in `/dev/pts`, among the owner's
//! terminals, so the supervisor opens it, and only for a process that holds the master.

use std::{io, os::fd::OwnedFd};

use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};

use super::caller::Caller;

/// Opens a pty slave. `None` unless `path` is the slave of a master that the caller holds.
pub fn open(caller: Caller, path: &str, flags: i32) -> Option<io::Result<OwnedFd>> {
    let number = path.strip_prefix("/dev/pts/")?.parse().ok()?;
    let held = caller.descriptors().find(|held| number_of(caller, *held) == Some(number))?;
    open_peer(caller, held, flags)
}

/// Opens the slave of the caller's descriptor `held`. `None` unless `held` is a pty master.
pub fn open_peer(caller: Caller, held: u32, flags: i32) -> Option<io::Result<OwnedFd>> {
    let number = number_of(caller, held)?;
    let as_asked = OFlags::from_bits_retain(flags.cast_unsigned()) & OFlags::NONBLOCK;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC | as_asked;
    let peer = rustix::fs::open(format!("/dev/pts/{number}"), flags, Mode::empty());

    // The run may have closed its pty, and one of the owner's may have reused the number. A number
    // is not reused while the master or the slave is open, so a second check closes the race.
    let is_still_held = number_of(caller, held) == Some(number);
    Some(if is_still_held { peer } else { Err(Errno::ACCESS) }.map_err(io::Error::from))
}

/// The number of the pty behind `descriptor`. The kernel shows it only for a master.
fn number_of(caller: Caller, descriptor: u32) -> Option<i32> {
    caller.number(&format!("fdinfo/{descriptor}"), "tty-index", 10)
}
