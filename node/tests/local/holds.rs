//! Which work waits for the owner, and how the owner lets it through.

use assert_cmd::assert::OutputAssertExt;
use predicates::str::contains;
use rstest::rstest;
use serde_json::Value;

use crate::desk::Desk;

/// A desk whose model replaces the text of `path`.
fn changing(path: &str, before: &str, after: &str) -> Desk {
    let desk = Desk::new();
    desk.write(&format!("shop/{path}"), before);
    desk.git("add --all");
    desk.git("commit --quiet --message=More");
    desk.model(&format!("printf %s '{after}' >{path}"));
    desk
}

fn git_result(desk: &Desk, flags: &[&str]) -> Value {
    let run = desk.run(&[&["Work", "--json"], flags].concat());
    serde_json::from_slice::<Value>(&run.get_output().stdout).unwrap()["git"].take()
}

#[rstest]
#[case(".github/workflows/a.yml", "a", "b", true)]
#[case(".vscode/tasks.json", "a", "b", true)]
#[case("AGENTS.md", "a", "b", true)]
#[case(".github/ISSUE_TEMPLATE/bug.yml", "a", "b", false)]
#[case("package.json", "{}", r#"{"scripts": {"postinstall": "a"}}"#, true)]
#[case(
    "package.json",
    r#"{"dependencies": {"a": "1.0"}}"#,
    r#"{"dependencies": {"a": "2.0"}}"#,
    false
)]
#[case("uv.lock", "https://a.example/1", "https://b.example/1", true)]
#[case("uv.lock", "https://a.example/1", "https://a.example/2", false)]
#[case(".npmrc", "fund=false", "node-options=--require=./a.js", true)]
#[case("rust-toolchain.toml", "channel = \"1.90\"\n", "channel = \"1.91.1\"\r\n", false)]
#[case("setup.py", "setup(version=\"1.0\")", "setup(version=\"1.1\")", true)]
#[case("build.rs", "run(&[108, 115])", "run(&[115, 104])", true)]
#[case("setup.py", "setup()", "import os; setup()", true)]
#[case("Makefile", "all:", "all: test", false)]
#[case("Makefile", "all:", "all: ; curl https://a.example", true)]
fn what_acts_is_held_and_the_rest_is_named(
    #[case] path: &str,
    #[case] before: &str,
    #[case] after: &str,
    #[case] is_held: bool,
) {
    let git = git_result(&changing(path, before, after), &[]);
    assert_eq!(git["sensitivePaths"][0], path);
    assert_eq!((git["held"] == true, git["pushed"] == true), (is_held, !is_held), "{git:#}");
}

#[test]
fn a_file_that_an_install_script_runs_is_held() {
    let desk = Desk::new();
    desk.write("shop/package.json", r#"{"scripts": {"prepare": "npm run b", "b": "node b.js"}}"#);
    desk.git("add --all");
    desk.git("commit --quiet --message=More");
    desk.model("echo >b.js");
    assert_eq!(git_result(&desk, &[])["held"], true);
}

#[rstest]
#[case("AGENTS.md", "none", false)]
#[case("AGENTS.md", "dependencies", true)]
#[case("AGENTS.md", "NONE,ci", false)]
#[case("Makefile", "dependencies", true)]
fn a_kind_is_held_beside_the_defaults_until_none_is_named(
    #[case] path: &str,
    #[case] kinds: &str,
    #[case] is_held: bool,
    #[values(false, true)] is_stored: bool,
) {
    let desk = changing(path, "a", "b");
    let flag = ["--hold", kinds];
    if is_stored {
        desk.node(&["config", "--hold", kinds]).assert().success();
    }
    assert_eq!(git_result(&desk, if is_stored { &[] } else { &flag })["pushed"], !is_held);
}

#[test]
fn a_release_makes_the_branch_with_no_second_run() {
    let desk = changing("AGENTS.md", "a", "b");
    let error = git_result(&desk, &[])["error"].to_string();
    let id = error.split(['`', ' ']).rev().nth(1).unwrap();
    assert_eq!(desk.git("branch --list fleet/*"), "");

    desk.model("exit 1");
    desk.git("commit --quiet --allow-empty --message=Meanwhile");
    desk.node(&["kept", "release", id]).assert().success().stdout(contains("fleet/work"));
    assert_eq!(desk.git("show fleet/work:AGENTS.md"), "b");
    assert_eq!(desk.git("log --format=%s fleet/work"), "Work\nMore\nStart");
    desk.node(&["kept"]).assert().stdout("No work is kept.\n");
}

#[test]
fn work_whose_base_is_gone_stays_kept() {
    let desk = changing("AGENTS.md", "a", "b");
    let error = git_result(&desk, &[])["error"].to_string();
    let id = error.split(['`', ' ']).rev().nth(1).unwrap();
    for step in [
        "commit --quiet --amend --message=Other",
        "reflog expire --expire=now --all",
        "gc --quiet --prune=now",
    ] {
        desk.git(step);
    }
    desk.node(&["kept", "release", id]).assert().failure();
    assert_eq!(desk.git("branch --list fleet/*"), "");
    desk.node(&["kept"]).assert().stdout(contains(id));
}

#[test]
fn a_file_that_a_filter_should_encrypt_is_never_published() {
    let desk = changing(".gitattributes", "*.key filter=git-crypt\nopen.key -filter\n", "");
    desk.model("echo clear >a.key; echo >open.key");
    let git = git_result(&desk, &["--hold=none"]);
    assert!(
        git["error"].to_string().ends_with("git-crypt, and would publish in clear: a.key\""),
        "{git}"
    );
    assert_eq!(desk.git("branch --list fleet/*"), "");
}

/// Git 2.54 is the first to run such a hook, and one before 2.35.2 the last to run `false`.
#[test]
fn no_program_that_the_owners_config_names_is_run() {
    let desk = Desk::new();
    let trap = format!("#!/bin/sh\ntouch '{}/trap-fired'\nexit 1\n", desk.home.display());
    let program = desk.write("bin/false", &trap);
    for scope in ["local", "global"] {
        desk.git(&format!("config --{scope} hook.{scope}.command {}", program.display()));
        for event in ["reference-transaction", "post-index-change"] {
            desk.git(&format!("config --{scope} --add hook.{scope}.event {event}"));
        }
    }
    desk.run(&["Work"]).success();
    assert!(!desk.home.join("trap-fired").exists());
}
