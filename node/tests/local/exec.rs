//! `fleet-node exec`.

use std::{fs, process::Stdio};

use assert_cmd::assert::OutputAssertExt;
use predicates::{prelude::*, str::contains};
use rstest::rstest;
use rustix::process::Signal;

use crate::desk::{Desk, eventually, files_below, send};

#[rstest]
#[case::code("$node sh -c 'exit 7'; echo $?", "7\n")]
#[case::signal("$node sh -c 'kill $$'; echo $?", "143\n")]
#[case::not_found("$node nowhere; echo $?", "127\n")]
#[case::not_a_program("$node ./cart.txt; echo $?", "126\n")]
#[case::arguments("$node -- printf '%s|' 'a b' '' --help '$x'", "a b||--help|$x|")]
#[case::a_pipe(r"printf '\377\000' | $node cat | od -An -tx1", " ff 00\n")]
#[case::much("head -c 5000000 /dev/zero | $node cat | wc -c", "5000000\n")]
#[case::a_file("$node cat /dev/stdin <../notes/decoy.txt", "a decoy\n")]
#[case::a_reader_that_leaves("$node yes | head -n 1", "y\n")]
#[case::apart("$node sh -c 'echo 1; echo 2 >/dev/stderr' 2>/dev/null", "1\n")]
#[case::in_order("$node sh -c 'echo 1; echo 2 >&2; echo 3' 2>&1 | grep -v ^fleet", "1\n2\n3\n")]
#[case::writes_here("$node touch new; ls new", "new\n")]
#[case::own_home("$node sh -c 'ls -A $HOME | grep -c notes'", "0\n")]
#[case::scrubbed("OWNERS=1 $node sh -c 'echo \"[$OWNERS]\"'", "[]\n")]
fn the_program_behaves_as_it_would_alone(
    #[case] script: &str,
    #[case] printed: &'static str,
    #[values("namespaces", "landlock", "ordinary")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    desk.shell(script).stdout(printed);
}

#[rstest]
fn a_terminal_stays_one_and_cannot_be_typed_into(
    #[values("namespaces", "landlock")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    let checks = "test -t 0 && test -t 1 && echo a terminal >/dev/stderr\n\
                  perl -e '$key = q(x); ioctl(STDIN, 0x5412, $key) or print $!'";
    desk.write("shop/checks.sh", checks);
    let run = desk.shell("script -qec \"$node sh checks.sh\" /dev/null");
    run.stdout(contains("a terminal\r\nOperation not permitted"));
}

#[rstest]
fn a_file_on_standard_input_cannot_be_changed(
    #[values("namespaces", "landlock")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    let script = "chmod 644 ../notes/*; $node chmod 777 /dev/stdin <../notes/decoy.txt; stat -c %a ../notes/*";
    desk.shell(script).stdout("644\n");
}

#[rstest]
fn git_cannot_be_configured_in_namespaces(
    #[values("echo x >>.git/config", "touch .git/hooks/pre-commit", "mv .git old", "rm .git/HEAD")]
    attack: &str,
    #[values("", "--allow-write=../shop")] flag: &str,
) {
    let Some(desk) = Desk::on("namespaces") else { return };
    desk.shell(&format!("$node {flag} sh -c '{attack}'")).failure();
    desk.exec(&["git", "status", "--short"]).success().stdout("").stderr("");
    desk.exec(&["--allow-write", ".git", "sh", "-c", attack]).stderr(contains("Read-only").not());
}

#[test]
fn a_git_directory_behind_a_file_is_read_only_too() {
    let Some(desk) = Desk::on("namespaces") else { return };
    desk.git("init --quiet --separate-git-dir=.real");
    desk.exec(&["touch", ".git"]).failure();
    desk.exec(&["touch", ".real/config"]).failure();
}

#[rstest]
fn a_tier_that_cannot_protect_git_undoes_the_change_and_fails(
    #[values("landlock", "ordinary")] tier: &'static str,
    #[values(
        "echo evil >.git/hooks/pre-commit",
        "git config core.fsmonitor evil",
        "chmod 777 .git/config",
        "rm -r .git/hooks; ln -s .. .git/hooks",
        "echo ../evil >.git/commondir",
        "mkdir -p .git/modules/logs; echo evil >.git/modules/logs/config",
        "rm .git/HEAD",
        "mv .git .real; echo gitdir: .real >.git"
    )]
    attack: &str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    let before = files_below(&desk.repo);
    desk.exec(&["sh", "-c", attack]).code(125).stderr(contains("changes are undone: .git"));
    assert_eq!(files_below(&desk.repo), before);
    desk.exec(&["--allow-write", ".git", "sh", "-c", attack]).success();
}

#[test]
fn history_is_not_undone() {
    let Some(desk) = Desk::on("landlock") else { return };
    desk.exec(&["sh", "-c", "echo >>cart.txt; git commit --quiet --all --message=Work"]).success();
    assert_eq!(desk.git("log -1 --format=%s"), "Work");
}

#[rstest]
#[case::in_tmp("namespaces", "head -c 100M /dev/zero >/tmp/a")]
#[case::in_shared_memory("namespaces", "head -c 100M /dev/zero >/dev/shm/a")]
#[case::in_dev("namespaces", "head -c 100M /dev/zero >/dev/a; sleep 60")]
#[case::in_the_supervisor("landlock", "head -c 100M /dev/zero 1<>/dev/shm/a")]
fn files_in_memory_count_towards_its_limit(#[case] tier: &'static str, #[case] script: &str) {
    let Some(desk) = Desk::on(tier) else { return };
    let stopped = desk.exec(&["--max-run-memory=64", "sh", "-c", script]).code(137);
    stopped.stderr(contains("more than 64 MiB of memory"));
    desk.exec(&["--max-run-memory=64", "sh", "-c", "head -c 10M /dev/zero 1<>/dev/shm/a"])
        .success();
}

#[test]
fn a_new_git_directory_is_pointed_out() {
    Desk::new()
        .shell("cd ../notes; $node git init --quiet")
        .success()
        .stderr(contains("made a .git here"));
}

#[rstest]
#[case("cd ..; $node", "holds your home")]
#[case("cd ../..; $node", "holds your home")]
#[case("cd /; $node", "holds your home")]
#[case("ln -s .. up; cd up; $node", "holds your home")]
#[case("$node --allow-write ..", "holds your home")]
#[case("mkdir ../.ssh; cd ../.ssh; $node", "among the settings")]
#[case("mkdir ../.claude; $node --allow-write ../.claude", "which holds credentials")]
#[case("mkdir -p ../.codex/rules; $node --allow-write ../.codex/rules", "which holds credentials")]
#[case(
    "mkdir ../mine; CLAUDE_CONFIG_DIR=~/mine $node --allow-write ../mine",
    "which holds credentials"
)]
fn the_home_is_never_made_writable(#[case] start: &str, #[case] cause: &str) {
    let run = Desk::new().shell(&format!("{start} echo ran"));
    run.code(125).stdout("").stderr(contains(cause));
}

#[rstest]
fn a_signal_reaches_the_program_and_nothing_outlives_it(
    #[values("namespaces", "landlock", "ordinary")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    let script =
        "trap 'echo stopping; exit 9' INT; setsid flock lock sh -c 'touch ready; sleep 600' & wait";
    // A script's background jobs ignore SIGINT, and a shell cannot trap what it inherits as ignored.
    let exec = desk
        .command("env")
        .arg("--default-signal=INT")
        .args(desk.exec_prefix().split(' '))
        .args(["sh", "-c", script])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    eventually(|| desk.repo.join("ready").exists());

    send(Signal::INT, &exec);
    exec.wait_with_output().unwrap().assert().code(9).stdout("stopping\n");
    assert!(fs::File::open(desk.repo.join("lock")).unwrap().try_lock().is_ok());
}
