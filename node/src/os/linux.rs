//! Files and processes on Linux.
//!
//! The node adopts every orphan below it. Any child that it holds no handle to is therefore a
//! stray: something that a run, or a Git that was stopped, left behind.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs, io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    process::Command,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use rustix::process::{self, DumpableBehavior, Pid, Signal, WaitOptions};
use tokio::signal::unix::{SignalKind, signal};

pub const NAME: &str = "linux";

pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Fails if anything, a link included, is already there.
pub fn create_private_file(path: &Path) -> io::Result<fs::File> {
    fs::OpenOptions::new().write(true).create_new(true).mode(0o600).open(path)
}

pub fn link_dir(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Removes anything but a directory.
pub fn remove_leaf(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

/// Gives the owner back the access to a file or directory that a run may have taken away.
pub fn restore_access(path: &Path, metadata: &fs::Metadata) -> io::Result<()> {
    let (mode, needed) =
        (metadata.permissions().mode(), if metadata.is_dir() { 0o700 } else { 0o400 });
    if mode & needed == needed {
        return Ok(());
    }
    fs::set_permissions(path, fs::Permissions::from_mode(mode | needed))
}

/// No lock keeps a file from being removed or replaced.
pub fn despite_locks(mut change: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    change()
}

/// Every name is literal.
pub fn literal(path: &Path) -> io::Result<PathBuf> {
    Ok(path.to_owned())
}

/// Git would wait on a pipe.
pub fn git_can_record(_: &OsStr, kind: fs::FileType) -> bool {
    kind.is_dir() || kind.is_file() || kind.is_symlink()
}

pub fn is_root() -> bool {
    process::geteuid().is_root()
}

pub fn shell(script: &str) -> anyhow::Result<Command> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", "--", script]);
    Ok(shell)
}

/// Listens from this call on, not from the first poll.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => () }
    })
}

/// Adopts orphans, hides this process's memory and environment from others of the same user, and
/// keeps the descriptors it inherited from its children.
pub fn guard_process() -> io::Result<()> {
    process::set_child_subreaper(Some(process::getpid()))?;
    // Without this list no stray could be found, so its absence must not read as "none".
    fs::read("/proc/thread-self/children")?;
    held().extend(children_of(process::getpid()));
    for entry in fs::read_dir("/proc/self/fd")? {
        if let Ok(descriptor @ 3..) = entry?.file_name().to_string_lossy().parse::<i32>() {
            #[allow(unsafe_code)]
            // SAFETY: F_SETFD takes no pointer, and fails harmlessly on a closed descriptor.
            unsafe {
                libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC)
            };
        }
    }
    Ok(process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// A child that becomes a stray when this is dropped.
pub struct Child {
    pub process: tokio::process::Child,
    pid: Option<Pid>,
}

/// Starts a child in a session of its own. The owner's Ctrl-C does not reach it, and it can neither
/// read from nor type into the owner's terminal.
pub fn spawn(command: &mut tokio::process::Command) -> io::Result<Child> {
    #[allow(unsafe_code)]
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe {
        command.pre_exec(|| Ok(process::setsid().map(drop)?))
    };
    let mut held = held();
    let process = command.kill_on_drop(true).spawn()?;
    let pid = process.id().and_then(|id| Pid::from_raw(id.cast_signed()));
    held.extend(pid);
    Ok(Child { process, pid })
}

impl Drop for Child {
    fn drop(&mut self) {
        if let Some(pid) = self.pid {
            held().remove(&pid);
        }
    }
}

/// Kills the strays, and returns how many there were. Their own children are the next call's.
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

pub fn children_of(parent: Pid) -> Vec<Pid> {
    let threads = fs::read_dir(format!("/proc/{}/task", parent.as_raw_nonzero()));
    let threads = threads.into_iter().flatten().flatten();
    let lists: String =
        threads.filter_map(|it| fs::read_to_string(it.path().join("children")).ok()).collect();
    lists.split_whitespace().filter_map(|pid| Pid::from_raw(pid.parse().ok()?)).collect()
}

fn held() -> MutexGuard<'static, HashSet<Pid>> {
    static HELD: LazyLock<Mutex<HashSet<Pid>>> = LazyLock::new(Mutex::default);
    HELD.lock().unwrap_or_else(PoisonError::into_inner)
}
