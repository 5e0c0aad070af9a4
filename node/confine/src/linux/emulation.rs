//! Emulates, for a run on the `landlock` tier, private versions of what the whole host shares:
//! shared memory, pseudo-terminals and Unix sockets.
//!
//! A call that names a file is either performed here, on an object private to the run, or passed to
//! the kernel, where Landlock checks it. So a run gains nothing by changing the path after the
//! supervisor has read it.

use std::{io, os::fd::OwnedFd};

use super::{
    caller::Caller,
    notify::{Call, Reply},
    refusals::Refusals,
    segments::Segments,
    shared_memory::{self, SharedMemory},
    terminals,
    unix_sockets::UnixSockets,
};

/// The emulated objects that one program's processes have created. They end with the supervisor.
pub struct Emulation {
    memory: SharedMemory,
    segments: Segments,
    /// `None` if this kernel cannot confine Unix sockets.
    unix_sockets: Option<UnixSockets>,
}

impl Emulation {
    pub fn new(unix_sockets: Option<UnixSockets>) -> Self {
        Self { memory: SharedMemory::default(), segments: Segments::default(), unix_sockets }
    }

    /// Answers an intercepted call. `None` if the emulated loopback network must answer it instead.
    pub fn answer(&mut self, call: &Call, refusals: &mut Refusals) -> Option<io::Result<Reply>> {
        let caller = Caller(call);
        let [first, second, third, fourth, ..] = call.arguments;
        let of_a_file = match call.number {
            libc::SYS_socket | libc::SYS_bind | libc::SYS_connect => {
                return self.unix_sockets.as_ref()?.answer(call, refusals);
            }
            libc::SYS_listen => return Some(self.listen(caller, first, second as i32)),
            libc::SYS_shmget => {
                return Some(self.segments.get(first as i32, second as usize, third as i32));
            }
            libc::SYS_shmat => return Some(self.segments.attach(first as i32)),
            libc::SYS_shmctl => return Some(self.segments.control(first as i32, second as i32)),

            libc::SYS_ioctl => terminals::open_peer(caller, first as u32, third as i32)
                .map(|peer| given(peer, third as i32)),
            libc::SYS_openat => self.open(caller, second, third as i32),
            libc::SYS_linkat => self.link(caller, second, fourth),
            libc::SYS_unlinkat => self.unlink(caller, second),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_open => self.open(caller, first, second as i32),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_link => self.link(caller, first, second),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_unlink => self.unlink(caller, first),
            _ => return None,
        };
        Some(of_a_file.unwrap_or(Ok(Reply::LeftToTheKernel)))
    }

    /// On a TCP socket, `listen` without `bind` would open a port on every interface. The socket
    /// that the supervisor installs on `bind` is listening already, so there is nothing to do.
    fn listen(&self, caller: Caller, descriptor: u64, backlog: i32) -> io::Result<Reply> {
        if let Some(sockets) = &self.unix_sockets {
            sockets.listen(caller, descriptor, backlog)?;
        }
        Ok(Reply::DONE)
    }

    fn open(&mut self, caller: Caller, path: u64, flags: i32) -> Option<io::Result<Reply>> {
        let path = caller.path_at(path)?;
        let opened = if let Some(name) = shared_memory::name_in(&path) {
            self.memory.open(name, flags)
        } else if path == "/tmp" && flags & libc::O_TMPFILE == libc::O_TMPFILE {
            // The C library's `tmpfile` ignores TMPDIR. Its file has no name, and can be anywhere.
            shared_memory::nameless_file()
        } else {
            terminals::open(caller, &path, flags)?
        };
        Some(given(opened, flags))
    }

    fn link(&mut self, caller: Caller, old: u64, new: u64) -> Option<io::Result<Reply>> {
        let (old, new) = (caller.path_at(old)?, caller.path_at(new)?);
        let linked = self.memory.link(shared_memory::name_in(&old)?, shared_memory::name_in(&new)?);
        Some(linked.map(|()| Reply::DONE))
    }

    fn unlink(&mut self, caller: Caller, path: u64) -> Option<io::Result<Reply>> {
        let path = caller.path_at(path)?;
        Some(self.memory.unlink(shared_memory::name_in(&path)?).map(|()| Reply::DONE))
    }
}

fn given(opened: io::Result<OwnedFd>, flags: i32) -> io::Result<Reply> {
    Ok(Reply::Descriptor { source: opened?, closes_on_exec: flags & libc::O_CLOEXEC != 0 })
}
