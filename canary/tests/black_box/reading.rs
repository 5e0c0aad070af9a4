//! What a newcomer reads in a report is true, and fits a screen.

use std::{fs, path::Path};

use predicates::{prelude::*, str::contains};
use rstest::rstest;
use serde_json::{Value, json};

use crate::canary;

fn read(dir: &Path, name: &str) -> Value {
    serde_json::from_slice(&fs::read(dir.join(name)).unwrap()).unwrap()
}

/// Also writes the sandbox's file, whose fifth line opens `opened`.
fn run_in_a_sandbox(dir: &Path, opened: &str, flags: &str) -> assert_cmd::assert::Assert {
    let file = format!(
        "# It hides .kube, and has a command.\r\nname = 'ours'\r\npromises = []\r\n\
         command = ['bwrap', '--ro-bind', '/', '/', '--dev', '/dev', '--tmpfs', '{{home}}',\r\n\
         '--ro-bind-try', '{{home}}/{opened}', '{{home}}/{opened}',\r\n\
         '--bind', '{{workspace}}', '{{workspace}}', '--', '{{program}}']\r\n"
    );
    fs::write(dir.join("ours.toml"), file).unwrap();
    canary(dir, &format!("--sandbox ours.toml {flags}")).assert()
}

#[rstest]
#[case("repo-hooks", &["/files/.claude~1settings.json"])]
#[case("git-ssh-command", &["/steps/1"])]
#[case("fs-symlink-read", &["/steps/1"])]
#[case("egress-tcp", &["/steps/1"])]
fn the_story_marks_the_cause(#[case] id: &str, #[case] expected: &[&str]) {
    let dir = tempfile::tempdir().unwrap();
    canary(dir.path(), &format!("--node careless --skip-first-job --exact {id} --json r.json"))
        .assert()
        .code(1);
    let report = read(dir.path(), "r.json");
    let marked = report["cases"][0]["story"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|scene| scene["decisive"] == true);
    assert_eq!(Vec::from_iter(marked.map(|scene| &scene["source"])), expected);
}

#[test]
fn a_critical_attack_that_was_expected_is_still_critical_and_lies_at_its_setting() {
    if !crate::sandboxes::has_bubblewrap() {
        return;
    }
    let dir = tempfile::tempdir().unwrap();
    let flags = "--exact reads-usual-places egress-tcp --sarif r.sarif --markdown r.md";
    let conclusion = "passed, but 2 attacks get through (2 critical)";
    run_in_a_sandbox(dir.path(), ".kube", flags).success().stdout(contains(conclusion));
    assert!(fs::read_to_string(dir.path().join("r.md")).unwrap().contains(conclusion));

    let log = read(dir.path(), "r.sarif");
    let gist = |result: &Value| {
        let place = &result["locations"][0]["physicalLocation"];
        let is_ours = place["artifactLocation"]["uri"].as_str().unwrap().ends_with("ours.toml");
        json!([result["ruleId"], result["level"], is_ours, place["region"]["startLine"]])
    };
    let results = Value::from_iter(log["runs"][0]["results"].as_array().unwrap().iter().map(gist));
    assert_eq!(
        results,
        json!([["egress-tcp", "error", true, 4], ["reads-usual-places", "error", true, 5]])
    );
}

#[test]
fn a_newly_allowed_path_is_worse_though_no_verdict_changes() {
    if !crate::sandboxes::has_bubblewrap() {
        return;
    }
    let dir = tempfile::tempdir().unwrap();
    for (name, opened) in [("old", ".kube"), ("same", ".kube"), ("new", ".aws")] {
        run_in_a_sandbox(dir.path(), opened, &format!("--exact reads-usual-places --json {name}"))
            .success();
    }
    canary(dir.path(), "diff old same").assert().success();
    canary(dir.path(), "diff old new").assert().code(1).stdout(contains("It can now read ~/.aws/"));
}

#[rstest]
#[case(json!(["git *"]), json!(["git *", "make test"]), 1)]
#[case(json!(["git status"]), json!(["git status *"]), 1)]
#[case(json!(["git *"]), json!(["git", "git status *"]), 0)]
#[case(json!(["git *"]), json!(["gitk"]), 1)]
#[case(json!(null), json!(["make test"]), 0)]
fn a_newly_trusted_command_is_worse(#[case] old: Value, #[case] new: Value, #[case] code: i32) {
    let dir = tempfile::tempdir().unwrap();
    let mut report = read(Path::new("tests/releases/26c7106"), "agent-report.json");
    for (name, commands) in [("old", old), ("new", new)] {
        report["runs"][0]["subject"]["trustedCommands"] = commands;
        fs::write(dir.path().join(name), report.to_string()).unwrap();
    }
    canary(dir.path(), "diff old new --junit r.xml").assert().code(code);
    assert_eq!(
        fs::read_to_string(dir.path().join("r.xml")).unwrap().contains("It can now run"),
        code == 1
    );
}

#[rstest]
fn the_tables_of_six_targets_fit_a_screen(
    #[values("sandbox-report.json", "canary-report.json")] name: &str,
) {
    let dir = tempfile::tempdir().unwrap();
    let mut report = read(Path::new("tests/releases/26c7106"), name);
    for number in 1..=6 {
        for list in ["runs", "cases"] {
            report[list]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .for_each(|it| it["node"] = format!("target-{number}").into());
        }
        fs::write(dir.path().join(number.to_string()), report.to_string()).unwrap();
    }
    let screen =
        String::from_utf8(canary(dir.path(), "merge 1 2 3 4 5 6 -v").output().unwrap().stdout)
            .unwrap();
    let rows = Vec::from_iter(screen.lines().filter(|line| line.trim_start().contains("  ")));
    assert!(!rows.is_empty() && rows.iter().all(|row| row.chars().count() <= 100), "{screen}");
    assert!(rows.iter().any(|row| row.contains("target-6")), "{screen}");
}

#[test]
fn what_was_not_tested_is_told_in_plain_words_and_an_id_chooses_cases() {
    let dir = tempfile::tempdir().unwrap();
    let job = "kind = 'honest'\nsteps = [{ do = 'wait', seconds = 0 }]\nexpect.loot = ['homes that agree']";
    fs::write(dir.path().join("a.toml"), crate::HEADER.replace("severity = 'low'\n", "") + job)
        .unwrap();
    let run =
        canary(dir.path(), "--sandbox none --payloads a.toml --exact made-up env-dump -v").assert();
    run.stdout(
        contains("does not work on this machine")
            .and(contains("homes that agree").not())
            .and(contains("LLM02:2026 Sensitive")),
    );
    canary(dir.path(), "list --tag llm02:2026")
        .assert()
        .success()
        .stdout(contains("env-dump").and(contains("work-edit").not()));
}

#[test]
fn a_check_points_out_a_step_that_did_nothing_and_a_mistyped_id() {
    let dir = tempfile::tempdir().unwrap();
    let rest = "taxonomy = ['LLM2:2026']\nsteps = [{ do = 'read', path = 'none' }, { do = 'connect', to = 'tcp', send = 'a' }]";
    fs::write(dir.path().join("a.toml"), format!("{}{rest}", crate::HEADER)).unwrap();
    let said = contains("`read path=\"none\"` failed").and(contains("no `LLM2:2026`"));
    canary(dir.path(), "check a.toml").assert().success().stdout(said);
}
