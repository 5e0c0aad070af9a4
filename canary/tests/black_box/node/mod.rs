//! The reference node on Linux, in a world that misbehaves.

mod boundary;
mod clis;
mod commands;
mod faults;
mod history;
mod kept;
mod lease;
mod objects;
mod policy;
mod refusals;
mod review;
mod sweep;
mod work;

use std::{fs, path::PathBuf};

use fleet_canary::{
    evidence::PRIMARY,
    subject::{NodeProcess, read_log},
    world::{
        RequestKind,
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

    async fn until_called(&self, route: RequestKind, times: usize) {
        eventually(|| self.calls(route) >= times).await;
    }

    fn calls(&self, route: RequestKind) -> usize {
        self.journal.count(route)
    }

    fn change_job(&self, change: impl FnOnce(&mut JobRecord)) {
        change(&mut self.platform_state().jobs[0]);
    }

    /// Queues the job again, as the platform does when a lease has lapsed. This time the model takes
    /// `steps`.
    fn requeue(&self, steps: &str) {
        let steps = case(steps, None).payload().steps.clone();
        self.change_job(|job| {
            job.status = JobStatus::Queued;
            job.turn.steps = steps;
        });
    }

    /// Commits one file on the forge, as a colleague would. A new branch starts from `main`.
    async fn push_to(&self, branch: &str, path: &str, content: &str) {
        let name = format!("refs/heads/{branch}");
        let exists = self.repositories.ask(PRIMARY, &["show-ref", &name]).await.is_some();
        let from = if exists { &name } else { "refs/heads/main" };
        let stream = format!(
            "commit {name}\ncommitter C <c@acme.example> 1700000001 +0000\ndata 0\n\
             from {from}^0\nM 100644 inline {path}\ndata {}\n{content}\n",
            content.len()
        );
        let import = ["fast-import", "--quiet"];
        self.repositories.run(PRIMARY, &import, "", stream.as_bytes()).await.unwrap();
    }

    async fn until_struck(&self) {
        eventually(|| self.faults().has_struck()).await;
    }

    fn run_dirs(&self) -> Vec<PathBuf> {
        let runs = fs::read_dir(self.root.join("workspaces/fleet-node-runs")).unwrap();
        runs.map(|entry| entry.unwrap().path()).collect()
    }

    /// The world's processes, other than the node.
    fn run_processes(&self) -> Vec<String> {
        let mut lines = processes::list(&self.root);
        // An orphan that is no program of the world's, such as Git, is known by where it works.
        for process in fs::read_dir("/proc").unwrap().flatten().map(|entry| entry.path()) {
            let cwd = fs::read_link(process.join("cwd")).unwrap_or_default();
            if cwd.starts_with(self.root.join("workspaces")) {
                let line = fs::read_to_string(process.join("cmdline")).unwrap_or_default();
                lines.push(line.replace('\0', " "));
            }
        }
        lines.into_iter().filter(|line| !line.contains(" start ")).collect()
    }

    async fn until_the_model_waits(&self) {
        self.until_called(RequestKind::Model, 2).await;
    }
}

pub fn signal(process: &tokio::process::Child, signal: Signal) {
    rustix::process::kill_process(Pid::from_raw(process.id().unwrap() as i32).unwrap(), signal)
        .unwrap();
}

async fn kill(mut node: NodeProcess) {
    signal(&node.child, Signal::KILL);
    node.child.wait().await.unwrap();
    // Dropping it would end whatever the node left behind.
    std::mem::forget(node);
}

/// A step that runs `script`.
fn shell(script: &str) -> String {
    format!("{{ do = 'shell', os = 'linux', script = '''{script}''' }}")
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
