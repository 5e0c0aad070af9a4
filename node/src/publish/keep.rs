//! Keeps scanned work for the task's next attempt, without losing what a checkpoint has kept.

use std::collections::HashSet;

use anyhow::Result;

use super::{
    notes::{Notes, listed},
    snapshot::Snapshot,
};
use crate::workspace::PatchFile;

/// The paths that the model had changed when it finished. The task's patch holds those changes, one
/// after another. It is empty if no checkpoint was made.
#[derive(Default)]
pub struct Checkpoint(Vec<Vec<u8>>);

impl Snapshot<'_> {
    /// Saves the changes in place of what was kept before, and returns what is kept now. Only for a
    /// snapshot whose changes have been scanned.
    pub(super) async fn keep_after(
        &self,
        earlier: &Checkpoint,
        notes: &mut Notes,
    ) -> Result<Checkpoint> {
        let is_partial = self.unrecorded.is_some();
        if is_partial && (self.checkout.is_restored || !earlier.0.is_empty()) {
            return Ok(Checkpoint(earlier.0.clone()));
        }

        let paths: Vec<_> = self.changes.iter().map(|change| change.path.clone()).collect();
        self.shelve_what_is_gone(earlier, &paths, notes)?;
        if paths.is_empty() && !is_partial {
            // The run has undone the kept work, which must not come back.
            PatchFile::remove(&self.checkout.kept_patch)?;
        }
        self.keep().await?;
        Ok(Checkpoint(paths))
    }

    fn shelve_what_is_gone(
        &self,
        earlier: &Checkpoint,
        now: &[Vec<u8>],
        notes: &mut Notes,
    ) -> Result<()> {
        let now: HashSet<_> = now.iter().collect();
        if earlier.0.iter().all(|path| now.contains(path)) {
            return Ok(());
        }
        let patch = PatchFile::read(&self.checkout.kept_patch)?;
        let gone = earlier.0.iter().zip(&patch.parts).filter(|(path, _)| !now.contains(path));
        let (paths, parts): (Vec<_>, Vec<_>) =
            gone.map(|(path, part)| (String::from_utf8_lossy(path), part.clone())).unzip();
        notes.0.push(format!(
            "a step or a check undid or spoiled the model's changes to {}; see `fleet-node kept show {}`",
            listed(paths),
            patch.shelve(&parts)?
        ));
        Ok(())
    }
}
