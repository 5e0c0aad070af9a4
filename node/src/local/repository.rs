//! The owner's repository, as it is before a job. Nothing here changes it.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fleet_git::{
    Git, Identity, LIST_PROGRAMS, LIST_WORKTREES, ObjectId, is_checked_out, names::Branch,
    programs_off,
};

/// A repository that the owner named, or is in.
pub struct OwnersRepository<'a> {
    git: &'a Git,
    dir: PathBuf,
    /// Where its objects and branches are. All of its worktrees share this.
    pub git_dir: PathBuf,
    /// `None` if it is bare.
    pub work_tree: Option<PathBuf>,
}

impl<'a> OwnersRepository<'a> {
    /// The repository that holds `dir`.
    pub async fn around(git: &'a Git, dir: &Path) -> Result<Self> {
        ensure!(dir.is_dir(), "{} is not a directory", dir.display());
        let dir = dunce::canonicalize(dir)?;
        let mut repository = Self { git, dir, git_dir: PathBuf::new(), work_tree: None };

        let git_dir = repository.ask(&["rev-parse", "--git-common-dir"]).await;
        let git_dir =
            git_dir.with_context(|| format!("cannot use {}", repository.dir.display()))?;
        repository.git_dir = dunce::canonicalize(repository.dir.join(git_dir))?;
        let work_tree = repository.ask(&["rev-parse", "--show-toplevel"]).await;
        repository.work_tree = work_tree.ok().and_then(|path| dunce::canonicalize(path).ok());
        Ok(repository)
    }

    /// The commit that `revision` names.
    pub async fn commit(&self, revision: &str) -> Result<ObjectId> {
        let commit = format!("{revision}^{{commit}}");
        let id = self.ask(&["rev-parse", "--verify", "--quiet", "--end-of-options", &commit]).await;
        let id = id.ok().with_context(|| match revision {
            "HEAD" => "the repository has no commit yet".to_owned(),
            _ => format!("--base {revision}: there is no such commit"),
        })?;
        Ok(ObjectId::parse(id.as_bytes())?)
    }

    /// The short name of the branch or tag that `revision` is, if it is one.
    pub async fn name_of(&self, revision: &str) -> Option<Branch> {
        let query = ["rev-parse", "--verify", "--abbrev-ref", "--end-of-options", revision];
        self.ask(&query).await.ok()?.try_into().ok()
    }

    /// Every branch, and the current one even if it has no commit yet.
    pub async fn branches(&self) -> Result<Vec<String>> {
        let listing = self.ask(&["for-each-ref", "--format=%(refname)", "refs/heads/"]).await?;
        let current = self.ask(&["symbolic-ref", "--quiet", "HEAD"]).await.unwrap_or_default();
        let names =
            listing.lines().chain([&*current]).filter_map(|name| name.strip_prefix("refs/heads/"));
        Ok(names.map(String::from).collect())
    }

    /// Whether older commits may lack their files, which cannot then be fetched from here.
    pub async fn is_partial(&self) -> bool {
        let query =
            ["config", "--get-regexp", r"^remote\..*\.promisor$|^extensions\.partialclone$"];
        self.ask(&query).await.is_ok()
    }

    /// Fails if a partial clone has not downloaded all of `commit`, as a sparse one has not.
    pub async fn ensure_whole(&self, commit: &ObjectId) -> Result<()> {
        let query = ["rev-list", "--objects", "--missing=print", "--no-walk", commit.as_str()];
        let missing = self.ask(&query).await?.lines().filter(|it| it.starts_with('?')).count();
        ensure!(
            missing == 0,
            "this partial clone lacks {missing} of that commit's files; check it out whole once, \
             as with `git sparse-checkout disable`"
        );
        Ok(())
    }

    /// The folder that the owner is in, from the top, if that is below the top and `commit` has it.
    pub async fn folder_in(&self, commit: &ObjectId) -> Result<Option<String>, String> {
        let below = self.work_tree.as_ref().and_then(|top| self.dir.strip_prefix(top).ok());
        let folder = below.unwrap_or(Path::new("")).to_string_lossy().replace('\\', "/");
        if folder.is_empty() {
            return Ok(None);
        }
        if self.has_folder(commit, &folder).await { Ok(Some(folder)) } else { Err(folder) }
    }

    pub async fn has_folder(&self, commit: &ObjectId, folder: &str) -> bool {
        let kind = self.ask(&["cat-file", "-t", &format!("{commit}:{folder}")]).await;
        kind.is_ok_and(|kind| kind == "tree")
    }

    pub async fn is_an_ancestor(&self, earlier: &str, later: &ObjectId) -> bool {
        self.ask(&["merge-base", "--is-ancestor", "--end-of-options", earlier, later.as_str()])
            .await
            .is_ok()
    }

    /// The address of the commit's author, and its subject.
    pub async fn author_and_subject(&self, commit: &ObjectId) -> Result<(String, String)> {
        let line = self
            .ask(&["log", "-1", "--no-show-signature", "--format=%ae %s", commit.as_str()])
            .await?;
        let (author, subject) = line.split_once(' ').unwrap_or_default();
        Ok((author.into(), subject.into()))
    }

    pub async fn has_checked_out(&self, branch: &str) -> Result<bool> {
        Ok(is_checked_out(branch, self.git.as_owner_in(&self.dir, LIST_WORKTREES)).await?)
    }

    pub async fn signs_commits(&self) -> bool {
        self.ask(&["config", "--bool", "commit.gpgsign"]).await.is_ok_and(|it| it == "true")
    }

    /// Who the owner commits as, if Git has been told.
    pub async fn identity(&self) -> Option<Identity> {
        let name = self.ask(&["config", "user.name"]).await.ok()?;
        let email = self.ask(&["config", "user.email"]).await.ok()?;
        (!name.trim().is_empty()).then_some(Identity { name, email })
    }

    /// Whether any file differs from `HEAD`, or is new and not ignored.
    pub async fn has_uncommitted_changes(&self) -> Result<bool> {
        if self.work_tree.is_none() {
            return Ok(false);
        }

        // `status` would run the filters that the config names. A program that `exec` ran on a weak
        // tier may have put one there, so each is switched off, and no submodule is entered.
        let off = programs_off(self.git.as_owner_in(&self.dir, LIST_PROGRAMS)).await;

        let status = ["status", "--porcelain", "--ignore-submodules=dirty"];
        let changes =
            self.git.as_owner_in(&self.dir, status).hidden_settings(&off).output().await?;
        Ok(!changes.is_empty())
    }

    async fn ask(&self, args: &[&str]) -> Result<String> {
        let answer = self.git.as_owner_in(&self.dir, args.iter().copied()).output().await?;
        Ok(String::from_utf8_lossy(&answer).trim_end_matches(['\n', '\r']).to_owned())
    }
}
