//! The work of one attempt on one checkout: a directory with a Git bundle, a record and a lock.

use std::{
    fs,
    io::{self, ErrorKind, Read},
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    record::{self, KeptMerge, Record, Terms},
    released,
};
use crate::{
    Error, Git, ObjectId, Result,
    change::Change,
    history::{BRANCH, History},
    listed,
    program::{ObjectFormat, make_git_dir},
    workspace::tree,
};

pub(super) const LOCK: &str = "lock";
/// A Git pack with the commit of a `run` that is held.
pub(super) const WAITING_COMMIT: &str = "commit.pack";
const ID_DIGITS: usize = 8;

#[derive(Deserialize, Serialize)]
pub struct Entry {
    dir: PathBuf,
    terms: Terms,
    /// The work that it had when it was locked.
    found: Option<PathBuf>,
    #[serde(skip)]
    lock: Option<fs::File>,
}

impl Entry {
    pub(super) fn at(dir: PathBuf, terms: Terms) -> Self {
        Self { dir, terms, found: None, lock: None }
    }

    /// A new entry, already locked. `None` if there is one at `dir`.
    pub(super) fn create(dir: PathBuf, terms: Terms) -> Result<Option<Self>> {
        match fs::create_dir(&dir) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => return Ok(None),
            made => made?,
        }
        let mut entry = Self::at(dir, terms);
        let lock = fs::File::create(entry.dir.join(LOCK))
            .inspect_err(|_| _ = fs::remove_dir(&entry.dir))?;
        entry.lock.insert(lock).lock()?;
        Record { terms, ..Record::default() }.write(&entry.dir)?;
        Ok(Some(entry))
    }

    /// Another handle on it, without the lock.
    pub fn handle(&self) -> Self {
        Self::at(self.dir.clone(), self.terms)
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// What the owner names it by.
    pub fn id(&self) -> String {
        let name = self.dir.file_name().unwrap_or_default().to_string_lossy();
        let held = self.record().ok().and_then(|record| record.held);
        held.map_or_else(|| name.chars().take(ID_DIGITS).collect(), |hold| hold.id)
    }

    pub fn record(&self) -> Result<Record> {
        Record::read(&self.dir)
            .map_err(|cause| Error::UnreadableRecord { dir: self.dir.clone(), cause })
    }

    pub fn update(&self, change: impl FnOnce(&mut Record)) -> Result<()> {
        let mut record = self.record()?;
        change(&mut record);
        Ok(record.write(&self.dir)?)
    }

    /// The file that holds the work. If the record is damaged, it is known by its name.
    pub fn work(&self) -> Option<PathBuf> {
        if let Ok(record) = self.record() {
            return Some(self.dir.join(record.work?));
        }
        let mut files = fs::read_dir(&self.dir).ok()?.flatten().map(|file| file.path());
        files.find(|path| path.extension().is_some_and(|it| it == "bundle" || it == "patch"))
    }

    pub fn modified(&self) -> SystemTime {
        let file = self.work().unwrap_or_else(|| self.dir.join(record::FILE));
        file.metadata().and_then(|file| file.modified()).unwrap_or_else(|_| SystemTime::now())
    }

    /// Keeps every other process from changing the work, until this is dropped.
    pub fn lock(&mut self) -> Result<()> {
        let lock = fs::File::open(self.dir.join(LOCK))?;
        lock.try_lock().map_err(|_| Error::KeptWorkInUse)?;
        (self.lock, self.found) = (Some(lock), self.work());
        Ok(())
    }

    /// For the entry of a run that was killed. It stays unclaimed if another attempt has had it since.
    pub fn claim_again(&mut self) {
        let as_it_was = self.found.clone();
        if self.lock().is_ok() && self.found != as_it_was {
            self.lock = None;
        }
    }

    pub(crate) fn is_claimed(&self) -> bool {
        self.lock.is_some()
    }

    pub(crate) fn waiting_commit(&self) -> PathBuf {
        self.dir.join(WAITING_COMMIT)
    }

    /// Makes `changes` the work, with no hold on it. Git has written the whole bundle before the
    /// record names it, and only then does the old one go.
    pub(crate) async fn replace(
        &self,
        history: History<'_>,
        changes: &[Change],
        merged: Option<KeptMerge>,
    ) -> Result<()> {
        let mut work = None;
        if !changes.is_empty() {
            let name = format!("{}.bundle", history.commit_alone(changes).await?);
            let path = self.dir.join(&name);
            if self.work().as_ref() != Some(&path) || !path.exists() {
                // A Git that was killed leaves this behind.
                tree::remove(&path.with_added_extension("lock"))?;
                history
                    .call(["bundle", "create", &path.to_string_lossy(), BRANCH])
                    .output()
                    .await?;
            }
            work = Some(name);
        }
        let files = listed(changes.iter().map(Change::name));
        let record =
            Record { terms: self.terms, work, files, merged, held: None, ..self.record()? };
        self.switch_to(record)
    }

    /// For work that has reached its branch. The forge's refusals stay, for the task's next attempts.
    pub fn clear(&self) -> Result<()> {
        let Record { terms, refused, refuses_workflows, .. } = self.record()?;
        self.switch_to(Record { terms, refused, refuses_workflows, ..Record::default() })
    }

    fn switch_to(&self, record: Record) -> Result<()> {
        let wanted = [LOCK, record::FILE, record.work.as_deref().unwrap_or(LOCK)]
            .map(|it| self.dir.join(it));
        record.write(&self.dir)?;
        let files = fs::read_dir(&self.dir)?.flatten().map(|file| file.path());
        Ok(files.filter(|path| !wanted.contains(path)).try_for_each(|path| tree::remove(&path))?)
    }

    /// Keeps `changes` as an entry of their own, which no attempt restores. Returns its id, unless
    /// there are no changes or they are just this entry's work.
    pub(crate) async fn shelve(
        &self,
        history: History<'_>,
        changes: &[Change],
    ) -> Result<Option<String>> {
        let bundle = self.dir.join(format!("{}.bundle", history.commit_alone(changes).await?));
        if self.work() == Some(bundle) {
            Ok(None)
        } else {
            self.shelve_part(history, changes).await
        }
    }

    /// The same for changes that are about to be taken out of this entry.
    pub(crate) async fn shelve_part(
        &self,
        history: History<'_>,
        changes: &[Change],
    ) -> Result<Option<String>> {
        if changes.is_empty() {
            return Ok(None);
        }
        let shelf = self.shelf_for(&String::from_iter(changes.iter().map(Change::fingerprint)))?;
        shelf.replace(history, changes, None).await?;
        Ok(Some(shelf.id()))
    }

    /// Moves the work to an entry of its own, without reading it. Returns that one's id.
    pub(super) fn shelve_unread(&self) -> Result<String> {
        let Record { work, files, .. } = self.record()?;
        let shelf = self.shelf_for(&Uuid::new_v4().to_string())?;
        work.iter().try_for_each(|name| fs::rename(self.dir.join(name), shelf.dir.join(name)))?;
        shelf.update(|record| (record.work, record.files) = (work, files))?;
        self.clear().map(|()| shelf.id())
    }

    /// The same `content` always gets the same entry, so no attempt shelves it twice.
    fn shelf_for(&self, content: &str) -> Result<Self> {
        let key = [self.dir.as_os_str().as_encoded_bytes(), content.as_bytes()].concat();
        let dir = self.dir.with_file_name(Uuid::new_v5(&Uuid::NAMESPACE_URL, &key).to_string());
        Ok(Self::create(dir.clone(), self.terms)?.unwrap_or_else(|| Self::at(dir, self.terms)))
    }

    /// Adds the work's objects to `history`, which has the commit `parent`.
    pub(crate) async fn changes(
        &self,
        history: History<'_>,
        parent: &ObjectId,
    ) -> Result<Vec<Change>> {
        match self.work() {
            None => Ok(Vec::new()),
            Some(path) if path.ends_with(released::PATCH) => {
                released::changes(&path, history, parent).await
            }
            Some(path) => {
                let commit = unbundle(&path, history).await?;
                history.changes(&format!("{commit}^"), commit.as_str()).await
            }
        }
    }

    /// The work as a patch, for `git apply`.
    pub async fn patch(&self, git: &Git) -> Result<fs::File> {
        let path = self.work().ok_or(io::Error::from(ErrorKind::NotFound))?;
        let mut work = fs::File::open(&path)?;
        if path.ends_with(released::PATCH) {
            return Ok(work);
        }
        let mut heading = Vec::new();
        work.by_ref().take(64).read_to_end(&mut heading)?;

        let scratch = tempfile::tempdir()?;
        let (git_dir, patch) = (scratch.path().join("git"), scratch.path().join("patch"));
        make_git_dir(&git_dir, ObjectFormat::named_in(&String::from_utf8_lossy(&heading)), &[])?;
        let history = History { git, git_dir: &git_dir };
        let commit = unbundle(&path, history).await?;
        let diff = [
            "diff-tree",
            "--no-commit-id",
            "--binary",
            "--ignore-submodules=none",
            commit.as_str(),
        ];
        history.call(diff).output_to(&patch).await?;
        Ok(fs::File::open(patch)?)
    }

    /// Removes it, and with it any approval of the owner's. It must be locked.
    pub fn remove(&mut self) -> Result<()> {
        // Without a record, nobody claims it once the lock is free.
        tree::remove(&self.dir.join(record::FILE))?;
        self.lock = None;
        Ok(tree::remove(&self.dir)?)
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let remembers = || self.record().is_ok_and(|record| record.has_refusals());
        if self.is_claimed() && self.work().is_none() && !remembers() {
            // One that stays is used again, or expires.
            let _ = self.remove();
        }
    }
}

/// Git prints the bundle's one ref as `ID NAME`.
async fn unbundle(path: &Path, history: History<'_>) -> Result<ObjectId> {
    let printed = history.call(["bundle", "unbundle", &path.to_string_lossy()]).output().await?;
    ObjectId::parse(printed.split(|byte| *byte == b' ').next().unwrap_or_default())
}
