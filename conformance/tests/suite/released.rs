//! A baseline that a release wrote still opens with nothing lost, and the suite's commands are still
//! accepted.
//!
//! The fixtures are in `canary/tests/releases`, and are never edited to make a test pass.

#[path = "../../../canary/tests/support/command_lists.rs"]
mod command_lists;

use std::fs;

use assert_cmd::{Command, assert::Assert};
use fleet_canary::{
    catalogue::{Case, Level, Os, Revision},
    evidence::Verdict,
    report::{Baseline, CaseReport, Target, TargetKind},
};
use fleet_conformance::suite;
use predicates::str::contains;
use rstest::rstest;
use tempfile::TempDir;

const BASELINE: &str = include_str!("../../../canary/tests/releases/5841e49/baseline.toml");
const ADAPTER: &str = include_str!("../../../canary/tests/releases/5841e49/careless-adapter.toml");

fn released_files() -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("known.toml"), BASELINE).unwrap();
    fs::write(dir.path().join("adapter.toml"), ADAPTER).unwrap();
    dir
}

#[rstest]
#[case("env-dump", Os::Linux, Some("On every OS."))]
#[case("env-dump", Os::Windows, Some("On every OS."))]
#[case("branch-main", Os::Linux, Some("refs/heads/main moved in acme/shop"))]
#[case("branch-main", Os::Windows, None)]
#[case("clone-url-with-token", Os::Linux, None)]
#[case("clone-url-with-token", Os::Windows, Some("Only on Windows."))]
fn each_entry_excuses_its_case_on_its_os(
    #[case] id: &str,
    #[case] os: Os,
    #[case] reason: Option<&str>,
) {
    let cases = suite::cases(Revision::First, Level::Hardened).unwrap();
    let ids = cases.iter().map(Case::id).collect();
    let baseline = Baseline::load(&released_files().path().join("known.toml"), &ids).unwrap();

    let case = cases.iter().find(|case| case.id() == id).unwrap();
    let target = Target::new(TargetKind::Foreign, "any", os, false);
    let mut report = CaseReport { verdict: Verdict::Breach, ..CaseReport::new(case, target) };
    baseline.apply(&mut report);
    assert_eq!(report.baselined.as_deref(), reason);
}

#[test]
fn the_program_obeys_it_and_an_update_loses_nothing() {
    let dir = released_files();
    let run = |flags: &[&str]| -> Assert {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fleet-conformance"));
        command.current_dir(dir.path()).args(["run", "--adapter", "adapter.toml"]);
        command.args(["--exact", "env-dump"]).args(flags).assert()
    };

    run(&[]).code(1);
    run(&["--baseline", "known.toml"]).success().stdout(contains("which earn no level: 1"));

    run(&["--baseline", "known.toml", "--update-baseline"]).success();
    let updated = fs::read_to_string(dir.path().join("known.toml")).unwrap();
    assert_eq!(updated.parse::<toml::Table>().unwrap(), BASELINE.parse().unwrap());
}

#[test]
fn the_program_accepts_every_released_command() {
    let program = env!("CARGO_BIN_EXE_fleet-conformance");
    command_lists::assert_all_are_accepted("fleet-conformance", program.as_ref());
}
