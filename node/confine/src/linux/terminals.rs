//! Pseudo-terminals of the run's own on `landlock`.
//!
//! A run may make one, with `/dev/ptmx`. Its other end appears in `/dev/pts`, among the owner's
//! terminals, so the supervisor opens that end, and only for a process that holds the first.

use std::{io, os::fd::OwnedFd};

use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};

use super::caller::Caller;

/// `None` unless `path` is the other end of a terminal that the caller holds.
pub fn open(caller: Caller, path: &str, flags: i32) -> Option<io::Result<OwnedFd>> {
    let number = path.strip_prefix("/dev/pts/")?.parse().ok()?;
    let held = caller.descriptors().find(|held| number_of(caller, *held) == Some(number))?;
    open_peer(caller, held, flags)
}

/// Opens the other end of `held`. `None` unless that is a terminal's first end.
pub fn open_peer(caller: Caller, held: u32, flags: i32) -> Option<io::Result<OwnedFd>> {
    let number = number_of(caller, held)?;
    let as_asked = OFlags::from_bits_retain(flags.cast_unsigned()) & OFlags::NONBLOCK;
    let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC | as_asked;
    let peer = rustix::fs::open(format!("/dev/pts/{number}"), flags, Mode::empty());

    // The run may have closed its terminal, and the number gone to one of the owner's. No number
    // changes hands while an end is open, so a second look settles it.
    let is_still_held = number_of(caller, held) == Some(number);
    Some(if is_still_held { peer } else { Err(Errno::ACCESS) }.map_err(io::Error::from))
}

/// The kernel shows this only for a first end.
fn number_of(caller: Caller, descriptor: u32) -> Option<i32> {
    caller.number(&format!("fdinfo/{descriptor}"), "tty-index", 10)
}
