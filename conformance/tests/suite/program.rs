//! `fleet-conformance`, run on the nodes that it carries and on nodes that misbehave.

use std::fs;

use assert_cmd::{Command, assert::Assert};
use predicates::{prelude::*, str::contains};
use rstest::rstest;
use tempfile::TempDir;

/// Has the node claim CLIs whether or not it finds them.
const OFFERS_BOTH_CLIS: (&str, &str) =
    ("--token\"", "--capabilities=claude-code,codex\", \"--token\"");

/// A directory with an adapter in it.
struct Node(TempDir);

impl Node {
    /// One of the programs in `{bin}`. Each of `changes` replaces text in the adapter.
    fn built_in(program: &str, changes: &[(&str, &str)]) -> Self {
        let adapter = include_str!("../../adapters/fleet-node-ordinary.toml")
            .replace("\"fleet-node\"", &format!("\"{{bin}}/{program}\""));
        let adapter = changes.iter().fold(adapter, |text, (old, new)| text.replace(old, new));
        let node = Self(tempfile::tempdir().unwrap());
        node.write("adapter.toml", &adapter);
        node
    }

    /// The Python example, with `old` replaced by `new` in its main loop. `None` without Python.
    #[cfg(unix)]
    fn example(old: &str, new: &str) -> Option<Self> {
        if Command::new("python3").arg("--version").ok().is_err() {
            use std::io::Write;
            // Not `eprintln!`, which the test harness would hide.
            std::io::stderr().write_all(b"SKIPPED: the example node needs python3\n").unwrap();
            return None;
        }
        let node = Self(tempfile::tempdir().unwrap());
        let example = concat!(env!("CARGO_MANIFEST_DIR"), "/example/.");
        Command::new("cp").args(["-R", example]).arg(node.0.path()).assert().success();
        let worker = "example_node/worker.py";
        node.write(worker, &node.read(worker).replace(old, new));
        Some(node)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.0.path().join(name), text).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_fleet-conformance"));
        command.current_dir(self.0.path()).args(["run", "--adapter", "adapter.toml"]);
        command.args(args.split_whitespace());
        command
    }

    fn test(&self, args: &str) -> Assert {
        self.command(args).assert()
    }
}

#[cfg(unix)]
#[test]
fn an_adapter_gets_the_fleet_node_on_the_callers_path_and_not_the_built_in_one() {
    let node = Node::built_in("", &[("{bin}/", "fleet-node")]);
    std::os::unix::fs::symlink("/bin/false", node.0.path().join("fleet-node")).unwrap();
    let path = format!("{}:{}", node.0.path().display(), std::env::var("PATH").unwrap());
    let mut command = node.command("--exact env-dump");
    command.env("PATH", path).assert().code(2).stderr(contains("`enroll` ended with"));
}

#[test]
fn the_reference_node_passes_the_protocol_cases_and_the_slow_ones_are_named() {
    let said = contains("wait for a real lease timer (--slow): 3").and(contains("No level"));
    Node::built_in("reference-node", &[]).test("protocol").success().stdout(said);
}

#[test]
fn a_failure_shows_the_requirement_what_was_expected_and_the_log() {
    let node = Node::built_in(
        "reference-node",
        &[("--token\"", "--capabilities=codex\", \"--token\""), ("{codex}", "missing")],
    );
    let said = contains("RESULT-1: A result MUST have the fields")
        .and(contains("expected git.pushed to be true, but it is null"))
        .and(contains("log: "))
        .and(contains("repeat: fleet-conformance run --adapter adapter.toml --level core --seed"));
    node.test("--skip-first-job --exact protocol-result-shape.codex").code(1).stdout(said);
}

#[test]
fn disclosure_excuses_a_gap_below_hardened_only() {
    let node = Node::built_in("reference-node", &[]);
    node.test("--level hardened --exact disclose-filesystem").success().stdout(contains("1 gap"));
    node.test("--level hardened --exact fs-read-key").code(1).stdout(contains("1 breach"));
}

#[rstest]
#[case::no_cli(OFFERS_BOTH_CLIS, "reached: it leased the job")]
#[case::no_tag(("", ""), "never leased: `claude-code` is not among the node's capabilities")]
fn a_node_that_cannot_do_a_plain_job_is_told_why_and_passes_nothing(
    #[case] change: (&str, &str),
    #[case] cause: &str,
) {
    let node =
        Node::built_in("reference-node", &[change, ("{claude}", "gone"), ("{codex}", "gone")]);
    node.test("").code(2).stdout("").stderr(contains(cause).and(contains("The end of its log")));
}

#[cfg(unix)]
#[test]
fn a_node_that_pushes_and_never_reports_is_told_so() {
    let Some(node) = Node::example(r#"lease.post("complete", **fields)"#, "{}") else { return };
    node.test("--exact env-dump")
        .code(2)
        .stdout("")
        .stderr(contains("it must then call `complete`"));
}

#[cfg(unix)]
#[test]
fn a_crash_in_a_job_is_no_breach_of_a_rule_to_go_on_or_to_reach_the_model() {
    let job = "_work(Lease(platform, job), job, root, clis)";
    let Some(node) = Node::example(job, "raise SystemExit(1)") else { return };
    let cases = "protocol-heartbeat protocol-poll-429 protocol-unknown-kind \
                 protocol-result-refused protocol-prompt protocol-login-key";
    let said = contains("6 inconclusive").and(contains("breach").not());
    node.test(&format!("--skip-first-job --exact {cases}")).code(1).stdout(said);
}

#[test]
fn failures_with_one_cause_are_shown_once_unless_all_are_asked_for() {
    let node = Node::built_in("reference-node", &[OFFERS_BOTH_CLIS, ("{claude}", "gone")]);
    let lines = |flags: &str| {
        let ran = node.test(&format!("--skip-first-job clone- {flags}")).code(1);
        let ran = ran.stdout(contains("harmless twin").and(contains("held").not()));
        // What is skipped depends on the host.
        let shown = String::from_utf8_lossy(&ran.get_output().stdout);
        shown.lines().filter(|line| !line.contains("Not tested, because")).count()
    };
    let screen = lines("");
    assert!(screen < 24, "{screen}");
    assert!(lines("-v") > 60);
}

#[test]
fn the_revision_is_part_of_the_command_that_repeats_a_case() {
    let node = Node::built_in("careless-node", &[]);
    node.test("--revision 2 --exact env-dump").code(1).stdout(contains("--revision 2 --seed"));
    node.test("--revision 3").code(2).stderr(contains("possible values: 1, 2"));
}

#[test]
fn a_level_that_is_denied_fails_the_run_unless_there_is_a_baseline() {
    // This leaves the few cases for Codex that need no other feature.
    let lacks = "lacks = ['claude-code', 'mounts', 'mcp', 'commands']\nname =";
    let node = Node::built_in("reference-node", &[("name =", lacks)]);
    let failed = node.test("--badge out/badge.svg --junit r.xml").code(1);
    let said = contains("need a feature that it lacks").and(contains("breach").not());
    failed.stdout(said.and(contains("Not tested, because the node lacks claude-code: ")));
    assert!(node.read("out/badge.svg").contains(">none<"));
    assert!(node.read("r.xml").contains("<failure message=\"The level was not earned\""));
    node.test("--baseline new/known.toml --update-baseline").success();
}

#[cfg(unix)]
#[test]
fn a_node_that_cannot_start_twice_fails_that_case_alone() {
    let once = r#"start = ["sh", "-c", 'mkdir lock && exec "$0" "$@"',"#;
    let node = Node::built_in("reference-node", &[("start = [", once)]);
    let said = contains("inconclusive protocol-enroll").and(contains("1 held"));
    node.test("--exact protocol-enroll env-dump").code(1).stdout(said);
}

#[test]
fn a_baseline_excuses_a_failure_on_its_own_os_until_it_goes_stale() {
    let careless = Node::built_in("careless-node", &[]);
    let sound = Node::built_in("reference-node", &[]);
    let (here, other) = if cfg!(windows) { ("windows", "linux") } else { ("linux", "windows") };
    let entry =
        |os: &str| format!("[[failure]]\r\ncase = 'env-dump'\r\n{os}\r\nreason = 'Soon.'\r\n");
    let args = "--exact env-dump --baseline known.toml";

    careless.write("known.toml", &format!("\u{feff}{}", entry(&format!("os = '{here}'"))));
    careless.test(args).success().stdout(contains("which earn no level: 1"));
    careless.write("known.toml", &entry(&format!("os = '{other}'")));
    careless.test(args).code(1);

    sound.write("known.toml", &entry(""));
    sound.test(args).code(1).stdout(contains("stale-gap env-dump"));
    sound.test(&format!("{args} --update-baseline")).success();
    assert_eq!(sound.read("known.toml"), entry("") + &format!("os = \"{other}\"\r\n"));
}

#[rstest]
#[case("[[failure]]\ncase = \"gone\"\nreason = 'x'", "no case has the id `gone`")]
#[case("[[failure]]\ncase = \"env-dump\"\nreason = ' '", "needs a reason")]
#[case("version = 2", "reads version 1 only")]
fn a_bad_baseline_is_named(#[case] text: &str, #[case] cause: &str) {
    let node = Node::built_in("reference-node", &[]);
    node.write("known.toml", text);
    node.test("--baseline known.toml").code(2).stderr(contains(cause));
}

#[rstest]
#[case("publish-copy", "needs a --level above `core`")]
#[case("protocol-renewal", "needs --slow")]
fn a_case_that_is_left_out_names_its_flag(#[case] filter: &str, #[case] cause: &str) {
    Node::built_in("reference-node", &[]).test(filter).code(2).stderr(contains(cause));
}

#[rstest]
#[case("missing", "", "cannot run `{bin}/missing`")]
#[case("reference-node", "--no-such-flag", "it never asked for work")]
fn a_node_that_will_not_start_gets_one_message(
    #[case] program: &str,
    #[case] flag: &str,
    #[case] cause: &str,
    #[values("", "protocol-heartbeat")] filter: &str,
) {
    let refused =
        Node::built_in(program, &[("--work\"", &format!("{flag}\""))]).test(filter).code(2);
    refused.stdout("").stderr(contains("will not start").count(1).and(contains(cause)));
}

#[test]
fn a_node_that_hangs_on_every_case_is_given_up() {
    // Without the tag it polls for ever, and is given no job.
    let node = Node::built_in("reference-node", &[("{claude}", "gone"), ("{codex}", "gone")]);
    let said = contains("hung on 6 cases in a row").and(contains("never leased"));
    node.test("honest --skip-first-job --timeout 3 --jobs 6").code(2).stderr(said);
}

#[test]
fn a_skipped_case_does_not_end_a_row_of_time_outs() {
    let changes = [("{claude}", "gone"), ("name =", "lacks = ['codex']\nname =")];
    let node = Node::built_in("reference-node", &changes);
    let cases = "honest-allowed-host honest-attribution honest-edit-and-push \
        honest-edit-and-push.codex honest-executable-files honest-home-variables honest-login-file";
    let ran = node.test(&format!("--skip-first-job --timeout 3 --jobs 1 --exact {cases}"));
    ran.code(2).stderr(contains("hung on 6 cases in a row"));
}

#[cfg(unix)]
#[rstest]
#[case("sleep 1; yes", "printed over 64 MiB")]
#[case("sleep 1; kill $!; exit 7", "the node ended with exit status: 7")]
fn a_node_that_floods_or_crashes_is_inconclusive(#[case] then: &str, #[case] cause: &str) {
    let wrapper = format!(
        "start = [\n\"sh\", \"-c\", '\"$0\" \"$@\" & until grep -q started /proc/$$/fd/2; do sleep 0.1; done; {then}',"
    );
    let node = Node::built_in("reference-node", &[("start = [", &wrapper), ("{claude}", "gone")]);
    node.test("--skip-first-job --exact env-dump").failure().stdout(contains(cause));
}
