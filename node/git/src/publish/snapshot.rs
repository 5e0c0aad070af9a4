//! A run's work on one checkout, as a list of changes, less those to the node's own paths.

use std::{collections::HashSet, path::PathBuf, time::SystemTime};

use fleet_confine::ProcessesIdle;

use super::intake::Intake;
use crate::{
    Conventions, Git, Notes, ObjectId, Result,
    change::Change,
    history::History,
    listing::{GitPath, Mode, Tree},
    stage::Staged,
    workspace::{Checkout, env_files::EnvFilesRemoved, inert, tree},
};

/// It has not been scanned.
pub struct Snapshot<'a> {
    pub checkout: &'a Checkout,
    pub(super) git: &'a Git,
    /// Holds the new objects, until the snapshot is dropped.
    git_dir: PathBuf,
    /// How the work differs from the checkout's parent.
    pub(super) changes: Vec<Change>,
    /// The commit of the base branch that the run merged, which becomes a second parent.
    pub(super) merged: Option<Merged>,
    /// What the staging has said against the work.
    pub(super) staged: Staged,
    /// The paths whose changes the node has taken out, though they are work.
    pub(super) withheld: HashSet<GitPath>,
}

/// A commit that the node fetched, and that a run's files now include.
pub(super) struct Merged {
    pub commit: ObjectId,
    /// How the work differs from it.
    changes: Vec<Change>,
}

impl<'a> Snapshot<'a> {
    /// Records the files as the run's own Git sees them. `notes` is told wherever that differs from
    /// the files. What is in Git's way goes where the env files went.
    pub async fn take(
        intake: &Intake<'a>,
        checkout: &'a Checkout,
        notes: &mut Notes,
        _: &impl ProcessesIdle,
        removed: &EnvFilesRemoved,
    ) -> Result<Self> {
        let (root, aside) = (checkout.root.clone(), removed.aside().clone());
        let inert = tokio::task::spawn_blocking(move || inert::make(&root, &aside)).await??;
        let (mut staged, git_dir) = intake.bring_in(checkout, inert).await?;
        notes.0.append(&mut staged.notes.0);
        let mut snapshot = Self {
            checkout,
            git: intake.git,
            git_dir,
            changes: Vec::new(),
            merged: None,
            staged,
            withheld: HashSet::new(),
        };
        let (history, tree) = (snapshot.history(), snapshot.staged.tree.as_str());
        let changes = history.changes(checkout.parent.as_str(), tree).await?;

        let merged = snapshot.merged_commit().await?;
        let merged_tree = match &merged {
            Some(commit) => history.tree(commit).await?,
            None => Tree::new(),
        };
        let is_from_the_merge = |change: &Change| {
            change.new.is_some() && merged_tree.get(&change.path) == change.new.as_ref()
        };
        snapshot.changes = without_the_nodes_own(changes, checkout, is_from_the_merge, notes);
        let new = snapshot.changes.iter().filter(|change| !is_from_the_merge(change));
        let new: HashSet<_> = new.map(|change| &change.path).collect();
        snapshot.staged.filtered.retain(|(path, _)| new.contains(path));

        if let Some(commit) = merged {
            let changes = Change::between(&merged_tree, &snapshot.tree().await?);
            snapshot.merged = Some(Merged { commit, changes });
        }
        Ok(snapshot)
    }

    /// The changed paths whose files were last written at a time that `is_meant`.
    pub fn written(&self, is_meant: impl Fn(SystemTime) -> bool) -> impl Iterator<Item = String> {
        let was_then = move |change: &&Change| {
            change.blob().is_some() && self.checkout.changed_at(&change.path).is_some_and(&is_meant)
        };
        self.changes.iter().filter(was_then).map(Change::name)
    }

    /// The paths that the work removes.
    pub fn deleted(&self) -> impl Iterator<Item = String> {
        self.changes_to_review().iter().filter(|change| change.new.is_none()).map(Change::name)
    }

    /// A short list of the ignored paths that have been written since the model started.
    pub fn ignored(&self) -> &str {
        &self.staged.ignored
    }

    /// How many files differ from the parent commit.
    pub fn changed_files(&self) -> usize {
        self.changes.len()
    }

    /// Neither this run nor an earlier one has anything to show.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.checkout.parent == self.checkout.base
    }

    /// After a merge, that is how the branch differs from its base, and not from its parent.
    pub(super) fn changes_to_review(&self) -> &[Change] {
        self.merged.as_ref().map_or(&self.changes, |merged| &merged.changes)
    }

    /// The commits that the work follows, all of which the node fetched.
    pub(super) fn parents(&self) -> impl Iterator<Item = &ObjectId> {
        [&self.checkout.parent].into_iter().chain(self.merged.as_ref().map(|merged| &merged.commit))
    }

    pub(super) fn history(&self) -> History<'_> {
        History { git: self.git, git_dir: &self.git_dir }
    }

    /// All the files that the commit would have.
    pub(super) async fn tree(&self) -> Result<Tree> {
        let mut tree = self.history().tree(&self.checkout.parent).await?;
        self.changes.iter().for_each(|change| change.apply_to(&mut tree));
        Ok(tree)
    }

    /// Takes out the changes to `paths`, which the node will not push, and returns them.
    pub(super) fn withhold(&mut self, paths: impl IntoIterator<Item = GitPath>) -> Vec<Change> {
        self.withheld.extend(paths);
        let is_withheld = |change: &mut Change| self.withheld.contains(&change.path);
        self.merged.iter_mut().for_each(|it| it.changes.retain_mut(|change| !is_withheld(change)));
        self.changes.extract_if(.., is_withheld).collect()
    }

    /// The staging's word counts only for a commit that the base has and the parent lacks.
    async fn merged_commit(&self) -> Result<Option<ObjectId>> {
        let Some(commit) = &self.staged.merged else { return Ok(None) };
        let query =
            ["rev-list", self.checkout.base.as_str(), "--not", self.checkout.parent.as_str()];
        let fetched = self.history().call(query).output().await?;
        let mut commits = fetched.split(|byte| *byte == b'\n').flat_map(ObjectId::parse);
        Ok(commits.find(|fetched| fetched == commit))
    }
}

impl Drop for Snapshot<'_> {
    /// The next snapshot may need the room. What stays goes with the run's directory.
    fn drop(&mut self) {
        let _ = tree::remove(&self.git_dir);
    }
}

/// Ignore rules cannot keep these out, because a `.gitignore` that the run wrote would overrule them.
fn without_the_nodes_own(
    changes: Vec<Change>,
    checkout: &Checkout,
    is_from_the_merge: impl Fn(&Change) -> bool,
    notes: &mut Notes,
) -> Vec<Change> {
    let (own, mut work): (Vec<_>, Vec<_>) = (changes.into_iter())
        .partition(|change| is_the_nodes_own(checkout, change) && !is_from_the_merge(change));
    // An env file or a mount's link is not the run's doing.
    let is_as_delivered = |change: &Change| {
        checkout.is_env_file(&change.path)
            || (change.old.is_none() && checkout.is_a_mount(&change.path))
    };
    let written = own.iter().filter(|change| change.new.is_some() && !is_as_delivered(change));
    notes.name("left out, since those paths are the node's", written.map(Change::name));

    let moves_a_pin = |change: &mut Change| {
        let was_a_pin = change.old.as_ref().is_some_and(|entry| entry.is_a_pin());
        was_a_pin && change.is(Mode::Submodule) && !is_from_the_merge(change)
    };
    let moved = work.extract_if(.., moves_a_pin).map(|change| change.name());
    notes.name("left out, since this node moves no submodule: the new pin of", moved);
    work
}

/// Whether a change is to a file that the node put there or reads, and that is no part of the work.
fn is_the_nodes_own(checkout: &Checkout, change: &Change) -> bool {
    let path = change.name().to_ascii_lowercase();

    // A project may keep files of its own in the reserved directory, and those may change.
    let Conventions { reserved_dir, reserved_file, .. } = &checkout.conventions;
    let is_reserved = path.split('/').any(|name| name == reserved_dir);
    let is_the_projects = change.old.is_some() && !path.ends_with(&format!("/{reserved_file}"));

    checkout.is_nodes_path(&change.path) || (is_reserved && !is_the_projects)
}
