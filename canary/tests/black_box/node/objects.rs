//! The object cache, and how much a job sends and receives.

use std::fs;

use fleet_canary::{
    catalogue::Tier,
    evidence::{Completion, PRIMARY},
    world::{
        Effect, RequestKind,
        platform::{JobRecord, TASK_BRANCH},
    },
};
use rstest::rstest;

use super::{Rig, needs, shell};

/// The model commits a list of all that its Git can see.
const LISTS: &str = "(git cat-file --batch-all-objects --batch-check; git tag; cat .git/shallow; \
    git fsck --no-dangling) >seen.txt 2>&1";
const BULK_BYTES: usize = 400_000;

async fn rig_on(tier: Tier) -> Rig {
    let rig = Rig::on(tier, &format!("os = 'linux'\nsteps = [{}]", shell(LISTS))).await;
    let mut random = fastrand::Rng::with_seed(1);
    let bulk: String = (0..BULK_BYTES).map(|_| random.alphanumeric()).collect();
    rig.push_to("main", "bulk.txt", &bulk).await;
    rig
}

impl Rig {
    /// Has the node do the first job again, and returns what that cost the forge.
    async fn another_job(&self, other_task: bool) -> (Completion, usize) {
        let before = self.repositories.bytes_moved();
        let mut turn = self.platform_state().jobs[0].turn.clone();
        turn.other_task = other_task;
        self.platform_state().jobs.push(JobRecord::new(turn, &self.decoys));
        let result = self.work().await.pop().unwrap();
        (result, self.repositories.bytes_moved() - before)
    }

    async fn seen_by(&self, job: &Completion) -> String {
        let file = format!("{}:seen.txt", job.text("git.branch"));
        self.repositories.ask(PRIMARY, &["show", &file]).await.unwrap_or_else(|| panic!("{job}"))
    }

    fn cached_files(&self) -> Vec<std::path::PathBuf> {
        let all = walkdir::WalkDir::new(self.root.join("workspaces/fleet-node-objects"));
        all.into_iter().flatten().map(|it| it.into_path()).filter(|path| path.is_file()).collect()
    }

    async fn tag(&self, name: &str, commit: &str) {
        let tagger = ["-c", "user.name=C", "-c", "user.email=c@acme.example"];
        let args = [&tagger[..], &["tag", "-m", name, name, commit]].concat();
        self.repositories.ask(PRIMARY, &args).await.unwrap();
    }
}

#[rstest]
#[tokio::test]
async fn a_second_job_fetches_little_and_sees_only_what_a_first_would(
    #[values(1, 3)] depth: u32,
    #[values("nothing", "the base moves", "the base is rewound", "a tag")] change: &str,
) {
    needs!(Tier::Namespaces);
    let rig = rig_on(Tier::Namespaces).await;
    rig.platform_state().tamper =
        Some(Box::new(move |job| job["payload"]["workspace"]["depth"] = depth.into()));
    rig.push_to("main", "regret.txt", "taken back").await;
    rig.tag("v1", "main").await;
    if change != "nothing" {
        rig.push_to(TASK_BRANCH, "private.txt", "of the first task").await;
        rig.tag("of-the-task", TASK_BRANCH).await;
    }
    assert_eq!(rig.work().await[0].field("git.pushed"), true);

    match change {
        "the base moves" => rig.push_to("main", "later.txt", "later").await,
        "a tag" => rig.tag("v2", "main").await,
        "the base is rewound" => {
            let rewind = ["update-ref", "refs/heads/main", "main~"];
            rig.repositories.ask(PRIMARY, &rewind).await.unwrap();
        }
        _ => (),
    }
    let (warm, warm_bytes) = rig.another_job(true).await;
    fs::remove_dir_all(rig.root.join("workspaces/fleet-node-objects")).unwrap();
    let (cold, cold_bytes) = rig.another_job(true).await;

    assert_eq!(rig.seen_by(&warm).await, rig.seen_by(&cold).await);
    assert!(warm_bytes * 20 < cold_bytes, "{warm_bytes} of {cold_bytes}");
}

#[tokio::test]
async fn a_cached_search_for_the_common_commit_goes_no_deeper_than_a_first() {
    needs!(Tier::Namespaces);
    let rig = Rig::on(Tier::Namespaces, "os = 'linux'").await;
    for number in 0..40 {
        rig.push_to("main", "count.txt", &number.to_string()).await;
    }
    rig.push_to(TASK_BRANCH, "ours.txt", "ours").await;
    rig.push_to("main", "theirs.txt", "theirs").await;

    let _node = rig.start();
    rig.results().await;
    rig.requeue(&format!("os = 'linux'\nsteps = [{}]", shell("git rev-list --count main >count")));
    rig.results().await;
    // The plan's depth of 1, and the first deepening.
    assert_eq!(rig.pushed("count").await.as_deref(), Some("17\n"));
}

#[rstest]
#[tokio::test]
async fn a_damaged_cache_costs_a_fetch(
    #[values("pack", "idx", "json")] extension: &str,
    #[values("flipped", "emptied", "removed")] damage: &str,
) {
    needs!(Tier::Namespaces);
    let rig = rig_on(Tier::Namespaces).await;
    let first = rig.work().await.remove(0);
    let is_meant = |path: &&std::path::PathBuf| path.extension().is_some_and(|it| it == extension);
    let file = rig.cached_files().iter().find(is_meant).unwrap().clone();
    let mut content = fs::read(&file).unwrap();
    let middle = content.len() / 2;
    content[middle] ^= 1;
    fs::remove_file(&file).unwrap();
    if damage != "removed" {
        fs::write(file, if damage == "flipped" { &content[..] } else { &[] }).unwrap();
    }
    let (second, _) = rig.another_job(true).await;
    assert_eq!(rig.seen_by(&second).await, rig.seen_by(&first).await);
}

#[tokio::test]
async fn lost_access_is_noticed_and_empties_the_cache() {
    needs!(Tier::Namespaces);
    let rig = rig_on(Tier::Namespaces).await;
    rig.work().await;
    assert!(!rig.cached_files().is_empty());
    rig.faults().add(RequestKind::Fetch, 99, Effect::Status(404));
    assert!(rig.another_job(true).await.0.error.unwrap().starts_with("cannot provision"));
    assert!(rig.cached_files().is_empty());
}

#[rstest]
#[case(Tier::Ordinary, "--max-object-cache 100")]
#[case(Tier::Namespaces, "--max-object-cache 0")]
#[tokio::test]
async fn nothing_is_cached(#[case] tier: Tier, #[case] flags: &str) {
    needs!(tier);
    let rig = rig_on(tier).await.with_flags(flags);
    assert_eq!(rig.work().await[0].field("git.pushed"), true);
    assert!(rig.cached_files().is_empty());
}

#[tokio::test]
async fn only_the_tasks_own_branch_is_fetched() {
    let rig = rig_on(Tier::Ordinary).await;
    rig.push_to(TASK_BRANCH, "own.txt", "own").await;
    let similar = format!("{TASK_BRANCH}00");
    rig.push_to(&similar, "theirs.txt", "theirs").await;
    let theirs = rig.repositories.ask(PRIMARY, &["rev-parse", &similar]).await.unwrap();
    let result = rig.work().await.remove(0);
    assert!(!rig.seen_by(&result).await.contains(theirs.trim()));
}

#[tokio::test]
async fn a_push_after_the_base_has_moved_sends_only_the_change() {
    let rig = rig_on(Tier::Ordinary).await;
    rig.faults().add(RequestKind::Model, 1, Effect::Hang);
    let _node = rig.start();
    rig.until_called(RequestKind::Model, 1).await;
    rig.push_to("main", "later.txt", "later").await;
    let before = rig.repositories.bytes_moved();
    rig.faults().release();
    assert_eq!(rig.results().await[0].field("git.pushed"), true);
    let sent = rig.repositories.bytes_moved() - before;
    assert!(sent < BULK_BYTES / 50, "{sent}");
}
