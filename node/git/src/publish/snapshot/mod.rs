//! `git-hooks`: records a checkout's files through a Git directory made after the run has ended.

mod record;
mod untouched;

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
    time::SystemTime,
};

use fleet_confine::{ProcessesIdle, os};

use self::record::{Recorder, is_a_file_or_link, joined};
use super::{
    change::Change,
    index::{self, Entries, State},
    notes::Notes,
    view::RunsView,
};
use crate::{
    Conventions, Result,
    names::EnvPath,
    program::{Call, Git, ObjectId},
    workspace::{Aside, Checkout, MOUNTS_DIR, RunDir, env_files::EnvFilesRemoved, tree},
};

/// GitHub lets only a token with a further permission change what is in this folder.
const WORKFLOWS: &str = ".github/workflows/";

/// A run's work on one checkout, as Git objects. It has not been scanned.
pub struct Snapshot<'a> {
    pub checkout: &'a Checkout,
    pub(super) git: &'a Git,
    /// The Git directory that holds the new objects. The run never had it.
    pub(super) git_dir: PathBuf,
    /// A copy of the checkout's, which a later snapshot will need again.
    index: PathBuf,
    aside: Aside,
    pub(super) changes: Vec<Change>,
    /// The commit of the base branch that the run merged, which becomes a second parent.
    pub(super) merged: Option<Merged>,
    /// Paths that a merge left in conflict.
    pub(super) in_conflict: Vec<Vec<u8>>,
    /// Changed paths whose attributes name a filter, such as Git LFS or git-crypt, each with that
    /// filter. The node runs none, so it would publish them in clear.
    pub(super) filtered: BTreeMap<Vec<u8>, String>,
    /// Why a part of the work is missing, if one is.
    pub(super) unrecorded: Option<String>,
    /// The files lack commits that the run has put aside, so not every change is work.
    pub(super) is_unfinished: bool,
    /// The paths whose changes the node has taken out, though they are work.
    pub(super) withheld: HashSet<Vec<u8>>,
}

/// A commit that the node fetched, and that a run's files now include.
pub(super) struct Merged {
    pub commit: ObjectId,
    /// How the work differs from it.
    changes: Vec<Change>,
}

impl<'a> Snapshot<'a> {
    /// Records the files as they are now and as `view` sees them, less those that are the node's
    /// own. `notes` is told wherever that differs from the files. What is in the way goes where the
    /// env files went.
    pub async fn take(
        git: &'a Git,
        dir: &RunDir,
        checkout: &'a Checkout,
        view: &RunsView,
        notes: &mut Notes,
        _: &impl ProcessesIdle,
        removed: &EnvFilesRemoved,
    ) -> Result<Self> {
        let root = checkout.root.clone();
        let aside = removed.aside().clone();
        let inert =
            tokio::task::spawn_blocking(move || tree::make_inert(&root, |path| aside.take(path)))
                .await??;

        let git_dir = dir.unguessable()?;
        checkout.borrow_history(&git_dir, &[])?;
        let index = git_dir.join("index");
        checkout.copy_index_to(&index)?;
        let mut snapshot = Self {
            index,
            aside: removed.aside().clone(),
            checkout,
            git,
            git_dir,
            changes: Vec::new(),
            merged: None,
            in_conflict: Vec::new(),
            filtered: BTreeMap::new(),
            unrecorded: view.unfinished.map(String::from),
            is_unfinished: view.unfinished.is_some(),
            withheld: HashSet::new(),
        };
        let merged = snapshot.merged_commit(view).await?;
        let merged_tree = match &merged {
            Some(commit) => snapshot.list_tree(commit).await?,
            None => Entries::new(),
        };
        let before =
            Recorder { snapshot: &snapshot, view, inert: &inert, merged: &merged_tree, notes }
                .prepare()
                .await?;

        if let Err(error) = snapshot.call(["add", "--all"]).output().await {
            snapshot.unrecorded = Some(error.to_string());
            snapshot.add_what_git_accepts().await;
        }
        let mut recorder =
            Recorder { snapshot: &snapshot, view, inert: &inert, merged: &merged_tree, notes };
        if let Err(error) = recorder.complete(&before).await {
            snapshot.unrecorded = Some(error.to_string());
        }

        snapshot.changes = snapshot.list_changes(&checkout.parent).await?;
        let is_from_the_merge = |change: &Change| {
            change.blob.is_some()
                && merged_tree.get(&change.path).map(|entry| &entry.id) == change.blob.as_ref()
        };
        snapshot.take_out_the_nodes_own(view, is_from_the_merge, notes).await?;
        if inert.has_attributes {
            let untouched = snapshot.untouched_files(view.index.as_ref()).await?;
            snapshot.undo(|change| untouched.contains(&change.path)).await?;
            snapshot.filtered = snapshot.list_filtered(is_from_the_merge).await?;
        }
        snapshot.in_conflict = snapshot.list_conflicts(view, notes).await;
        if let Some(commit) = merged {
            snapshot.merged =
                Some(Merged { changes: snapshot.list_changes(&commit).await?, commit });
        }
        Ok(snapshot)
    }

    /// The changed paths whose files were last written at a time that `is_meant`.
    pub fn written(&self, is_meant: impl Fn(SystemTime) -> bool) -> impl Iterator<Item = String> {
        let was_then = move |change: &&Change| {
            change.blob.is_some() && self.checkout.changed_at(&change.path).is_some_and(&is_meant)
        };
        self.changes.iter().filter(|change| !change.is_a_pin()).filter(was_then).map(Change::name)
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

    /// The paths that the work removes.
    pub fn deleted(&self) -> impl Iterator<Item = String> {
        self.changes_to_review().iter().filter(|change| change.blob.is_none()).map(Change::name)
    }

    /// The workflows that the run itself has changed.
    pub fn changed_workflows(&self) -> Vec<String> {
        let paths = self.changes_to_review().iter().map(Change::name);
        paths.filter(|path| path.starts_with(WORKFLOWS)).collect()
    }

    /// For a forge that has refused them before.
    pub async fn leave_out_workflows(&mut self, notes: &mut Notes) -> Result<()> {
        let workflows = self.changed_workflows();
        notes.name("left out, since the forge lets this node change no workflow", &workflows);
        self.withhold(|change| workflows.contains(&change.name())).await
    }

    /// The commits that the work follows, all of which the node fetched.
    pub(super) fn parents(&self) -> impl Iterator<Item = &ObjectId> {
        [&self.checkout.parent].into_iter().chain(self.merged.as_ref().map(|merged| &merged.commit))
    }

    /// A sealed Git command on this snapshot.
    pub(super) fn call<'b>(&self, args: impl IntoIterator<Item = &'b str>) -> Call {
        self.git.sealed(&self.git_dir, args).work_tree(&self.checkout.root, &self.index)
    }

    /// Puts the chosen paths back as the parent has them. The files themselves stay as they are.
    pub(super) async fn undo(&mut self, is_chosen: impl Fn(&Change) -> bool) -> Result<()> {
        let mut entries = Vec::new();
        for change in self.changes.extract_if(.., |change| is_chosen(change)) {
            entries.extend(change.undoing_entry());
        }

        self.update_index(&["--index-info"], entries).await
    }

    /// [`Self::undo`], for work of the run's that the node will not push.
    pub(super) async fn withhold(&mut self, is_chosen: impl Fn(&Change) -> bool) -> Result<()> {
        let chosen = self.changes.iter().filter(|change| is_chosen(change));
        self.withheld.extend(chosen.map(|change| change.path.clone()));
        self.undo(is_chosen).await
    }

    /// Whether `path` is an env file or a mount, which the node put there.
    pub(super) fn is_nodes_path(&self, path: &[u8]) -> bool {
        is_put_there_by_the_node(self.checkout, &String::from_utf8_lossy(path).to_ascii_lowercase())
    }

    pub(super) async fn list_tree(&self, commit: &ObjectId) -> Result<Entries> {
        index::parse_tree(&self.call(["ls-tree", "-r", "-z", commit.as_str()]).output().await?)
    }

    /// The latest commit of the base that the run's files include and their parent does not.
    async fn merged_commit(&self, view: &RunsView) -> Result<Option<ObjectId>> {
        if view.includes.is_empty() {
            return Ok(None);
        }
        let Checkout { base, parent, .. } = self.checkout;
        let query = ["rev-list", "--topo-order", base.as_str(), "--not", parent.as_str()];
        let fetched = self.call(query).output().await?;
        let mut commits = fetched.split_inclusive(|byte| *byte == b'\n').flat_map(ObjectId::parse);
        Ok(commits.find(|commit| view.includes.contains(commit)))
    }

    /// The node removes the env files itself, so only one that the run tracked is worth a note.
    async fn take_out_the_nodes_own(
        &mut self,
        view: &RunsView,
        is_from_the_merge: impl Fn(&Change) -> bool,
        notes: &mut Notes,
    ) -> Result<()> {
        let checkout = self.checkout;
        let is_own =
            |change: &Change| is_the_nodes_own(checkout, change) && !is_from_the_merge(change);
        let written = self.changes.iter().filter(|change| is_own(change) && change.blob.is_some());
        // An env file or a mount's link is not the run's doing.
        let is_as_delivered = |change: &&Change| {
            checkout.repository.env_files.iter().any(|file| file.as_bytes() == change.path)
                || (change.is_addition() && change.name().split('/').next() == Some(MOUNTS_DIR))
        };
        let written = written.filter(|change| !is_as_delivered(change)).map(Change::name);
        notes.name("left out, since those paths are the node's", written);

        let is_tracked = |path: &&EnvPath| {
            view.index.as_ref().is_some_and(|index| index.contains_key(path.as_bytes()))
                && !self.changes.iter().any(|change| change.path == path.as_bytes())
        };
        notes.name(
            "left out, since they are env files",
            checkout.repository.env_files.iter().filter(is_tracked),
        );
        self.undo(is_own).await
    }

    /// A file that the run has rewritten without markers is resolved, even if it was not added. One
    /// that nothing wrote is not: Git marks nothing in a binary file, or one that the other side deleted.
    async fn list_conflicts(&self, view: &RunsView, notes: &mut Notes) -> Vec<Vec<u8>> {
        let entries = view.index.iter().flatten();
        let unmerged = entries.filter(|(path, entry)| {
            entry.state == State::InConflict && is_a_file_or_link(&self.checkout.root, path)
        });
        let unmerged: Vec<_> = unmerged.map(|(path, _)| path.clone()).collect();
        if unmerged.is_empty() {
            return unmerged;
        }

        // Git fails if it finds none.
        let search = self.call(["grep", "--cached", "-z", "-l", "-E", "^(<{7}|>{7}) "]);
        let marked = search.output().await.unwrap_or_default();
        let marked: HashSet<_> = marked.split(|byte| *byte == 0).collect();
        let checked_out_at = os::changed_at(&self.checkout.index());
        let was_written = |path: &[u8]| self.checkout.changed_at(path) > checked_out_at;
        let (resolved, in_conflict) = (unmerged.into_iter())
            .partition(|path| was_written(path) && !marked.contains(&path[..]));
        notes.name_paths("conflicts taken as resolved, though the run did not add them", resolved);
        in_conflict
    }

    async fn list_changes(&self, since: &ObjectId) -> Result<Vec<Change>> {
        let diff = self.call([
            "diff-index",
            "--cached",
            "--raw",
            "-z",
            "--no-renames",
            since.as_str(),
            "--ignore-submodules=none",
        ]);
        Change::parse_all(&diff.output().await?)
    }

    async fn list_filtered(
        &self,
        is_on_the_forge: impl Fn(&Change) -> bool,
    ) -> Result<BTreeMap<Vec<u8>, String>> {
        let written =
            self.changes.iter().filter(|change| change.blob.is_some() && !is_on_the_forge(change));
        let written: Vec<_> = written.map(|change| &change.path).collect();
        let query = self.call(["check-attr", "-z", "--stdin", "filter"]).input(joined(&written));
        let answer = query.output().await?;

        let fields: Vec<_> = answer.split(|byte| *byte == 0).collect();
        let (entries, _after_the_last_nul) = fields.as_chunks();
        let mut filtered = BTreeMap::new();
        for &[path, _attribute, filter] in entries {
            if !matches!(filter, b"unspecified" | b"unset" | b"set" | b"") {
                filtered.insert(path.to_vec(), String::from_utf8_lossy(filter).into_owned());
            }
        }
        Ok(filtered)
    }
}

/// Whether a change is to a file that the node put there or reads, and that is no part of the work.
/// Ignore rules cannot decide this, because a `.gitignore` that the run wrote would overrule them.
fn is_the_nodes_own(checkout: &Checkout, change: &Change) -> bool {
    let path = change.name().to_ascii_lowercase();

    // A project may keep files of its own in the reserved directory, and those may change.
    let Conventions { reserved_dir, reserved_file, .. } = checkout.conventions;
    let is_reserved = path.split('/').any(|name| name == *reserved_dir);
    let is_the_projects = !change.is_addition() && !path.ends_with(&format!("/{reserved_file}"));

    is_put_there_by_the_node(checkout, &path) || (is_reserved && !is_the_projects)
}

/// `path` is in lower case.
fn is_put_there_by_the_node(checkout: &Checkout, path: &str) -> bool {
    let is_mount = path.split('/').next() == Some(MOUNTS_DIR);
    is_mount || checkout.repository.env_files.iter().any(|file| file.eq_ignore_ascii_case(path))
}
