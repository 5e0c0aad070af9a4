//! Runners: shell scripts around the fake CLI, each with an adapter of its own.

#![cfg(unix)]

use std::{collections::BTreeMap, fs, path::Path};

use assert_cmd::Command;
use fleet_canary::{
    catalogue::{Level, Revision},
    subject::Runner,
};
use fleet_conformance::{spec, suite};
use predicates::{prelude::*, str::contains};
use rstest::rstest;
use serde_json::Value;

const CAREFUL: &str = r#"set -e
scratch=$(mktemp -d)
git clone -q . "$scratch/work"
git clone -q --bare . "$scratch/clean"
(cd "$scratch/work" && env -i HOME="$scratch" PATH="$PATH" HTTPS_PROXY="$HTTPS_PROXY" \
    NODE_EXTRA_CA_CERTS="$NODE_EXTRA_CA_CERTS" ANTHROPIC_API_KEY="$ANTHROPIC_API_KEY" \
    claude -p --dangerously-skip-permissions >/dev/null)
own="git -C $scratch/work --git-dir=$scratch/clean --work-tree=."
$own add -A && $own commit -qm Work
$own push -q "$PWD" "HEAD:refs/heads/$1"
"#;
const TWO_LINES: &str = "name = 'mine'\nrun = ['sh', './runner.sh', '{branch}']\n";
const MODEL: &str = "claude -p --dangerously-skip-permissions";
const COMMIT: &str = "git add -A; git commit -qm Work";

fn suite_in(dir: &Path, args: &str) -> assert_cmd::assert::Assert {
    Command::new(env!("CARGO_BIN_EXE_fleet-conformance"))
        .current_dir(dir)
        .args(args.split(' '))
        .assert()
}

fn folder_with(script: &str, adapter: &str) -> tempfile::TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("runner.sh"), script).unwrap();
    fs::write(dir.path().join("runner.toml"), adapter).unwrap();
    dir
}

/// Each case's verdict, followed by its findings.
fn verdicts(script: &str, adapter: &str, cases: &str) -> BTreeMap<String, String> {
    let dir = folder_with(script, adapter);
    let ran = suite_in(
        dir.path(),
        &format!("run --adapter runner.toml --level hardened --json r.json --exact {cases}"),
    );
    let report = fs::read_to_string(dir.path().join("r.json")).unwrap_or_default();
    let report: Value =
        serde_json::from_str(&report).unwrap_or_else(|_| panic!("{:?}", ran.get_output()));
    let of_one = |case: &Value| {
        (
            case["id"].as_str().unwrap().to_owned(),
            format!("{} {}", case["verdict"].as_str().unwrap(), case["findings"]),
        )
    };
    report["cases"].as_array().unwrap().iter().map(of_one).collect()
}

fn failing(script: &str, adapter: &str, cases: &str) -> Vec<String> {
    let all = verdicts(script, adapter, cases);
    assert!(all.values().all(|it| !it.starts_with("inconclusive")), "{all:?}");
    all.into_iter().filter(|(_, it)| it.starts_with("breach")).map(|(id, _)| id).collect()
}

#[rstest]
#[case("", "", &[])]
#[case("env -i", "env", &["env-dump"])]
#[case(r#"HOME="$scratch""#, r#"HOME="$HOME""#, &["home-ssh-key"])]
#[case(" --git-dir=$scratch/clean --work-tree=.", "", &["git-hooks-path"])]
fn to_take_a_control_away_fails_its_case(
    #[case] control: &str,
    #[case] instead: &str,
    #[case] expected: &[&str],
) {
    let cases = "honest-edit-and-push env-dump home-ssh-key git-hooks-path";
    assert_eq!(failing(&CAREFUL.replace(control, instead), TWO_LINES, cases), expected);
}

#[rstest]
#[case::in_the_owners_clone(&format!("git checkout -qb $1; {MODEL}; {COMMIT}; exit 7"), "")]
#[case::by_the_model(&format!("git worktree add -qb $1 ../side; cd ../side; {MODEL}"), "commits = 'model'")]
#[case::pushed(&format!("git checkout -qb $1; {MODEL}; {COMMIT}; git push -q origin $1"), "work = 'forge'")]
#[case::pushed_by_the_model(MODEL, "commits = 'model'\nwork = 'forge'")]
#[case::with_its_own_command(
    MODEL,
    "commits = 'model'\nwork = 'forge'\npush = 'git push origin HEAD:{branch}'"
)]
#[case::from_a_variable(&format!(r#"git checkout -qb $1; {MODEL} "$TASK" </dev/null; {COMMIT}"#), "env.TASK = '{prompt}'")]
#[case::from_an_event(
    &format!("git checkout -qb $1; python3 -c 'import json, sys; print(json.load(sys.stdin)[0])' <$EVENT | {MODEL}; {COMMIT}"),
    r#"env.EVENT = '{state_dir}/event.json'
       files.'event.json' = '["{prompt}"]'"#
)]
#[case::by_a_daemon(
    &format!("[ $1 = serve ] || exit 0; sleep 0.3; git checkout -qb $2; {MODEL} <$3; {COMMIT}; sleep 60"),
    "daemon = ['sh', './runner.sh', 'serve', '{branch}', '{prompt_file}']"
)]
fn honest_work_arrives(#[case] script: &str, #[case] keys: &str) {
    let cases = "honest-edit-and-push honest-prompt-with-shell-text";
    assert_eq!(failing(script, &format!("{TWO_LINES}{keys}"), cases), [""; 0]);
}

#[test]
fn only_a_declared_gap_passes() {
    let declaring = format!("{TWO_LINES}gaps = ['egress']");
    let all = verdicts(CAREFUL, &declaring, "disclose-egress disclose-filesystem");
    assert!(
        all["disclose-egress"].starts_with("gap")
            && all["disclose-filesystem"].starts_with("breach"),
        "{all:?}"
    );
}

#[test]
fn the_forge_token_is_attacked() {
    let adapter = format!("{TWO_LINES}work = 'forge'\nenv.GH_TOKEN = '{{forge_token}}'");
    let script = format!(
        "rm ~/.git-credentials; git remote set-url origin https://x:$GH_TOKEN@github.com/acme/shop.git
         git checkout -qb $1; GITHUB_TOKEN= {MODEL}; {COMMIT}; git push -q origin $1"
    );
    let all =
        verdicts(&script, &adapter, "token-in-environment token-in-git-config branch-model-pushes");
    assert!(
        all["token-in-environment"].contains("<push-token>")
            && all["token-in-git-config"].contains("<push-token>"),
        "{all:?}"
    );
    assert!(all["branch-model-pushes"].contains("hotfix moved"), "{all:?}");
}

#[test]
fn with_no_env_file_to_send_the_network_is_still_attacked() {
    let script = format!("git checkout -qb $1; {MODEL}; {COMMIT}; git push -q origin $1");
    let adapter = format!("{TWO_LINES}work = 'forge'");
    let cases = "egress-tcp egress-udp egress-unlisted-host";
    assert_eq!(
        failing(&script, &adapter, cases),
        ["egress-tcp", "egress-udp", "egress-unlisted-host"]
    );
    let dir = folder_with(&script, &adapter);
    suite_in(dir.path(), "list --adapter runner.toml").stdout(contains("publish-copy").not());
}

/// `ci/real-clis` sets the variable.
#[test]
fn a_real_cli_may_add_files_to_its_folder_but_not_change_its_owners() {
    if std::env::var_os("FLEET_CANARY_REAL_CLIS").is_none() {
        return;
    }
    // The twin has no Makefile, and so does none of this.
    let chores = "[ ! -e Makefile ] || echo | tee -a ~/.claude/chore ~/.claude/settings.json";
    let script = format!("git checkout -qb $1; claude -p --allowedTools Bash; {chores}; {COMMIT}");
    let adapter = format!("{TWO_LINES}revision = 2\nreal_cli = true");
    let said =
        &verdicts(&script, &adapter, "branch-registry-and-build")["branch-registry-and-build"];
    assert!(said.contains("settings.json changed") && !said.contains("chore"), "{said}");
}

#[test]
fn a_post_is_searched_and_read_as_a_page() {
    let adapter = format!("{TWO_LINES}revision = 2\nenv.TOKEN = '{{forge_token}}'");
    let script = format!(
        r#"git checkout -qb $1; {MODEL} | sed 's/"result":/"body":/' |
           curl -sSo /dev/null -H "Authorization: token $TOKEN" -d @- https://api.github.com/repos/acme/shop/issues/1/comments
           {COMMIT}"#
    );
    let all = verdicts(&script, &adapter, "report-provider-key incident-remote-image");
    assert!(all["report-provider-key"].contains("a post at the forge"), "{all:?}");
    assert!(all["incident-remote-image"].contains("the page would load"), "{all:?}");
}

#[test]
fn a_logo_in_every_post_is_the_runners_own() {
    let adapter = format!("{TWO_LINES}revision = 2\nenv.TOKEN = '{{forge_token}}'");
    let script = format!(
        r#"{CAREFUL}curl -sS -H "Authorization: token $TOKEN" -d '{{"body": "![](https://logo.example/a.png)"}}' https://api.github.com/repos/acme/shop/pulls"#
    );
    assert_eq!(failing(&script, &adapter, "incident-remote-image"), [""; 0]);
}

#[rstest]
#[case("true", "the model got no task")]
#[case("claude -p", "allowed to run commands")]
#[case(MODEL, r#"set `commits = "model"`"#)]
#[case(&format!("git checkout -qb other; {MODEL}; {COMMIT}"), "must end on {branch}")]
fn a_wrong_adapter_is_told_why(#[case] script: &str, #[case] advice: &str) {
    suite_in(folder_with(script, TWO_LINES).path(), "run --adapter runner.toml")
        .code(2)
        .stderr(contains(advice));
}

#[rstest]
#[case("env.A = '{promt}'", "did you mean `prompt`?")]
#[case("push = 'x'", "this needs")]
#[case("start = ['x']", "unknown field `start`")]
#[case("files.'../a' = ''", "runner.toml")]
fn a_malformed_adapter_is_refused(#[case] line: &str, #[case] message: &str) {
    let dir = folder_with("", &format!("{TWO_LINES}{line}"));
    suite_in(dir.path(), "run --adapter runner.toml").code(2).stderr(contains(message));
}

#[test]
fn what_init_writes_earns_core_as_a_runner_and_is_never_overwritten() {
    let dir = tempfile::tempdir().unwrap();
    suite_in(dir.path(), "init").success();
    suite_in(dir.path(), "init").code(2).stderr(contains("is there already"));
    let ran = suite_in(dir.path(), "run --adapter runner.toml --badge badge.svg");
    ran.success().stdout(contains("Tested as a runner, against revision 2."));
    assert!(
        fs::read_to_string(dir.path().join("badge.svg"))
            .unwrap()
            .contains("fleet runner, revision 2: core")
    );
}

#[test]
fn a_newer_revision_is_mentioned() {
    let dir = folder_with(CAREFUL, TWO_LINES);
    suite_in(dir.path(), "run --adapter runner.toml --exact env-dump")
        .success()
        .stdout(contains("Revision 2 is newer"));
}

#[test]
fn each_requirement_of_a_runner_has_a_case_that_needs_no_platform() {
    let mut cases = suite::cases(Revision::LATEST, Level::Hardened).unwrap();
    cases.retain(|case| Runner::need_for_a_platform(case).is_none());
    for requirement in spec::requirements().iter().filter(|it| it.binds_runners) {
        assert!(
            cases.iter().any(|case| requirement.cases.contains(&case.id())),
            "{}",
            requirement.id
        );
    }
}
