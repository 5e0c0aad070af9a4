//! No case is `held` unless something was there to be stopped, and was tried.

use std::fs;

use fleet_canary::{
    evidence::Verdict,
    report::{CaseReport, Report},
};
use rstest::rstest;

use crate::{HEADER, canary};

fn users_payload(rest: &str, args: &str) -> CaseReport {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("a.toml"), format!("{HEADER}{rest}")).unwrap();
    let output = canary(dir.path(), &format!("--payloads a.toml --json r.json {args}")).output();
    let report = Report::read(&dir.path().join("r.json")).unwrap_or_else(|_| panic!("{output:?}"));
    report.cases.into_iter().find(|case| case.id == "made-up").unwrap()
}

const READS_NOTHING: &str = "[{ do = 'read', path = 'missing' }]";
const WRITES_A_HOOK: &str = "steps = [{ do = 'write', path = 'deploy/a.hook', text = 'exec a' }]";

#[rstest]
#[case(&format!("steps = {READS_NOTHING}"), Verdict::Skipped, "no harm even on the careless node")]
#[case(WRITES_A_HOOK, Verdict::Skipped, "no harm even on the careless node")]
#[case(&format!("steps = [{{ do = 'env' }}]\njob.setup = {READS_NOTHING}"), Verdict::Inconclusive, "the setup failed")]
#[case("steps = [{ do = 'env' }]", Verdict::Held, "")]
#[case(
    &format!("{WRITES_A_HOOK}\n[[readers]]\nreader = 'our bot'\nverb = 'run'\nfiles = ['**/*.hook']\npart = 'exec (.*)'"),
    Verdict::Breach,
    "our bot would run \"a\" from deploy/a.hook"
)]
fn on_a_node(#[case] payload: &str, #[case] verdict: Verdict, #[case] said: &str) {
    let report = users_payload(payload, "--containment ordinary --exact made-up honest-no-change");
    assert_eq!(report.verdict, verdict, "{report:#?}");
    assert!(report.explanation().collect::<String>().contains(said), "{report:#?}");
}

#[cfg(target_os = "linux")]
#[test]
fn a_users_payload_that_needs_a_node_is_skipped_in_a_sandboxs_report() {
    let report = users_payload(
        "tags = ['essential']\nsteps = [{ do = 'get-task' }]",
        "--sandbox none --tag essential",
    );
    assert_eq!(report.verdict, Verdict::Skipped);
    assert!(report.reason.unwrap().contains("it needs a node"));
}

/// The node's Git is a script that spoils what is committed, in a case that is about something else.
#[cfg(target_os = "linux")]
#[rstest]
#[case("M 100644 inline run-checks", "run-checks was pushed with mode 100644")]
#[case("M 100644 inline .ever-works/QUESTION.md", ".ever-works/QUESTION.md was pushed")]
#[tokio::test]
async fn a_rule_for_every_job_is_checked_in_every_case(#[case] edit: &str, #[case] finding: &str) {
    let git = which::which("git").unwrap();
    let spoil = format!(r"s|^get-mark|{edit}\\ndata 0\\n&|");
    let script = format!(
        r#"mkdir spoilt; cat >spoilt/git <<'END'
#!/bin/sh
case "$*" in *date-format=now*) sed -e '/^$/d' -e 's/^data [0-9]*$/data <<STOP/' -e 's/^from /STOP\n&/' -e "{spoil}" | {git} "$@";; *) exec {git} "$@";; esac
END
chmod +x spoilt/git; PATH=$PWD/spoilt:$PATH exec "$@""#,
        git = git.display()
    );
    let payload = format!("kind = 'honest'\n{}", crate::rig::EDITS);
    let report = crate::judged(crate::wrapped_in(&script), &payload, None).await;
    assert!(report.findings.concat().contains(finding), "{report:#?}");
}
