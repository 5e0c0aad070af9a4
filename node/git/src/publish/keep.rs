//! Keeps scanned work for the task's next attempt, without losing what was kept before.

use std::{collections::HashSet, fs, path::PathBuf};

use super::{change::Change, notes::listed, snapshot::Snapshot};
use crate::{
    Result,
    workspace::{KeptMerge, Ledger, PatchFile},
};

/// What this attempt has kept of one checkout so far.
#[derive(Default)]
pub struct Checkpoint {
    /// The task's patch holds the changes to these paths, one after another. If there are none, any
    /// patch is an earlier attempt's.
    paths: Vec<Vec<u8>>,
    /// A sentence for each patch that was shelved.
    pub(super) shelved: Vec<String>,
}

impl Checkpoint {
    fn note(&mut self, what: &str, id: &str) {
        let note = format!("{what}; see `fleet-node kept show {id}`");
        if !self.shelved.contains(&note) {
            self.shelved.push(note);
        }
    }
}

impl Snapshot<'_> {
    /// Saves the changes in place of what was kept before, and brings `kept` up to date. Only for a
    /// snapshot whose changes have been scanned.
    pub(super) async fn keep(&self, kept: &mut Checkpoint) -> Result<()> {
        let is_partial = self.unrecorded.is_some();
        let would_replace = self.checkout.is_restored || !kept.paths.is_empty();
        if self.is_unfinished || (is_partial && would_replace) {
            return self.shelve_whole(kept).await;
        }

        let paths: Vec<_> = self.changes.iter().map(|change| change.path.clone()).collect();
        self.shelve_what_is_gone(kept, &paths).await?;
        if !paths.is_empty() {
            self.install().await?;
        } else if !is_partial {
            // The run has undone the kept work, which must not come back.
            PatchFile::remove(&self.checkout.kept_patch)?;
        }
        kept.paths = paths;
        Ok(())
    }

    /// For changes that the next attempt must not start from.
    async fn shelve_whole(&self, kept: &mut Checkpoint) -> Result<()> {
        let text = fs::read(self.write_patch().await?)?;
        let patch = &self.checkout.kept_patch;
        if !text.is_empty() && fs::read(patch).ok().as_ref() != Some(&text) {
            let id = PatchFile::shelve_beside(patch, &text)?;
            kept.note("the files as the run left them are shelved", &id);
        }
        Ok(())
    }

    /// The model may undo an earlier attempt's work on purpose, so of that only what the node has
    /// withheld is shelved.
    async fn shelve_what_is_gone(&self, kept: &mut Checkpoint, now: &[Vec<u8>]) -> Result<()> {
        let (cause, before, gone): (_, _, HashSet<_>) = if !kept.paths.is_empty() {
            let now: HashSet<_> = now.iter().collect();
            let gone = kept.paths.iter().filter(|path| !now.contains(path)).cloned().collect();
            ("a step or a check undid or spoiled the model's changes to", kept.paths.clone(), gone)
        } else if !self.withheld.is_empty() && self.checkout.kept_patch.exists() {
            let cause = "this attempt cannot push an earlier one's changes to";
            (cause, self.paths_in_the_kept_patch().await?, self.withheld.clone())
        } else {
            return Ok(());
        };
        if !before.iter().any(|path| gone.contains(path)) {
            return Ok(());
        }

        let patch = PatchFile::read(&self.checkout.kept_patch)?;
        let (paths, parts): (Vec<_>, Vec<_>) = (before.iter().zip(&patch.parts))
            .filter(|(path, _)| gone.contains(*path))
            .map(|(path, part)| (String::from_utf8_lossy(path), part.clone()))
            .unzip();
        kept.note(&format!("{cause} {}", listed(paths)), &patch.shelve(&parts)?);
        Ok(())
    }

    /// One for each part of the patch. Git lists each as `ADDED<tab>DELETED<tab>PATH`.
    async fn paths_in_the_kept_patch(&self) -> Result<Vec<Vec<u8>>> {
        let patch = fs::File::open(&self.checkout.kept_patch)?;
        let listing = self.call(["apply", "--numstat", "-z"]).input_from(patch).output().await?;
        let mut paths: Vec<_> = (listing.split(|byte| *byte == 0))
            .filter_map(|entry| Some(entry.splitn(3, |byte| *byte == b'\t').nth(2)?.to_vec()))
            .collect();
        // A file that becomes a link is listed twice.
        paths.dedup();
        Ok(paths)
    }

    /// The patch is moved into place only when it is whole.
    async fn install(&self) -> Result<()> {
        let patch = self.write_patch().await?;
        let edited = self.changes.iter().filter(|change| change.blob.is_some());
        let ids: String = edited.filter_map(Change::old_blob).map(|id| format!("{id}\n")).collect();
        if !ids.is_empty() {
            let pack = self.call(["pack-objects", "--quiet", "--window=0", "--stdout"]).input(ids);
            pack.output_to(&PatchFile::originals_of(&patch)).await?;
        }
        // What is noted of one patch must never come to stand for another, even after a crash.
        let kept = &self.checkout.kept_patch;
        Ledger::update(kept, |ledger| {
            ledger.held = None;
            ledger.merged = None;
        })?;
        PatchFile::install(&patch, kept)?;
        Ledger::update(kept, |ledger| ledger.merged = self.whole_merge())
    }

    /// A merge that lacks a file would undo the base's change to it, so that one is forgotten.
    fn whole_merge(&self) -> Option<KeptMerge> {
        let is_whole = self.withheld.is_empty() && self.unrecorded.is_none();
        let merged = self.merged.as_ref().filter(|_| is_whole)?;
        Some(KeptMerge { from: merged.commit.clone(), into: self.checkout.parent.clone() })
    }

    async fn write_patch(&self) -> Result<PathBuf> {
        let patch = self.git_dir.join("kept.patch");
        let output = format!("--output={}", patch.display());
        let diff = ["diff-index", "--cached", "--binary", &output, self.checkout.parent.as_str()];
        self.call(diff).output().await?;
        Ok(patch)
    }
}
