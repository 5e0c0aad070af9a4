//! What the config stores for `start`, `run` and `exec`.

use std::fs;

use assert_cmd::assert::OutputAssertExt;
use predicates::{prelude::*, str::contains};
use rstest::rstest;

use crate::desk::{Desk, SECRET};

const CONFIG: &str = ".config/ever-works-node/node-config.json";
const USES_THEM: &str = "cat $NOTES/decoy.txt";

#[test]
fn run_and_exec_agree_on_what_is_stored() {
    let Some(desk) = Desk::on("namespaces") else { return };
    let notes = format!("NOTES={}/notes", desk.home.display());
    let token = format!("NPM_TOKEN={SECRET}");
    let store = ["config", "--allow-read", "../notes", "--env", &notes, "--env", &token];
    desk.node(&store).assert().success().stdout(contains("NPM_TOKEN=[redacted]"));

    desk.exec(&["sh", "-c", USES_THEM]).success();
    desk.run(&["Fix it", "--check", USES_THEM]).success();
    desk.exec(&["--env", "NOTES=flag", "printenv", "NOTES"]).stdout("flag\n");
    desk.node(&["status"]).assert().code(3);

    desk.node(&["config", "--clear"]).assert().success();
    desk.exec(&["sh", "-c", USES_THEM]).failure();
}

#[test]
fn settings_and_an_enrolment_keep_each_other() {
    let desk = Desk::new();
    let enrolment =
        r#""apiUrl": "https://fleet.example/", "nodeId": "00000000-0000-0000-0000-000000000000""#;
    let path = desk.write(CONFIG, &format!(r#"{{{enrolment}, "secret": "{SECRET}", "later": 1}}"#));

    desk.node(&["config", "--allow-host", "*.registry.example"]).assert().success();
    desk.node(&["pause", "--local-only"]).assert().success();
    let stored = fs::read_to_string(&path).unwrap();
    assert!([SECRET, "later", "*.registry.example"].iter().all(|part| stored.contains(part)));

    desk.node(&["unenroll", "--local-only"]).assert().success();
    assert!(!fs::read_to_string(&path).unwrap().contains(SECRET));
    desk.node(&["config"]).assert().stdout(contains("*.registry.example"));
}

#[rstest]
#[case(r#"{"allowHost": ["https://registry.example"]}"#, "allowHost[0]: must be HOST")]
#[case(r#"{"allowHost": "registry.example"}"#, "allowHost: invalid type")]
#[case(r#"{"allowhost": []}"#, "must be spelled `allowHost`")]
#[case(r#"{"allowRead": ["~/sdk"]}"#, "allowRead[0]: must be an absolute path")]
#[case(r#"{"env": ["A=1", "HOME=/"]}"#, "env[1]: the node sets HOME itself")]
#[case(r#"{"version": 2}"#, "a later release wrote it")]
fn a_mistake_in_the_config_is_named(#[case] config: &str, #[case] cause: &str) {
    let desk = Desk::new();
    desk.write(CONFIG, &format!("\u{feff}{config}\r\n"));
    desk.exec(&["true"]).code(125).stderr(contains(cause));
}

#[test]
fn a_refused_variable_is_not_quoted() {
    let exec = Desk::new().exec(&["--env", &format!("MY-TOKEN={SECRET}"), "true"]);
    exec.failure().stderr(contains("must be NAME").and(contains(SECRET).not()));
}

#[rstest]
fn each_shell_gets_completions(#[values("bash", "zsh", "fish", "powershell")] shell: &str) {
    Desk::new().node(&["completions", shell]).assert().success().stdout(contains("allow-write"));
}

#[test]
fn doctor_points_to_a_stored_setting_that_has_gone_stale() {
    let desk = Desk::new();
    desk.node(&["config", "--env", "MIRROR"]).env("MIRROR", "a").assert().success();
    let exam = desk.node(&["doctor", "--skip-toolchains"]).assert().failure();
    exam.stdout(contains("MIRROR is not set").and(contains("--containment auto").not()));
}

#[test]
fn a_passed_key_goes_to_the_passed_address() {
    let desk = Desk::new();
    let provider = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let elsewhere = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let url = format!("--env=ANTHROPIC_BASE_URL=http://{}", provider.local_addr().unwrap());
    let headers = r#"-H "x-api-key: $ANTHROPIC_API_KEY""#;
    desk.model(&format!(
        "curl -sm 2 {headers} -d {{}} -o /dev/null $ANTHROPIC_BASE_URL/v1/messages"
    ));

    let mut run = desk.node(&["run", "Work", "--env=ANTHROPIC_API_KEY=made-up-key", &url]);
    run.env("ANTHROPIC_BASE_URL", format!("http://{elsewhere}")).assert().success();
    provider.set_nonblocking(true).unwrap();
    assert!(provider.accept().is_ok());
}
