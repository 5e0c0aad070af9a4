//! Merges an earlier attempt's kept work into a new checkout.
//!
//! The merge goes file by file. Git's search for renames would be misled by a kept commit, which has
//! only the changed files, and could put an edit into another file that merely looks alike.

use super::KeptMerge;
use crate::{
    Checkout, Error, Identity, ObjectId, Result,
    change::Change,
    history::{Heading, History},
    listed,
    listing::{Tree, TreeEntry, below},
};

impl Checkout {
    /// Makes `start` a commit on the parent with as much of the kept work as merges cleanly. The rest
    /// is shelved, so that it outlasts this attempt's push.
    pub(crate) async fn restore(&mut self, history: History<'_>) -> Result<()> {
        let kept = match self.kept.changes(history, &self.parent).await {
            Ok(kept) if kept.is_empty() => return Ok(()),
            Ok(kept) => kept,
            Err(error) if error.is_for_lack_of_room() => return Err(error),
            Err(error) => {
                let id = self.kept.shelve_unread()?;
                self.note_left_out(&error.to_string(), &id);
                return Ok(());
            }
        };
        let (merged, in_conflict) = merge(history, history.tree(&self.parent).await?, kept).await?;
        self.restored = merged.iter().map(|change| change.path.clone()).collect();
        if !merged.is_empty() {
            self.notes.0.push("unpushed work from an earlier attempt is restored".into());
        }
        if let Some(id) = self.kept.shelve_part(history, &in_conflict).await? {
            self.note_left_out(&listed(in_conflict.iter().map(Change::name)), &id);
        }

        // A merge left under way would invite `git merge --abort`, which would discard all that work.
        let second_parent = self.merge_still_due(history).await.filter(|_| in_conflict.is_empty());
        let author = Identity {
            name: self.conventions.author_name.to_string(),
            email: self.conventions.author_email.to_string(),
        };
        let heading = Heading {
            parents: [&self.parent].into_iter().chain(&second_parent).collect(),
            author: &author,
            committer: &author,
            message: "Restore an earlier attempt's work, and its merge of the base\n",
        };
        self.start = history.commit(heading, &merged).await?;
        if second_parent.is_some() {
            self.has_restored_merge = true;
            self.notes
                .0
                .push("that work merges the base, so it is restored as a merge commit".into());
        }
        Ok(())
    }

    fn note_left_out(&mut self, what: &str, id: &str) {
        self.notes.0.push(format!(
            "unpushed work from an earlier attempt no longer applies, and was left out: {what}; see \
             `fleet-node kept show {id}`"
        ));
    }

    /// Since then either branch may have been rewritten, or the merge may have been pushed.
    async fn merge_still_due(&self, history: History<'_>) -> Option<ObjectId> {
        let KeptMerge { from, into } = self.kept.record().ok()?.merged?;
        let is_due = history.includes(&self.parent, &into).await
            && history.includes(&self.base, &from).await
            && !history.includes(&self.parent, &from).await;
        is_due.then_some(from)
    }
}

/// Returns the changes to make to `tree`, and those of `kept` that are in conflict with it.
async fn merge(
    history: History<'_>,
    mut tree: Tree,
    mut kept: Vec<Change>,
) -> Result<(Vec<Change>, Vec<Change>)> {
    let (mut merged, mut in_conflict) = (Vec::new(), Vec::new());
    // The deletions come first, since they may clear the way for the others.
    kept.sort_by_key(|change| change.new.is_some());
    for change in kept {
        let ours = tree.get(&change.path).cloned();
        let new = match (&change.old, &ours, &change.new) {
            (_, ours, theirs) if ours == theirs => continue,
            (base, ours, theirs) if base == ours && !is_in_the_way(&tree, &change.path) => {
                Some(theirs.clone())
            }
            (Some(base), Some(ours), Some(theirs)) => {
                merge_file(history, [ours, base, theirs]).await?.map(Some)
            }
            _ => None,
        };
        match new {
            Some(new) => {
                let change = Change { path: change.path, old: ours, new };
                change.apply_to(&mut tree);
                merged.push(change);
            }
            None => in_conflict.push(change),
        }
    }
    Ok((merged, in_conflict))
}

/// Whether `tree` has a directory at `path`, or a file on the way to it.
fn is_in_the_way(tree: &Tree, path: &[u8]) -> bool {
    let mut parents = (0..path.len()).filter(|at| path[*at] == b'/').map(|at| &path[..at]);
    parents.any(|parent| tree.contains_key(parent)) || below(tree, path).next().is_some()
}

/// `None` if they are in conflict.
async fn merge_file(history: History<'_>, sides: [&TreeEntry; 3]) -> Result<Option<TreeEntry>> {
    let [ours, base, theirs] = sides;
    if !sides.iter().all(|side| side.is_a_regular_file()) {
        return Ok(None);
    }
    let mode = if theirs.mode == base.mode { ours.mode } else { theirs.mode };
    if base.id == theirs.id || base.id == ours.id {
        let id = if base.id == ours.id { &theirs.id } else { &ours.id };
        return Ok(Some(TreeEntry { mode, id: id.clone() }));
    }

    let files = ["ours", "base", "theirs"].map(|name| history.git_dir.join(name));
    for (side, file) in sides.iter().zip(&files) {
        history.call(["cat-file", "blob", side.id.as_str()]).output_to(file).await?;
    }
    let [ours, base, theirs] = files.each_ref().map(|file| file.to_string_lossy());
    match history.call(["merge-file", &ours, &base, &theirs]).output().await {
        Err(error @ Error::GitFailed { .. }) if !error.is_for_lack_of_room() => return Ok(None),
        merged => merged?,
    };
    let id = history.call(["hash-object", "-w", "--no-filters", &ours]).output().await?;
    Ok(Some(TreeEntry { mode, id: ObjectId::parse(&id)? }))
}
