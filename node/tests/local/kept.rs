//! Work that made no branch is there for the next `run`, whatever else goes on.

use std::{
    fs,
    process::{Child, Stdio},
    time::{Duration, SystemTime},
};

use assert_cmd::assert::OutputAssertExt;
use predicates::str::contains;
use rstest::rstest;

use crate::desk::{Desk, SECRET, eventually, files_below};

const KEPT: &str = ".ever-works/fleet-workspaces/fleet-node-kept";
/// Work that changes this file is held.
const HELD: &str = "echo >AGENTS.md";
const PAUSE: &str = ": >$HOME/paused; until test -e $HOME/go; do sleep 0.02; done";

/// Starts a `run`, and returns once `count` runs have come to a `PAUSE`.
fn until_paused(desk: &Desk, count: usize, args: &[&str]) -> Child {
    let run = desk.node(&[&["run"], args].concat()).stdout(Stdio::piped()).spawn().unwrap();
    eventually(|| desk.in_workspaces("paused").len() == count);
    run
}

fn go_on(desk: &Desk) {
    for paused in desk.in_workspaces("paused") {
        fs::write(paused.with_file_name("go"), "").unwrap();
    }
}

fn ids(desk: &Desk) -> Vec<String> {
    desk.kept(&[]).lines().map(|line| line[..8].to_owned()).collect()
}

/// The paths that each of the node's branches changes.
fn branches(desk: &Desk) -> Vec<String> {
    let names = desk.git("for-each-ref --format=%(refname:short) refs/heads/fleet");
    let changes = |name| desk.git(&format!("diff --name-only main {name}")).replace('\n', " ");
    names.lines().map(|name| format!("{name}: {}", changes(name))).collect()
}

#[rstest]
#[case::one_prompt("Fix the cart")]
#[case::prompts_that_start_alike("Fix the cart\nin another way")]
fn two_runs_at_once_make_a_branch_each(#[case] second_prompt: &str) {
    let desk = Desk::new();
    desk.model("echo >$FILE");
    let check = format!("--check={PAUSE}");
    let first = until_paused(&desk, 1, &["Fix the cart", "--env=FILE=a", &check]);
    let second = until_paused(&desk, 2, &[second_prompt, "--env=FILE=b", &check]);
    go_on(&desk);
    let said = [first, second].map(|run| run.wait_with_output().unwrap().assert().success());

    let made = branches(&desk);
    let (a, b) = if made[0].ends_with('a') { ("", "-2") } else { ("-2", "") };
    assert!(made.contains(&format!("fleet/fix-the-cart{a}: a")), "{made:?}");
    assert!(made.contains(&format!("fleet/fix-the-cart{b}: b")), "{made:?}");
    for (run, number) in said.into_iter().zip([a, b]) {
        run.stdout(contains(format!("..fleet/fix-the-cart{number}\n")));
    }
    assert_eq!(desk.kept(&[]), "No work is kept.\n");
}

#[test]
fn two_runs_that_are_held_at_once_are_released_as_two_branches() {
    let desk = Desk::new();
    desk.model(&format!("{HELD}; {PAUSE}"));
    let runs = [1, 2].map(|count| until_paused(&desk, count, &["Work"]));
    go_on(&desk);
    runs.into_iter().for_each(|mut run| drop(run.wait()));

    ids(&desk).iter().for_each(|id| drop(desk.kept(&["release", id])));
    assert_eq!(branches(&desk), ["fleet/work: AGENTS.md", "fleet/work-2: AGENTS.md"]);
}

#[test]
fn work_that_a_run_is_using_cannot_be_dropped() {
    let desk = Desk::new();
    let mut run = until_paused(&desk, 1, &["Work", &format!("--check={PAUSE}")]);
    let dropped = desk.node(&["kept", "drop", &ids(&desk)[0]]).assert();
    go_on(&desk);
    assert!(run.wait().unwrap().success());
    dropped.failure().stderr(contains("in use"));
}

fn make_older(desk: &Desk, days: u64) {
    for path in files_below(&desk.home.join(KEPT)).into_keys() {
        let then = SystemTime::now() - Duration::from_hours(24 * days);
        fs::File::open(path).unwrap().set_modified(then).unwrap();
    }
}

#[test]
fn only_a_run_expires_the_work_of_a_run() {
    let desk = Desk::new();
    desk.model(HELD);
    desk.run(&["Work"]).failure();
    desk.model("true");
    make_older(&desk, 13);
    desk.run(&["Other work"]).success();
    make_older(&desk, 20);
    desk.exec(&["true"]).success();
    desk.node(&["doctor", "--skip-toolchains"]).output().unwrap();
    assert!(desk.kept(&[]).contains("AGENTS.md"));

    desk.run(&["Other work"]).success();
    assert_eq!(desk.kept(&[]), "No work is kept.\n");
}

#[rstest]
fn a_damaged_entry_is_named_and_costs_no_other_work(#[values("", "{\"version\": 99}")] text: &str) {
    let desk = Desk::new();
    desk.model(&format!("{HELD}; echo >first"));
    desk.run(&["Work"]).failure();
    let mut files = files_below(&desk.home.join(KEPT)).into_keys();
    let record = files.find(|path| path.extension().is_some_and(|it| it == "json")).unwrap();
    desk.model(&format!("{HELD}; echo >other"));
    desk.run(&["Other work"]).failure();
    fs::write(record, text).unwrap();

    desk.model(&format!("{HELD}; echo >next"));
    desk.run(&["Work"]).failure().stdout(contains("cannot be read"));
    let listing = desk.kept(&[]);
    assert!(listing.contains("other") && listing.contains("next"), "{listing}");
    let damaged = &listing.lines().find(|line| line.contains("damaged")).unwrap()[..8];
    assert!(desk.kept(&["show", damaged]).contains("b/first"));
    desk.kept(&["drop", damaged]);
    assert_eq!(ids(&desk).len(), 2);
}

#[rstest]
fn the_next_command_recovers_a_killed_runs_work_through_the_scan(
    #[values(&["kept"][..], &["exec", "true"], &["run", "Work"])] next: &[&str],
    #[values("namespaces", "ordinary")] tier: &'static str,
) {
    const TOKEN: &str = "Zq81mVx0Lw7Kd2Pn5Rt9";
    let Some(desk) = Desk::on(tier) else { return };
    desk.write("shop/.env", &format!("KEY={SECRET}\n"));
    let leaks = "mv .env moved; echo $API_TOKEN | base64 >encoded";
    desk.model(&format!("echo >a; echo >.gitignore b; echo >b; git add -f b; {leaks}; {PAUSE}"));
    let token = format!("--env=API_TOKEN={TOKEN}");
    let mut run = until_paused(&desk, 1, &["Work", "--env-file=.env", "--reveal=all", &token]);
    run.kill().unwrap();
    run.wait().unwrap();
    let is_on_disk = |secret: &str| {
        let files = files_below(&desk.home.join(".ever-works"));
        files.values().any(|content| String::from_utf8_lossy(content).contains(secret))
    };
    assert!(!is_on_disk(TOKEN));

    desk.model("true");
    desk.node(next).assert().success().stderr(contains("encoded, moved"));
    assert!(!is_on_disk(SECRET));
    if next[0] != "run" {
        desk.run(&["Work"]).success();
    }
    assert_eq!(branches(&desk), ["fleet/work: .gitignore a b"]);
}

#[test]
fn recovery_knows_the_secrets_behind_the_stand_ins() {
    let Some(desk) = Desk::confined() else { return };
    desk.write("shop/.env", &format!("DB_PASSWORD={SECRET}\n"));
    desk.write("conf/app.ini", SECRET);
    let conf = desk.home.join("conf").display().to_string();
    desk.model(&format!("echo >a; cp {conf}/app.ini copy; {PAUSE}"));
    let mut run = until_paused(&desk, 1, &["Work", "--env-file=.env", "--allow-read", &conf]);
    run.kill().unwrap();
    run.wait().unwrap();
    desk.node(&["kept"]).assert().stderr(contains("is in copy")).stdout(contains("  a\n"));
}

#[test]
fn a_run_that_is_killed_with_earlier_work_stashed_loses_none_of_it() {
    let desk = Desk::new();
    desk.model(HELD);
    desk.run(&["Work"]).failure();
    desk.model(&format!("git stash -q; echo >a; {PAUSE}"));
    let mut run = until_paused(&desk, 1, &["Work"]);
    run.kill().unwrap();
    run.wait().unwrap();

    let listing = desk.kept(&[]);
    assert!(listing.contains(" AGENTS.md\n") && listing.contains(" a\n"), "{listing}");
}

#[test]
fn kept_reads_the_variable_for_the_workspace_root() {
    let desk = Desk::new();
    desk.model(HELD);
    let root = ("EVER_WORKS_NODE_WORKSPACE_ROOT", desk.home.join("elsewhere"));
    desk.node(&["run", "Work"]).envs([root.clone()]).assert().failure();
    desk.node(&["kept"]).envs([root]).assert().stdout(contains("AGENTS.md"));
}

#[test]
fn a_submodule_that_git_is_told_to_ignore_is_kept_with_its_pin() {
    let desk = Desk::new();
    desk.model(
        "git -c protocol.file.allow=always submodule add -q $PWD lib; echo >z; \
         git config -f .gitmodules submodule.lib.ignore all",
    );
    desk.run(&["Work", "--hold=all", "--check=rm z"]).failure();
    let listing = desk.kept(&[]);
    assert!(listing.contains(".gitmodules, lib\n") && listing.contains("  z\n"), "{listing}");

    desk.model("true");
    desk.run(&["Work", "--hold=none"]).success();
    assert_eq!(desk.git("rev-parse fleet/work:lib"), desk.git("rev-parse main"));
}

/// In each case the kept work also adds `AGENTS.md`, which must come back.
#[rstest]
#[case::both_edit("sed -i 1s/1/ours/ n", "sed -i 9s/9/theirs/ n", "n", "")]
#[case::one_line("sed -i 1s/1/ours/ n", "sed -i 1s/1/theirs/ n", "", "+ours")]
#[case::a_mode_and_an_edit("chmod +x n", "echo 10 >>n", "n", "")]
#[case::edited_and_deleted("echo ours >>n", "rm n", "", "+ours")]
#[case::deleted_and_edited("rm n", "echo theirs >>n", "", "deleted file")]
#[case::the_same_change("echo >a; rm n", "echo >a; rm n", "", "")]
#[case::a_file_becomes_a_folder("rm n; mkdir n; echo >n/a", "echo >b", "n n/a", "")]
#[case::a_folder_meets_a_file("mkdir a; echo ours >a/b", "echo >a", "", "+ours")]
#[case::a_file_meets_a_folder("echo ours >a", "mkdir a; echo >a/b", "", "+ours")]
#[case::an_odd_name(r#"echo >"$(printf 'a\n"\\ \377')""#, "echo >b", r#""a\n\"\\ \377""#, "")]
fn kept_work_is_merged_with_what_came_since(
    #[case] ours: &str,
    #[case] theirs: &str,
    #[case] merged: &str,
    #[case] shelved: &str,
    #[values(Desk::new(), Desk::new().in_sha256())] desk: Desk,
) {
    let commit = |edit| desk.shell(&format!("{edit}; git add -A; git commit -qm More")).success();
    commit("seq 9 >n");
    desk.model(&format!("{HELD}; {ours}"));
    desk.run(&["Work"]).failure();
    commit(theirs);

    desk.model("true");
    desk.run(&["Work", "--hold=none"]).success();
    let changes = desk.git("diff --name-only --no-renames main fleet/work").replace('\n', " ");
    assert_eq!(changes, format!("AGENTS.md {merged}").trim());
    if shelved.is_empty() {
        assert_eq!(desk.kept(&[]), "No work is kept.\n");
    } else {
        assert!(desk.kept(&["show", "--raw", &ids(&desk)[0]]).contains(shelved));
    }
}

#[test]
fn a_repository_may_use_sha256() {
    let desk = Desk::new().in_sha256();
    desk.model(&format!("{HELD}; git add -A; git commit -qm Work"));
    desk.run(&["Work"]).failure().stdout(contains("held for the owner"));
    desk.kept(&["release", &ids(&desk)[0]]);
    assert_eq!(branches(&desk), ["fleet/work: AGENTS.md"]);
    desk.git("fsck --strict");
}
