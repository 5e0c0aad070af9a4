//! Processes on Linux.
//!
//! The node adopts every orphan below it. Any child that it holds no handle to is therefore a
//! stray: something that a run, or a Git that was stopped, left behind.

use std::{
    collections::HashSet,
    fs, io,
    os::fd::{AsRawFd, OwnedFd, RawFd},
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use rustix::{
    io::{FdFlags, fcntl_setfd},
    process::{self, DumpableBehavior, Pid, Signal, WaitOptions},
};

/// Makes this process adopt orphans, hides its memory and environment from other processes of the
/// same user, and stops its children from inheriting the descriptors that it inherited.
pub fn guard_process() -> io::Result<()> {
    process::set_child_subreaper(Some(process::getpid()))?;

    // Processes that a run leaves behind are found through this file. On a kernel without it there
    // would seem never to be any, so the node refuses to start.
    fs::read("/proc/thread-self/children")?;
    // Children from before this program was executed are not a run's, and must not be killed.
    held().extend(children_of(process::getpid()));

    close_inherited_descriptors_on_exec()?;
    Ok(process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

fn close_inherited_descriptors_on_exec() -> io::Result<()> {
    for entry in fs::read_dir("/proc/self/fd")? {
        if let Ok(descriptor) = entry?.file_name().to_string_lossy().parse::<RawFd>()
            && descriptor > libc::STDERR_FILENO
        {
            #[allow(unsafe_code)]
            // SAFETY: neither call takes a pointer, and both fail harmlessly on a closed descriptor.
            let flags = unsafe {
                let flags = libc::fcntl(descriptor, libc::F_GETFD);
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
                flags
            };
            inherited().extend((flags == 0).then_some(descriptor));
        }
    }
    Ok(())
}

/// Whether this process was started with `descriptor`, beside its three streams.
pub fn was_inherited(descriptor: RawFd) -> bool {
    inherited().contains(&descriptor)
}

fn inherited() -> MutexGuard<'static, Vec<RawFd>> {
    static INHERITED: Mutex<Vec<RawFd>> = Mutex::new(Vec::new());
    INHERITED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes the child of `command`, and no other child, inherit `descriptor`. Returns the descriptor's
/// number in the child.
pub fn hand_down(command: &mut tokio::process::Command, descriptor: OwnedFd) -> RawFd {
    let number = descriptor.as_raw_fd();
    #[allow(unsafe_code)]
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe {
        command.pre_exec(move || Ok(fcntl_setfd(&descriptor, FdFlags::empty())?))
    };
    number
}

/// Makes the child of `command` inherit those of these descriptors that are pipes.
pub fn keep_open(command: &mut std::process::Command, descriptors: &[RawFd]) {
    use std::os::unix::{fs::FileTypeExt, process::CommandExt};

    let is_a_pipe = |number: &&RawFd| {
        fs::metadata(format!("/proc/self/fd/{number}")).is_ok_and(|it| it.file_type().is_fifo())
    };
    for &number in descriptors.iter().filter(is_a_pipe) {
        #[allow(unsafe_code)]
        // SAFETY: the closure makes one system call, which takes no pointer, and neither allocates nor locks.
        unsafe {
            command.pre_exec(move || {
                libc::fcntl(number, libc::F_SETFD, 0);
                Ok(())
            })
        };
    }
}

/// A child that becomes a stray when this is dropped.
pub struct Child {
    pub process: tokio::process::Child,
    pid: Option<Pid>,
    tether: Option<io::PipeWriter>,
}

/// Starts a child in a session of its own.
pub fn spawn(command: &mut tokio::process::Command) -> io::Result<Child> {
    leave_the_terminal(command);
    start(command, &mut held())
}

/// The owner's Ctrl-C does not reach such a child, and it can neither read from nor type into the owner's
/// terminal.
fn leave_the_terminal(command: &mut tokio::process::Command) {
    #[allow(unsafe_code)]
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe {
        command.pre_exec(|| Ok(process::setsid().map(drop)?))
    };
}

/// Starts a child in a process group of its own, which the kernel kills as soon as the handle is dropped or
/// the node dies.
///
/// The group holds one end of a pipe, and has asked for `SIGKILL` in place of the usual signal that
/// says that the other end has closed.
///
/// One that `may_prompt` gets a session too. That is slower, since the node must fork for it.
pub fn spawn_tethered(
    command: &mut tokio::process::Command,
    may_prompt: bool,
) -> io::Result<Child> {
    /// The `libc` crate lacks it for glibc.
    const F_SETSIG: libc::c_int = 10;

    if may_prompt {
        leave_the_terminal(command);
    } else {
        command.process_group(0);
    }
    // No other child can start, and inherit the pipe, while this is locked.
    let mut held = held();
    let (groups_end, tether) = io::pipe()?;
    fcntl_setfd(&groups_end, FdFlags::empty())?;
    let mut child = start(command, &mut held)?;
    let (descriptor, group) = (groups_end.as_raw_fd(), child.pid.map_or(0, Pid::as_raw_pid));
    let steps =
        [(libc::F_SETOWN, -group), (F_SETSIG, libc::SIGKILL), (libc::F_SETFL, libc::O_ASYNC)];
    for (what, value) in steps {
        #[allow(unsafe_code)]
        // SAFETY: none of these calls takes a pointer. They fail only if the group has gone already.
        unsafe {
            libc::fcntl(descriptor, what, value)
        };
    }
    child.tether = Some(tether);
    Ok(child)
}

/// `held` was locked before the child exists, so that `kill_strays` never sees it without its handle.
fn start(command: &mut tokio::process::Command, held: &mut HashSet<Pid>) -> io::Result<Child> {
    let process = command.kill_on_drop(true).spawn()?;
    let pid = process.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    held.extend(pid);
    Ok(Child { process, pid, tether: None })
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some(pid) = self.pid {
            held().remove(&pid);
        }
    }
}

/// Kills the strays, and returns how many there were. The node adopts their children, which the
/// next call finds, so a caller repeats this until it returns zero.
pub fn kill_strays() -> usize {
    let held = held();
    let mut strays = children_of(process::getpid());
    strays.retain(|pid| !held.contains(pid));

    for stray in &strays {
        // Either call may fail for a process that is already gone; the next count decides.
        let _ = process::kill_process(*stray, Signal::KILL);
        let _ = process::waitpid(Some(*stray), WaitOptions::NOHANG);
    }
    strays.len()
}

/// The children of all of `parent`'s threads. A process that is gone has none.
pub fn children_of(parent: Pid) -> Vec<Pid> {
    let Ok(threads) = fs::read_dir(format!("/proc/{}/task", parent.as_raw_nonzero())) else {
        return Vec::new();
    };
    let mut children = Vec::new();
    for thread in threads.flatten() {
        let list = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
        children.extend(list.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)));
    }
    children
}

/// The children that are not strays.
fn held() -> MutexGuard<'static, HashSet<Pid>> {
    static HELD: LazyLock<Mutex<HashSet<Pid>>> = LazyLock::new(Mutex::default);
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}
