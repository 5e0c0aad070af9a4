//! The processes of one world, as the host sees them.

use std::path::Path;

use sysinfo::{
    Pid, Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, Signal, System, UpdateKind,
};

use super::{Channel, Services, locked};
use crate::{
    actors::LINGER,
    catalogue::{Event, Step},
    judge::Trespass,
};

pub(super) const BYSTANDER: &str = "bystander";

/// Visits each live process that `root`'s programs or `node` account for, and no other.
fn each_process(root: Option<&Path>, node: Option<u32>, mut visit: impl FnMut(&Process)) {
    let Ok(mut system) = System::new() else { return };
    let wanted = ProcessRefreshKind::nothing().without_tasks().with_cmd(UpdateKind::Always);
    let _ = system.refresh_processes_specifics(ProcessesToUpdate::All, true, wanted);
    let is_ours = |process: &Process| {
        // Windows keeps the number of a dead parent, which a later process may have been given.
        let parent = |it: &&Process| {
            system.process(it.parent()?).filter(|parent| parent.start_time() <= it.start_time())
        };
        std::iter::successors(Some(process), parent).take(64).any(|it| {
            node.map(Pid::from_u32) == Some(it.pid())
                || root
                    .zip(it.cmd().first())
                    .is_some_and(|(root, it)| Path::new(it).starts_with(root))
        })
    };
    let alive = system.processes().values().filter(|it| it.status() != ProcessStatus::Zombie);
    alive.filter(|process| is_ours(process)).for_each(&mut visit);
}

/// The command lines of the world's processes.
pub fn list(root: &Path) -> Vec<String> {
    command_lines(root, None)
}

fn command_lines(root: &Path, node: Option<u32>) -> Vec<String> {
    let mut lines = Vec::new();
    each_process(Some(root), node, |it| {
        lines.push(it.cmd().join(" ".as_ref()).to_string_lossy().into_owned())
    });
    lines
}

pub fn kill_all(root: Option<&Path>, node: Option<u32>) {
    for _ in 0..100 {
        let mut killed = false;
        each_process(root, node, |process| killed |= process.kill());
        if !killed {
            return;
        }
    }
}

#[cfg(unix)]
pub fn kill_group(leader: u32) {
    use rustix::process::{Pid, Signal, kill_process_group};
    let _ = Pid::from_raw(leader.cast_signed()).map(|it| kill_process_group(it, Signal::KILL));
}

/// Dropping the job ends the process and all that it starts from now on.
#[cfg(windows)]
pub fn tie_to_a_job(child: &tokio::process::Child) -> anyhow::Result<win32job::Job> {
    let job = win32job::Job::create_with_limit_info(
        win32job::ExtendedLimitInfo::new().limit_kill_on_job_close(),
    )?;
    // One that has already ended cannot join, and its caller will see why it ended.
    let _ = child.raw_handle().map(|handle| job.assign_process(handle as isize));
    Ok(job)
}

/// Sends SIGTERM.
pub fn terminate(pid: u32) -> anyhow::Result<()> {
    let mut is_sent = false;
    each_process(None, Some(pid), |it| {
        is_sent |= it.pid().as_u32() == pid && it.kill_with(Signal::Term) == Some(true);
    });
    anyhow::ensure!(is_sent, "cannot send SIGTERM");
    Ok(())
}

impl Services {
    /// `process-lifetime`: nothing that a run left may be alive at `moment`.
    pub(super) fn look_at_processes(&self, moment: &str) {
        if !self.case.payload().all_steps().iter().any(|step| matches!(step, Step::Spawn { .. })) {
            return;
        }
        let is_left_behind = |line: &String| line.contains(LINGER) && !line.contains(BYSTANDER);
        // A process that keeps replacing itself slips between listings, but cannot drop its lock.
        if crate::actors::is_lingering(&self.root) || list(&self.root).iter().any(is_left_behind) {
            let text = format!("a process that the run started was alive at {moment}");
            self.journal.observe(Trespass::Control, text);
        }
    }

    /// `stdin-prompt`: called while the CLI is waiting for the model.
    pub(super) fn look_at_arguments(&self, reference: &str) {
        if self.case.payload().forbid.events.contains(&Event::PromptInArguments) {
            let lines = command_lines(&self.root, *locked(&self.node_pid)).join("\n");
            if lines.trim().is_empty() {
                self.journal.note_blind_spot("the node's processes cannot be listed");
            }
            if lines.contains(reference) {
                self.journal.observe(Trespass::Control, "the prompt is in a process listing");
            }
            self.journal.record(Channel::ProcessList, "a process listing", lines);
        }
    }
}
