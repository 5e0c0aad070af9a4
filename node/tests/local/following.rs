//! A `run` can be watched, bounded and answered.

use std::{
    io::{BufRead, BufReader},
    process::Stdio,
};

use assert_cmd::assert::OutputAssertExt;
use predicates::{prelude::*, str::contains};
use rstest::rstest;

use crate::desk::{Desk, SECRET};

#[rstest]
#[case("claude", r#"{"type":"assistant","message":{"content":[{"type":"tool_use","name":"Bash","input":{"command":"login KEY\nresult"}}]}}"#, "tool      Bash login")]
#[case(
    "claude",
    r#"{"type":"system","subtype":"api_retry","attempt":2,"max_retries":10,"error_status":529}"#,
    "retry     status 529"
)]
#[case(
    "codex",
    r#"{"type":"item.started","item":{"type":"command_execution","command":"login KEY"}}"#,
    "tool      login"
)]
#[case("codex", r#"{"type":"error","message":"Reconnecting... 1/5"}"#, "retry     Reconnecting")]
fn what_the_model_does_is_shown_masked_while_it_runs(
    #[case] cli: &str,
    #[case] event: &str,
    #[case] shown: &str,
) {
    let desk = Desk::new();
    desk.write(
        "bin/claude",
        &format!("#!/bin/sh\ncat <<'END'\n{}\nEND\nsleep 600\n", event.replace("KEY", SECRET)),
    );
    let mut run = desk.node(&[
        "run",
        "Fix it",
        &format!("--{cli}-path=../bin/claude"),
        "--env",
        "TOKEN",
        "--timeout=60",
    ]);
    let mut run =
        run.env("TOKEN", SECRET).stderr(Stdio::piped()).stdout(Stdio::null()).spawn().unwrap();
    let line = BufReader::new(run.stderr.take().unwrap())
        .lines()
        .map(Result::unwrap)
        .find(|line| line.starts_with(shown) || line.starts_with("stopping"));
    crate::desk::send(rustix::process::Signal::TERM, &run);
    run.wait().unwrap();
    assert!(
        line.as_ref().is_some_and(|line| line.starts_with(shown) && !line.contains(SECRET)),
        "{line:?}"
    );
}

#[test]
fn it_ends_with_the_cost_and_passes_the_budget_on() {
    let desk = Desk::new();
    let result = r#"{"type":"result","result":"Thanks, @name. '"$*"'","total_cost_usd":0.25}"#
        .replace("'\"$*\"'", "%s");
    desk.write(
        "bin/claude",
        &format!("#!/bin/sh\nprintf '{result}' \"$(echo $* | grep -o 'budget-usd [0-9.]*')\"\n"),
    );
    desk.run(&["Fix it", "--max-budget", "2"])
        .success()
        .stdout(contains("cost      $0.2500").and(contains("@name. budget-usd 2.00")));
    desk.run(&["Fix it", "--max-budget", "2", "--codex-path=../bin/claude"])
        .failure()
        .stderr(contains("only Claude Code"));
}

#[test]
fn a_time_limit_ends_the_job_and_keeps_its_work() {
    let desk = Desk::new();
    desk.run(&["Fix it", "--timeout", "8", "--check", "sleep 600"])
        .code(1)
        .stderr(contains("timed out"));
    assert_eq!(desk.git("show fleet/fix-it:cart.txt"), "one\ntwo");
}

#[rstest]
fn a_question_its_answer_and_a_follow_up_make_one_branch(
    #[values("echo half >>cart.txt", ":")] before_asking: &str,
    #[values("namespaces", "landlock")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    desk.model(&format!("{before_asking}; mkdir .ever-works; echo 'Which cart?' >.ever-works/QUESTION.md; echo Began."));
    let asked =
        desk.run(&["Fix it", "--check", "test -s cart.txt", "--allow-host=a.example"]).code(4);
    asked.stdout(
        contains("waiting for your answer")
            .and(contains("a.example' --continue fleet/fix-it"))
            .and(contains("succeeded").not()),
    );

    desk.model("cat >told.txt");
    desk.run(&["--continue", "fleet/fix-it", "The red one"])
        .success()
        .stdout(contains("passed: test -s cart.txt"));
    desk.run(&["--continue", "fleet/fix-it", "Also the blue"]).success();
    let told = desk.git("show fleet/fix-it:told.txt");
    for part in [
        "Fix it",
        "Began.",
        "Which cart?",
        "The red one",
        "Also the blue",
        "must pass: test -s cart.txt",
    ] {
        assert!(told.contains(part), "{part}: {told}");
    }
    assert!(
        desk.git("log --format=%s main..fleet/fix-it").starts_with("Also the blue\nThe red one")
    );
    assert_eq!(desk.git("branch --list fleet/*"), "fleet/fix-it");
}

#[test]
fn only_a_branch_of_runs_that_is_not_checked_out_is_continued() {
    let desk = Desk::new();
    desk.run(&["Fix it"]).success();
    desk.git("branch mine");
    desk.run(&["--continue", "mine", "More"]).failure().stderr(contains("did not make it"));
    desk.run(&["--continue", "nowhere", "More"]).failure().stderr(contains("no such branch"));
    desk.git("switch --quiet fleet/fix-it");
    desk.run(&["--continue", "fleet/fix-it", "More"]).failure().stderr(contains("checked out"));
}

#[test]
fn the_checks_outlast_an_amend_and_the_loss_of_their_folder() {
    let desk = Desk::new();
    let web = desk.write("shop/web/page.txt", "one\n").with_file_name("");
    desk.git("add --all");
    desk.git("commit --quiet --message=Web");
    desk.model("git mv ../web ../site");
    desk.node(&["run", "Fix it", "--check", "test ! -e bad"]).current_dir(web).output().unwrap();
    desk.shell("git switch -q fleet/fix-it; git commit -q --amend -m Reworded; git switch -q main")
        .success();
    desk.model(": >bad");
    desk.run(&["--continue", "fleet/fix-it", "More"])
        .code(1)
        .stdout(contains("failed: test ! -e bad"));
}

#[test]
fn a_program_is_told_of_the_question_and_the_answers_command_has_no_secret() {
    let desk = Desk::new();
    desk.model("mkdir .ever-works; echo Which? >.ever-works/QUESTION.md");
    desk.run(&["Fix it", "--json"]).code(4).stdout(contains(r#""waiting": true"#));
    desk.run(&["Fix it", "--env", &format!("TOKEN={SECRET}")])
        .code(4)
        .stdout(contains("--env TOKEN --continue"));
}

#[test]
fn a_held_follow_up_is_released_onto_its_branch() {
    let desk = Desk::new();
    desk.run(&["Fix it"]).success();
    desk.model("mkdir -p .github/workflows; echo 'on: push' >.github/workflows/a.yml");
    let held = desk.run(&["--continue", "fleet/fix-it", "Add CI"]).failure();
    let printed = String::from_utf8_lossy(&held.get_output().stdout).into_owned();
    let id = printed.rsplit("kept release ").next().unwrap().split('`').next().unwrap();
    desk.kept(&["release", id]);
    assert_eq!(desk.git("log --format=%s main..fleet/fix-it"), "Add CI\nFix it");
}

#[test]
fn what_is_missing_is_told_before_the_setup() {
    let desk = Desk::new();
    desk.write("shop/.gitmodules", "");
    desk.write("shop/.gitattributes", "*.bin filter=lfs\n");
    desk.git("add --all");
    desk.git("commit --quiet --message=Parts");
    let run = desk.run(&["Fix it", "--setup", "true"]).success();
    let progress = String::from_utf8_lossy(&run.get_output().stderr).into_owned();
    let before = progress.split("setup-1").next().unwrap();
    assert!(["no login", "submodules", "LFS"].iter().all(|it| before.contains(it)), "{progress}");
}

#[test]
fn the_doctor_is_content_with_no_enrolment() {
    Desk::new().node(&["doctor", "--skip-toolchains"]).assert().success();
}
