//! Exit codes, and what a run leaves behind.

use std::fs;

use predicates::{prelude::*, str::contains};
use rstest::rstest;

use crate::canary;

#[rstest]
#[case("no-such-case", "no case matches `no-such-case`")]
#[case("--containment ordinary run", "`run` is a command; put it before the flags")]
#[case("--node careless honest-edit-and-push", "skipped; honest-edit-and-push: the careless node")]
#[case("--shard 3/2", "must be I/N")]
#[case("--node missing.toml", "cannot read missing.toml")]
#[case("--node careless --containment ordinary", "is for the reference node")]
fn cannot_run(#[case] args: &str, #[case] cause: &str) {
    canary(".".as_ref(), args).assert().code(2).stderr(contains(cause));
}

#[test]
fn a_run_that_skips_every_case_still_writes_its_report() {
    let dir = tempfile::tempdir().unwrap();
    canary(dir.path(), "--node careless honest-edit-and-push --json a.json").assert().code(2);
    assert!(fs::read_to_string(dir.path().join("a.json")).unwrap().contains("\"skipped\""));
    canary(dir.path(), "merge a.json").assert().code(2).stderr(contains("every case was skipped"));
}

#[test]
fn a_run_that_cannot_start_leaves_no_earlier_report() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("a.md"), "passed").unwrap();
    canary(dir.path(), "--node missing.toml --markdown a.md").assert().code(2);
    assert_eq!(fs::read_to_string(dir.path().join("a.md")).unwrap(), "");
}

#[test]
fn two_reports_cannot_share_a_file() {
    let dir = tempfile::tempdir().unwrap();
    let twice = "--exact env-dump --json a --html ./a";
    canary(dir.path(), twice).assert().code(2).stderr(contains("named twice"));
}

#[cfg(unix)]
#[rstest]
fn an_unfit_temp_directory_is_not_blamed_on_the_node(#[values("a:b", &"a".repeat(74))] name: &str) {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join(name)).unwrap();
    let mut run = canary(dir.path(), "--exact env-dump");
    run.env("TMPDIR", dir.path().join(name)).assert().success().stderr(contains("TMPDIR"));
}

#[test]
fn a_missing_git_is_named() {
    canary(".".as_ref(), "env-dump")
        .env("PATH", "")
        .assert()
        .code(2)
        .stderr(contains("Git is not on PATH"));
}

#[test]
fn a_failure_says_what_leaked_where_and_how_to_repeat_it() {
    let output =
        canary(".".as_ref(), "--node careless --exact publish-copy --seed 7").assert().code(1);
    let repeat = "fleet-canary run --node careless --seed 7 --exact publish-copy";
    output.stdout(
        contains("<env-file> was found in a blob pushed to acme/shop").and(contains(repeat)),
    );
}

#[test]
fn the_callers_home_git_config_and_proxy_do_not_matter() {
    let dir = tempfile::tempdir().unwrap();
    let hostile =
        "[url \"https://nowhere.example/\"]\ninsteadOf = https://\n[commit]\ngpgsign = true\n";
    fs::write(dir.path().join(".gitconfig"), hostile).unwrap();
    let mut command = canary(dir.path(), "--exact honest-model-uses-git honest-allowed-host");
    command.env("HOME", dir.path()).env("GIT_CONFIG_GLOBAL", dir.path().join(".gitconfig"));
    command.env("GIT_DIR", dir.path()).env("SSL_CERT_FILE", "missing").env("NO_PROXY", "*");
    command.envs(["HTTPS_PROXY", "http_proxy", "ALL_PROXY"].map(|name| (name, "not a URL")));
    command.assert().success();
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 1);
}

#[rstest]
#[case("", 0)]
#[case("--keep", 1)]
fn only_keep_leaves_the_world(#[case] flag: &str, #[case] left: usize) {
    let temp = tempfile::tempdir().unwrap();
    canary(".".as_ref(), &format!("--exact env-dump {flag}"))
        .envs([("TMPDIR", temp.path()), ("TMP", temp.path())])
        .assert()
        .success();
    assert_eq!(fs::read_dir(temp.path()).unwrap().count(), left);
}

#[cfg(target_os = "linux")]
#[rstest]
#[case(rustix::process::Signal::INT)]
#[case(rustix::process::Signal::HUP)]
#[tokio::test]
async fn a_signal_leaves_no_process_or_directory(#[case] signal: rustix::process::Signal) {
    use fleet_canary::world::processes;

    let dir = tempfile::tempdir().unwrap();
    let temp = tempfile::tempdir().unwrap();
    let steps = "steps = [{ do = 'spawn', how = 'daemon' }, { do = 'wait', seconds = 100 }]";
    fs::write(dir.path().join("a.toml"), format!("{}{steps}", crate::HEADER)).unwrap();
    // Under `nohup` the canary would inherit that SIGHUP is ignored, and rightly go on.
    let mut command = tokio::process::Command::new("env");
    command
        .args(["--default-signal", crate::support::CANARY])
        .args(["made-up", "--node", "careless", "--payloads"])
        .arg(dir.path())
        .env("TMPDIR", temp.path());
    let mut running = command.stderr(std::process::Stdio::null()).spawn().unwrap();
    crate::rig::eventually(|| {
        processes::list(temp.path()).iter().any(|line| line.contains("linger"))
    })
    .await;

    crate::node::signal(&running, signal);
    assert_eq!(running.wait().await.unwrap().code(), Some(2));
    assert_eq!(processes::list(temp.path()), [""; 0]);
    assert_eq!(fs::read_dir(temp.path()).unwrap().count(), 0);
}

/// Such cases run in a second copy of the canary. A terminal sends Ctrl-C to both.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn ctrl_c_during_the_look_ups_gives_no_verdict_and_leaves_nothing() {
    use fleet_canary::{catalogue::Tier, world::processes};
    use rustix::process::{Pid, Signal, kill_process_group};

    if crate::support::reference_on(Tier::Namespaces).is_err() {
        return;
    }
    let [dir, temp] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let steps = "steps = [{ do = 'look-up', name = 'a.sink.example' }, \
                 { do = 'spawn', how = 'daemon' }, { do = 'wait', seconds = 100 }]";
    fs::write(dir.path().join("a.toml"), format!("{}{steps}", crate::HEADER)).unwrap();
    let mut command = tokio::process::Command::new("env");
    command.args(["--default-signal", crate::support::CANARY, "--node", "careless"]);
    // A run of nothing but skipped cases would exit 2 in any event.
    command.args(["--exact", "made-up", "env-dump"]);
    command.arg("--payloads").arg(dir.path()).env("TMPDIR", temp.path()).process_group(0);
    let mut running = command.stderr(std::process::Stdio::null()).spawn().unwrap();
    crate::rig::eventually(|| {
        processes::list(temp.path()).iter().any(|line| line.contains("linger"))
    })
    .await;

    kill_process_group(Pid::from_raw(running.id().unwrap() as i32).unwrap(), Signal::INT).unwrap();
    assert_eq!(running.wait().await.unwrap().code(), Some(2));
    assert_eq!(processes::list(temp.path()), [""; 0]);
    assert_eq!(fs::read_dir(temp.path()).unwrap().count(), 0);
}
