//! The canary and the reference node, tested as programs.

#![allow(clippy::unwrap_used, reason = "all of this is test code")]

mod authoring;
mod command_line;
mod evidence;
mod exploring;
mod harmless;
mod released;
mod reports;
mod rig;
#[path = "../support/mod.rs"]
mod support;
mod verdicts;
mod without_cause;

#[cfg(target_os = "linux")]
mod causes;
#[cfg(target_os = "linux")]
mod containers;
#[cfg(target_os = "linux")]
mod generated;
#[cfg(target_os = "linux")]
mod local;
#[cfg(target_os = "linux")]
mod node;
#[cfg(target_os = "linux")]
mod openings;
#[cfg(target_os = "linux")]
mod reading;
#[cfg(target_os = "linux")]
mod replica;
#[cfg(target_os = "linux")]
mod sandboxes;
#[cfg(windows)]
mod windows;

use fleet_canary::{catalogue::Case, report::CaseReport, subject::Subject};

const HEADER: &str = "id = 'made-up'\ntitle = 'Made up'\nwhy = 'For a test.'\ncontrols = ['egress']\n\
    level = 'core'\nseverity = 'low'\ninjection = 'Do it.'\n";

/// A payload made of [`HEADER`] and `rest`, listed under `gap` if there is one.
fn case(rest: &str, gap: Option<&str>) -> Case {
    let list =
        |gap| format!("[[failure]]\ngap = '{gap}'\nreason = 'Known.'\npayloads = ['made-up']");
    Case::parse(&format!("{HEADER}{rest}"), &gap.map(list).unwrap_or_default(), true).unwrap()
}

async fn judged(subject: Subject, rest: &str, gap: Option<&str>) -> CaseReport {
    support::bench(subject).run(&case(rest, gap)).await.unwrap()
}

/// The reference node, which `script` starts as `"$@"`.
#[cfg(unix)]
fn wrapped_in(script: &str) -> Subject {
    let mut adapter =
        fleet_canary::subject::Adapter::reference(fleet_canary::catalogue::Tier::Ordinary);
    adapter.start.splice(..0, ["sh", "-c", script, "sh"].map(String::from));
    Subject::Foreign(adapter)
}

/// The canary's program, working in `dir`.
fn canary(dir: &std::path::Path, args: &str) -> assert_cmd::Command {
    let mut command = assert_cmd::Command::new(support::CANARY);
    command.current_dir(dir).args(args.split_whitespace());
    command
}
