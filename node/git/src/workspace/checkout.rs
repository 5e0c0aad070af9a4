//! Fetches one repository, and gives the run a Git directory of its own to use as it likes.
//! The node never runs Git on that directory.

use std::{
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use fleet_confine::os;

use super::{
    fetch::{Tips, fetch},
    object_cache::{ObjectCache, bytes_in},
    root::RunDir,
    tree,
};
use crate::{
    Conventions, Error, Repository, Result,
    program::{Git, ObjectId, make_git_dir},
};

/// The directory of the primary checkout that holds a link to each mount.
pub const MOUNTS_DIR: &str = ".mounts";
/// A `.gitattributes` this large is not read.
const MAX_ATTRIBUTES_BYTES: u64 = 1024 * 1024;

/// One repository's files and history, fetched for one run.
pub struct Checkout {
    pub repository: Repository,
    pub(crate) conventions: &'static Conventions,
    /// The files that the run works on.
    pub root: PathBuf,
    /// The node's own Git directory, with the fetched objects. A confined run can only read those.
    pub store: PathBuf,
    /// The tip of the base branch.
    pub base: ObjectId,
    /// What the work will be committed on: the task branch if the forge has it, else the base.
    pub parent: ObjectId,
    /// Where work on this task and repository is kept between attempts. The file may not exist.
    pub kept_patch: PathBuf,
    /// Whether the files began with that patch applied.
    pub is_restored: bool,
    /// If that patch holds a merge: the commit, made for the run alone, that its branch starts at.
    pub(super) restored_merge: Option<ObjectId>,
    /// The size of the fetched objects.
    pub fetched_bytes: u64,
    pub(super) notes: Vec<String>,
    /// The store's `shallow` file, which lists the commits whose parents were not fetched.
    shallow: Vec<u8>,
    pub(super) has_task_branch: bool,
}

impl Checkout {
    /// Fetches `repository` into `dir`, checks it out, and applies `kept_patch` if there is one.
    pub async fn provision(
        git: &Git,
        cache: &ObjectCache,
        dir: &RunDir,
        repository: Repository,
        kept_patch: PathBuf,
        conventions: &'static Conventions,
    ) -> Result<Self> {
        let part = match &repository.mount_dir {
            Some(name) => format!("mounts/{name}"),
            None => "work".to_owned(),
        };
        let root = dir.fresh(&part)?;
        let store = dir.fresh(&format!("stores/{part}"))?;

        let (Tips { base, task, are_related }, tags) =
            fetch(git, cache, &store, &repository).await?;
        let mut checkout = Self {
            shallow: fs::read(store.join("shallow")).unwrap_or_default(),
            has_task_branch: task.is_some(),
            parent: task.unwrap_or_else(|| base.clone()),
            is_restored: false,
            restored_merge: None,
            fetched_bytes: bytes_in(&store.join("objects/pack")),
            notes: Vec::new(),
            repository,
            conventions,
            root,
            store,
            base,
            kept_patch,
        };

        let restored = checkout.restore_kept_work(git).await?;
        checkout.write_files(git, restored.as_ref().unwrap_or(&checkout.parent)).await?;
        checkout.note_what_is_missing();
        if !are_related {
            checkout.notes.push(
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
        self.notes.iter().map(|note| format!("{}: {note}", self.repository.id))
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
        make_git_dir(path, &[&history, more].concat())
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
        self.has_task_branch || self.is_restored
    }

    /// Where this checkout links to `mount`.
    pub fn link_to(&self, mount: &Checkout) -> PathBuf {
        self.root.join(MOUNTS_DIR).join(mount.root.file_name().unwrap_or_default())
    }

    async fn write_files(&self, git: &Git, tree: &ObjectId) -> Result<()> {
        git.sealed(&self.store, ["read-tree", "--reset", "-u", tree.as_str()])
            .work_tree(&self.root, &self.index())
            .output()
            .await?;
        Ok(())
    }

    fn note_what_is_missing(&mut self) {
        if regular_file_size(&self.root.join(".gitmodules")).is_some() {
            self.notes.push("submodules are not checked out; their pins are kept".into());
        }
        if self.uses_lfs() {
            self.notes.push(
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
