//! The directory that holds all runs' files, and each run's part of it.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use fleet_confine::os;
use uuid::Uuid;

use super::{
    kept::{FOLDER, KeptWork},
    object_cache::ObjectCache,
    reserve::Reserve,
    tree,
};
use crate::{Error, Expiry, Result};

/// A run's directory has a short name, because every path in its checkouts starts with it.
const RUN_NAME_LENGTH: usize = 12;

const LOCAL_NAME_LENGTH: usize = 6;

/// The workspace root, and the part of it that this process has locked for its runs.
pub struct Root {
    runs: PathBuf,
    pub kept: KeptWork,
    /// It holds nothing until it is given a size.
    pub objects: ObjectCache,
    _lock: fs::File,
}

impl Root {
    /// Takes the lock, and removes what a crash left behind, env files included.
    pub fn open(path: &Path, expiry: Expiry) -> Result<Self> {
        Self::lock_and_clear(path, expiry)
            .map_err(|cause| Error::UnusableRoot { path: path.to_owned(), cause })
    }

    /// Like [`open`](Self::open), for the `run` and `exec` commands. Any number of those may share
    /// the root with one node.
    pub fn share(path: &Path, expiry: Expiry) -> Result<Self> {
        Self::lock_a_part(path, expiry)
            .map_err(|cause| Error::UnusableRoot { path: path.to_owned(), cause })
    }

    /// Whether `path` is among the files of a run, the kept work or the cached objects.
    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.runs) || self.kept.holds(path) || self.objects.holds(path)
    }

    /// Names a directory for one run. It is made when its first part is.
    pub fn new_run_dir(&self) -> RunDir {
        RunDir(self.runs.join(random_name(RUN_NAME_LENGTH)))
    }

    fn lock_and_clear(path: &Path, expiry: Expiry) -> io::Result<Self> {
        let path = create(path)?;
        let lock = fs::File::create(path.join("fleet-node.lock"))?;
        lock.try_lock().map_err(|_| io::Error::other("another node is using it"))?;

        let runs = path.join("fleet-node-runs");
        tree::remove(&runs)?;
        Self::with(&path, runs, lock, expiry)
    }

    /// Each process has its own directory, and holds the lock file of the same name. A free lock
    /// means that its process has ended, so that directory can be removed.
    fn lock_a_part(path: &Path, expiry: Expiry) -> io::Result<Self> {
        let path = create(path)?;
        let parts = path.join("fleet-node-local");
        os::create_private_dir(&parts)?;

        // This keeps another process from finding a new lock free, just before it is taken.
        let turn = fs::File::create(path.join("fleet-node-local.lock"))?;
        turn.lock()?;
        for entry in fs::read_dir(&parts)?.flatten() {
            // What cannot be removed now is left for the next time.
            let _ = remove_if_abandoned(&entry.path());
        }

        let runs = parts.join(random_name(LOCAL_NAME_LENGTH));
        let lock = fs::File::create_new(runs.with_extension("lock"))?;
        lock.lock()?;
        Self::with(&path, runs, lock, expiry)
    }

    fn with(root: &Path, runs: PathBuf, lock: fs::File, expiry: Expiry) -> io::Result<Self> {
        let kept = root.join(FOLDER);
        os::create_private_dir(&runs)?;
        os::create_private_dir(&kept)?;
        let kept = KeptWork::new(kept, expiry);
        let objects = ObjectCache::below(root, kept.max_age());
        Ok(Self { runs, kept, objects, _lock: lock })
    }
}

/// Makes the root if need be, and returns its real path.
fn create(path: &Path) -> io::Result<PathBuf> {
    if !path.is_absolute() || path.parent().is_none() {
        return Err(io::Error::other("it must be absolute, and not /"));
    }
    os::create_private_dir(path)?;
    dunce::canonicalize(path)
}

fn remove_if_abandoned(lock: &Path) -> io::Result<()> {
    if lock.extension().is_none_or(|extension| extension != "lock") {
        return Ok(());
    }
    fs::File::open(lock)?.try_lock()?;
    tree::remove(&lock.with_extension(""))?;
    fs::remove_file(lock)
}

fn random_name(length: usize) -> String {
    Uuid::new_v4().simple().to_string()[..length].to_owned()
}

/// Everything that belongs to one run. A confined run can write inside some of its parts, but
/// cannot rename or replace any of them.
pub struct RunDir(PathBuf);

impl RunDir {
    /// Makes the directory `part` anew, whatever an unconfined run may have put in its place.
    /// `part` is a relative path with `/` between its names, on every system.
    pub fn fresh(&self, part: &str) -> Result<PathBuf> {
        let mut path = self.0.clone();
        path.extend(part.split('/'));

        tree::remove(&path)
            .and_then(|()| os::create_private_dir(&path))
            .map_err(|cause| Error::NoRunDirectory { part: part.to_owned(), cause })?;
        Ok(path)
    }

    /// A new directory with a random name, which not even an unconfined run could have prepared for.
    pub fn unguessable(&self) -> Result<PathBuf> {
        self.fresh(&Uuid::new_v4().simple().to_string())
    }

    pub fn reserve(&self) -> Reserve {
        Reserve::on(&self.0)
    }

    /// Removes one part, if it is there.
    pub async fn remove_part(&self, part: &str) -> io::Result<()> {
        tree::remove_async(&self.0.join(part)).await
    }

    /// Removes all of the run's files.
    pub async fn remove(&self) -> io::Result<()> {
        tree::remove_async(&self.0).await
    }
}
