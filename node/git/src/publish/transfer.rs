//! `task-branch`: puts a commit on a new branch of a repository on this machine.

use std::{
    fs, iter,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::commit::Commit;
use crate::{Entry, Error, Git, LIST_PROGRAMS, ObjectId, Result, program::programs_off};

/// How often another process may take the next free name first.
const MAX_RACES: usize = 64;

/// A branch that is yet to be made, for a commit that has been.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WaitingBranch {
    git_dir: PathBuf,
    name: String,
    /// If the name is taken by then, this with the next free number will do.
    #[serde(default)]
    stem: Option<String>,
    commit: ObjectId,
}

impl Commit<'_> {
    /// Adds the commit's objects to `git_dir`, and creates its task branch there. Returns its name.
    pub async fn create_branch_in(&self, git_dir: &Path, stem: Option<&str>) -> Result<String> {
        let pack = self.work.history().git_dir.join("new.pack");
        self.pack_for(git_dir, stem, &pack).await?.create_from(self.work.git, &pack).await
    }

    /// Keeps the commit with the checkout's kept work, so that its branch can be made later.
    pub async fn keep_for(&self, git_dir: &Path, stem: Option<&str>) -> Result<WaitingBranch> {
        self.pack_for(git_dir, stem, &self.work.checkout.kept.waiting_commit()).await
    }

    async fn pack_for(
        &self,
        git_dir: &Path,
        stem: Option<&str>,
        pack: &Path,
    ) -> Result<WaitingBranch> {
        let range = format!("{}\n^{}\n", self.id(), self.work.checkout.parent);
        let write = self.work.history().call(["pack-objects", "--quiet", "--revs", "--stdout"]);
        write.input(range).output_to(pack).await?;
        Ok(WaitingBranch {
            git_dir: git_dir.to_owned(),
            name: self.work.checkout.repository.branch.to_string(),
            stem: stem.map(String::from),
            commit: self.id().clone(),
        })
    }
}

impl WaitingBranch {
    /// Makes the branch of the work in `entry`, and returns its name.
    pub async fn create(&self, git: &Git, entry: &Entry) -> Result<String> {
        if !self.git_dir.is_dir() {
            return Err(Error::RepositoryGone(self.git_dir.clone()));
        }
        self.create_from(git, &entry.waiting_commit()).await
    }

    async fn create_from(&self, git: &Git, pack: &Path) -> Result<String> {
        let created = self.try_to_create(git, pack).await;
        created.map_err(|cause| Error::BranchNotCreated {
            branch: self.name.clone(),
            cause: cause.into(),
        })
    }

    /// No command runs a hook or a filter, or touches the index, and a branch that exists is never
    /// moved.
    async fn try_to_create(&self, git: &Git, pack: &Path) -> Result<String> {
        let call = |args: &[&str]| git.sealed(&self.git_dir, args.iter().copied());
        let add = call(&["index-pack", "--stdin"]).input_from(fs::File::open(pack)?);
        let (added, off) = tokio::join!(add.output(), programs_off(call(&LIST_PROGRAMS)));
        added?;
        // While work is held, the owner may rewrite the commit that it follows, and Git prune that.
        let commit = self.commit.as_str();
        call(&["rev-list", "--objects", "--quiet", commit, "--not", "--branches"]).output().await?;

        let (mut name, must_be_new, mut races) = (self.name.clone(), "", 0);
        loop {
            let full = format!("refs/heads/{name}");
            let create =
                ["update-ref", "--no-deref", "-m", "fleet-node run", &full, commit, must_be_new];
            let Err(error) = call(&create).hidden_settings(&off).output().await else {
                return Ok(name);
            };

            let listing = call(&["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/"]);
            let listing = listing.output().await?;
            let existing: Vec<_> =
                String::from_utf8_lossy(&listing).lines().map(String::from).collect();
            let is_taken = in_the_way_of(&name, &existing).is_some() && races < MAX_RACES;
            name = free_name(self.stem.as_ref().filter(|_| is_taken).ok_or(error)?, &existing);
            races += 1;
        }
    }
}

/// `stem`, or else `stem` with the first number that no branch is in the way of.
pub fn free_name(stem: &str, existing: &[String]) -> String {
    let numbered = (2..existing.len() + 2).map(|number| format!("{stem}-{number}"));
    let mut names = iter::once(stem.to_owned()).chain(numbered);
    names.find(|name| in_the_way_of(name, existing).is_none()).unwrap_or_else(|| stem.to_owned())
}

/// Branches are files, so `a` and `a/b` cannot both exist, nor on some systems `a` and `A`.
pub fn in_the_way_of<'a>(name: &str, existing: &'a [String]) -> Option<&'a String> {
    let as_directory = |name: &str| format!("{}/", name.to_lowercase());
    let name = as_directory(name);
    existing.iter().find(|other| {
        let other = as_directory(other);
        other.starts_with(&name) || name.starts_with(&other)
    })
}
