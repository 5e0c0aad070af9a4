//! The directory that holds all runs' files, and each run's part of it.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use fleet_confine::os;
use uuid::Uuid;

use super::{Abandoned, RunDir, object_cache::ObjectCache, tree};
use crate::{Error, Expiry, Keeper, KeptWork, Result, kept::FOLDER};

/// Holds the runs of the node.
const NODES_RUNS: &str = "fleet-node-runs";
/// Holds a directory of runs for each other process.
const LOCAL_PARTS: &str = "fleet-node-local";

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
    /// Takes the lock, and removes what a crash left behind, unless that holds work to recover.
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

    /// The runs below the root at `path` whose process has died with their work not yet kept.
    pub fn abandoned_runs(path: &Path) -> impl Iterator<Item = Abandoned> {
        let parts = dunce::canonicalize(path).into_iter().flat_map(|path| {
            paths_in(&path.join(LOCAL_PARTS)).into_iter().chain([path.join(NODES_RUNS)])
        });
        parts.flat_map(|part| paths_in(&part)).filter_map(|dir| RunDir(dir).if_abandoned())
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

        let runs = path.join(NODES_RUNS);
        clear(&runs)?;
        Self::with(&path, runs, lock, Keeper::Node, expiry)
    }

    /// Each process has its own directory, and holds the lock file of the same name. A free lock
    /// means that its process has ended, so that directory can be removed.
    fn lock_a_part(path: &Path, expiry: Expiry) -> io::Result<Self> {
        let path = create(path)?;
        let parts = path.join(LOCAL_PARTS);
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
        Self::with(&path, runs, lock, Keeper::Run, expiry)
    }

    fn with(
        root: &Path,
        runs: PathBuf,
        lock: fs::File,
        keeper: Keeper,
        expiry: Expiry,
    ) -> io::Result<Self> {
        os::create_private_dir(&runs)?;
        os::create_private_dir(&root.join(FOLDER))?;
        let kept = KeptWork::below(root, keeper, expiry);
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
    if clear(&lock.with_extension(""))? { fs::remove_file(lock) } else { Ok(()) }
}

/// Removes a directory of runs, and returns whether all of it has gone.
fn clear(runs: &Path) -> io::Result<bool> {
    let (waiting, others): (Vec<_>, Vec<_>) =
        paths_in(runs).into_iter().map(RunDir).partition(RunDir::awaits_recovery);
    if waiting.is_empty() {
        return tree::remove(runs).map(|()| true);
    }
    others.iter().try_for_each(|run| tree::remove(run.path())).map(|()| false)
}

fn paths_in(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn random_name(length: usize) -> String {
    Uuid::new_v4().simple().to_string()[..length].to_owned()
}
