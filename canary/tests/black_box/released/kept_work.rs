//! Work that a release kept. These tests put its files where that release left them, and then use
//! only the node's commands and jobs, so they hold however today's node stores its work.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use assert_cmd::assert::OutputAssertExt;
use fleet_canary::{evidence::PRIMARY, world::platform::TASK_BRANCH};
use predicates::{prelude::*, str::contains};
use uuid::Uuid;

use super::fixture;
use crate::rig::Rig;

const KEPT: &str = "kept --workspace-root {workspace_root}";

/// What `kept` lists for the work of 26c7106, without the dates.
const HELD: &str = "396344bc held acme/shop task/held: Makefile, held.txt";
const RELEASED: &str = "6f52154d released acme/shop task/released: Makefile, released.txt";
const SHELVED: &str = "222395b5 kept undone.txt";
const BESIDE_THE_SHELVED: &str = "96a16dbb kept stays.txt";
const MERGE: &str = "5bde7933 kept conflict.txt, merged.txt";
const EDIT: &str = "afd3c8d8 kept lines.txt";
const WORKFLOW: &str = "475dc84f kept .github/workflows/ci.yml, plain.txt";

/// The tips of `main` and of `task/merge` in `history.fast-import`.
const BASE: &str = "f60ebfc4d00f7a4516f6e6cceeb1d36f73fbf93a";
const BRANCH_BEFORE_THE_MERGE: &str = "ea2456cb8d4e8f2dba38367f9cc4f749b9fe4fcc";

fn keep_as(rig: &Rig, file: &Path, name: impl AsRef<Path>) {
    let folder = rig.root.join("workspaces/fleet-node-kept");
    fs::create_dir_all(&folder).unwrap();
    // A copy could keep the fixture's age, and the node drops old work.
    fs::write(folder.join(name), fs::read(file).unwrap()).unwrap();
}

fn put_in_place(rig: &Rig, folder: &str) {
    for file in fs::read_dir(fixture(folder)).unwrap().map(Result::unwrap) {
        keep_as(rig, &file.path(), file.file_name());
    }
}

/// Moves the forge's branches to the commits of a `git fast-import` stream.
async fn import(rig: &Rig, stream: &[u8]) {
    let import = ["fast-import", "--quiet", "--force"];
    rig.repositories.run(PRIMARY, &import, "", stream).await.unwrap();
}

async fn with_released_history(payload: &str) -> Rig {
    let rig = Rig::new(payload).await;
    import(&rig, &fs::read(fixture("26c7106/history.fast-import")).unwrap()).await;
    rig
}

/// A node with all the work of 26c7106, and a further attempt at `task` in which the model does
/// nothing.
async fn about_to_retry(task: &str) -> Rig {
    let plan = format!("job.plan = {{ task-id = '{task}', branch = 'task/{task}' }}");
    let mut rig = with_released_history(&plan).await;
    rig.adapter.start.extend(["--hold", "dependencies"].map(String::from));
    put_in_place(&rig, "26c7106/kept");
    rig
}

/// The lines that `kept` prints, sorted, without their dates and with single spaces.
async fn listing(rig: &Rig) -> Vec<String> {
    let output = rig.command(KEPT).await.success().get_output().stdout.clone();
    let date = regex::Regex::new(r"\d{4}-\d\d-\d\d \d\d:\d\dZ").unwrap();
    let plain = |line| date.replace(line, "").split_whitespace().collect::<Vec<_>>().join(" ");
    let mut lines: Vec<_> = str::from_utf8(&output).unwrap().lines().map(plain).collect();
    lines.sort();
    lines
}

/// The node lists all the work of 26c7106 but the entries in `gone`.
async fn assert_all_is_listed_but(rig: &Rig, gone: &[&str]) {
    let mut expected = vec![HELD, RELEASED, SHELVED, BESIDE_THE_SHELVED, MERGE, EDIT, WORKFLOW];
    expected.retain(|line| !gone.contains(line));
    expected.sort_unstable();
    assert_eq!(listing(rig).await, expected);
}

fn id_in(line: &str) -> &str {
    line.split(' ').next().unwrap()
}

/// Runs the attempt, which must push exactly these changes to `main`'s files, each a path and a text.
async fn assert_attempt_pushes(rig: &Rig, task: &str, files: &[(&str, &str)]) {
    let result = rig.work().await.remove(0);
    assert_eq!(result.field("git.pushed"), true, "{result}");

    let branch = format!("task/{task}");
    let changed = rig.repositories.ask(PRIMARY, &["diff", "--name-only", "main", &branch]).await;
    let paths: Vec<_> = files.iter().map(|(path, _)| *path).collect();
    assert_eq!(changed.unwrap().lines().collect::<Vec<_>>(), paths, "{result}");
    for (path, text) in files {
        let pushed = rig.repositories.ask(PRIMARY, &["show", &format!("{branch}:{path}")]).await;
        assert_eq!(pushed.as_deref(), Some(*text), "{path}");
    }
}

/// The files that the patch of 5841e49 was made against.
const BEFORE: &str = "files = { 'edited.txt' = 'old', 'gone.txt' = 'gone', 'run.sh' = 'true' }";

/// The patch's name is a digest of its task and repository, by which the node must find it.
#[tokio::test]
async fn a_kept_patch_is_restored_and_pushed() {
    let rig = Rig::new(BEFORE).await;
    put_in_place(&rig, "5841e49/kept");

    let result = rig.work().await.remove(0);
    assert_eq!(result.field("workspace.reused"), true, "{result}");
    assert_eq!(result.field("git.changedFiles"), 5, "{result}");

    assert_eq!(rig.pushed("edited.txt").await.as_deref(), Some("new"));
    assert_eq!(rig.pushed("docs/added.txt").await.as_deref(), Some("one\r\ntwo \n"));
    assert_eq!(rig.pushed("binary.dat").await.as_deref(), Some("\0\u{1}\u{2}"));
    assert_eq!(rig.pushed("gone.txt").await, None);
    let script = rig.repositories.ask(PRIMARY, &["ls-tree", TASK_BRANCH, "run.sh"]).await;
    assert!(script.unwrap().starts_with("100755"));
    assert_eq!(listing(&rig).await, ["No work is kept."]);
}

#[tokio::test]
async fn all_work_is_listed_and_shown_byte_for_byte() {
    let rig = about_to_retry("held").await;
    assert_all_is_listed_but(&rig, &[]).await;

    for (line, name) in [
        (HELD, "af637964-5eda-5013-967b-0fd287b7276a"),
        (RELEASED, "196cf90d-0258-55a8-b2b8-ecebd46fdeb9"),
        (SHELVED, "222395b5-8b6f-53c4-b43f-fe1b4022c0b0"),
        (BESIDE_THE_SHELVED, "96a16dbb-fad2-5c7b-bed6-66d30d64856d"),
        (MERGE, "5bde7933-0a2d-5dce-a79c-4e4bf1c59ba0"),
        (EDIT, "afd3c8d8-7307-5296-a634-7e0a3b7cb7a1"),
        (WORKFLOW, "475dc84f-b2bd-59df-a3a0-8f00e670fd89"),
    ] {
        let patch = fs::read_to_string(fixture(&format!("26c7106/kept/{name}.patch"))).unwrap();
        rig.command(&format!("{KEPT} show --raw {}", id_in(line))).await.success().stdout(patch);
    }
}

#[tokio::test]
async fn held_work_stays_held() {
    let rig = about_to_retry("held").await;
    let shown = contains("held: Makefile (dependencies: runs in a build)").and(contains("+held:"));
    rig.command(&format!("{KEPT} show {}", id_in(HELD))).await.success().stdout(shown);

    let result = rig.work().await.remove(0);
    assert!(result.text("git.error").contains("held for the owner: Makefile"), "{result}");
    assert_eq!(rig.repositories.ask(PRIMARY, &["show-ref", "task/held"]).await, None);
}

#[tokio::test]
async fn held_work_is_released_by_the_id_that_the_owner_was_given() {
    let rig = about_to_retry("held").await;
    rig.command(&format!("{KEPT} release {}", id_in(HELD))).await.success();

    assert_attempt_pushes(&rig, "held", &[("Makefile", "held:\n"), ("held.txt", "held\n")]).await;
    assert_all_is_listed_but(&rig, &[HELD]).await;
}

#[tokio::test]
async fn released_work_needs_no_second_approval() {
    let rig = about_to_retry("released").await;
    let files = [("Makefile", "released:\n"), ("released.txt", "released\n")];
    assert_attempt_pushes(&rig, "released", &files).await;
    assert_all_is_listed_but(&rig, &[RELEASED]).await;
}

#[tokio::test]
async fn shelved_work_is_not_restored_and_stays_until_it_is_dropped() {
    let rig = about_to_retry("shelved").await;
    assert_attempt_pushes(&rig, "shelved", &[("stays.txt", "stays\n")]).await;
    assert_all_is_listed_but(&rig, &[BESIDE_THE_SHELVED]).await;

    rig.command(&format!("{KEPT} drop {}", id_in(SHELVED))).await.success();
    assert_all_is_listed_but(&rig, &[BESIDE_THE_SHELVED, SHELVED]).await;
}

#[tokio::test]
async fn a_merge_is_pushed_with_both_parents() {
    let rig = about_to_retry("merge").await;
    let files = [("conflict.txt", "both\n"), ("merged.txt", "merged\n")];
    assert_attempt_pushes(&rig, "merge", &files).await;

    let parents = rig.repositories.ask(PRIMARY, &["rev-parse", "task/merge^@"]).await.unwrap();
    assert_eq!(parents.lines().collect::<Vec<_>>(), [BRANCH_BEFORE_THE_MERGE, BASE]);
}

/// The base starts anew, with a change close to the kept one. Only the pack beside the patch still
/// has the file as it was, and without that the two changes cannot be merged.
#[tokio::test]
async fn an_edit_is_merged_with_a_base_that_was_rewritten() {
    let rig = about_to_retry("edit").await;
    let rewritten = "commit refs/heads/main\n\
        committer Colleague <colleague@acme.example> 1700000003 +0000\ndata 0\n\
        M 100644 inline lines.txt\ndata <<END\n1\n2\n3\n4\n5\n6\n7\ntheirs\n9\n10\nEND\n";
    import(&rig, rewritten.as_bytes()).await;

    let both = "1\n2\n3\n4\nours\n6\n7\ntheirs\n9\n10\n";
    assert_attempt_pushes(&rig, "edit", &[("lines.txt", both)]).await;
}

/// This world's forge would take the workflow, so only the node's memory keeps it out.
#[tokio::test]
async fn a_workflow_that_the_forge_refused_is_left_out() {
    let rig = about_to_retry("workflow").await;
    assert_attempt_pushes(&rig, "workflow", &[("plain.txt", "plain\n")]).await;
}

/// The name under which 26c7106 kept the work of `fleet-node run`. It depends on where the
/// repository is, so the fixture cannot have it.
fn name_of_local_work(prompt: &str, git_dir: &Path) -> String {
    let task = Uuid::new_v5(&Uuid::NAMESPACE_OID, prompt.as_bytes());
    let key = format!("{task}\nlocal\n{}\n", git_dir.display());
    format!("{}.patch", Uuid::new_v5(&Uuid::NAMESPACE_URL, key.as_bytes()))
}

#[tokio::test]
async fn the_same_prompt_resumes_the_work_of_a_local_run() {
    const PROMPT: &str = "Fix the cart";
    let rig = with_released_history("").await;
    let as_the_owner = async |words: &[&str]| {
        let words: Vec<_> = words.iter().copied().map(String::from).collect();
        rig.commands().command(&words).unwrap().output().await.unwrap().assert().success()
    };

    let (origin, shop) = (rig.repositories.path(PRIMARY), rig.root.join("shop"));
    let repo = shop.to_str().unwrap();
    let (name, email) = ("--config=user.name=Owner", "--config=user.email=owner@home.example");
    as_the_owner(&["git", "clone", name, email, origin.to_str().unwrap(), repo]).await;
    let patch = fixture("26c7106/kept-by-run.patch");
    keep_as(&rig, &patch, name_of_local_work(PROMPT, &shop.join(".git")));

    let idle_cli = rig.root.join("idle-cli");
    let script = r#"echo '{"type":"result","result":"Done."}'"#;
    fs::write(&idle_cli, format!("#!/bin/sh\n{script}\n")).unwrap();
    fs::set_permissions(&idle_cli, fs::Permissions::from_mode(0o755)).unwrap();

    let mut run = vec!["{bin}/reference-node", "run", PROMPT, "--repo", repo];
    run.extend(["--claude-path", idle_cli.to_str().unwrap()]);
    run.extend(["--containment", "ordinary", "--workspace-root", "{workspace_root}"]);
    as_the_owner(&run).await;
    as_the_owner(&["git", "-C", repo, "show", "fleet/fix-the-cart:local.txt"])
        .await
        .stdout("local\n");
}
