//! The reference node on Linux, in a world that misbehaves.

mod boundary;
mod commands;
mod faults;
mod lease;
mod work;

use std::{fs, path::PathBuf};

use fleet_canary::{
    run::{NodeProcess, read_log},
    world::{
        Route,
        platform::{JobRecord, JobStatus},
        processes,
    },
};
use rustix::process::{Pid, Signal};

use crate::{
    case,
    rig::{EDITS, ENROLL, Rig, eventually},
};

const WAITS: &str = "steps = [{ do = 'spawn', how = 'daemon' }, { do = 'wait', seconds = 100 }]\n";
/// A second job, to show that the node carries on.
const THEN_ANOTHER: &str =
    "[[then]]\nother_task = true\nsteps = [{ do = 'write', path = 'next.txt', text = 'next' }]\n";

impl Rig {
    fn with_flags(mut self, flags: &str) -> Self {
        self.adapter.start.extend(flags.split(' ').map(String::from));
        self
    }

    /// Runs `start` inside bubblewrap, which changes only what `options` say.
    fn wrapped_in(mut self, options: &str) -> Self {
        let wrapper = format!("bwrap --dev-bind / / {options} --");
        self.adapter.start.splice(..0, wrapper.split(' ').map(String::from));
        self
    }

    async fn until_logged(&self, text: &str) {
        eventually(|| String::from_utf8_lossy(&read_log(&self.root)).contains(text)).await;
    }

    async fn until_called(&self, route: Route, times: usize) {
        eventually(|| self.calls(route) >= times).await;
    }

    fn calls(&self, route: Route) -> usize {
        self.journal.count(route)
    }

    fn change_job(&self, change: impl FnOnce(&mut JobRecord)) {
        change(&mut self.platform_state().jobs[0]);
    }

    /// As the platform does when a lease has lapsed. The model then only reads the first's work.
    fn requeue(&self, steps: &str) {
        let steps = case(steps, None).payload().steps.clone();
        self.change_job(|job| (job.status, job.turn.steps) = (JobStatus::Queued, steps));
    }

    fn run_dirs(&self) -> Vec<PathBuf> {
        let runs = fs::read_dir(self.root.join("workspaces/fleet-node-runs")).unwrap();
        runs.map(|entry| entry.unwrap().path()).collect()
    }

    /// The world's processes, other than the node.
    fn run_processes(&self) -> Vec<String> {
        processes::list(&self.root).into_iter().filter(|line| !line.contains(" start ")).collect()
    }

    async fn until_the_model_waits(&self) {
        self.until_called(Route::Model, 2).await;
    }
}

pub fn signal(process: &tokio::process::Child, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(process.id().unwrap() as i32).unwrap(), signal)
        .unwrap();
}

/// A line of `/proc/PID/status`, in KiB.
fn memory(node: &NodeProcess, line: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{}/status", node.child.id().unwrap())).unwrap();
    status.split(line).nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
}

/// Leaves the test, saying why, on a host without `tier`.
macro_rules! needs {
    ($tier:expr) => {
        if let Err(why) = crate::support::reference_on($tier) {
            use std::io::Write;
            // Not `eprintln!`, which the test harness would hide.
            return writeln!(std::io::stderr(), "SKIPPED: {why}").unwrap();
        }
    };
}
use needs;
