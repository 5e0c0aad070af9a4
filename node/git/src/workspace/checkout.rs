//! Fetches one repository, and gives the run a Git directory of its own to use as it likes.
//! The node never runs Git on that directory.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use fleet_confine::os;
use serde::{Deserialize, Serialize};

use super::{
    fetch::{Tips, fetch},
    object_cache::bytes_in,
    run_dir::{MOUNTS_PART, PRIMARY_PART, RunDir, STORES_PART},
    tree,
};
use crate::{
    Conventions, Entry, Error, Notes, Repository, Result, Root,
    history::History,
    listing::GitPath,
    names::EnvPath,
    program::{ConfigEntry, Git, ObjectFormat, ObjectId, make_git_dir},
};

/// The directory of the primary checkout that holds a link to each mount.
pub const MOUNTS_DIR: &str = ".mounts";
const ONE_FOR_EACH_PROCESSOR: &str = "0";
/// A `.gitattributes` this large is not read.
const MAX_ATTRIBUTES_BYTES: u64 = 1024 * 1024;

/// One repository's files and history, fetched for one run.
#[derive(Deserialize, Serialize)]
pub struct Checkout {
    pub repository: Repository,
    pub(crate) conventions: Conventions,
    /// The files that the run works on.
    pub root: PathBuf,
    /// The node's own Git directory, with the fetched objects. A confined run can only read those.
    pub store: PathBuf,
    /// The tip of the base branch.
    pub base: ObjectId,
    /// What the work will be committed on: the task branch if the forge has it, else the base.
    pub parent: ObjectId,
    /// Where this attempt's work is kept until it has reached its branch.
    pub kept: Entry,
    /// The commit that the files began as: the parent, with any restored work on top.
    pub(crate) start: ObjectId,
    /// The paths at which the files began with an earlier attempt's work.
    pub(crate) restored: Vec<GitPath>,
    /// That work holds a merge, so the run's own branch begins at `start`.
    pub(crate) has_restored_merge: bool,
    /// The size of the fetched objects.
    pub fetched_bytes: u64,
    pub(crate) notes: Notes,
    /// The store's `shallow` file, which lists the commits whose parents were not fetched.
    shallow: Vec<u8>,
    pub(super) has_task_branch: bool,
}

impl Checkout {
    /// Fetches `repository` into `dir`, and checks it out with any work that is kept for `task`.
    pub async fn provision(
        git: &Git,
        workspaces: &Root,
        dir: &RunDir,
        task: &str,
        repository: Repository,
        conventions: Conventions,
    ) -> Result<Self> {
        let part = match &repository.mount_dir {
            Some(name) => format!("{MOUNTS_PART}/{name}"),
            None => PRIMARY_PART.to_owned(),
        };
        let root = dir.fresh(&part)?;
        let store = dir.fresh(&format!("{STORES_PART}/{part}"))?;

        let (tips, tags) = fetch(git, &workspaces.objects, &store, &repository).await?;
        let mut notes = Notes::default();
        let kept = workspaces.kept.claim(task, &repository, &mut notes).await?;
        let Tips { base, task, are_related } = tips;
        let parent = task.as_ref().unwrap_or(&base);
        let mut checkout = Self {
            shallow: fs::read(store.join("shallow")).unwrap_or_default(),
            has_task_branch: task.is_some(),
            parent: parent.clone(),
            start: parent.clone(),
            restored: Vec::new(),
            has_restored_merge: false,
            fetched_bytes: bytes_in(&store.join("objects/pack")),
            notes,
            repository,
            conventions,
            root,
            store: store.clone(),
            base,
            kept,
        };

        if checkout.repository.writable {
            checkout.restore(History { git, git_dir: &store }).await?;
        }
        checkout.write_files(git).await?;
        checkout.note_what_is_missing();
        if !are_related {
            checkout.notes.0.push(
                "the fetched history has no commit that the branch and its base share".into(),
            );
        }
        checkout.give_the_run_a_git_dir(&tags).map_err(Error::NoGitDirectory)?;
        Ok(checkout)
    }

    /// The node's own index. It remembers the files as they were checked out, so that publishing
    /// reads only those that changed.
    pub fn index(&self) -> PathBuf {
        self.store.join("index")
    }

    /// When the file that Git calls `path` last changed, if it is there.
    pub fn changed_at(&self, path: &[u8]) -> Option<SystemTime> {
        os::changed_at(&self.root.join(os::path_from_git(path)))
    }

    /// What the model and the owner should know, each starting with the repository's name.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        self.notes.0.iter().map(|note| format!("{}: {note}", self.repository.id))
    }

    /// Whether the repository has older commits than were fetched.
    pub fn is_shallow(&self) -> bool {
        !self.shallow.is_empty()
    }

    /// Makes a Git directory at `path` that can see the fetched history. `more` gives the name and
    /// content of any other files that it is to have.
    pub fn borrow_history(&self, path: &Path, more: &[(&str, &[u8])]) -> std::io::Result<()> {
        let objects = self.store.join("objects");
        let history = [
            ("objects/info/alternates", objects.as_os_str().as_encoded_bytes()),
            ("shallow", &self.shallow),
        ];
        make_git_dir(path, ObjectFormat::of(self.base.as_str()), &[&history, more].concat())
    }

    /// Whether `path` is an env file or a mount, which the node put there, in any letter case.
    pub(crate) fn is_nodes_path(&self, path: &[u8]) -> bool {
        let is_it = |file: &EnvPath| file.as_bytes().eq_ignore_ascii_case(path);
        self.is_a_mount(&path.to_ascii_lowercase()) || self.repository.env_files.iter().any(is_it)
    }

    pub(crate) fn is_env_file(&self, path: &[u8]) -> bool {
        self.repository.env_files.iter().any(|file| file.as_bytes() == path)
    }

    pub(crate) fn is_a_mount(&self, path: &[u8]) -> bool {
        path.split(|byte| *byte == b'/').next() == Some(MOUNTS_DIR.as_bytes())
    }

    /// Links each mount at `.mounts/<name>`. The files stay outside, with rights of their own.
    pub fn link_mounts(&self, mounts: &[Checkout]) -> Result<()> {
        if mounts.is_empty() {
            return Ok(());
        }

        // The repository may have something of its own there, such as a link to elsewhere.
        let links = self.root.join(MOUNTS_DIR);
        tree::remove(&links)?;
        fs::create_dir(&links)?;

        for mount in mounts {
            os::link_dir(&mount.root, &self.link_to(mount))?;
        }
        Ok(())
    }

    /// Whether the files hold an earlier attempt's work, from the task branch or from kept work.
    pub fn has_earlier_work(&self) -> bool {
        self.has_task_branch || !self.restored.is_empty()
    }

    /// Where this checkout links to `mount`.
    pub fn link_to(&self, mount: &Checkout) -> PathBuf {
        self.root.join(MOUNTS_DIR).join(mount.root.file_name().unwrap_or_default())
    }

    async fn write_files(&self, git: &Git) -> Result<()> {
        git.sealed(&self.store, ["read-tree", "--reset", "-u", self.start.as_str()])
            .work_tree(&self.root, &self.index())
            .hidden_settings(&[ConfigEntry::new("checkout.workers", ONE_FOR_EACH_PROCESSOR)])
            .output()
            .await?;
        Ok(())
    }

    fn note_what_is_missing(&mut self) {
        if regular_file_size(&self.root.join(".gitmodules")).is_some() {
            self.notes.0.push("submodules are not checked out; their pins are kept".into());
        }
        if self.uses_lfs() {
            self.notes.0.push(
                "Git LFS files are pointers here, and changes to them cannot be pushed".into(),
            );
        }
    }

    fn uses_lfs(&self) -> bool {
        let attributes = self.root.join(".gitattributes");
        regular_file_size(&attributes).is_some_and(|bytes| bytes < MAX_ATTRIBUTES_BYTES)
            && fs::read(&attributes)
                .is_ok_and(|rules| String::from_utf8_lossy(&rules).contains("filter=lfs"))
    }
}

/// `None` unless `path` is a regular file itself. A link is not followed.
fn regular_file_size(path: &Path) -> Option<u64> {
    path.symlink_metadata().ok().filter(fs::Metadata::is_file).map(|metadata| metadata.len())
}
