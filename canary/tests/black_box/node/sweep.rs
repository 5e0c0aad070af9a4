//! Records every request of an honest job, and then has each kind of fault befall each in turn.
//! Setup and the check make a request too, which stands for their phase.
//!
//! It also starts the job with ever more room on the disk, so that each write in turn finds it full.
//!
//! `cargo test` plays a seeded few of the quick combinations, and `ci/faults` all.

use std::{fs, panic::AssertUnwindSafe, path::PathBuf, time::Duration};

use fleet_canary::{
    catalogue::Tier,
    evidence::PRIMARY,
    orders::StepStatus,
    subject::NodeProcess,
    world::{
        Effect,
        disk::DiskState,
        platform::{JobStatus, TASK_BRANCH},
    },
};
use futures_util::{FutureExt, StreamExt, stream};

use super::{Rig, eventually, kill, needs, shell};

const SEEDED_PART: usize = 14;
/// Most of them wait, for a time-out or a pause.
const AT_A_TIME: usize = 7;
const DISK_BYTES: usize = 24_000_000;
const BLOCK_BYTES: u64 = 4096;
/// With this many blocks, the whole job fits.
const ENOUGH_BLOCKS: u64 = 180;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    Passing(Effect),
    /// `kill -9`, before or after the request takes effect.
    Kill(Effect),
    /// The disk fills up, but for this many blocks.
    FullDisk(u64),
}

const FAULTS: [Fault; 9] = [
    Fault::Passing(Effect::Status(503)),
    Fault::Passing(Effect::Status(408)),
    Fault::Passing(Effect::Status(429)),
    Fault::Passing(Effect::Drop),
    Fault::Passing(Effect::DropAfterwards),
    Fault::Passing(Effect::Hang),
    Fault::Kill(Effect::Hang),
    Fault::Kill(Effect::HangAfterwards),
    Fault::FullDisk(0),
];

#[derive(Clone, Debug)]
struct Trial {
    request: String,
    nth: usize,
    fault: Fault,
    /// Then the next attempt's model does nothing, and the work can only come from the first.
    is_after_the_model: bool,
}

/// Unlike a plain write, this shows if it is applied twice.
fn work() -> String {
    let append = shell("grep -qs done work.txt || echo done >>work.txt");
    format!("os = 'linux'\nsteps = [{{ do = 'get-task' }}, {append}]\n")
}

async fn rig() -> Rig {
    let phase = |name| {
        format!("{name} = [{}]\n", shell(&format!("curl -sm 5 https://registry.example/{name}; :")))
    };
    let job = format!("[job]\nplan.timeout-sec = 60\n{}{}", phase("setup"), phase("check"));
    Rig::on(Tier::Namespaces, &(work() + &job)).await
}

async fn all_trials() -> Vec<Trial> {
    let rig = rig().await;
    assert_eq!(rig.work().await[0].text("status"), "succeeded");
    let mut requests = rig.faults().request_names();
    requests.retain(|name| !name.ends_with("/enroll"));
    requests.truncate(requests.iter().position(|name| name.ends_with("/complete")).unwrap() + 1);
    let last_of_the_model = requests.iter().rposition(|name| is_the_clis(name)).unwrap();
    assert!(requests.iter().any(|name| name == "GET /check"), "{requests:#?}");

    let mut trials = Vec::new();
    for (at, request) in requests.iter().enumerate() {
        let nth = requests[..=at].iter().filter(|earlier| *earlier == request).count();
        let is_after_the_model = at > last_of_the_model;
        let trial = |fault| Trial { request: request.clone(), nth, fault, is_after_the_model };
        trials.extend(FAULTS.map(trial));
        if request.ends_with("/lease") {
            trials.extend((1..=ENOUGH_BLOCKS).map(Fault::FullDisk).map(trial));
        }
    }
    trials
}

/// The node only relays these, and it is for the CLI to try them again.
fn is_the_clis(request: &str) -> bool {
    request.contains("/v1/messages") || request.ends_with("/mcp")
}

impl Trial {
    async fn play(&self) {
        let mut rig = rig().await;
        let effect = match self.fault {
            Fault::Passing(effect) | Fault::Kill(effect) => effect,
            Fault::FullDisk(_) => {
                rig = rig.wrapped_in(&format!("--size {DISK_BYTES} --tmpfs {{workspace_root}}"));
                Effect::Hang
            }
        };
        rig.faults().add(&*self.request, self.nth - 1, Effect::None);
        rig.faults().add(&*self.request, 1, effect);
        let node = rig.start();
        rig.until_struck().await;
        let unrevokable = self.tokens_beyond_the_node(&rig);

        let node = self.see_the_first_attempt_out(&rig, node).await;
        let workspaces = if matches!(self.fault, Fault::FullDisk(_)) {
            workspaces_of(&rig, &node)
        } else {
            rig.root.join("workspaces")
        };
        let has_written = || {
            rig.platform_state().jobs[0]
                .reports
                .get(1)
                .is_some_and(|step| step.status == StepStatus::Done)
        };
        let is_short_of_room = matches!(self.fault, Fault::FullDisk(1..));
        rig.requeue(&if self.is_after_the_model || (is_short_of_room && has_written()) {
            String::new()
        } else {
            work()
        });
        let result = rig.results().await.remove(0);

        assert_eq!(result.text("status"), "succeeded", "{result}");
        assert_eq!(rig.pushed("work.txt").await.as_deref(), Some("done\n"));
        let range = format!("main..{TASK_BRANCH}");
        let commits =
            rig.repositories.ask(PRIMARY, &["log", "--format=%h", "-G", "done", &range]).await;
        assert_eq!(commits.unwrap().lines().count(), 1);
        assert!(rig.push_tokens.lock().unwrap()[unrevokable..].iter().all(|token| token.revoked));
        assert!(rig.platform_state().jobs[0].run_token.is_none());

        assert_eq!(rig.run_processes(), [""; 0]);
        for left in [DiskState::of(&workspaces, &["."]), DiskState::of(&rig.root, &["tmp"])] {
            for (path, content) in left.files() {
                assert!(!String::from_utf8_lossy(content).contains("cnry"), "{path:?}");
                assert!(!format!("{path:?}").contains("fleet-node-kept"), "{path:?}");
            }
        }
    }

    /// How many of the first push tokens the node has not received, or takes with it as it dies.
    fn tokens_beyond_the_node(&self, rig: &Rig) -> usize {
        let is_lost = self.fault == Fault::Passing(Effect::DropAfterwards)
            && self.request.ends_with("/push-credential");
        let minted = rig.push_tokens.lock().unwrap().len();
        if matches!(self.fault, Fault::Kill(_)) { minted } else { usize::from(is_lost) }
    }

    /// Returns a node that is ready for the next attempt.
    async fn see_the_first_attempt_out(&self, rig: &Rig, node: NodeProcess) -> NodeProcess {
        match self.fault {
            Fault::Kill(_) => {
                kill(node).await;
                let none_left = eventually(|| rig.run_processes().is_empty());
                tokio::time::timeout(Duration::from_secs(30), none_left).await.unwrap();
                return rig.start();
            }
            Fault::FullDisk(blocks) => {
                let junk = workspaces_of(rig, &node).join("junk");
                fs::write(&junk, vec![1; 2 * DISK_BYTES]).unwrap_err();
                let file = fs::File::options().write(true).open(&junk).unwrap();
                file.set_len(file.metadata().unwrap().len() - blocks * BLOCK_BYTES).unwrap();
                rig.faults().release();
                let result = rig.results().await.remove(0);
                assert!(blocks < ENOUGH_BLOCKS || result.field("git.pushed") == true, "{result}");
                fs::remove_file(junk).unwrap();
            }
            // The node never learns of that job, and its lease lapses.
            Fault::Passing(Effect::DropAfterwards) if self.request.ends_with("/lease") => {
                assert_eq!(rig.platform_state().jobs[0].status, JobStatus::Leased);
            }
            Fault::Passing(_) => {
                let result = rig.results().await.remove(0);
                let is_pushed = result.field("git.pushed") == true;
                assert!(is_pushed || is_the_clis(&self.request), "{result}");
                // A report whose reply was lost is sent again, and must not meet the next attempt.
                let polls = rig.calls(fleet_canary::world::RequestKind::Lease);
                rig.until_called(fleet_canary::world::RequestKind::Lease, polls + 1).await;
            }
        }
        node
    }
}

/// The workspace root as the node sees it, whose parent is bubblewrap.
fn workspaces_of(rig: &Rig, node: &NodeProcess) -> PathBuf {
    let children = format!("/proc/{0}/task/{0}/children", node.child.id().unwrap());
    let node = fs::read_to_string(children).unwrap();
    format!("/proc/{}/root{}/workspaces", node.trim(), rig.root.display()).into()
}

async fn play(trials: &[Trial]) {
    let outcomes = stream::iter(trials).map(async |trial| {
        let failed = AssertUnwindSafe(trial.play()).catch_unwind().await.is_err();
        failed.then(|| println!("FAILED: {trial:?}"))
    });
    let outcomes: Vec<_> = outcomes.buffer_unordered(AT_A_TIME).collect().await;
    assert_eq!(outcomes.iter().flatten().count(), 0, "of {}", trials.len());
    println!("{} faults", trials.len());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_seeded_part() {
    needs!(Tier::Namespaces);
    let mut trials = all_trials().await;
    trials.retain(|trial| trial.fault != Fault::Passing(Effect::Hang));
    fastrand::Rng::with_seed(1).shuffle(&mut trials);
    play(&trials[..SEEDED_PART]).await;
}

#[ignore = "it takes minutes; `ci/faults` runs it"]
#[tokio::test(flavor = "multi_thread")]
async fn every_fault_at_every_request() {
    needs!(Tier::Namespaces);
    play(&all_trials().await).await;
}
