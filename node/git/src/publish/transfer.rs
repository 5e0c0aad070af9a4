//! `task-branch`: puts a commit on a new branch of a repository on this machine.

use std::{
    fs, iter,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::commit::Commit;
use crate::{
    Entry, Error, Git, LIST_PROGRAMS, ObjectId, Result,
    program::{Call, programs_off},
};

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
    /// If the branch is there already, the commit that it must still be on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    follows: Option<ObjectId>,
}

/// Which branch a commit is to get.
#[derive(Clone, Copy)]
pub enum Naming<'a> {
    /// The task branch, which must be new.
    Exactly,
    /// The same, or else this stem with the next free number.
    Numbered(&'a str),
    /// The task branch, which must be on the commit's parent.
    Continuing,
}

impl Commit<'_> {
    /// Adds the commit's objects to `git_dir`, and creates its task branch there. Returns its name.
    pub async fn create_branch_in(&self, git_dir: &Path, naming: Naming<'_>) -> Result<String> {
        let pack = self.work.history().git_dir.join("new.pack");
        self.pack_for(git_dir, naming, &pack).await?.create_from(self.work.git, Some(&pack)).await
    }

    /// Keeps the commit with the checkout's kept work, so that its branch can be made later.
    pub async fn keep_for(&self, git_dir: &Path, naming: Naming<'_>) -> Result<WaitingBranch> {
        self.pack_for(git_dir, naming, &self.work.checkout.kept.waiting_commit()).await
    }

    async fn pack_for(
        &self,
        git_dir: &Path,
        naming: Naming<'_>,
        pack: &Path,
    ) -> Result<WaitingBranch> {
        let range = format!("{}\n^{}\n", self.id(), self.work.checkout.parent);
        let write = self.work.history().call(["pack-objects", "--quiet", "--revs", "--stdout"]);
        write.input(range).output_to(pack).await?;
        let checkout = self.work.checkout;
        let follows = matches!(naming, Naming::Continuing).then(|| checkout.parent.clone());
        Ok(WaitingBranch {
            follows,
            ..WaitingBranch::on(self.id(), git_dir, &checkout.repository.branch, naming)
        })
    }
}

impl WaitingBranch {
    /// A new branch.
    pub fn on(commit: &ObjectId, git_dir: &Path, name: &str, naming: Naming) -> Self {
        let stem = if let Naming::Numbered(stem) = naming { Some(stem.into()) } else { None };
        Self {
            git_dir: git_dir.into(),
            name: name.into(),
            stem,
            commit: commit.clone(),
            follows: None,
        }
    }

    /// Makes the branch on a commit that its repository has already, and returns its name.
    pub async fn create_with_no_work(&self, git: &Git) -> Result<String> {
        self.create_from(git, None).await
    }

    /// Makes the branch of the work in `entry`, and returns its name.
    pub async fn create(&self, git: &Git, entry: &Entry) -> Result<String> {
        if !self.git_dir.is_dir() {
            return Err(Error::RepositoryGone(self.git_dir.clone()));
        }
        self.create_from(git, Some(&entry.waiting_commit())).await
    }

    async fn create_from(&self, git: &Git, pack: Option<&Path>) -> Result<String> {
        let created = self.try_to_create(git, pack).await;
        created.map_err(|cause| Error::BranchNotCreated {
            branch: self.name.clone(),
            cause: cause.into(),
        })
    }

    /// No command runs a hook or a filter, or touches the index, and no branch moves but one that is continued.
    async fn try_to_create(&self, git: &Git, pack: Option<&Path>) -> Result<String> {
        let call = |args: &[&str]| git.sealed(&self.git_dir, args.iter().copied());
        let add = async {
            let Some(pack) = pack else { return Ok(Vec::new()) };
            call(&["index-pack", "--stdin"]).input_from(fs::File::open(pack)?).output().await
        };
        let (added, off) = tokio::join!(add, programs_off(call(&LIST_PROGRAMS)));
        added?;
        // While work is held, the owner may rewrite the commit that it follows, and Git prune that.
        let commit = self.commit.as_str();
        call(&["rev-list", "--objects", "--quiet", commit, "--not", "--branches"]).output().await?;

        if self.follows.is_some() && is_checked_out(&self.name, call(&LIST_WORKTREES)).await? {
            return Err(Error::CheckedOut);
        }
        // With no old value, the branch must be new.
        let (mut name, old, mut races) =
            (self.name.clone(), self.follows.as_ref().map_or("", ObjectId::as_str), 0);
        loop {
            let full = format!("refs/heads/{name}");
            let create = ["update-ref", "--no-deref", "-m", "fleet-node run", &full, commit, old];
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

/// The arguments of the call that [`is_checked_out`] takes.
pub const LIST_WORKTREES: [&str; 3] = ["worktree", "list", "--porcelain"];

/// To move such a branch would leave the owner's files and index behind it.
pub async fn is_checked_out(branch: &str, listing: Call) -> Result<bool> {
    let wanted = format!("branch refs/heads/{branch}");
    Ok(String::from_utf8_lossy(&listing.output().await?).lines().any(|line| line == wanted))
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
