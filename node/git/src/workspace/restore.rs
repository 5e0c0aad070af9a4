//! Brings an earlier attempt's kept work into a new checkout, as a merge would.

use std::{fs, ops::Range, path::PathBuf};

use super::{
    checkout::Checkout,
    ledger::{KeptMerge, Ledger},
    patch::PatchFile,
};
use crate::{
    Result,
    program::{Call, Git, ObjectId},
};

const MAX_NAMED: usize = 10;

impl Checkout {
    /// The parent's tree with as much of the kept patch as applies, if any does. The rest is
    /// shelved, so that it outlasts this attempt's push.
    pub(super) async fn restore_kept_work(&mut self, git: &Git) -> Result<Option<ObjectId>> {
        if !self.repository.writable || !self.kept_patch.exists() {
            return Ok(None);
        }
        let patch = PatchFile::read(&self.kept_patch)?;
        let merge = Merge { git, checkout: self, index: self.store.join("kept-index") };
        let left_out = merge.apply(&patch).await?;
        let tree = ObjectId::parse(&merge.call(&["write-tree"]).output().await?)?;

        self.is_restored = left_out.len() < patch.parts.len();
        if self.is_restored {
            self.notes.push("unpushed work from an earlier attempt is restored".into());
        }
        if left_out.is_empty() {
            self.restore_merge(git, &tree).await?;
        } else {
            let id = patch.shelve(&left_out)?;
            let named = left_out.iter().take(MAX_NAMED).map(|part| patch.path_in(part));
            self.notes.push(format!(
                "unpushed work from an earlier attempt no longer applies, and was left out: {} of {} \
                 files, among them {}; see `fleet-node kept show {id}`",
                left_out.len(),
                patch.parts.len(),
                named.collect::<Vec<_>>().join(", ")
            ));
        }
        if !self.is_restored {
            PatchFile::remove(&self.kept_patch)?;
        }
        Ok(self.is_restored.then_some(tree))
    }

    /// If the kept work merged the base, the run starts at a merge commit with the restored `tree`.
    /// A merge left under way would invite `git merge --abort`, which would discard all of that work.
    async fn restore_merge(&mut self, git: &Git, tree: &ObjectId) -> Result<()> {
        let Ok(Ledger { merged: Some(KeptMerge { from, into }), .. }) =
            Ledger::of(&self.kept_patch)
        else {
            return Ok(());
        };
        // Since then either branch may have been rewritten, or the merge may have been pushed.
        let includes = async |tip: &ObjectId, commit: &ObjectId| {
            let query = ["merge-base", "--is-ancestor", commit.as_str(), tip.as_str()];
            git.sealed(&self.store, query).output().await.is_ok()
        };
        let is_still_due = includes(&self.parent, &into).await
            && includes(&self.base, &from).await
            && !includes(&self.parent, &from).await;
        if !is_still_due {
            return Ok(());
        }

        let commit =
            ["commit-tree", tree.as_str(), "-p", self.parent.as_str(), "-p", from.as_str()];
        let commit = (git.sealed(&self.store, commit))
            .env("GIT_AUTHOR_NAME", self.conventions.author_name)
            .env("GIT_AUTHOR_EMAIL", self.conventions.author_email)
            .env("GIT_COMMITTER_NAME", self.conventions.author_name)
            .env("GIT_COMMITTER_EMAIL", self.conventions.author_email)
            .input("Restore an earlier attempt's work, and its merge of the base\n");
        self.restored_merge = Some(ObjectId::parse(&commit.output().await?)?);
        self.notes.push("that work merges the base, so it is restored as a merge commit".into());
        Ok(())
    }
}

/// It goes into an index and not into files, so that an ignored file in it stays tracked.
struct Merge<'a> {
    git: &'a Git,
    checkout: &'a Checkout,
    index: PathBuf,
}

impl Merge<'_> {
    /// Returns the parts that are in conflict. One of them fails a whole `apply`, so each list that
    /// fails is halved and tried again, until those stand alone.
    async fn apply(&self, patch: &PatchFile) -> Result<Vec<Range<usize>>> {
        self.call(&["read-tree", self.checkout.parent.as_str()]).output().await?;
        if let Ok(originals) = fs::File::open(PatchFile::originals_of(&self.checkout.kept_patch)) {
            // Without them a change still applies where the lines around it are the same.
            let _ = self.call(&["unpack-objects", "-q"]).input_from(originals).output().await;
        }

        let before = self.index.with_extension("before");
        let (mut untried, mut left_out) = (vec![&patch.parts[..]], Vec::new());
        while let Some(parts) = untried.pop() {
            fs::copy(&self.index, &before)?;
            let apply = self.call(&["apply", "--cached", "--3way", "--whitespace=nowarn"]);
            if apply.input(patch.text_of(parts)).output().await.is_ok() {
                continue;
            }
            fs::rename(&before, &self.index)?;
            if parts.len() > 1 {
                untried.extend(parts.chunks(parts.len().div_ceil(2)).rev());
            } else if !self.is_there_already(patch.text_of(parts)).await {
                left_out.extend_from_slice(parts);
            }
        }
        Ok(left_out)
    }

    /// As after a push that the node did not live to see.
    async fn is_there_already(&self, change: Vec<u8>) -> bool {
        let undo = self.call(&["apply", "--cached", "--reverse", "--check"]);
        undo.input(change).output().await.is_ok()
    }

    fn call(&self, args: &[&str]) -> Call {
        let Checkout { store, root, .. } = self.checkout;
        self.git.sealed(store, args.iter().copied()).work_tree(root, &self.index)
    }
}
