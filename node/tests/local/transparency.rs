//! Everyday situations in a shell, each with and without `exec` before its program.

use rstest::rstest;

use crate::desk::Desk;

fn printed(desk: &Desk, program: &[&str], prefix: &str) -> String {
    let output = desk
        .command(program[0])
        .args(&program[1..])
        .env("node", prefix)
        .env("TERM", "xterm")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).into_owned()
}

fn assert_the_same(tier: &'static str, program: &[&str]) {
    let Some(desk) = Desk::on(tier) else { return };
    let alone = printed(&desk, program, "env");
    assert!(!alone.is_empty());
    assert_eq!(printed(&desk, program, &desk.exec_prefix()), alone);
}

#[rstest]
#[case::a_loop_over_a_file("seq 3 >list; while read n; do $node echo $n; done <list")]
#[case::a_loop_over_a_large_file(
    "seq 3 >list; truncate -s 70M list; for _ in 1 2 3; do read n; $node echo $n; done <list"
)]
#[case::a_loop_over_a_pipe("seq 3 | while read n; do $node echo $n; done")]
#[case::a_file_is_read_in_turns("seq 4 >list; { read _; $node head -n 1; cat; } <list")]
#[case::a_file_can_be_read_backwards(
    "seq 3 >list; $node perl -e 'seek STDIN, -2, 2; print <STDIN>' <list"
)]
#[case::a_full_disk("$node echo lost >/dev/full || echo failed")]
#[case::a_full_disk_for_errors("$node sh -c 'echo lost >&2' 2>/dev/full || echo failed")]
#[case::appending("echo 1 >log; $node echo 2 >>log; echo 3 >>log; cat log")]
#[case::a_reader_that_leaves("$node yes | head -n 1; echo ${PIPESTATUS[0]}")]
#[case::substitution("$node diff <(echo a) <(echo b); echo $?")]
#[case::a_here_document("$node cat <<<text")]
#[case::closed_input("$node echo ran <&-")]
#[case::a_name_in_latin_1("$node echo $'\\xe9' | od -c")]
#[case::the_mask("umask 027; $node sh -c umask")]
#[case::a_limit("ulimit -n 99; $node sh -c 'ulimit -n'")]
#[case::no_ci("$node sh -c 'echo \"[$CI]\"'; NO_COLOR=1 CI=yes $node sh -c 'echo $NO_COLOR $CI'")]
#[case::a_subdirectory(
    "mkdir -p a/b; cd a/b; $node sh -c 'pwd; cat ../../cart.txt; git log --format=%s'"
)]
#[case::death_by_a_signal(
    "perl -e 'system split(q( ), $ENV{node}), qw(sh -c), q(kill -INT $$); print $?'"
)]
#[case::nohup("nohup $node sh -c 'kill -HUP $$; echo alive' 2>/dev/null")]
#[case::a_users_signal(
    "rm -f up; $node sh -c 'trap \"echo told; exit\" USR1; : >up; while :; do sleep 0.02; done' &
     until test -e up; do sleep 0.02; done; kill -USR1 $!; wait $!; echo $?"
)]
#[case::a_slow_end(
    "rm -f up; $node sh -c 'trap \"sleep 5.5; echo saved; exit\" TERM; : >up; while :; do sleep 0.02; done' &
     until test -e up; do sleep 0.02; done; kill $!; wait"
)]
fn in_a_script(#[case] script: &str, #[values("namespaces", "landlock")] tier: &'static str) {
    assert_the_same(tier, &["bash", "-c", script]);
}

#[rstest]
fn at_a_terminal(
    #[values("suspend", "suspend_itself", "interrupt_a_loop", "resize", "curses")] situation: &str,
    #[values("namespaces", "landlock")] tier: &'static str,
) {
    assert_the_same(tier, &["python3", "-c", include_str!("terminal.py"), situation]);
}

#[test]
fn the_terminal_has_its_name_in_namespaces() {
    assert_the_same(
        "namespaces",
        &["python3", "-c", include_str!("terminal.py"), "ask_on_dev_tty"],
    );
}
