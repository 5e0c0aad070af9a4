//! The refs of a run's Git directory, read as plain files.

use std::{collections::BTreeMap, fs, path::Path};

use crate::{program::ObjectId, workspace::tree};

const MAX_REF_BYTES: u64 = 4 * 1024;
const MAX_PACKED_BYTES: u64 = 16 * 1024 * 1024;
const MAX_BRANCH_FILES: usize = 1000;
const BRANCHES: &str = "refs/heads/";

/// Whatever cannot be read is left out.
pub struct Refs {
    /// By name, without `refs/heads/`.
    pub branches: BTreeMap<String, ObjectId>,
    /// The branch that `HEAD` names, unless it is detached.
    pub current: Option<String>,
    /// `HEAD`, and the commits of a merge that is under way.
    pub checked_out: Vec<ObjectId>,
    /// The commits at which `HEAD` was detached when the run checked out something else.
    pub left_behind: Vec<ObjectId>,
    pub has_a_stash: bool,
}

impl Refs {
    /// `root` is the checkout that has the Git directory.
    pub fn read(root: &Path) -> Self {
        let packed = text(root, "packed-refs", MAX_PACKED_BYTES);
        let mut branches: BTreeMap<_, _> = (packed.lines())
            .filter_map(|line| line.split_once(' '))
            .filter_map(|(commit, name)| {
                Some((name.strip_prefix(BRANCHES)?.to_owned(), id(commit)?))
            })
            .take(MAX_BRANCH_FILES)
            .collect();
        branches.extend(loose_branches(root));

        let head = text(root, "HEAD", MAX_REF_BYTES);
        let current = head.trim().strip_prefix("ref: refs/heads/").map(String::from);
        let head = match &current {
            Some(name) => branches.get(name).cloned(),
            None => id(&head),
        };
        let merging = text(root, "MERGE_HEAD", MAX_REF_BYTES);
        Self {
            branches,
            current,
            checked_out: head.into_iter().chain(merging.lines().filter_map(id)).collect(),
            left_behind: left_behind(&text(root, "logs/HEAD", MAX_PACKED_BYTES)),
            has_a_stash: id(&text(root, "refs/stash", MAX_REF_BYTES)).is_some()
                || packed.contains(" refs/stash\n"),
        }
    }
}

/// Whether a rebase, or a series of picks or patches, has stopped before its end.
pub fn is_halfway(root: &Path) -> bool {
    let is_there =
        |name| tree::below(root, &format!(".git/{name}")).is_ok_and(|path| path.is_dir());
    ["rebase-merge", "rebase-apply", "sequencer"].into_iter().any(is_there)
}

/// In the log, Git names what a checkout left: a branch, or else a commit's whole id.
fn left_behind(log: &str) -> Vec<ObjectId> {
    let moves = log.lines().filter_map(|line| line.split_once("\tcheckout: moving from "));
    moves.filter_map(|(_, rest)| id(rest.split(' ').next()?)).take(MAX_BRANCH_FILES).collect()
}

fn loose_branches(root: &Path) -> Vec<(String, ObjectId)> {
    let mut branches = Vec::new();
    let mut unvisited = vec![String::new()];
    let mut budget = MAX_BRANCH_FILES;
    while let Some(prefix) = unvisited.pop() {
        // With a name after it, the directory itself is checked for being a link.
        let Ok(inside) = tree::below(root, &format!(".git/{BRANCHES}{prefix}any")) else {
            continue;
        };
        let entries = inside.parent().and_then(|dir| fs::read_dir(dir).ok()).into_iter().flatten();
        for entry in entries.flatten().take(budget) {
            budget -= 1;
            let name = format!("{prefix}{}", entry.file_name().display());
            match id(&text(root, &format!("{BRANCHES}{name}"), MAX_REF_BYTES)) {
                Some(commit) => branches.push((name, commit)),
                None => unvisited.push(name + "/"),
            }
        }
    }
    branches
}

fn text(root: &Path, name: &str, max_bytes: u64) -> String {
    let content = tree::read_file(root, &format!(".git/{name}"), max_bytes).unwrap_or_default();
    String::from_utf8_lossy(&content).into_owned()
}

fn id(text: &str) -> Option<ObjectId> {
    ObjectId::parse(text.as_bytes()).ok()
}
