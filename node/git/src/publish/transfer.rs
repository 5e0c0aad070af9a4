//! `task-branch`: puts a commit on a new branch of a repository on this machine.

use std::{fs, path::Path};

use super::commit::Commit;
use crate::{Error, Result};

impl Commit<'_> {
    /// Adds the commit's objects to `git_dir`, and creates its task branch there. Neither command
    /// runs a hook or a filter, or touches the index, and a branch that exists is never moved.
    pub async fn create_branch_in(&self, git_dir: &Path) -> Result<()> {
        let work = self.work;
        let path = work.git_dir.join("new.pack");
        work.call(["pack-objects", "--quiet", "--revs", "--stdout"])
            .input(format!("{}\n^{}\n", self.id(), work.checkout.parent))
            .output_to(&path)
            .await?;
        let unpack = work.git.sealed(git_dir, ["unpack-objects", "-q"]);
        unpack.input_from(fs::File::open(path)?).output().await?;

        let branch = &work.checkout.repository.branch;
        let name = format!("refs/heads/{branch}");
        let must_be_new = "";
        let create = [
            "update-ref",
            "--no-deref",
            "-m",
            "fleet-node run",
            &name,
            self.id().as_str(),
            must_be_new,
        ];
        let created = work.git.sealed(git_dir, create).output().await;
        created.map(drop).map_err(|cause| Error::BranchNotCreated {
            branch: branch.to_string(),
            cause: cause.into(),
        })
    }
}
