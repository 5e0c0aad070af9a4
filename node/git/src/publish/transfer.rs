//! `task-branch`: puts a commit on a new branch of a repository on this machine.

use std::{fs, path::Path};

use super::commit::Commit;
use crate::{
    Error, Git, LIST_PROGRAMS, Result, WaitingBranch, program::programs_off, workspace::PatchFile,
};

impl Commit<'_> {
    /// Adds the commit's objects to `git_dir`, and creates its task branch there.
    pub async fn create_branch_in(&self, git_dir: &Path) -> Result<()> {
        let pack = self.work.git_dir.join("new.pack");
        self.write_pack(&pack).await?;
        self.bound_for(git_dir).create_from(self.work.git, &pack).await
    }

    /// Keeps the commit beside the checkout's kept work, so that its branch can be made later.
    pub async fn keep_for(&self, git_dir: &Path) -> Result<WaitingBranch> {
        self.write_pack(&PatchFile::commit_of(&self.work.checkout.kept_patch)).await?;
        Ok(self.bound_for(git_dir))
    }

    fn bound_for(&self, git_dir: &Path) -> WaitingBranch {
        let name = self.work.checkout.repository.branch.to_string();
        WaitingBranch { git_dir: git_dir.to_owned(), name, commit: self.id().clone() }
    }

    async fn write_pack(&self, path: &Path) -> Result<()> {
        let range = format!("{}\n^{}\n", self.id(), self.work.checkout.parent);
        self.work
            .call(["pack-objects", "--quiet", "--revs", "--stdout"])
            .input(range)
            .output_to(path)
            .await
    }
}

impl WaitingBranch {
    /// Makes the branch of the work that is kept at `patch`.
    pub async fn create(&self, git: &Git, patch: &Path) -> Result<()> {
        if !self.git_dir.is_dir() {
            return Err(Error::RepositoryGone(self.git_dir.clone()));
        }
        self.create_from(git, &PatchFile::commit_of(patch)).await
    }

    /// No command runs a hook or a filter, or touches the index, and a branch that exists is never
    /// moved.
    async fn create_from(&self, git: &Git, pack: &Path) -> Result<()> {
        let unpack =
            git.sealed(&self.git_dir, ["unpack-objects", "-q"]).input_from(fs::File::open(pack)?);
        let (unpacked, off) =
            tokio::join!(unpack.output(), programs_off(git.sealed(&self.git_dir, LIST_PROGRAMS)));
        unpacked?;

        let name = format!("refs/heads/{}", self.name);
        let must_be_new = "";
        let create = [
            "update-ref",
            "--no-deref",
            "-m",
            "fleet-node run",
            &name,
            self.commit.as_str(),
            must_be_new,
        ];
        // While work is held, the owner may rewrite the commit that it follows, and Git prune that.
        let is_whole =
            ["rev-list", "--objects", "--quiet", self.commit.as_str(), "--not", "--branches"];
        let created = match git.sealed(&self.git_dir, is_whole).output().await {
            Ok(_) => git.sealed(&self.git_dir, create).hidden_settings(&off).output().await,
            broken => broken,
        };
        created.map(drop).map_err(|cause| Error::BranchNotCreated {
            branch: self.name.clone(),
            cause: cause.into(),
        })
    }
}
