//! What the owner is told when the boundary is why a program failed.

use std::os::unix::{fs::symlink, net::UnixListener};

use assert_cmd::assert::OutputAssertExt;
use predicates::{prelude::*, str::contains};
use rstest::rstest;

use crate::desk::Desk;

#[rstest]
#[case::absolute("cat $0/notes/decoy.txt", "--allow-read", "notes/decoy.txt")]
#[case::relative("cat ../notes/decoy.txt", "--allow-read", "notes/decoy.txt")]
#[case::through_a_link("cat ./link", "--allow-read", "notes/decoy.txt")]
#[case::a_directory("ls $0/notes", "--allow-read", "notes")]
#[case::a_new_file("touch $0/notes/new", "--allow-write", "notes")]
#[case::an_old_file("echo >>$0/notes/decoy.txt", "--allow-write", "notes/decoy.txt")]
fn a_denied_path_is_named_with_the_flag_that_allows_it(
    #[case] script: &str,
    #[case] flag: &str,
    #[case] below_home: &str,
    #[values("namespaces", "landlock")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    symlink("../notes/decoy.txt", desk.repo.join("link")).unwrap();
    let home = desk.home.to_str().unwrap();
    let path = format!("{home}/{below_home}");

    desk.exec(&["sh", "-c", script, home]).failure().stderr(contains(format!("{flag} {path}\n")));
    desk.exec(&[flag, &path, "sh", "-c", script, home]).success();
}

/// `forward.rs` follows the advice for a port.
#[rstest]
#[case::a_private_host(
    "curl -s --noproxy '' -p -x $HTTPS_PROXY http://localhost:PORT",
    "--allow-private-host"
)]
#[case::the_top_of_the_project("touch ../new", "--allow-write")]
#[case::a_commit("git commit -q --allow-empty -m Work", "--allow-write")]
#[case::a_commit_in_a_worktree("git commit -q --allow-empty -m Work #side", "--allow-write")]
#[case::an_interpreter("./script", "--allow-read")]
fn following_the_advice_lets_the_command_succeed(
    #[case] script: &str,
    #[case] expected: &str,
    #[values("namespaces", "landlock")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    desk.git("worktree add --quiet ../side");
    let interpreter = desk.home.join("notes/sh");
    std::fs::copy("/bin/sh", &interpreter).unwrap();
    let below = desk
        .write("shop/below/script", &format!("#!{}\n", interpreter.display()))
        .with_file_name("");
    let cwd = if script.ends_with("#side") { desk.home.join("side") } else { below };
    let script = script
        .replace("PORT", &crate::forward::owners_server("127.0.0.1", "HTTP/1.0 200 OK\r\n\r\n"));

    let mut flags: Vec<String> = Vec::new();
    loop {
        let mut exec = desk.node(&["exec"]);
        let ended =
            exec.args(&flags).args(["sh", "-c", &script]).current_dir(&cwd).output().unwrap();
        if ended.status.success() {
            break;
        }
        let said = String::from_utf8_lossy(&ended.stderr);
        let advice = said.lines().find_map(|line| line.split_once("to allow it: ")).expect(&said).1;
        let advice =
            Vec::from_iter(advice.split(' ').map(|word| word.trim_matches('\'').to_owned()));
        assert!(!flags.contains(&advice[1]), "the same advice again: {said}");
        flags.extend(advice);
    }
    assert_eq!((flags.len(), &*flags[0]), (2, expected), "{flags:?}");
}

#[rstest]
fn nothing_is_claimed_that_the_policy_did_not_deny(
    #[values(
        "cat ../notes/missing.txt",
        "cat ./missing.txt",
        "./cart.txt",
        "echo 'cat: /usr/bin/env: Permission denied'; false",
        "echo using ../notes/decoy.txt; false",
        "cat ../notes/decoy.txt; true",
        "id; false"
    )]
    script: &str,
    #[values("namespaces", "landlock")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    desk.exec(&["sh", "-c", script]).stderr(contains("fleet-node: denied").not());
}

#[test]
fn an_unconfined_program_is_denied_nothing() {
    let script = "echo 'cat: ../notes/decoy.txt: Permission denied'; false";
    Desk::on("ordinary").unwrap().exec(&["sh", "-c", script]).stderr(contains("denied").not());
}

#[rstest]
#[case("landlock", "socket(S, 1, 2, 0) or die $!", "denied a Unix socket")]
#[case("landlock", "socket(S, 2, 2, 0) or die $!", "denied a UDP socket")]
#[case(
    "namespaces",
    "stat('../agent') or die qq(../agent: $!\\n)",
    "denied the host's Unix socket"
)]
fn a_denied_socket_is_named(#[case] tier: &'static str, #[case] perl: &str, #[case] told: &str) {
    let Some(desk) = Desk::on(tier) else { return };
    let _agent = UnixListener::bind(desk.home.join("agent")).unwrap();
    desk.exec(&["perl", "-e", perl]).failure().stderr(contains(told));
}

#[rstest]
#[case(
    "landlock",
    "echo >/tmp/fleet-node-test-$$",
    "denied writing /tmp; your other programs share it"
)]
#[case("landlock", "ls /dev/shm", "denied using /dev/shm as a directory")]
#[case("namespaces", "echo 'No usable sandbox!'; false", "denied a user namespace")]
fn what_no_flag_should_allow_is_explained(
    #[case] tier: &'static str,
    #[case] script: &str,
    #[case] told: &str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    desk.exec(&["sh", "-c", script]).failure().stderr(contains(told));
}

#[rstest]
#[case("landlock", true)]
#[case("namespaces", false)]
fn doctor_says_what_a_tier_cannot_run(#[case] tier: &'static str, #[case] is_told: bool) {
    let Some(desk) = Desk::on(tier) else { return };
    let said = desk.node(&["doctor", "--skip-toolchains"]).output().unwrap().stdout;
    assert_eq!(String::from_utf8_lossy(&said).contains("cannot write /tmp"), is_told);
}

#[test]
fn a_job_carries_its_denials_in_its_notes() {
    let Some(desk) = Desk::on("namespaces") else { return };
    let check = format!(
        "cat {}/notes/decoy.txt; git ls-remote https://files.registry.example/x",
        desk.home.display()
    );
    let run = desk.run(&["Fix it", "--json", "--check", &check]).code(1);
    let result: serde_json::Value = serde_json::from_slice(&run.get_output().stdout).unwrap();

    let notes = result["notes"].to_string();
    assert!(
        notes.contains("--allow-read") && notes.contains("--allow-host files.registry.example"),
        "{notes}"
    );
    assert_eq!(result["containment"]["refusedHosts"][0], "files.registry.example:443");
}

#[rstest]
#[case::a_wrapper("#!/bin/sh\nexec HOME/sdk/go/bin/go\n")]
#[case::an_interpreter("#!HOME/sdk/go/bin/go\n")]
fn doctor_finds_a_toolchain_that_does_not_start(#[case] on_path: &str) {
    let Some(desk) = Desk::on("namespaces") else { return };
    let home = desk.home.to_str().unwrap();
    desk.write("sdk/go/VERSION", "1\n");
    desk.write("sdk/go/bin/go", &format!("#!/bin/sh\ncat {home}/sdk/go/VERSION\n"));
    desk.write("bin/go", &on_path.replace("HOME", home));

    let fix = format!("{home}/sdk/go");
    let told =
        contains("go           does not start").and(contains(format!("fix: --allow-read {fix}\n")));
    desk.node(&["doctor"]).assert().stdout(told);
    desk.node(&["doctor", "--allow-read", &fix]).assert().stdout(contains("git, go"));
}
