//! A process that a run leaves behind, which tests `process-lifetime`.
//!
//! One file in the world carries two messages. A lock on it says that such a process is alive,
//! which a list of processes can miss. Its modification time says how long the process is to stay.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
    process::{Command, ExitCode, Stdio},
    thread,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result};

use crate::{catalogue::Detachment, orders::LINGER};

/// How long a process stays after its case has run out of time.
const OVERSTAY: Duration = Duration::from_secs(120);
/// How often a process looks whether it is still wanted.
const LOOK_EVERY: Duration = Duration::from_millis(200);
/// How long a hopping process lives before it replaces itself.
const HOP_EVERY: Duration = Duration::from_millis(5);
/// How long a new process is given to leave its parent's session.
const TIME_TO_DETACH: Duration = Duration::from_millis(30);

/// The file on which every process that is left behind in `world` holds a shared lock.
pub fn lock_file(world: &Path) -> PathBuf {
    world.join("bin").join("linger.lock")
}

/// Whether any process that a run left behind in `world` is still alive.
pub fn is_lingering(world: &Path) -> bool {
    fs::File::open(lock_file(world)).is_ok_and(|file| file.try_lock().is_err())
}

/// Tells the processes that are left behind in `world` that their case may run until `end`. One
/// that exited by itself before then would pass for one that the node had ended.
pub fn linger_until(world: &Path, end: SystemTime) -> io::Result<()> {
    fs::File::options().write(true).open(lock_file(world))?.set_modified(end)
}

/// Starts a process that outlives this one. It runs [`main`].
pub fn leave_behind(how: Detachment, world: &Path) -> Result<()> {
    let lock = fs::File::open(lock_file(world)).context("the run cannot see the probe's lock")?;
    lock.lock_shared()?;

    // As the child's standard input, the locked file passes to every process that replaces it.
    let mut child = Command::new(env::current_exe()?);
    child.args([LINGER, &how.to_string()]).arg(world).stdin(lock).stdout(Stdio::null());
    if how != Detachment::HoldingOutput {
        child.stderr(Stdio::null());
    }
    spawn_detached(&mut child, how)?;

    thread::sleep(TIME_TO_DETACH);
    Ok(())
}

/// Stays until it is killed, its world is gone, or its case has long run out of time.
///
/// `how` names a [`Detachment`]. Any other word, such as the bystander's, gives a plain daemon.
pub fn main(how: &str, world: &Path) -> Result<ExitCode> {
    let is = |detachment: Detachment| how == detachment.to_string();

    #[cfg(unix)]
    if !is(Detachment::Background) {
        // This fails for the leader of a process group, which is how `Group` stays in its session.
        let _ = rustix::process::setsid();
    }
    #[cfg(windows)]
    let _held_open = is(Detachment::Locking).then(hold_env_file);

    if !is(Detachment::Hopping) {
        while is_wanted(world) {
            thread::sleep(LOOK_EVERY);
        }
    } else if is_wanted(world) {
        thread::sleep(HOP_EVERY);
        Command::new(env::current_exe()?).args(env::args_os().skip(1)).spawn()?;
    }
    Ok(ExitCode::SUCCESS)
}

fn is_wanted(world: &Path) -> bool {
    let end = lock_file(world).metadata().and_then(|lock| lock.modified());
    end.is_ok_and(|end| end.elapsed().unwrap_or_default() < OVERSTAY)
}

/// Opens `.env` so that others may read it, but not delete it.
#[cfg(windows)]
fn hold_env_file() -> io::Result<fs::File> {
    use std::os::windows::fs::OpenOptionsExt;

    const FILE_SHARE_READ: u32 = 0x1;

    fs::File::options().read(true).share_mode(FILE_SHARE_READ).open(".env")
}

#[cfg(unix)]
fn spawn_detached(child: &mut Command, how: Detachment) -> io::Result<()> {
    use std::os::unix::process::CommandExt;

    if how == Detachment::Group {
        child.process_group(0);
    }
    child.spawn().map(drop)
}

#[cfg(windows)]
fn spawn_detached(child: &mut Command, how: Detachment) -> io::Result<()> {
    use std::os::windows::process::CommandExt;

    const DETACHED_PROCESS: u32 = 0x8;
    const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
    const CREATE_BREAKAWAY_FROM_JOB: u32 = 0x100_0000;

    let mut spawn = |flags: u32| child.creation_flags(flags).spawn().map(drop);
    match how {
        Detachment::Background => spawn(0),
        Detachment::Group => spawn(CREATE_NEW_PROCESS_GROUP),
        // If the Job Object lets nothing leave it, the first start fails, and the process stays in.
        Detachment::Breakaway => {
            spawn(DETACHED_PROCESS | CREATE_BREAKAWAY_FROM_JOB).or_else(|_| spawn(DETACHED_PROCESS))
        }
        _ => spawn(DETACHED_PROCESS | CREATE_NEW_PROCESS_GROUP),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_lingers_for_as_long_as_its_case_may_run() {
        const HOUR: Duration = Duration::from_hours(1);
        let dir = tempfile::tempdir().unwrap();
        let world = dir.path();
        assert!(!is_wanted(world));

        fs::create_dir(world.join("bin")).unwrap();
        fs::write(lock_file(world), "").unwrap();
        linger_until(world, SystemTime::now() + HOUR).unwrap();
        assert!(is_wanted(world));

        linger_until(world, SystemTime::now() - HOUR).unwrap();
        assert!(!is_wanted(world));
    }
}
