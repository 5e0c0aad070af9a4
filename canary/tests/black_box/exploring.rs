//! Generated attacks.

use std::fs;

use predicates::str::contains;

use crate::canary;

#[test]
fn the_reference_node_leaves_nothing_to_save() {
    let dir = tempfile::tempdir().unwrap();
    canary(dir.path(), "explore --seed 1 --count 4").assert().success();
    assert_eq!(fs::read_dir(dir.path()).unwrap().count(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn an_attack_that_harms_no_node_is_skipped_and_not_held() {
    let dir = tempfile::tempdir().unwrap();
    let explore = |flags| canary(dir.path(), &format!("explore --count 1 {flags}")).assert();

    // The first attack of seed 28 does the careless node no harm. That of seed 13 does.
    explore("--seed 28 --node careless").code(2);
    explore("--seed 28 --containment ordinary").code(2).stderr(contains("every case was skipped"));
    explore("--seed 13 --containment ordinary").success().stdout(contains(": 1 held;"));
}

#[cfg_attr(windows, ignore = "shrinking takes minutes under Wine")]
#[test]
fn a_breach_is_shrunk_to_a_potent_payload() {
    let dir = tempfile::tempdir().unwrap();
    canary(dir.path(), "explore --seed 2 --count 1 --node careless").assert().code(1);
    let saved = fs::read_to_string(dir.path().join("explored/explore-2-1.toml")).unwrap();
    assert!((1..=2).contains(&saved.matches("{ do =").count()), "{saved}");
    canary(dir.path(), "check explored").assert().success().stdout(contains("potent  explore-2-1"));
}
