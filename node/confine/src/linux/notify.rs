//! Seccomp user notification: a run's system call waits while the supervisor answers it.

#![allow(unsafe_code)]

use std::{
    io,
    os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd},
};

use rustix::io::Errno;
use seccompiler::sock_filter;

/// The queue of system calls that a filter has held back for the supervisor.
pub struct Calls(OwnedFd);

/// One system call that waits for its answer.
pub struct Call<'a> {
    queue: &'a Calls,
    id: u64,
    /// The id of the thread that made it.
    pub thread: u32,
    /// Which call it is, as one of `libc::SYS_*`.
    pub number: libc::c_long,
    pub arguments: [u64; 6],
}

/// How a call succeeds.
pub enum Reply {
    Value(i64),
    /// The call returns a new descriptor for the given open file.
    Descriptor {
        source: OwnedFd,
        closes_on_exec: bool,
    },
    /// The kernel executes the call. The caller can first change the memory that the arguments
    /// point to, so this reply is only for a call that is safe whatever that memory holds.
    LeftToTheKernel,
}

impl Call<'_> {
    /// Fails once the caller no longer waits. Its thread's id may then have gone to another process.
    pub fn ensure_waiting(&self) -> io::Result<()> {
        let mut id = self.id;
        // SAFETY: this request reads a 64-bit id.
        unsafe { self.queue.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &mut id) }.map(drop)
    }
}

impl Reply {
    pub const DONE: Self = Self::Value(0);
}

impl Calls {
    /// Installs `program` on the calling thread.
    pub fn intercept(program: &[sock_filter]) -> io::Result<Self> {
        // From Linux 5.19, this flag keeps a signal from restarting a call that is half answered.
        Self::install(program, libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
            .or_else(|_| Self::install(program, 0))
    }

    fn install(program: &[sock_filter], more_flags: libc::c_ulong) -> io::Result<Self> {
        let len = program.len().try_into().map_err(io::Error::other)?;
        let program = libc::sock_fprog { len, filter: program.as_ptr().cast_mut().cast() };
        let mode = libc::SECCOMP_SET_MODE_FILTER;
        let flags = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | more_flags;

        // SAFETY: `program` points at `len` instructions in the kernel's layout, which it only
        // reads.
        match unsafe { libc::syscall(libc::SYS_seccomp, mode, flags, &raw const program) } {
            -1 => Err(io::Error::last_os_error()),
            // SAFETY: the call returned a new descriptor, which nothing else owns.
            descriptor => Ok(Self(unsafe { OwnedFd::from_raw_fd(descriptor as i32) })),
        }
    }

    /// Waits for a call.
    pub fn next(&self) -> io::Result<Call<'_>> {
        // The kernel requires the structure to be all zeroes.
        let data = libc::seccomp_data { nr: 0, arch: 0, instruction_pointer: 0, args: [0; 6] };
        let mut call = libc::seccomp_notif { id: 0, pid: 0, flags: 0, data };
        // SAFETY: this request fills in a `seccomp_notif`.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_RECV, &mut call) }?;

        Ok(Call {
            queue: self,
            id: call.id,
            thread: call.pid,
            number: call.data.nr.into(),
            arguments: call.data.args,
        })
    }

    /// Puts `source` in the caller's descriptor table, in place of `target`.
    pub fn replace_descriptor(
        &self,
        call: &Call,
        target: u32,
        source: BorrowedFd,
        close_on_exec: bool,
    ) -> io::Result<()> {
        self.add_descriptor(call, Some(target), source, close_on_exec).map(drop)
    }

    /// Gives the caller `outcome` as the call's result.
    pub fn answer(&self, call: &Call, outcome: io::Result<Reply>) -> io::Result<()> {
        let mut answer = libc::seccomp_notif_resp { id: call.id, val: 0, error: 0, flags: 0 };
        match outcome {
            Ok(Reply::Value(value)) => answer.val = value,
            Ok(Reply::Descriptor { source, closes_on_exec }) => {
                let added = self.add_descriptor(call, None, source.as_fd(), closes_on_exec);
                // A terminal hangs up only once its last descriptor is closed.
                drop(source);
                return self.answer(call, added.map(|number| Reply::Value(number.into())));
            }
            Ok(Reply::LeftToTheKernel) => {
                answer.flags = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32
            }
            Err(error) => {
                answer.error =
                    -Errno::from_io_error(&error).unwrap_or(Errno::ACCESS).raw_os_error();
            }
        }
        // SAFETY: this request reads a `seccomp_notif_resp`.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &mut answer) }.map(drop)
    }

    /// Returns the descriptor's number, which is the first free one unless `target` is given.
    fn add_descriptor(
        &self,
        call: &Call,
        target: Option<u32>,
        source: BorrowedFd,
        close_on_exec: bool,
    ) -> io::Result<i32> {
        let mut request = libc::seccomp_notif_addfd {
            id: call.id,
            flags: target.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: source.as_raw_fd().cast_unsigned(),
            newfd: target.unwrap_or(0),
            newfd_flags: if close_on_exec { libc::O_CLOEXEC.cast_unsigned() } else { 0 },
        };
        // SAFETY: this request reads a `seccomp_notif_addfd`.
        unsafe { self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &mut request) }
    }

    /// # Safety
    /// `T` must be the structure that `request` takes.
    unsafe fn control<T>(&self, request: libc::Ioctl, argument: &mut T) -> io::Result<i32> {
        // SAFETY: the descriptor is open, and the caller vouches for the argument.
        match unsafe { libc::ioctl(self.0.as_raw_fd(), request, std::ptr::from_mut(argument)) } {
            -1 => Err(io::Error::last_os_error()),
            value => Ok(value),
        }
    }
}
