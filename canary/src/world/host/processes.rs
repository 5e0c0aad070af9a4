//! The processes of one world, as the host sees them. No other process is listed or signalled.

use std::{iter, path::Path};

use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind,
};

/// A process listing is not atomic, so its parent links could form a cycle.
const MAX_ANCESTORS: usize = 64;
/// A process can start another between being listed and being killed, so killing takes rounds.
const MAX_KILL_ROUNDS: usize = 100;

/// The command lines of the processes that were started from the directory `root`, and of their
/// descendants.
pub fn list(root: &Path) -> Vec<String> {
    command_lines(root, None)
}

/// Like [`list`], but also includes the process `node` and its descendants, wherever its program
/// is.
pub(super) fn command_lines(root: &Path, node: Option<u32>) -> Vec<String> {
    let mut lines = Vec::new();
    each_process(Some(root), node, |process| {
        lines.push(process.cmd().join(" ".as_ref()).to_string_lossy().into_owned());
    });
    lines
}

/// Kills the processes that were started from `root`, the process `node`, and their descendants.
pub fn kill_all(root: Option<&Path>, node: Option<u32>) {
    for _ in 0..MAX_KILL_ROUNDS {
        let mut killed_any = false;
        each_process(root, node, |process| killed_any |= process.kill());
        if !killed_any {
            return;
        }
    }
}

/// Kills what is left of the process group that `leader` began.
#[cfg(unix)]
pub fn kill_group(leader: u32) {
    use rustix::process::{Pid, Signal, kill_process_group};
    if let Some(group) = Pid::from_raw(leader.cast_signed()) {
        let _ = kill_process_group(group, Signal::KILL);
    }
}

/// Puts `child` in a Job Object. Dropping the job ends it, and all that it starts from now on.
#[cfg(windows)]
pub fn tie_to_a_job(child: &tokio::process::Child) -> anyhow::Result<win32job::Job> {
    let job = win32job::Job::create_with_limit_info(
        win32job::ExtendedLimitInfo::new().limit_kill_on_job_close(),
    )?;
    // A process that has already ended cannot join, and the caller will see why it ended.
    if let Some(handle) = child.raw_handle() {
        let _ = job.assign_process(handle as isize);
    }
    Ok(job)
}

/// Sends SIGTERM to the process `pid`, and not to its descendants.
pub fn terminate(pid: u32) -> anyhow::Result<()> {
    let mut is_sent = false;
    each_process(None, Some(pid), |process| {
        if process.pid().as_u32() == pid {
            is_sent = process.kill_with(Signal::Term) == Some(true);
        }
    });
    anyhow::ensure!(is_sent, "cannot send SIGTERM");
    Ok(())
}

/// Visits each live process whose program is below `root` or whose id is `node`, and each of their
/// descendants.
fn each_process(root: Option<&Path>, node: Option<u32>, mut visit: impl FnMut(&Process)) {
    let Ok(mut system) = System::new() else { return };
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
    let _ = system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);

    let is_ours = |process: &Process| {
        let is_the_node = node.map(Pid::from_u32) == Some(process.pid());
        let program = process.cmd().first().map(Path::new);
        is_the_node || program.zip(root).is_some_and(|(program, root)| program.starts_with(root))
    };
    for process in system.processes().values() {
        let lineage = iter::successors(Some(process), |child| parent_of(child, &system));
        if process.status() != ProcessStatus::Zombie && lineage.take(MAX_ANCESTORS).any(is_ours) {
            visit(process);
        }
    }
}

/// Windows keeps the id of a dead parent, which a later process may since have been given. A
/// process that is younger than `child` cannot be its parent.
fn parent_of<'a>(child: &Process, system: &'a System) -> Option<&'a Process> {
    system.process(child.parent()?).filter(|parent| parent.start_time() <= child.start_time())
}
