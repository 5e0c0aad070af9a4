//! Fetches one repository, and gives the run a Git directory of its own to use as it likes.
//! The node never runs Git on that directory.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

use super::{
    RunDir,
    git::{Git, ObjectId, make_git_dir},
    tree,
};
use crate::{job::Repository, os, report::WorkspaceResult};

pub struct Checkout {
    pub repository: Repository,
    /// The files that the run works on.
    pub root: PathBuf,
    /// The fetched objects, read-only to a confined run.
    pub store: PathBuf,
    pub base: ObjectId,
    /// What the work will be committed on: the task branch if the forge has it, else the base.
    pub parent: ObjectId,
    pub kept_patch: PathBuf,
    /// Whether the files began with that patch applied.
    pub is_restored: bool,
    notes: Vec<&'static str>,
    shallow: Vec<u8>,
    has_task_branch: bool,
}

impl Checkout {
    pub async fn provision(
        git: &Git,
        dir: &RunDir,
        repository: Repository,
        kept_patch: PathBuf,
    ) -> Result<Self> {
        let part = repository.mount_dir.as_ref().map_or("work".into(), |it| format!("mounts/{it}"));
        let (root, store) = (dir.fresh(&part)?, dir.fresh(&format!("stores/{part}"))?);
        let (base, task) = fetch(git, &store, &repository).await?;
        let mut checkout = Self {
            shallow: fs::read(store.join("shallow")).unwrap_or_default(),
            has_task_branch: task.is_some(),
            parent: task.unwrap_or_else(|| base.clone()),
            is_restored: false,
            notes: Vec::new(),
            repository,
            root,
            store,
            base,
            kept_patch,
        };

        let read_tree = ["read-tree", "--reset", "-u", checkout.parent.as_str()];
        let call = git.sealed(&checkout.store, read_tree);
        call.work_tree(&checkout.root, &checkout.index()).output().await?;
        checkout.note_what_is_missing();
        checkout.restore_kept_work(git).await;
        checkout.give_the_run_a_git_dir().context("cannot make the run's Git directory")?;
        Ok(checkout)
    }

    /// Remembers the files as checked out, so that publishing reads only those that changed.
    pub fn index(&self) -> PathBuf {
        self.store.join("index")
    }

    /// What the model and the owner should know, each starting with the repository's name.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.notes.iter().map(|note| format!("{}: {note}", self.repository.id))
    }

    /// Makes a Git directory at `path` that can see the fetched history.
    pub fn borrow_history(&self, path: &Path, more: &[(&str, &[u8])]) -> Result<()> {
        let objects = self.store.join("objects");
        let history = [
            ("objects/info/alternates", objects.as_os_str().as_encoded_bytes()),
            ("shallow", &self.shallow),
        ];
        make_git_dir(path, &[&history, more].concat())
    }

    /// Links each mount at `.mounts/<name>`. The files stay outside, with rights of their own.
    pub fn link_mounts(&self, mounts: &[Checkout]) -> Result<()> {
        let links = self.root.join(".mounts");
        if !mounts.is_empty() {
            tree::remove(&links)?;
            fs::create_dir(&links)?;
        }
        for mount in mounts {
            os::link_dir(&mount.root, &links.join(mount.root.file_name().unwrap_or_default()))?;
        }
        Ok(())
    }

    pub fn describe(&self, mounts: &[Checkout]) -> WorkspaceResult {
        let mounts = mounts.iter().map(|mount| {
            let link = self.root.join(".mounts").join(mount.root.file_name().unwrap_or_default());
            let (link_path, writable) = (link.display().to_string(), mount.repository.writable);
            WorkspaceResult {
                link_path: Some(link_path),
                writable: Some(writable),
                ..mount.describe(&[])
            }
        });
        WorkspaceResult {
            path: self.root.display().to_string(),
            repository_id: self.repository.id.clone(),
            base_ref: self.repository.base.clone(),
            branch: self.repository.branch.clone(),
            base_sha: self.base.to_string(),
            head_sha: self.parent.to_string(),
            reused: self.has_task_branch || self.is_restored,
            mount_dir: self.repository.mount_dir.clone(),
            link_path: None,
            writable: None,
            mounts: mounts.collect(),
        }
    }

    fn note_what_is_missing(&mut self) {
        let size = |name| {
            let metadata = self.root.join(name).symlink_metadata().ok();
            metadata.filter(fs::Metadata::is_file).map(|metadata| metadata.len())
        };
        if size(".gitmodules").is_some() {
            self.notes.push("submodules are not checked out; their pins are kept");
        }
        if size(".gitattributes").is_some_and(|bytes| bytes < 1024 * 1024)
            && fs::read(self.root.join(".gitattributes"))
                .is_ok_and(|rules| String::from_utf8_lossy(&rules).contains("filter=lfs"))
        {
            self.notes
                .push("Git LFS files are pointers here, and changes to them cannot be pushed");
        }
    }

    async fn restore_kept_work(&mut self, git: &Git) {
        let Some(patch) = self.kept_patch.to_str() else { return };
        if !self.repository.writable || !self.kept_patch.exists() {
            return;
        }
        let apply = git.sealed(&self.store, ["apply", "--whitespace=nowarn", patch]);
        self.is_restored = apply.work_tree(&self.root, &self.index()).output().await.is_ok();
        self.notes.push(match self.is_restored {
            true => "unpushed work from an earlier attempt is restored",
            false => "unpushed work from an earlier attempt no longer applies, and was left out",
        });
    }

    fn give_the_run_a_git_dir(&self) -> Result<()> {
        let Repository { url, base, branch, env_files, .. } = &self.repository;
        let env_files: String = env_files.iter().map(|path| format!("/{path}\n")).collect();
        // Packed, so that no branch name becomes a path: on Windows `task/com1` is a device.
        let refs = format!(
            "{} refs/heads/{branch}\n{} refs/remotes/origin/{base}\n",
            self.parent, self.base
        );
        let git_dir = self.root.join(".git");
        self.borrow_history(
            &git_dir,
            &[
                ("HEAD", format!("ref: refs/heads/{branch}\n").as_bytes()),
                ("packed-refs", refs.as_bytes()),
                ("info/exclude", format!("/.mounts\n.ever-works/\n{env_files}").as_bytes()),
            ],
        )?;
        let identity = "[user]\nname = Ever Works Agent\nemail = agent@ever.works\n";
        let origin =
            format!("[remote \"origin\"]\nurl = \"{}\"\n", url.as_str().replace('"', "%22"));
        let config = git_dir.join("config");
        fs::write(&config, fs::read_to_string(&config)? + identity + &origin)?;

        // Git trusts an entry only if the index is newer than the file, so the time must not move.
        fs::copy(self.index(), git_dir.join("index"))?;
        let copy = fs::File::options().write(true).open(git_dir.join("index"))?;
        Ok(copy.set_modified(self.index().metadata()?.modified()?)?)
    }
}

/// Returns the base commit, and the task branch's if there is one.
async fn fetch(git: &Git, store: &Path, from: &Repository) -> Result<(ObjectId, Option<ObjectId>)> {
    make_git_dir(store, &[])?;
    let depth = format!("--depth={}", from.depth);
    let base = format!("+refs/heads/{}:refs/fetched/base", from.base);
    // A pattern may match nothing, so one request serves whether or not the task branch exists,
    // and a network fault cannot be mistaken for its absence.
    let task = format!("+refs/heads/{}*:refs/fetched/task*", from.branch);
    let options = ["fetch", "--quiet", "--keep", "--no-tags", "--no-recurse-submodules", &depth];
    let source = ["--no-write-fetch-head", "--no-prune", "--", from.url.as_str(), &base, &task];
    git.as_owner(store, options.into_iter().chain(source)).output().await?;

    let read = |name| fs::read(store.join("refs/fetched").join(name));
    let task = read("task").ok().map(|id| ObjectId::parse(&id)).transpose()?;
    Ok((ObjectId::parse(&read("base")?)?, task))
}
