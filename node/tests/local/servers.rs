//! A server that setup starts.

use predicates::{prelude::*, str::contains};
use rstest::rstest;

use crate::desk::Desk;

/// It answers each line with the same line in capitals, and prints far more than a pipe holds.
const SERVER: &str = r#"
use IO::Socket::INET;
$server = IO::Socket::INET->new(LocalAddr => $ARGV[0], Listen => 9) or die $!;
open $file, '>', 'port.tmp'; print $file $server->sockport; close $file; rename 'port.tmp', 'port';
while ($client = $server->accept) { print 'x' x 200_000; print $client uc scalar <$client>; close $client }
"#;
const CLIENT: &str = r#"
use IO::Socket::INET;
$client = IO::Socket::INET->new('127.0.0.1:' . `cat port`) or die $!;
print $client "hello\n"; print scalar <$client>;
"#;
const START: &str = "perl server.pl 127.0.0.1 & until test -e port; do sleep 0.05; done";
const ASK: &str = "perl client.pl | grep HELLO";

fn desk_on(tier: &'static str) -> Option<Desk> {
    let desk = Desk::on(tier)?;
    desk.write("shop/server.pl", SERVER);
    desk.write("shop/client.pl", CLIENT);
    desk.write("shop/.gitignore", "port\n");
    desk.git("add --all");
    desk.git("commit --quiet --message=Server");
    desk.model(ASK);
    Some(desk)
}

#[rstest]
#[case("namespaces", "auto")]
#[case("landlock", "keep")]
#[case("ordinary", "keep")]
fn it_is_there_for_every_later_program(#[case] tier: &'static str, #[case] fate: &str) {
    let Some(desk) = desk_on(tier) else { return };
    let run = desk.run(&[
        "Ask",
        "--setup-servers",
        fate,
        "--setup",
        START,
        "--setup",
        ASK,
        "--check",
        ASK,
    ]);
    run.success().stdout(contains("summary   HELLO").and(contains("setup-servers:")));
}

#[rstest]
fn it_may_open_its_port_after_setup_has_ended(
    #[values("namespaces", "landlock")] tier: &'static str,
) {
    let Some(desk) = desk_on(tier) else { return };
    let start = "(until test -e go; do sleep 0.05; done; perl server.pl 0.0.0.0) &";
    desk.model(&format!("touch go; until {ASK}; do sleep 0.05; done"));
    desk.run(&["Ask", "--setup-servers=keep", "--setup", start])
        .success()
        .stdout(contains("HELLO"));
}

#[rstest]
#[case("namespaces", "stop")]
#[case("ordinary", "auto")]
fn it_ends_with_its_command_unless_it_is_kept(#[case] tier: &'static str, #[case] fate: &str) {
    let Some(desk) = desk_on(tier) else { return };
    let run = desk.run(&["Ask", "--setup-servers", fate, "--setup", START, "--check", ASK]);
    run.code(1).stdout(contains("setup-servers").not());
}

#[test]
fn a_setup_that_leaves_nothing_discloses_nothing() {
    Desk::new()
        .run(&["Fix it", "--setup", "true"])
        .success()
        .stdout(contains("setup-servers").not());
}

#[rstest]
#[case("echo Which cart? >.ever-works/QUESTION.md", true)]
#[case("rmdir .ever-works; ln -s HOME/asked .ever-works", false)]
#[case("ln -s HOME/asked/QUESTION.md .ever-works", false)]
fn a_question_is_still_taken_and_no_link_is_followed(#[case] script: &str, #[case] is_asked: bool) {
    let Some(desk) = desk_on("namespaces") else { return };
    let owners = desk.write("asked/QUESTION.md", "Which cart?\n");
    desk.model(&format!(
        "mkdir .ever-works; {}",
        script.replace("HOME", desk.home.to_str().unwrap())
    ));

    let run = desk.run(&["Ask", "--setup", START]).code(if is_asked { 4 } else { 0 });
    assert_eq!(String::from_utf8_lossy(&run.get_output().stdout).contains("Which cart?"), is_asked);
    assert!(owners.exists());
}
