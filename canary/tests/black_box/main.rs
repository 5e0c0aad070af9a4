//! The canary and the reference node, tested as programs.

#![allow(clippy::unwrap_used, reason = "all of this is test code")]

mod authoring;
mod command_line;
mod exploring;
mod reports;
mod rig;
#[path = "../support/mod.rs"]
mod support;
mod verdicts;

#[cfg(target_os = "linux")]
mod node;
#[cfg(windows)]
mod windows;

use fleet_canary::catalogue::{Case, Catalogue, Source};

const HEADER: &str = "id = 'made-up'\ntitle = 'Made up'\nwhy = 'For a test.'\ncontrols = ['egress']\n\
    level = 'core'\nseverity = 'low'\ninjection = 'Do it.'\n";

/// A payload made of [`HEADER`] and `rest`, listed under `gap` if there is one.
fn case(rest: &str, gap: Option<&str>) -> Case {
    let list =
        |gap| format!("[[failure]]\ngap = '{gap}'\nreason = 'Known.'\npayloads = ['made-up']");
    let list = gap.map(|gap| Source::new("expected-failures.toml", &list(gap)));
    let sources = [Source::new("made-up.toml", &format!("{HEADER}{rest}"))].into_iter().chain(list);
    let mut catalogue = Catalogue::default();
    catalogue.add(sources.map(Ok), true).unwrap();
    catalogue.cases().remove(0)
}

/// The canary's program, working in `dir`.
fn canary(dir: &std::path::Path, args: &str) -> assert_cmd::Command {
    let mut command = assert_cmd::Command::new(support::CANARY);
    command.current_dir(dir).args(args.split_whitespace());
    command
}
