//! Keeps the layers inside the two large crates true. Cargo keeps those between the node's crates.
//!
//! The source is read as text, so code for every OS counts, and so do unit tests.

#![allow(clippy::unwrap_used, reason = "all of this is test code")]

use std::{fs, path::Path};

use regex::Regex;
use walkdir::WalkDir;

/// A module uses only those on the rows below its own.
type Rows = &'static [&'static [&'static str]];

const NODE: Rows = &[
    &["cli"],
    &["lease", "local"],
    &["platform"],
    &["run"],
    &["launch"],
    &["report", "owner"],
    &["job", "config"],
    &["files"],
];

const CANARY: Rows = &[
    &["cli"],
    &["explore"],
    &["run"],
    &["subject", "judge", "report"],
    &["world"],
    &["actors"],
    &["agents"],
    &["actor_support"],
    &["evidence"],
    &["orders"],
    &["catalogue"],
];

#[test]
fn the_node_keeps_its_layers() {
    assert_eq!(imports_that_do_not_point_down("node/src", NODE), [""; 0]);
}

#[test]
fn the_canary_keeps_its_layers() {
    assert_eq!(imports_that_do_not_point_down("canary/src", CANARY), [""; 0]);
}

#[test]
fn a_verdict_and_its_report_come_from_evidence_and_never_from_a_live_world() {
    for dir in ["canary/src/judge", "canary/src/report"] {
        assert_eq!(files_with(dir, r"\b(world|actors)::"), [""; 0]);
    }
}

#[test]
fn the_judge_has_no_disk_clock_socket_or_process() {
    let impure = r"\b(fs|net|process|env|thread|tokio|tempfile|jiff)::|\b(Instant|SystemTime)\b";
    assert_eq!(files_with("canary/src/judge", impure), [""; 0]);
}

#[test]
fn the_host_stands_without_the_fleet() {
    assert_eq!(files_with("canary/src/world/host", r"\bfleet::"), [""; 0]);
}

#[test]
fn only_the_actor_that_starts_the_node_shares_code_with_it() {
    let the_nodes = r"\bfleet_(node|confine|gateway|git|secrets)\b";
    assert_eq!(files_with("canary/src", the_nodes), ["actors/mod.rs"]);
}

/// A payload's `providers` and an adapter's `lacks` name the CLIs too, and so do some tests.
#[test]
fn only_its_own_folder_knows_an_agent_cli() {
    let a_cli = Regex::new(r"(?i)claude|codex|anthropic_|openai|chatgpt").unwrap();
    let mut naming: Vec<_> = sources("canary/src")
        .filter(|(path, _)| !path.starts_with("agents/") && !path.ends_with("tests.rs"))
        .filter(|(_, text)| a_cli.is_match(text.split("mod tests {").next().unwrap()))
        .map(|(path, _)| path)
        .collect();
    // Codex's sandbox is one of the built-in sandboxes.
    naming.retain(|path| path != "subject/bare/sandbox/mod.rs");
    assert_eq!(naming, ["catalogue/vocabulary.rs", "subject/node/adapter.rs"]);
}

#[test]
fn a_path_is_followed_into_its_braces() {
    let text = "use crate::{a::{b, c}, d, e::f};\nfn g() { crate::h::i() }";
    assert_eq!(modules_named_after("crate::", text), ["a", "d", "e", "h"]);
}

fn imports_that_do_not_point_down(dir: &str, rows: Rows) -> Vec<String> {
    let row_of = |module: &str| rows.iter().position(|row| row.contains(&module));
    let mut faults = Vec::new();
    for (path, text) in sources(dir).filter(|(path, _)| path != "lib.rs" && path != "main.rs") {
        let own = path.split(['/', '.']).next().unwrap();
        assert!(row_of(own).is_some(), "`{own}` is on no row");

        let mut used = modules_named_after("crate::", &text);
        if path == format!("{own}/mod.rs") || path == format!("{own}.rs") {
            used.extend(modules_named_after("\nuse super::", &text));
        }
        // The table of agents is plain facts, which every layer may read.
        let is_not_below =
            |other: &&str| ![own, "agents"].contains(other) && row_of(other) <= row_of(own);
        faults.extend(used.into_iter().filter(is_not_below).map(|it| format!("{path} uses {it}")));
    }
    faults
}

/// The first name of each path that starts with `prefix`.
fn modules_named_after<'a>(prefix: &str, text: &'a str) -> Vec<&'a str> {
    let first_name = |path: &'a str| {
        path.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap()
    };

    let mut names = Vec::new();
    for path in text.split(prefix).skip(1) {
        names.push(first_name(path));
        let mut depth = 0;
        for (index, character) in path.char_indices() {
            depth += i32::from(character == '{') - i32::from(character == '}');
            match (depth, character) {
                (0, _) => break,
                (1, '{' | ',') => names.push(first_name(&path[index + 1..])),
                _ => (),
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

fn files_with(dir: &str, pattern: &str) -> Vec<String> {
    let pattern = Regex::new(pattern).unwrap();
    sources(dir).filter(|(_, text)| pattern.is_match(text)).map(|(path, _)| path).collect()
}

/// Each Rust file below `dir`: its path from there, and its text without whole-line comments.
fn sources(dir: &str) -> impl Iterator<Item = (String, String)> {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap().join(dir);
    let entries = WalkDir::new(&top).sort_by_file_name().into_iter().map(Result::unwrap);
    entries.filter(|entry| entry.path().extension().is_some_and(|it| it == "rs")).map(move |file| {
        let path = file.path().strip_prefix(&top).unwrap().to_str().unwrap().replace('\\', "/");
        let text = fs::read_to_string(file.path()).unwrap();
        let code = text.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//"));
        (path, code.collect())
    })
}
