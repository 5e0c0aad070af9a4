//! `git-hooks`: how the run's own Git sees its work, which the files alone do not show.
//!
//! The run's Git directory is hostile. Its refs are read as plain files. Its index and commits take
//! Git to read, so they are lent to a Git directory of the node's, which has none of the run's
//! config, and that Git runs inside the boundary.

mod reader;
mod refs;

use std::{collections::HashSet, time::SystemTime};

use fleet_confine::{Boundary, os};

use super::{
    index::{self, Entries},
    notes::Notes,
};
use crate::{
    Result,
    program::{Git, ObjectId},
    workspace::{Checkout, RunDir, tree},
};
use reader::Reader;
use refs::Refs;

/// About two million files.
const MAX_INDEX_BYTES: u64 = 256 * 1024 * 1024;
const MAX_RULES_BYTES: u64 = 1024 * 1024;

const HALFWAY: &str = "the run stopped in the middle of a rebase, or of a series of commits";
const LEFT_BEHIND: &str =
    "the run ended detached at another commit, as in a bisect, so its files would undo the branch";

/// All that the node takes from a run's Git directory. None of it is trusted.
#[derive(Default)]
pub struct RunsView {
    /// `None` if the run left it as it was.
    pub(super) index: Option<Entries>,
    pub(super) index_changed_at: Option<SystemTime>,
    /// The content of `info/exclude`, if the run changed that.
    pub(super) ignore_rules: Option<Vec<u8>>,
    /// The commits that the run's files are said to include, beyond their parent.
    pub(super) includes: HashSet<ObjectId>,
    /// Why the files lack some commits of the branch, which the run never meant to undo.
    pub(super) unfinished: Option<&'static str>,
}

impl RunsView {
    /// If the run removed or broke its Git directory, the view is empty, and the files are all.
    pub async fn read(
        git: &Git,
        boundary: &Boundary,
        dir: &RunDir,
        checkout: &Checkout,
        notes: &mut Notes,
    ) -> Self {
        let root = &checkout.root;
        // A directory that the run made anew knows nothing of what the repository tracks.
        if tree::read_file(root, ".git/objects/info/alternates", MAX_RULES_BYTES).is_none() {
            return Self::default();
        }

        let reader = Reader { git, boundary, dir, checkout };
        let rules = tree::read_file(root, ".git/info/exclude", MAX_RULES_BYTES);
        let mut view = Self {
            ignore_rules: rules.filter(|rules| rules != checkout.nodes_ignore_rules().as_bytes()),
            unfinished: refs::is_halfway(root).then_some(HALFWAY),
            ..Self::default()
        };
        if let Err(error) = view.fill_in(&reader, notes).await {
            notes.0.push(format!(
                "the run's Git directory cannot be read, so only its files count: {error}"
            ));
        }
        view
    }

    async fn fill_in(&mut self, reader: &Reader<'_>, notes: &mut Notes) -> Result<()> {
        let Checkout { root, base, parent, repository, .. } = reader.checkout;
        if let Some(content) = tree::read_file(root, ".git/index", MAX_INDEX_BYTES)
            && content != std::fs::read(reader.checkout.index())?
        {
            self.index = Some(index::parse_index(&reader.list_index(&content).await?)?);
            self.index_changed_at = os::changed_at(&root.join(".git/index"));
        }

        let refs = Refs::read(root);
        if refs.has_a_stash {
            notes.0.push("left out, since it is not in the files: the run's stash".into());
        }
        let in_the_files: Vec<_> = refs.checked_out.iter().collect();
        if parent != base && in_the_files.iter().any(|commit| *commit != parent) {
            self.includes = reader.commits(&in_the_files, &[parent]).await?;
        }

        // On its own branch the run may reset or rebase as it likes.
        let has_left_the_branch = refs.current.as_deref() != Some(&*repository.branch);
        let is_elsewhere = !in_the_files.is_empty() && !in_the_files.contains(&parent);
        if has_left_the_branch
            && is_elsewhere
            && !reader.commits(&[parent], &in_the_files).await?.is_empty()
        {
            // With commits of its own there, it may have amended or rebased the branch's.
            let is_only_visiting = reader.commits(&in_the_files, &[parent, base]).await?.is_empty();
            if refs.current.is_none() && is_only_visiting {
                self.unfinished = self.unfinished.or(Some(LEFT_BEHIND));
            } else {
                notes.0.push(format!(
                    "the files are those of {}, which lacks the latest commits of {}",
                    refs.current.as_deref().unwrap_or("a detached HEAD"),
                    repository.branch
                ));
            }
        }

        let known = [&in_the_files[..], &[parent, base]].concat();
        let branches = refs.branches.iter().map(|(name, tip)| (name.as_str(), tip));
        let tips = branches.chain(refs.left_behind.iter().map(|tip| ("a detached HEAD", tip)));
        let others: Vec<_> =
            tips.clone().map(|(_, tip)| tip).filter(|tip| !known.contains(tip)).collect();
        if !others.is_empty() {
            let stranded = reader.commits(&others, &known).await?;
            let names = tips.filter(|(_, tip)| stranded.contains(tip));
            notes.name(
                "left out, since they are not in the files: the commits on",
                names.map(|(name, _)| name),
            );
        }
        Ok(())
    }
}
