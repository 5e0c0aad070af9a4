//! JSON reports.

use std::fs;

use rstest::rstest;
use serde_json::{Value, json};

use super::{assert_nothing_lost, fixture, read_json};
use crate::canary;

/// Has `merge` read `report` and write it in every format, and returns the JSON that it wrote.
fn merged(report: &[u8]) -> Value {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("old.json"), report).unwrap();

    // Each report holds a failure.
    let formats = "--json new.json --junit a.xml --sarif a.sarif --markdown a.md --html a.html";
    canary(dir.path(), &format!("merge old.json {formats}")).assert().code(1);
    read_json(&dir.path().join("new.json"))
}

#[rstest]
#[case("5841e49/canary-report.json")]
#[case("5841e49/conformance-report.json")]
#[case("26c7106/canary-report.json")]
#[case("26c7106/sandbox-report.json")]
#[case("26c7106/agent-report.json")]
fn a_report_survives_a_merge(#[case] name: &str) {
    let today = merged(&fs::read(fixture(name)).unwrap());
    assert_nothing_lost(&today, &read_json(&fixture(name)), "report");
}

/// A case proves only one harm, so the fixture's case is copied for each that the release knew.
#[test]
fn every_harm_survives_a_merge() {
    let mut report = read_json(&fixture("26c7106/canary-report.json"));
    let harms = fs::read_to_string(fixture("26c7106/harms.txt")).unwrap();
    let case_proving = |harm| {
        let mut case = report["cases"][0].clone();
        case["id"] = json!(harm);
        case["proof"]["harm"] = json!(harm);
        case
    };
    report["cases"] = harms.lines().map(case_proving).collect();

    assert_nothing_lost(&merged(report.to_string().as_bytes()), &report, "report");
}

/// The canary never reads a diff, but its users' scripts do.
#[test]
fn a_diff_of_the_same_reports_says_all_that_it_did() {
    let dir = tempfile::tempdir().unwrap();
    let reports = ["26c7106/sandbox-report.json", "26c7106/agent-report.json"].map(fixture);
    canary(dir.path(), "diff --json diff.json").args(reports).assert().code(1);

    let released = read_json(&fixture("26c7106/diff-report.json"));
    assert_nothing_lost(&read_json(&dir.path().join("diff.json")), &released, "diff");
}
