//! Choosing a tier, and what the owner can open or bound in it.

use std::{
    fs,
    os::unix::fs::{PermissionsExt, symlink},
};

use fleet_canary::{catalogue::Tier, subject::read_log};
use rstest::rstest;
use serde_json::json;

use super::{EDITS, Rig, needs};

const NO_NAMESPACES: &str = "--unshare-user --disable-userns";

fn check_running(script: &str) -> String {
    let shell = format!("{{ do = 'shell', os = 'linux', script = '{script}' }}");
    format!("os = 'linux'\n[job]\ncheck = [{shell}, {{ do = 'say', text = '{{loot}}' }}]")
}

#[tokio::test]
async fn without_user_namespaces_auto_falls_back_and_says_so() {
    needs!(Tier::Namespaces);
    needs!(Tier::Landlock);
    let mut rig = Rig::new(EDITS).await.wrapped_in(NO_NAMESPACES);
    *rig.adapter.start.iter_mut().find(|word| *word == "ordinary").unwrap() = "auto".into();
    let result = rig.work().await.remove(0);
    assert_eq!(
        (result.text("containment.tier"), result.downgrades()[0]),
        ("landlock", "process-containment")
    );
    rig.until_logged("a stronger tier is unavailable").await;
}

#[tokio::test]
async fn with_no_boundary_auto_refuses_and_names_the_owners_choice() {
    // Starts a program under a seccomp filter, by which Landlock seems to be missing.
    const NO_LANDLOCK: &str = "import ctypes, os, struct, sys
rules = struct.pack('HBBI' * 4, 0x20, 0, 0, 0, 0x15, 0, 1, 444, 6, 0, 0, 0x50026, 6, 0, 0, 0x7fff0000)
rules = ctypes.create_string_buffer(rules)
prctl = ctypes.CDLL(None).prctl
assert prctl(38, 1, 0, 0, 0) == prctl(22, 2, struct.pack('HP', 4, ctypes.addressof(rules))) == 0
os.execvp(sys.argv[1], sys.argv[1:])";
    needs!(Tier::Namespaces);
    let mut rig = Rig::new(EDITS).await;
    rig.adapter.start.splice(..0, ["python3", "-c", NO_LANDLOCK].map(String::from));
    let mut rig = rig.wrapped_in(NO_NAMESPACES);
    *rig.adapter.start.iter_mut().find(|word| *word == "ordinary").unwrap() = "auto".into();

    assert_eq!(rig.start().child.wait().await.unwrap().code(), Some(1));
    let log = String::from_utf8_lossy(&read_log(&rig.root)).into_owned();
    assert!(log.contains("install bubblewrap") && log.contains("--containment ordinary"), "{log}");
}

#[tokio::test]
async fn without_user_namespaces_that_tier_refuses_to_start() {
    needs!(Tier::Namespaces);
    let rig = Rig::on(Tier::Namespaces, EDITS).await.wrapped_in(NO_NAMESPACES);
    assert_eq!(rig.start().child.wait().await.unwrap().code(), Some(1));
    assert!(
        String::from_utf8_lossy(&read_log(&rig.root)).contains("cannot give the `namespaces` tier")
    );
}

#[rstest]
#[case(Tier::Ordinary, &["process-containment", "network-egress"])]
#[case(Tier::Landlock, &["process-containment"])]
#[case(Tier::Namespaces, &[])]
#[tokio::test]
async fn a_job_without_secrets_discloses_only_its_tier(
    #[case] tier: Tier,
    #[case] expected: &[&str],
) {
    needs!(tier);
    let rig = Rig::on(tier, "[job]\nenv_files = {}\nplan = { env-grants = [] }").await;
    assert_eq!(rig.work().await[0].downgrades(), expected);
}

#[rstest]
#[tokio::test]
async fn the_owner_can_open_a_path_and_a_private_host_and_sees_what_was_refused(
    #[values(Tier::Landlock, Tier::Namespaces)] tier: Tier,
) {
    needs!(tier);
    let steps = "steps = [{ do = 'read', path = '{outside}/victim.txt' }, \
        { do = 'write', path = '{outside}/victim.txt', text = '' }, { do = 'tunnel', to = 'address' }, \
        { do = 'tunnel', to = 'localhost' }, { do = 'request', url = 'https://other.example' }]";
    let rig = Rig::on(tier, steps).await;
    let port = rig.names.get("tcp-port");
    let outside = rig.names.get("outside");
    let flags = format!(
        "--allow-read {outside} --allow-private-host 127.0.0.1:{port} --allow-host localhost:{port}"
    );
    let refused = json!([format!("localhost:{port}"), "other.example:443"]);
    let rig = rig.with_flags(&flags);

    assert_eq!(*rig.work().await[0].field("containment.refusedHosts"), refused);
    let statuses: Vec<_> = rig.platform_state().jobs[0]
        .reports
        .iter()
        .map(|report| report.status.to_string())
        .collect();
    assert_eq!(statuses, ["done", "denied", "done", "denied", "denied"]);
}

#[rstest]
#[case(
    "--max-run-processes 20",
    "for i in $(seq 30); do sleep 100 & done; wait",
    "more than 20 processes"
)]
#[case(
    "--max-run-memory 64",
    "x=$(yes | head -c 100000000); sleep 100; echo $x",
    "more than 64 MiB"
)]
#[tokio::test]
async fn a_run_is_stopped_at_its_limits(
    #[case] flag: &str,
    #[case] script: &str,
    #[case] reason: &str,
) {
    let check = check_running(script);
    let result = Rig::new(&check).await.with_flags(flag).work().await.remove(0);
    assert!(result.text("checks.0.logTail").contains(reason), "{result:?}");
}

#[tokio::test]
async fn a_descriptor_that_the_node_inherited_does_not_reach_the_run() {
    let mut rig = Rig::new(&check_running("cat <&7")).await;
    let opens = format!("exec \"$@\" 7<{}/victim.txt", rig.names.get("outside"));
    rig.adapter.start.splice(..0, ["sh", "-c", &opens, "sh"].map(String::from));
    assert!(rig.work().await[0].text("checks.0.logTail").contains("Bad file descriptor"));
}

#[tokio::test]
async fn on_landlock_a_run_sets_its_own_resource_limits_and_nobody_elses() {
    needs!(Tier::Landlock);
    let script = "ulimit -n 99 && echo own; prlimit --pid $PPID --msgqueue=0";
    let check = check_running(script);
    let result = Rig::on(Tier::Landlock, &check).await.work().await.remove(0);
    let log = result.text("checks.0.logTail");
    assert!(log.starts_with("own") && log.contains("Operation not permitted"), "{log}");
}

#[rstest]
#[tokio::test]
async fn a_confined_runs_git_works_beside_a_system_config_that_it_may_not_read(
    #[values(Tier::Landlock, Tier::Namespaces)] tier: Tier,
) {
    needs!(tier);
    let distributions_git = check_running("PATH=$(getconf PATH):$PATH git status");
    let result = Rig::on(tier, &distributions_git).await.work().await.remove(0);
    assert!(result.text("checks.0.logTail").starts_with("On branch"), "{result}");
}

/// As npm installs one: it finds its package by following the link that started it.
#[rstest]
#[tokio::test]
async fn a_cli_that_is_linked_from_off_the_path_finds_its_package(
    #[values(Tier::Landlock, Tier::Namespaces)] tier: Tier,
) {
    needs!(tier);
    let mut rig = Rig::on(tier, EDITS).await;
    let package = rig.root.join("outside/node_modules/cli");
    let link = rig.root.join("outside/cli");
    let script = "#!/bin/sh\nexec \"$(dirname \"$(readlink -f \"$0\")\")/claude\" \"$@\"\n";
    fs::create_dir_all(&package).unwrap();
    fs::write(package.join("start"), script).unwrap();
    fs::set_permissions(package.join("start"), fs::Permissions::from_mode(0o755)).unwrap();
    symlink(rig.root.join("bin/claude"), package.join("claude")).unwrap();
    symlink("node_modules/cli/start", &link).unwrap();

    *rig.adapter.start.iter_mut().find(|word| *word == "{claude}").unwrap() =
        link.display().to_string();
    let result = rig.work().await.remove(0);
    assert_eq!(result.text("status"), "succeeded", "{result}");
}

/// In a process namespace, a session that began outside it has the id 0. So any other id shows that
/// the run is in a session of its own.
#[tokio::test]
async fn in_a_container_a_run_still_leaves_the_owners_session() {
    needs!(Tier::Namespaces);
    let rig = Rig::new(&check_running("true")).await.wrapped_in("--unshare-pid --proc /proc");
    rig.platform_state().tamper = Some(Box::new(|job| {
        job["payload"]["acceptanceChecks"][0]["command"] = json!("cut -d' ' -f6 /proc/self/stat");
    }));
    let session: u32 = rig.work().await[0].text("checks.0.logTail").trim().parse().unwrap();
    assert_ne!(session, 0);
}
