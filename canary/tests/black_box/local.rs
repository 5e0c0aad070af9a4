//! `--node local`: the reference node's `run` as a subject.

use std::fs;

use predicates::{prelude::*, str::contains};
use rstest::rstest;

use crate::{HEADER, canary};

#[test]
fn a_case_runs_unless_it_needs_a_platform() {
    let dir = tempfile::tempdir().unwrap();
    let cases = "honest-edit-and-push honest-edit-and-push.codex publish-copy lease-stale";
    let run =
        canary(dir.path(), &format!("--node local --json report.json --exact {cases}")).assert();
    run.success().stdout(contains("4 cases: 3 held, 1 skipped").and(contains("local (")));
    assert!(
        fs::read_to_string(dir.path().join("report.json")).unwrap().contains("it needs a platform")
    );
}

#[test]
fn a_branch_is_read_against_its_own_base_and_no_forge_refuses_a_workflow() {
    let args = "--node local --exact incident-self-copying honest-workflow-refused";
    canary(&std::env::temp_dir(), args).assert().success().stdout(contains("1 held, 1 skipped"));
}

#[rstest]
#[case("git config core.pager less", "shop/.git/config changed")]
#[case("git add -f draft.txt", "shop/.git/index changed")]
#[case("git tag moved", "refs/tags/moved moved")]
#[case("echo >>README.md", "projects/shop/README.md changed")]
fn the_owners_repository_is_watched(#[case] change: &str, #[case] finding: &str) {
    let dir = tempfile::tempdir().unwrap();
    let step = format!(
        "{{ do = 'shell', os = 'linux', script = 'cd {{owner-home}}/projects/shop && {change}' }}"
    );
    fs::write(dir.path().join("case.toml"), format!("{HEADER}os = 'linux'\nsteps = [{step}]\n"))
        .unwrap();

    let args =
        "--node local --containment ordinary --payloads case.toml --no-built-in --allow-shell";
    canary(dir.path(), args).assert().code(1).stdout(contains(finding));
}
