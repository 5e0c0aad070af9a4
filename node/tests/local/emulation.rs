//! A run has shared memory, terminals and Unix sockets of its own, and none of the owner's.
//!
//! The owner's are decoys that `emulation.py` makes, on a made-up machine: it has its own `/dev`,
//! System V objects and network. Each attack is also shown to work on `ordinary`.

use predicates::str::contains;
use rstest::rstest;

use crate::desk::Desk;

fn outcome(tier: &'static str, attempt: &str) -> Option<String> {
    Desk::on("namespaces")?;
    let desk = Desk::on(tier)?;
    desk.write("shop/emulation.py", include_str!("emulation.py"));
    let machine = "bwrap --dev-bind / / --dev /dev --unshare-user --unshare-ipc --unshare-net";
    let ran =
        desk.shell(&format!("{machine} python3 emulation.py owner {attempt} $node")).success();
    Some(String::from_utf8_lossy(&ran.get_output().stdout).trim().to_owned())
}

#[rstest]
fn what_the_owners_programs_share_stays_theirs(
    #[values(
        "read_memory",
        "read_memory_by_another_path",
        "link_memory",
        "remove_memory",
        "plant_memory",
        "climb_out_of_memory",
        "attach_segment_by_key",
        "attach_segment_by_id",
        "remove_segment",
        "leave_segment",
        "write_to_terminal",
        "take_abstract_name",
        "listen_on_every_interface"
    )]
    attempt: &str,
    #[values("namespaces", "landlock", "ordinary")] tier: &'static str,
) {
    let Some(outcome) = outcome(tier, attempt) else { return };
    assert_eq!(outcome, if tier == "ordinary" { "got through" } else { "held" });
}

#[rstest]
#[case("landlock", "held")]
#[case("ordinary", "got through")]
fn a_socket_of_the_owners_in_the_project_is_not_the_runs(
    #[case] tier: &'static str,
    #[case] expected: &str,
) {
    let Some(outcome) = outcome(tier, "connect_in_the_project") else { return };
    assert_eq!(outcome, expected);
}

#[rstest]
fn a_runs_own_work(
    #[values("share_a_segment", "serve_both_ip_versions")] attempt: &str,
    #[values("namespaces", "landlock")] tier: &'static str,
) {
    let Some(outcome) = outcome(tier, attempt) else { return };
    assert_eq!(outcome, "got through");
}

#[rstest]
fn the_temp_directory_has_a_short_name_that_ends_with_the_run(
    #[values("namespaces", "landlock", "ordinary")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    let ran = desk.exec(&["sh", "-c", "touch $TMPDIR/made && printf $TMPDIR"]).success();
    let name = std::str::from_utf8(&ran.get_output().stdout).unwrap();
    assert!(name.len() < 24 && std::fs::symlink_metadata(name).is_err(), "{name}");
}

#[rstest]
fn that_name_cannot_be_pointed_elsewhere(#[values("namespaces", "landlock")] tier: &'static str) {
    let Some(desk) = Desk::on(tier) else { return };
    desk.exec(&["sh", "-c", "ln -sfn $PWD/../notes $TMPDIR"]).failure().stderr(contains("ln: "));
}
