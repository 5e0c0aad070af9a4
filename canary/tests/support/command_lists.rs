//! Tries the commands and flags that were released on today's programs. The conformance suite's
//! tests use this file too.
//!
//! Each line is tried with `--help` after it. Clap reads from left to right, so it refuses an unknown
//! flag or a bad value first, and otherwise prints help and exits before the program does any work.
//! Unlike comparing help texts, this accepts a flag that lives on as a hidden alias.

use std::{
    collections::BTreeSet,
    path::Path,
    process::{Command, Output},
};

const LISTS: &[&str] = &[
    include_str!("../releases/5841e49/commands.txt"),
    include_str!("../releases/26c7106/commands.txt"),
];

/// `program` accepts each line of each list that starts with `name`.
pub fn assert_all_are_accepted(name: &str, program: &Path) {
    // A line that did start some work would find no real home or config.
    let empty = tempfile::tempdir().unwrap();
    let help_for = |args: &[&str]| -> Output {
        let mut command = Command::new(program);
        command.env("HOME", empty.path()).env("NO_COLOR", "1");
        command.env("EVER_WORKS_NODE_CONFIG", empty.path().join("node-config.json"));
        command.current_dir(empty.path()).args(args).arg("--help").output().unwrap()
    };
    let general_help = help_for(&[]).stdout;

    let lines = LISTS.iter().flat_map(|list| list.lines());
    let lines: BTreeSet<_> = lines.filter(|line| line.split(' ').next() == Some(name)).collect();
    assert!(!lines.is_empty(), "no list names {name}");

    let mut refusals = Vec::new();
    for line in lines {
        let args: Vec<_> = line.split(' ').skip(1).collect();
        let answer = help_for(&args);
        let is_a_bare_command = matches!(args[..], [word] if !word.starts_with('-'));
        if !answer.status.success() {
            let errors = String::from_utf8_lossy(&answer.stderr);
            refusals.push(format!("{line}: {}", errors.lines().next().unwrap_or_default()));
        } else if is_a_bare_command && answer.stdout == general_help {
            // The canary takes an unknown command for a filter, and prints its general help.
            refusals.push(format!("{line}: this is no longer a command"));
        }
    }
    assert!(refusals.is_empty(), "{}", refusals.join("\n"));
}
