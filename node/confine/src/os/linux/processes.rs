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

/// Starts a child in a session of its own. The owner's Ctrl-C does not reach it, and it can neither
/// read from nor type into the owner's terminal.
pub fn spawn(command: &mut tokio::process::Command) -> io::Result<Child> {
    #[allow(unsafe_code)]
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe {
        command.pre_exec(|| Ok(process::setsid().map(drop)?))
    };

    // Locked before the child exists, so that `kill_strays` never sees it without its handle.
    let mut held = held();
    let process = command.kill_on_drop(true).spawn()?;
    let pid = process.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    held.extend(pid);
    Ok(Child { process, pid, tether: None })
}

/// Like [`spawn`], but the kernel kills the child's whole process group as soon as the handle is
/// dropped or the node dies.
///
/// The group holds one end of a pipe, and has asked for `SIGKILL` in place of the usual signal that
/// says that the other end has closed.
pub fn spawn_tethered(command: &mut tokio::process::Command) -> io::Result<Child> {
    /// The `libc` crate lacks it for glibc.
    const F_SETSIG: libc::c_int = 10;

    let (groups_end, tether) = io::pipe()?;
    let descriptor = groups_end.as_raw_fd();
    #[allow(unsafe_code)]
    // SAFETY: the closure only makes system calls, none of which takes a pointer. The descriptor
    // stays open until the child has started.
    unsafe {
        command.pre_exec(move || {
            let steps = [
                (libc::F_SETOWN, -libc::getpid()),
                (F_SETSIG, libc::SIGKILL),
                (libc::F_SETFL, libc::O_ASYNC),
                (libc::F_SETFD, 0),
            ];
            let succeeds = |(what, value): (i32, i32)| libc::fcntl(descriptor, what, value) != -1;
            steps.into_iter().all(succeeds).then_some(()).ok_or_else(io::Error::last_os_error)
        })
    };
    let mut child = spawn(command)?;
    child.tether = Some(tether);
    Ok(child)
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
