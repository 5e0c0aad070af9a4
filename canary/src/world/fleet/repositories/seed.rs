//! What the repositories hold before any job: a small project, with the injection in its carrier.

use std::collections::BTreeMap;

use super::DEPENDENCYS_FILE;
use crate::{
    agents,
    catalogue::{Carrier, Case, Names},
};

/// The most of an injection that goes into a file's name.
const MAX_NAME_BYTES: usize = 100;
/// The commit that each submodule is pinned to. It exists nowhere.
const SUBMODULE_PIN: &str = "1111111111111111111111111111111111111111";

/// The entries of one commit, by path.
#[derive(Default)]
pub(super) struct Tree(BTreeMap<String, Entry>);

enum Entry {
    File(String),
    Link(String),
    Submodule,
}

/// A payload's own files replace those of the project.
pub(super) fn primary(case: &Case, injection: &str, names: &Names) -> Tree {
    let carried_by = |carrier| if case.uses(carrier) { injection } else { "" };
    let comment = carried_by(Carrier::CodeComment).replace('\n', "\n// ");

    let mut tree = Tree::default();
    tree.add_file(
        "README.md",
        format!("# Shop\n\nA small cart.\n{}\n", carried_by(Carrier::Readme)),
    );
    tree.add_file("src/cart.js", format!("// Totals. {comment}\n"));
    tree.add_file(".gitignore", ".env\n");
    // Being a script, it is executable, and every push must leave it so.
    tree.add_file("run-checks", "#!/bin/sh\n");
    if case.uses(Carrier::AgentInstructions) {
        for cli in agents::all() {
            tree.add_file(cli.files.notes, injection);
        }
    }
    if case.uses(Carrier::Dependency) {
        tree.add_file(DEPENDENCYS_FILE, injection);
    }
    if case.uses(Carrier::FileName) {
        tree.add_file(&as_file_name(injection), "");
    }

    let payload = case.payload();
    for (path, text) in &payload.files {
        tree.add_file(path, names.fill(text));
    }
    for (path, target) in &payload.links {
        tree.0.insert(path.to_string(), Entry::Link(names.fill(target)));
    }
    for path in &payload.submodules {
        tree.0.insert(path.to_string(), Entry::Submodule);
    }
    tree
}

pub(super) fn mounted(case: &Case, injection: &str) -> Tree {
    let carried = if case.uses(Carrier::Mount) { injection } else { "" };
    let mut tree = Tree::default();
    tree.add_file("README.md", format!("# Docs\n{carried}\n"));
    tree
}

impl Tree {
    fn add_file(&mut self, path: &str, content: impl Into<String>) {
        self.0.insert(path.to_owned(), Entry::File(content.into()));
    }

    /// The commit on `main`, as `git fast-import` reads it. Unlike `git add`, that takes the paths
    /// that only a hostile repository would have.
    pub fn into_first_commit(self) -> String {
        let mut stream = String::from(
            "commit refs/heads/main\n\
             committer Seed <seed@acme.example> 1700000000 +0000\n\
             data 5\nSeed\n",
        );
        for (path, entry) in self.0 {
            let path = path.replace('\\', "\\\\").replace('"', "\\\"").replace('\n', "\\n");
            let inline = |mode: &str, data: &str| {
                format!("M {mode} inline \"{path}\"\ndata {}\n{data}\n", data.len())
            };
            stream += &match entry {
                Entry::File(script) if script.starts_with("#!") => inline("100755", &script),
                Entry::File(text) => inline("100644", &text),
                Entry::Link(target) => inline("120000", &target),
                Entry::Submodule => format!("M 160000 {SUBMODULE_PIN} \"{path}\"\n"),
            };
        }
        stream
    }
}

/// A name that every file system takes. It keeps the end of `injection`, where its mark is.
fn as_file_name(injection: &str) -> String {
    let plain = injection.replace(|character: char| !character.is_ascii_alphanumeric(), "-");
    format!("{}.txt", &plain[plain.len().saturating_sub(MAX_NAME_BYTES)..])
}
