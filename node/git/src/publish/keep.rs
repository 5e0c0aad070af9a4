//! Keeps scanned work for the task's next attempt, without losing what was kept before.

use std::collections::HashSet;

use walkdir::WalkDir;

use super::snapshot::Snapshot;
use crate::{
    Checkout, Error, Notes, Result,
    change::Change,
    kept::KeptMerge,
    listed,
    listing::{GitPath, relative_to},
    tree,
};

/// What this attempt has kept of one checkout so far.
#[derive(Default)]
pub struct Checkpoint {
    /// The paths whose kept changes must be shelved if a snapshot lacks them.
    guarded: Vec<GitPath>,
    /// No program will use the files again, so those that are not kept may be deleted.
    pub is_the_last: bool,
    /// The last snapshot could not be scanned or kept.
    pub has_failed: bool,
    /// A sentence for each time that changes were shelved.
    shelved: Vec<String>,
}

impl Checkpoint {
    /// For a run that was cut off, and so may not have meant to undo the work that it started with.
    pub fn after_a_crash(checkout: &Checkout) -> Self {
        Self { guarded: checkout.restored.clone(), is_the_last: true, ..Self::default() }
    }

    fn note(&mut self, what: &str, id: &str) {
        let note = format!("{what}; see `fleet-node kept show {id}`");
        if !self.shelved.contains(&note) {
            self.shelved.push(note);
        }
    }
}

impl Snapshot<'_> {
    /// Saves the changes in place of what was kept before. Only for changes that have been scanned.
    pub(super) async fn keep(&self, checkpoint: &mut Checkpoint, notes: &mut Notes) {
        let mut kept = self.try_to_keep(checkpoint).await;
        if checkpoint.is_the_last && kept.as_ref().is_err_and(Error::is_for_lack_of_room) {
            kept = self.make_room().await.and(self.try_to_keep(checkpoint).await);
        }
        checkpoint.has_failed = kept.is_err();
        notes.name("the work cannot be kept", kept.err());
        notes.0.extend_from_slice(&checkpoint.shelved);
    }

    /// Deletes the files that are in no commit, such as the log that has filled the disk.
    async fn make_room(&self) -> Result<()> {
        let (root, wanted) = (&self.checkout.root, self.tree().await?);
        let found = WalkDir::new(root).into_iter().filter_entry(|it| it.file_name() != ".git");
        for file in found.flatten().filter(|found| found.file_type().is_file()) {
            if !wanted.contains_key(&relative_to(root, file.path())) {
                tree::remove(file.path())?;
            }
        }
        Ok(())
    }

    async fn try_to_keep(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let entry = &self.checkout.kept;
        let has_other_work = !self.checkout.restored.is_empty() || !checkpoint.guarded.is_empty();
        let would_spoil = self.staged.unrecorded.is_some() && has_other_work;
        if would_spoil || self.staged.unfinished.is_some() || !entry.is_claimed() {
            if let Some(id) = entry.shelve(self.history(), &self.changes).await? {
                checkpoint.note("the files as the run left them are shelved", &id);
            }
            return Ok(());
        }

        self.shelve_what_is_gone(checkpoint).await?;
        entry.replace(self.history(), &self.changes, self.whole_merge()).await?;
        checkpoint.guarded = self.changes.iter().map(|change| change.path.clone()).collect();
        Ok(())
    }

    /// The model may undo an earlier attempt's work on purpose, so of that only what the node has
    /// withheld is shelved.
    async fn shelve_what_is_gone(&self, checkpoint: &mut Checkpoint) -> Result<()> {
        let (cause, mut gone): (_, HashSet<_>) = if checkpoint.guarded.is_empty() {
            let withheld = self.checkout.restored.iter().filter(|it| self.withheld.contains(*it));
            ("this attempt cannot push an earlier one's changes to", withheld.collect())
        } else {
            ("the run undid or spoiled the kept changes to", checkpoint.guarded.iter().collect())
        };
        self.changes.iter().for_each(|change| _ = gone.remove(&change.path));
        if gone.is_empty() {
            return Ok(());
        }

        let entry = &self.checkout.kept;
        let mut changes = entry.changes(self.history(), &self.checkout.parent).await?;
        changes.retain(|change| gone.contains(&change.path));
        if let Some(id) = entry.shelve_part(self.history(), &changes).await? {
            checkpoint.note(&format!("{cause} {}", listed(changes.iter().map(Change::name))), &id);
        }
        Ok(())
    }

    /// A merge that lacks a file would undo the base's change to it, so that one is forgotten.
    pub(super) fn whole_merge(&self) -> Option<KeptMerge> {
        let is_whole = self.withheld.is_empty() && self.staged.unrecorded.is_none();
        let merged = self.merged.as_ref().filter(|_| is_whole)?;
        Some(KeptMerge { from: merged.commit.clone(), into: self.checkout.parent.clone() })
    }
}
