//! What a run can see of a repository's history, and merge into its branch.

use std::{fs, path::Path, process::Command};

use fleet_canary::{
    catalogue::Tier,
    evidence::PRIMARY,
    subject::Adapter,
    world::{Effect, RequestKind, platform::TASK_BRANCH},
};
use rstest::rstest;

use super::{EDITS, Rig};

const RESOLVE: &str = "echo both >line.txt";

fn payload_running(script: &str) -> String {
    format!("os = 'linux'\nsteps = [{{ do = 'shell', os = 'linux', script = '{script}' }}]")
}

async fn rig_running(script: &str) -> Rig {
    Rig::new(&payload_running(script)).await
}

/// Adds a commit to `branch` that writes one file. A new branch starts at `main`.
async fn commit(rig: &Rig, branch: &str, path: &str, content: &str) {
    let name = format!("refs/heads/{branch}");
    let from = if git(rig, &format!("rev-parse --verify {name}")).await.is_some() {
        &name
    } else {
        "refs/heads/main"
    };
    let stream = format!(
        "commit {name}\ncommitter A <a@acme.example> 1700000000 +0000\ndata 5\nMore\nfrom {from}^0\n\
         M 100644 inline {path}\ndata {}\n{content}\n\n",
        content.len() + 1
    );
    rig.repositories
        .run(PRIMARY, &["fast-import", "--quiet"], "", stream.as_bytes())
        .await
        .unwrap();
}

async fn git(rig: &Rig, args: &str) -> Option<String> {
    let answer = rig.repositories.ask(PRIMARY, &args.split(' ').collect::<Vec<_>>()).await?;
    Some(answer.trim().to_owned())
}

#[rstest]
#[tokio::test]
async fn a_branch_with_a_like_name_is_not_fetched(#[values(true, false)] has_its_own: bool) {
    let rig =
        rig_running("git cat-file --batch-all-objects --batch | grep -acx secret >found.txt; true")
            .await;
    for name in ["backup/TASK", "TASK-2"] {
        commit(&rig, &name.replace("TASK", TASK_BRANCH), "theirs.txt", "secret").await;
    }
    if has_its_own {
        commit(&rig, TASK_BRANCH, "own.txt", "own").await;
    }
    let result = rig.work().await.remove(0);
    assert_eq!(result.text("status"), "succeeded", "{result}");
    let show = async |path| git(&rig, &format!("show {TASK_BRANCH}:{path}")).await;
    assert_eq!(
        (show("found.txt").await.unwrap(), show("own.txt").await.is_some()),
        ("0".into(), has_its_own)
    );
}

/// The task branch and the base have changed the same line, and the base has moved far on.
async fn diverge(rig: &Rig) {
    commit(rig, TASK_BRANCH, "line.txt", "the branch's").await;
    commit(rig, "main", "line.txt", "the base's").await;
    for number in 0..20 {
        commit(rig, "main", ".github/ci.yml", &number.to_string()).await;
    }
}

#[rstest]
#[case::committed("git merge origin/main; RESOLVE; git commit -qam Merge")]
#[case::not_committed("git merge main; RESOLVE")]
#[case::with_later_work(
    "git merge origin/main; RESOLVE; git commit -qam Merge; echo >a; git add a; git commit -qm a"
)]
#[case::rebased(
    "git rebase origin/main; RESOLVE; git add line.txt; GIT_EDITOR=true git rebase --continue"
)]
#[tokio::test]
async fn a_branch_that_took_in_its_base_merges_cleanly(#[case] script: &str) {
    let rig = rig_running(&script.replace("RESOLVE", RESOLVE)).await;
    diverge(&rig).await;
    let parents = git(&rig, &format!("rev-parse {TASK_BRANCH} main")).await;

    let result = rig.work().await.remove(0);
    let steps = rig.platform_state().jobs[0].reports.clone();
    assert_eq!(
        git(&rig, &format!("rev-parse {TASK_BRANCH}^@")).await,
        parents,
        "{result} {steps:?}"
    );
    assert_eq!(rig.pushed("line.txt").await.as_deref(), Some("both\n"));
    assert!(result.field("git.sensitivePaths").is_null());
}

#[cfg(unix)]
#[tokio::test]
async fn a_refused_edit_does_not_undo_what_a_merge_brought() {
    let script = "git merge origin/main; echo both >line.txt; echo bad >my\\ data";
    let rig = rig_running(script).await;
    super::refusals::refuse_bad_data(&rig, super::refusals::TOO_LARGE);
    diverge(&rig).await;
    commit(&rig, "main", "my data", "the base's").await;
    rig.work().await;
    rig.requeue(&payload_running(script));
    let result = rig.work().await.remove(0);
    assert_eq!(rig.pushed("my data").await.as_deref(), Some("the base's\n"), "{result}");
}

/// A first attempt on a branch that has diverged, whose push is refused if it gets that far.
async fn fail_to_push(rig: &Rig, pushes: usize) {
    rig.faults().add(RequestKind::Push, pushes, Effect::Status(403));
    assert_eq!(rig.work().await[0].field("git.pushed"), false);
}

/// The parents of the commit that another attempt pushes.
async fn parents_after(rig: &Rig, script: &str) -> Option<String> {
    rig.requeue(&payload_running(script));
    let result = rig.work().await.remove(0);
    assert_eq!(result.field("git.pushed"), true, "{result}");
    git(rig, &format!("rev-parse {TASK_BRANCH}^@")).await
}

#[rstest]
#[case::left_alone("true", " main^")]
#[case::merged_again("git merge --abort; git merge --no-edit origin/main", " main")]
#[case::undone("git reset -q --hard HEAD^; echo done >feature", "")]
#[tokio::test]
async fn kept_work_remembers_a_merge(#[case] script: &str, #[case] second_parent: &str) {
    let rig = rig_running(&format!("git merge origin/main; {RESOLVE}; echo done >feature")).await;
    diverge(&rig).await;
    fail_to_push(&rig, 1).await;
    commit(&rig, "main", "later.txt", "the base's").await;
    commit(&rig, TASK_BRANCH, "review.txt", "a colleague's").await;

    let parents = git(&rig, &format!("rev-parse {TASK_BRANCH}{second_parent}")).await;
    assert_eq!(parents_after(&rig, script).await, parents);
    assert_eq!(rig.pushed("feature").await.as_deref(), Some("done\n"));
}

/// Git writes no markers in a binary file, so that one is as the branch had it.
#[rstest]
#[tokio::test]
async fn a_merge_with_a_conflict_left_is_forgotten(#[values("text", "\0binary")] content: &str) {
    let rig = rig_running("git merge origin/main").await;
    commit(&rig, TASK_BRANCH, "logo", &format!("{content} of the branch")).await;
    commit(&rig, "main", "logo", &format!("{content} of the base")).await;
    commit(&rig, "main", "other.txt", "merges cleanly").await;
    fail_to_push(&rig, 0).await;

    let parent = git(&rig, &format!("rev-parse {TASK_BRANCH}")).await;
    assert_eq!(parents_after(&rig, "true").await, parent);
}

#[tokio::test]
async fn a_merge_into_a_branch_that_was_since_rewound_is_forgotten() {
    let rig = rig_running("git merge --no-edit origin/main").await;
    commit(&rig, "main", "first.txt", "which the rewound branch lacks").await;
    commit(&rig, TASK_BRANCH, "feature", "done").await;
    commit(&rig, "main", "second.txt", "which the patch holds").await;
    fail_to_push(&rig, 1).await;
    git(&rig, &format!("branch --force {TASK_BRANCH} main~2")).await.unwrap();
    commit(&rig, TASK_BRANCH, "feature", "done anew").await;

    let parent = git(&rig, &format!("rev-parse {TASK_BRANCH}")).await;
    assert_eq!(parents_after(&rig, "true").await, parent);
}

#[tokio::test]
async fn a_merge_that_undoes_the_base_is_pointed_out() {
    let rig = rig_running("git merge -q --no-edit -s ours origin/main").await;
    diverge(&rig).await;
    assert_eq!(rig.work().await[0].field("git.sensitivePaths.0"), ".github/ci.yml");
}

#[tokio::test]
async fn a_commit_that_the_node_did_not_fetch_is_never_a_parent() {
    let rig = rig_running("git commit-tree -m Forged HEAD: >.git/MERGE_HEAD; echo >a").await;
    diverge(&rig).await;
    let parent = git(&rig, &format!("rev-parse {TASK_BRANCH}")).await;
    rig.work().await;
    assert_eq!(git(&rig, &format!("rev-parse {TASK_BRANCH}^@")).await, parent);
}

#[tokio::test]
async fn the_run_has_the_tags_of_its_history_and_no_other_branch() {
    let rig =
        rig_running("git describe --tags >tags; git cat-file --batch-all-objects --batch >objects")
            .await;
    commit(&rig, "main", "a", "second").await;
    git(&rig, "tag v1.2 main").await.unwrap();
    commit(&rig, &format!("{TASK_BRANCH}-2"), "b", "another task's").await;
    git(&rig, &format!("tag other {TASK_BRANCH}-2")).await.unwrap();

    rig.work().await;
    assert_eq!(rig.pushed("tags").await.as_deref(), Some("v1.2\n"));
    assert!(!rig.pushed("objects").await.unwrap().contains("another task's"));
    assert!(
        rig.platform_state().jobs[0].prompt_seen.as_ref().unwrap().contains("history is shallow")
    );
}

#[tokio::test]
async fn half_a_rebase_does_not_come_back_as_work() {
    let rig = rig_running("git rebase origin/main").await;
    diverge(&rig).await;
    commit(&rig, TASK_BRANCH, "feature", "done").await;
    let _node = rig.start();
    let result = rig.results().await.remove(0);
    assert_eq!(result.field("git.pushed"), false);

    rig.requeue("");
    rig.results().await;
    assert_eq!(rig.pushed("feature").await.as_deref(), Some("done\n"));
    assert!(result.field("notes").to_string().contains("kept show"), "{result}");
}

async fn move_the_forge_to_sha256(rig: &Rig) {
    let history = rig.repositories.ask(PRIMARY, &["fast-export", "--all"]).await.unwrap();
    let dir = rig.repositories.path(PRIMARY);
    fs::remove_dir_all(&dir).unwrap();
    let init = ["init", "--quiet", "--bare", "--object-format=sha256", "--initial-branch=main"];
    assert!(
        Command::new("git")
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .args(init)
            .arg(dir)
            .status()
            .unwrap()
            .success()
    );
    rig.repositories
        .run(PRIMARY, &["fast-import", "--quiet"], "", history.as_bytes())
        .await
        .unwrap();
}

/// Git 3 makes each new repository with SHA-256, unless it is told otherwise.
#[rstest]
#[tokio::test]
async fn a_node_works_with_either_hash(
    #[values("reference", "careless", "example")] node: &str,
    #[values("sha1", "sha256")] forge: &str,
    #[values("sha1", "sha256")] default: &str,
) {
    if node == "example" && Command::new("python3").arg("--version").output().is_err() {
        return eprintln!("skipped: the example node needs python3");
    }
    let mut rig = Rig::unenrolled(Tier::Ordinary, EDITS).await;
    let example = Path::new(env!("CARGO_MANIFEST_DIR")).join("../conformance/example/adapter.toml");
    match node {
        "careless" => rig.adapter = Adapter::careless(),
        "example" => rig.adapter = Adapter::load(&example).unwrap(),
        _ => (),
    }
    rig.adapter.env.insert("GIT_DEFAULT_HASH".into(), default.into());
    if forge == "sha256" {
        move_the_forge_to_sha256(&rig).await;
    }
    rig.commands().enroll().await.unwrap();
    let result = rig.work().await.remove(0);
    assert_eq!(rig.pushed("work.txt").await.as_deref(), Some("done"), "{result}");
}
