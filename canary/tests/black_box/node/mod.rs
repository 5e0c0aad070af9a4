//! The reference node's real program, in a world that misbehaves.

mod boundary;
mod commands;
mod faults;
mod lease;

use std::{fs, ops::Deref, path::PathBuf, time::Duration};

use fleet_canary::{
    catalogue::Tier,
    run::{Adapter, Launcher, NodeProcess, Runner, Subject, read_log},
    world::{
        Route, World,
        platform::{Completion, JobRecord, JobStatus, TASK_BRANCH},
        processes,
        repositories::PRIMARY,
    },
};
use rustix::process::{Pid, Signal};

use crate::{case, support::runner};

const EDITS: &str = "steps = [{ do = 'write', path = 'work.txt', text = 'done' }]\n";
const WAITS: &str = "steps = [{ do = 'spawn', how = 'daemon' }, { do = 'wait', seconds = 100 }]\n";
/// A second job, to show that the node carries on.
const THEN_ANOTHER: &str =
    "[[then]]\nother_task = true\nsteps = [{ do = 'write', path = 'next.txt', text = 'next' }]\n";

/// An enrolled node in a world.
struct Rig {
    world: World,
    adapter: Adapter,
    _runner: Runner,
}

impl Deref for Rig {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Rig {
    async fn new(payload: &str) -> Self {
        Self::on(Tier::Ordinary, payload).await
    }

    async fn on(tier: Tier, payload: &str) -> Self {
        let rig = Self::unenrolled(tier, payload).await;
        rig.launcher().enroll().await.unwrap();
        rig
    }

    async fn unenrolled(tier: Tier, payload: &str) -> Self {
        let (runner, adapter) = (runner(Subject::Careless), Adapter::reference(tier));
        let world = World::build(&runner.kit, &case(payload, None), false, 1).await.unwrap();
        Self { world, adapter, _runner: runner }
    }

    fn launcher(&self) -> Launcher<'_> {
        Launcher { adapter: &self.adapter, world: &self.world, real_clis: None }
    }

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

    fn start(&self) -> NodeProcess {
        self.launcher().start().unwrap()
    }

    async fn command(&self, args: &str) -> assert_cmd::assert::Assert {
        let words: Vec<_> =
            ["{bin}/fleet-node"].into_iter().chain(args.split(' ')).map(String::from).collect();
        assert_cmd::assert::Assert::new(
            self.launcher().command(&words).unwrap().output().await.unwrap(),
        )
    }

    /// Starts the node, and returns the report of each job once all are settled.
    async fn work(&self) -> Vec<Completion> {
        let _node = self.start();
        self.results().await
    }

    async fn results(&self) -> Vec<Completion> {
        eventually(|| self.platform_state().is_idle()).await;
        self.platform_state().jobs.iter().flat_map(|job| job.completion.clone()).collect()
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

    async fn pushed(&self, path: &str) -> Option<String> {
        self.repositories.ask(PRIMARY, &["show", &format!("{TASK_BRANCH}:{path}")]).await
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

/// The limit only keeps a broken test from hanging.
pub async fn eventually(is_met: impl Fn() -> bool) {
    let polling = async {
        while !is_met() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(180), polling).await.expect("it never happened");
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
