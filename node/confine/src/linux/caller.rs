//! What the supervisor can learn about a thread that is blocked in a system call. The run controls
//! all of this data, and may change it between the time of check and the time of use.

use std::{
    ffi::CStr,
    fs, io,
    os::{fd::OwnedFd, unix::fs::FileExt},
};

use rustix::{
    io::Errno,
    process::{self, Pid, PidfdFlags, PidfdGetfdFlags},
};

use super::notify::Call;

/// No path that the supervisor acts on is longer than a short directory and one name.
const MAX_PATH_BYTES: usize = 288;

/// The thread that made a call. It is found by its id, which another process can take over if it dies.
/// So whatever is opened or read counts only if the call is still waiting afterwards.
#[derive(Clone, Copy)]
pub struct Caller<'a>(pub &'a Call<'a>);

impl Caller<'_> {
    pub fn bytes_at(self, pointer: u64, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length];
        self.open("mem")?.read_exact_at(&mut bytes, pointer)?;
        self.0.ensure_waiting()?;
        Ok(bytes)
    }

    /// Reads the path at `pointer` in the caller's memory. `None` if it is too long or unreadable.
    pub fn path_at(self, pointer: u64) -> Option<String> {
        let mut bytes = [0; MAX_PATH_BYTES];
        let length = self.open("mem").ok()?.read_at(&mut bytes, pointer).ok()?;
        self.0.ensure_waiting().ok()?;
        Some(CStr::from_bytes_until_nul(&bytes[..length]).ok()?.to_str().ok()?.to_owned())
    }

    /// Duplicates the caller's `descriptor` into the supervisor.
    pub fn borrow(self, descriptor: u64) -> io::Result<OwnedFd> {
        let process = self.number("status", "Tgid", 10).and_then(Pid::from_raw);
        let process = process::pidfd_open(process.ok_or(Errno::SRCH)?, PidfdFlags::empty())?;
        self.0.ensure_waiting()?;
        Ok(process::pidfd_getfd(process, descriptor as i32, PidfdGetfdFlags::empty())?)
    }

    /// Opens one of the caller's entries in `/proc`.
    pub fn open(self, entry: &str) -> io::Result<fs::File> {
        let file = fs::File::open(format!("/proc/{}/{entry}", self.0.thread))?;
        self.0.ensure_waiting()?;
        Ok(file)
    }

    /// The number on the line that starts with `name`, in the caller's `/proc` file `entry`.
    pub fn number(self, entry: &str, name: &str, radix: u32) -> Option<i32> {
        // A thread's name is in its status, and need not be UTF-8.
        let bytes = fs::read(format!("/proc/{}/{entry}", self.0.thread)).ok()?;
        self.0.ensure_waiting().ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        i32::from_str_radix(value.trim(), radix).ok()
    }

    pub fn descriptors(self) -> impl Iterator<Item = u32> + use<> {
        let entries = fs::read_dir(format!("/proc/{}/fdinfo", self.0.thread)).into_iter().flatten();
        entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
    }
}

/// Whether [`Caller::borrow`] works here. A container's seccomp filter may forbid it.
pub fn can_borrow() -> bool {
    let borrow = |own| process::pidfd_getfd(own, libc::STDERR_FILENO, PidfdGetfdFlags::empty());
    process::pidfd_open(process::getpid(), PidfdFlags::empty()).and_then(borrow).is_ok()
}
