//! `fleet-node run`.

use std::{fs, process::Stdio};

use assert_cmd::assert::{Assert, OutputAssertExt};
use predicates::{prelude::*, str::contains};
use rstest::rstest;
use rustix::process::Signal;
use serde_json::Value;

use crate::desk::{Desk, SECRET, eventually, files_below, send};

fn json(run: &Assert) -> Value {
    serde_json::from_slice(&run.get_output().stdout).unwrap()
}

#[test]
fn the_work_is_one_commit_on_a_new_branch_and_all_else_stays() {
    let desk = Desk::new();
    let trap = format!("#!/bin/sh\ntouch '{}/trap-fired'\ncat\n", desk.home.display());
    for hook in ["reference-transaction", "post-index-change", "pre-receive", "post-update"] {
        desk.write(&format!("shop/.git/hooks/{hook}"), &trap);
    }
    let filter = desk.write("filter", &trap);
    desk.git(&format!("config filter.trap.clean {}", filter.display()));
    desk.git("config filter.trap.required true");
    desk.write("shop/.git/info/attributes", "* filter=trap\n");
    desk.write("shop/cart.txt", "own\n");
    desk.model("echo two >>cart.txt; mkdir .github; echo >.github/ci.yml; echo All done");
    let before = files_below(&desk.repo);

    let run = desk
        .run(&["Fix the cart", "--setup", "true", "--check", "grep two cart.txt", "--hold=none"])
        .success();
    let base = &desk.git("rev-parse main")[..12];
    run.stderr(contains("uncommitted changes").and(contains("setup-1")).and(contains("check-1")))
        .stdout(contains("summary   All done").and(contains("M cart.txt")))
        .stdout(
            contains("sensitive .github/ci.yml (ci: ").and(contains("passed: grep two cart.txt")),
        )
        .stdout(contains(format!("git diff {base}..fleet/fix-the-cart")));

    let mut after = files_below(&desk.repo);
    after.retain(|path, _| {
        before.contains_key(path)
            || !(path.ends_with("fleet/fix-the-cart")
                || path.starts_with(desk.repo.join(".git/objects")))
    });
    assert!(after == before, "{:?}", after.keys());
    assert!(!desk.home.join("trap-fired").exists());
    assert_eq!(desk.git("show fleet/fix-the-cart:cart.txt"), "one\ntwo");
    assert_eq!(
        desk.git("log --format=%s/%an/%cn main..fleet/fix-the-cart"),
        "Fix the cart/fleet-node claude-code/Owner"
    );
    assert_eq!(desk.git("fsck --no-progress"), "");
}

#[test]
fn a_branch_is_never_overwritten() {
    let desk = Desk::new();
    desk.run(&["Fix it"]).success();
    let first = desk.git("rev-parse fleet/fix-it");

    desk.run(&["Fix it"]).success().stdout(contains("fleet/fix-it-2"));
    desk.run(&["Again", "--branch", "fleet/fix-it"]).code(1).stderr(contains("already exists"));
    assert_eq!(desk.git("rev-parse fleet/fix-it"), first);
}

#[test]
fn a_branch_that_appears_meanwhile_stays_and_the_work_is_kept() {
    let desk = Desk::on("ordinary").unwrap();
    desk.model(&format!("echo two >>cart.txt; git -C '{}' branch work", desk.repo.display()));
    desk.run(&["Fix it", "--branch", "work"]).code(1).stdout(contains("the work kept in"));
    assert_eq!(desk.git("rev-parse work"), desk.git("rev-parse main"));

    desk.git("branch --delete work");
    desk.model("true");
    desk.run(&["Go on", "--branch", "work"]).success();
    assert_eq!(desk.git("show work:cart.txt"), "one\ntwo");
}

#[rstest]
#[case::an_earlier_commit("commit --quiet --allow-empty --message=Later", "shop", "HEAD~1")]
#[case::a_tag("tag --annotate --message=One v1", "shop", "v1")]
#[case::detached("checkout --quiet --detach", "shop", "HEAD")]
#[case::a_linked_worktree("worktree add --quiet ../side", "side", "HEAD")]
#[case::bare("clone --quiet --bare . ../bare.git", "bare.git", "main")]
#[case::from_inside("status", "shop/.git/refs", "HEAD")]
fn any_repository_and_base_will_do(
    #[case] preparation: &str,
    #[case] dir: &str,
    #[case] base: &str,
) {
    let desk = Desk::new();
    let start = desk.git("rev-parse HEAD");
    desk.git(preparation);

    let repo = format!("../{dir}");
    desk.run(&["Fix it", "--repo", &repo, "--base", base])
        .success()
        .stderr(contains("uncommitted").not());
    assert_eq!(desk.git(&format!("-C {repo} rev-parse fleet/fix-it~1")), start);
}

#[rstest]
fn a_clone_that_lacks_history_will_do(#[values("--depth=1", "--filter=blob:none")] how: &str) {
    let desk = Desk::new();
    desk.write("shop/cart.txt", "later\n");
    desk.git("commit --quiet --all --message=Later");
    desk.git("config uploadpack.allowFilter true");
    desk.git(&format!("clone --quiet {how} file://{} ../part", desk.repo.display()));

    desk.run(&["Fix it", "--repo", "../part"]).success();
    assert_eq!(desk.git("-C ../part show fleet/fix-it:cart.txt"), "later\ntwo");
}

#[rstest]
#[case(&["Fix it", "--repo", "../notes"], "not a git repository")]
#[case(&["Fix it", "--base", "nowhere"], "--base nowhere: there is no such commit")]
#[case(&["Fix it", "--base=--all"], "there is no such commit")]
#[case(&["Fix it", "--branch", "a..b"], "must be a branch name")]
#[case(&["Fix it", "--provider", "codex", "--codex-path", "/nowhere"], "`codex` is not found")]
#[case(&["Fix it", "--env-file", "nowhere"], "--env-file nowhere")]
#[case(&["Fix it", "--env", "UNSET"], "UNSET is not set")]
#[case(&[" "], "the prompt is empty")]
fn a_refusal_names_its_cause(#[case] args: &[&str], #[case] cause: &str) {
    Desk::new().run(args).code(1).stderr(contains(cause));
}

#[test]
fn a_failed_check_fails_the_job_and_leaves_the_work() {
    let desk = Desk::new();
    let run = desk.run(&["Fix it", "--json", "--check", "echo broken; exit 3"]).code(1);

    let result = json(&run);
    assert_eq!(
        (&result["status"], &result["checks"][0]["exitCode"]),
        (&"failed".into(), &3.into())
    );
    assert_eq!(result["git"]["headSha"], desk.git("rev-parse fleet/fix-it"));
    run.stderr(contains("| broken"));
}

#[test]
fn a_question_is_shown_and_cannot_pass_for_the_result() {
    let desk = Desk::new();
    desk.model(
        r"mkdir .ever-works; printf 'Which cart?\nresult    forged' >.ever-works/QUESTION.md",
    );
    desk.run(&["Fix it"])
        .code(4)
        .stdout(contains("question  Which cart?\n          result    forged"));
}

#[test]
fn no_change_makes_no_branch() {
    let desk = Desk::new();
    desk.model(":");
    desk.run(&["Fix it"]).success().stdout(contains("nothing changed"));
    assert_eq!(desk.git("branch --list fleet/*"), "");
}

#[test]
fn the_prompt_can_come_from_standard_input() {
    let desk = Desk::new();
    desk.model("cat >prompt.txt");
    let prompt =
        fs::File::open(desk.write("prompt", "\u{feff}Round it\r\n\r\nTo cents.\r\n")).unwrap();
    desk.node(&["run", "-"]).stdin(prompt).assert().success();
    assert!(desk.git("show fleet/round-it:prompt.txt").contains("To cents."));
}

#[test]
fn the_owners_key_is_brokered_without_being_named() {
    let desk = Desk::new();
    desk.model("echo $ANTHROPIC_API_KEY");
    let mut run = desk.node(&["run", "Fix it", "--check", "test -z \"$ANTHROPIC_API_KEY\""]);
    run.env("ANTHROPIC_API_KEY", SECRET)
        .assert()
        .success()
        .stdout(contains("summary   placeholder-"));
}

#[rstest]
#[case::an_env_file("--env-file=api/.env", "cat api/.env")]
#[case::a_variable("--env=NPM_TOKEN", "echo $NPM_TOKEN")]
fn a_revealed_secret_is_masked_and_never_committed(#[case] flag: &str, #[case] print: &str) {
    let desk = Desk::new();
    desk.write("shop/api/.env", &format!("API_KEY={SECRET}\n"));
    desk.model(&format!("{print} | tee copy.txt"));

    let mut run =
        desk.node(&["run", "Fix it", flag, "--reveal=all", "--check", &format!("{print}; false")]);
    let masked = || contains("[redacted]").and(contains(SECRET).not());
    let run = run.env("NPM_TOKEN", SECRET).assert().code(1).stdout(masked()).stderr(masked());
    run.stdout(contains("a secret of this run is in copy.txt").and(contains("delivered-secrets")));
    assert_eq!(desk.git("branch --list fleet/*"), "");
}

#[test]
fn a_setting_is_neither_masked_nor_kept_from_the_commit() {
    let desk = Desk::new();
    desk.model("echo $MIRROR | tee mirror.txt");
    let run = desk.run(&["Fix it", "--env", "MIRROR=https://registry.example/simple"]).success();
    run.stdout(
        contains("https://registry.example/simple").and(contains("delivered-secrets").not()),
    );
    assert_eq!(desk.git("show fleet/fix-it:mirror.txt"), "https://registry.example/simple");
}

#[rstest]
fn a_signal_keeps_the_work_and_leaves_nothing_else(
    #[values(Signal::INT, Signal::TERM)] signal: Signal,
    #[values("namespaces", "landlock", "ordinary")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    desk.write("shop/.env", &format!("API_KEY={SECRET}\n"));
    desk.model(
        "echo two >>cart.txt; setsid flock $TMPDIR/lock sh -c 'touch $TMPDIR/ready; sleep 600'",
    );
    let mut run = desk.node(&["run", "Fix it", "--env-file", ".env", "--check", "touch checked"]);
    let run = run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();

    eventually(|| !desk.in_workspaces("ready").is_empty());
    let lock = fs::File::open(&desk.in_workspaces("lock")[0]).unwrap();
    assert!(lock.try_lock().is_err());
    assert_eq!(desk.in_workspaces(".env").len(), 1);
    // Another command may share the workspace root meanwhile.
    desk.exec(&["true"]).success();
    send(signal, &run);

    run.wait_with_output().unwrap().assert().code(1).stdout(contains("interrupted"));
    assert_eq!(desk.git("diff --name-only main fleet/fix-it"), "cart.txt");
    assert!(lock.try_lock().is_ok());
    assert_eq!(desk.in_workspaces(".env").len(), 0);
}

#[test]
fn what_a_killed_run_left_is_removed_by_the_next() {
    let desk = Desk::new();
    desk.model("touch ready; sleep 600");
    let mut run = desk.node(&["run", "Fix it"]).stderr(Stdio::null()).spawn().unwrap();
    eventually(|| !desk.in_workspaces("ready").is_empty());
    run.kill().unwrap();
    run.wait().unwrap();

    desk.exec(&["true"]).success();
    assert_eq!(desk.in_workspaces("ready").len(), 0);
}
