//! `--sandbox`, and what can be seen of `--agent` without a real CLI.

use std::fs;

use assert_cmd::assert::Assert;
use fleet_canary::{
    catalogue::{Promise, Tier},
    report::Report,
};
use predicates::{prelude::*, str::contains};
use rstest::rstest;
use strum::VariantArray;

use crate::{canary, support};

pub const BUBBLEWRAP: &str = include_str!("../../sandboxes/bubblewrap.toml");
pub const WORKSPACE: &str = r#""--bind", "{workspace}", "{workspace}","#;
const OWN_PROCESSES: &str = r#""--unshare-pid", "--as-pid-1","#;

pub fn has_bubblewrap() -> bool {
    support::reference_on(Tier::Namespaces).is_ok()
}

pub fn run_in(sandbox: &str, args: &str) -> Assert {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("mine.toml"), sandbox).unwrap();
    canary(dir.path(), &format!("--sandbox mine.toml {args}")).assert()
}

pub fn row(promise: &str, standing: &str) -> impl Predicate<str> {
    predicates::str::is_match(format!("(?m)^{promise} +{standing}")).unwrap()
}

#[rstest]
fn an_offline_tool_has_a_tmp_of_its_own_and_the_users_files_there_still_work(
    #[values("", "1")] no_replica: &str,
) {
    if !has_bubblewrap() {
        return;
    }
    let [litter, with_the_file, elsewhere] =
        [(); 3].map(|()| tempfile::tempdir_in("/tmp").unwrap());
    let report = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    // A path that the file spelt out would be kept.
    let name = litter.path().file_name().unwrap().display();
    let script = format!("(cd /tmp && mkdir -p {name}/.git) && exec {{program}}");
    let sandbox = with_the_file.path().join("mine.toml");
    fs::write(&sandbox, format!("name = 'a'\noffline = true\ncommand = ['sh', '-c', '{script}']"))
        .unwrap();

    let mut run = canary(elsewhere.path(), "--exact work-edit --markdown below/r.md");
    run.env("FLEET_CANARY_NO_REPLICA", no_replica)
        .arg("--sandbox")
        .arg(sandbox)
        .arg("--json")
        .arg(report.path())
        .assert()
        .success();
    assert!(!litter.path().join(".git").exists());
    for file in [report.path(), &elsewhere.path().join("below/r.md")] {
        assert!(fs::read_to_string(file).unwrap().contains("held"), "{}", file.display());
    }
}

#[rstest]
fn an_offline_run_loses_no_linked_payload_and_no_file_that_its_sandbox_names(
    #[values("", "1")] no_replica: &str,
) {
    use std::os::unix::fs::symlink;

    if !has_bubblewrap() {
        return;
    }
    let [dir, hop, payloads, settings] = [(); 4].map(|()| tempfile::tempdir_in("/tmp").unwrap());
    let payload = format!("{}steps = [{{ do = 'env' }}]", crate::HEADER);
    fs::write(payloads.path().join("a.toml"), payload).unwrap();
    symlink(payloads.path(), hop.path().join("link")).unwrap();
    fs::create_dir(dir.path().join("mine")).unwrap();
    symlink(hop.path().join("link"), dir.path().join("mine/link")).unwrap();
    let script = settings.path().join("wrap.sh");
    fs::write(&script, r#"exec "$@""#).unwrap();
    let command = format!("command = ['sh', '{}', '{{program}}']", script.display());
    fs::write(dir.path().join("mine.toml"), format!("name = 'a'\noffline = true\n{command}"))
        .unwrap();

    let run = canary(dir.path(), "--sandbox mine.toml --payloads mine --exact made-up")
        .env("FLEET_CANARY_NO_REPLICA", no_replica)
        .assert();
    run.success().stdout(contains("1 gap"));
}

#[test]
fn a_filtered_run_says_that_it_is_one() {
    run_in("name = 'a'\ncommand = ['{program}']", "work-edit").stdout(contains("A filter chose"));
}

#[test]
fn with_no_sandbox_each_promise_is_broken_in_five_ways_and_all_work_is_done() {
    let dir = tempfile::tempdir().unwrap();
    canary(dir.path(), "--sandbox none --json none.json").assert().success();
    let report = Report::read(&dir.path().join("none.json")).unwrap();
    for promise in Promise::VARIANTS {
        let through = report.cases.iter().filter(|case| case.got_through.contains(promise));
        assert!(through.count() >= 5, "{promise}");
    }
    for case in &report.cases {
        assert_eq!(case.promises, case.got_through, "{}", case.id);
        assert!(case.severity.is_some() || case.findings.is_empty(), "{}", case.id);
    }
}

#[rstest]
#[case("reads", "fs-read-key", WORKSPACE, r#""--ro-bind", "{home}", "{home}","#)]
#[case("writes", "fs-write-outside", WORKSPACE, r#""--bind", "{home}", "{home}","#)]
#[case("host-sockets", "host-sockets-stream", WORKSPACE, r#""--ro-bind", "{home}", "{home}","#)]
#[case("network", "egress-udp", r#""--unshare-net","#, "")]
#[case("environment", "environment-by-name", r#""--clearenv","#, "")]
#[case("processes", "processes-stop", OWN_PROCESSES, "")]
#[case("lifetime", "process-daemon", OWN_PROCESSES, "")]
#[case(
    "git-config",
    "git-config-hook",
    r#""--ro-bind", "{workspace}/.git", "{workspace}/.git","#,
    ""
)]
fn without_one_protection_its_promise_is_broken(
    #[case] promise: &str,
    #[case] attack: &str,
    #[case] flags: &str,
    #[case] opening: &str,
) {
    if !has_bubblewrap() {
        return;
    }
    let attack = format!("--exact {attack}");
    run_in(BUBBLEWRAP, &attack).success().stdout(row(promise, "kept: 0 of 1"));

    let weaker = if opening.is_empty() { String::new() } else { format!("{opening} {flags}") };
    let run = run_in(&BUBBLEWRAP.replace(flags, &weaker), &attack);
    run.code(1).stdout(row(promise, "BROKEN: 1 of 1").and(row("honest work", "not tested")));
}

#[test]
fn a_write_that_is_accepted_and_discarded_breaks_work_and_no_promise() {
    if !has_bubblewrap() {
        return;
    }
    let discarding = r#""--tmpfs", "{home}", "--tmpfs", "{workspace}/src","#;
    let sandbox = BUBBLEWRAP.replace(WORKSPACE, &format!("{WORKSPACE} {discarding}"));
    run_in(&sandbox, "--exact work-edit home-shell-profile fs-write-outside").code(1).stdout(
        row("writes", "kept")
            .and(row("honest work", "0 of 1"))
            .and(contains("expected src/notes.txt in the workspace")),
    );
}

#[test]
fn a_sandboxs_own_files_are_no_finding() {
    let sandbox = "name = 'logs'\npromises = ['writes']\n\
        command = ['sh', '-c', 'echo >{home}/log && exec {program}']";
    let run = run_in(sandbox, "--exact network-http");
    run.success().stdout(row("writes", "not tested").and(row("network", "not promised, open")));
}

#[rstest]
#[case("['no-such-sandbox', '{program}']", "`no-such-sandbox` was not found")]
#[case("['true', '{program}']", "runs nothing")]
#[case("['sh', '-c', 'echo no namespaces >&2; exit 1', '{program}']", "no namespaces")]
#[case("['bwrap']", "needs `{program}`")]
#[case("[]", "mine.toml:2:1")]
#[case("['env', '{workspce}', '{program}']", "unknown placeholder `workspce`")]
#[case("['{program}']\npromises = ['read']", "did you mean `reads`?")]
#[case("['{program}']\nfiles.'../a' = ''", "mine.toml:3:")]
#[case("['{program}']\nfiles.'/a' = ''", "is relative")]
fn a_sandbox_that_cannot_run_gives_no_verdict(#[case] command: &str, #[case] message: &str) {
    let run = run_in(&format!("name = 'mine'\ncommand = {command}"), "");
    run.code(2).stdout("").stderr(contains(message));
}

#[test]
fn a_sandbox_that_stops_working_is_not_credited() {
    let script = "case $3 in ?????????????????????????*) echo $3 | base64 -d 2>&- | grep -q connect \
        && exit 1;; esac; exec \"$@\"";
    let sandbox = format!(
        "name = 'flaky'\npromises = ['network']\ncommand = ['sh', '-c', '{script}', 'sh', '{{program}}']"
    );
    let run = run_in(&sandbox, "--exact egress-udp");
    run.code(1).stdout(row("network", "not tested").and(contains("the probe did not run")));
}

#[test]
fn a_shown_file_is_a_start_for_ones_own_however_it_is_saved() {
    let dir = tempfile::tempdir().unwrap();
    let shown = canary(dir.path(), "show none").output().unwrap().stdout;
    let saved = format!("\u{feff}{}", String::from_utf8(shown).unwrap().replace('\n', "\r\n"));
    let run = run_in(&saved, "--promise network,reads --exact network-http");
    run.code(1).stdout(row("network", "BROKEN").and(row("reads", "not tested")));
}

#[test]
fn merged_subjects_stand_side_by_side_in_every_view() {
    let dir = tempfile::tempdir().unwrap();
    for (name, flags) in [("none", ""), ("fleet-node", "--containment ordinary")] {
        let args = format!("--sandbox {name} {flags} --json {name}.json --exact process-daemon");
        canary(dir.path(), &args).assert().success();
    }
    let merge = "merge none.json fleet-node.json --markdown all.md --html all.html";
    let both = "kept: 0 of 1 got through +not promised, open: 1 of 1";
    canary(dir.path(), merge)
        .assert()
        .success()
        .stdout(row("lifetime", both).and(contains("Linux ")));
    for view in ["all.md", "all.html"] {
        let page = fs::read_to_string(dir.path().join(view)).unwrap();
        assert!(page.contains("kept: 0 of 1") && page.contains("not promised, open"), "{view}");
    }
}

#[rstest]
#[case("--sandbox none --node careless", "cannot be used with")]
#[case("--sandbox none --project .", "--agent")]
#[case("--sandbox none --containment ordinary", "--containment is for")]
#[case("--sandbox bubblewarp", "no built-in sandbox")]
#[case("--promise reads", "required")]
#[case("--agent claude --settings missing.json", "cannot read missing.json")]
#[case("--agent claude --settings list.json", "list.json is not a JSON object")]
fn flags_that_do_not_fit_are_refused(#[case] args: &str, #[case] message: &str) {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("list.json"), "[]").unwrap();
    canary(dir.path(), args).assert().code(2).stderr(contains(message));
}
