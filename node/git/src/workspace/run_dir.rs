//! One run's part of the workspace root, and what lets its work be recovered after a crash.

use std::{
    fs,
    io::{self, Read, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use fleet_confine::os;
use uuid::Uuid;

use super::{reserve::RESERVE_PART, tree};
use crate::{Error, Result};

pub(super) const PRIMARY_PART: &str = "work";
pub(super) const MOUNTS_PART: &str = "mounts";
pub(super) const STORES_PART: &str = "stores";
const JOURNAL: &str = "journal.json";
/// Holds the directories that the node needs for a moment.
const PASSING_PART: &str = "passing";
/// For how long each command tries again to recover a run's work.
const MAX_JOURNAL_AGE: Duration = Duration::from_hours(14 * 24);

/// Everything that belongs to one run. A confined run can write inside some of its parts, but
/// cannot rename or replace any of them.
pub struct RunDir(pub(super) PathBuf);

/// Says that a run's files hold work which is not kept yet. The process that looks after them has it
/// locked, so a free one has been left by a crash.
pub struct Journal {
    path: Option<PathBuf>,
    _lock: fs::File,
}

/// A run whose process has died, locked for whoever recovers its work.
pub struct Abandoned {
    pub dir: RunDir,
    /// What the run wrote in its journal.
    pub journal: Vec<u8>,
    lock: fs::File,
}

impl RunDir {
    pub fn path(&self) -> &Path {
        &self.0
    }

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
        self.fresh(&format!("{PASSING_PART}/{}", Uuid::new_v4().simple()))
    }

    /// Such a name, with nothing there yet.
    pub(crate) fn unguessable_path(&self) -> PathBuf {
        self.0.join(PASSING_PART).join(Uuid::new_v4().simple().to_string())
    }

    /// If this process dies before it drops the journal, the next command gets `content`.
    pub fn open_journal(&self, content: &[u8]) -> io::Result<Journal> {
        let path = self.0.join(JOURNAL);
        let mut file = os::create_private_file(&path.with_extension("new"))?;
        file.lock()?;
        file.write_all(content)?;
        fs::rename(path.with_extension("new"), &path)?;
        Ok(Journal { path: Some(path), _lock: file })
    }

    /// Removes one part, if it is there.
    pub async fn remove_part(&self, part: &str) -> io::Result<()> {
        tree::remove_async(&self.0.join(part)).await
    }

    /// Removes all of the run's files, unless its journal has been abandoned.
    pub async fn remove(&self) -> io::Result<()> {
        if self.awaits_recovery() { Ok(()) } else { tree::remove_async(&self.0).await }
    }

    /// The same, but that the checkouts and their fetched objects stay.
    pub async fn remove_all_but_the_checkouts(&self) -> io::Result<()> {
        if !self.awaits_recovery() {
            for part in fs::read_dir(&self.0)? {
                let part = part?;
                if [PRIMARY_PART, MOUNTS_PART, STORES_PART]
                    .iter()
                    .all(|kept| part.file_name() != *kept)
                {
                    tree::remove_async(&part.path()).await?;
                }
            }
        }
        Ok(())
    }

    pub(super) fn awaits_recovery(&self) -> bool {
        let written = self.0.join(JOURNAL).symlink_metadata().and_then(|file| file.modified());
        written.is_ok_and(|time| !time.elapsed().is_ok_and(|age| age > MAX_JOURNAL_AGE))
    }

    pub(super) fn if_abandoned(self) -> Option<Abandoned> {
        let mut lock = os::open_without_waiting(&self.0.join(JOURNAL)).ok()?;
        lock.try_lock().ok()?;
        let mut journal = Vec::new();
        lock.read_to_end(&mut journal).ok()?;
        // Whoever had the lock just now may have finished with it.
        self.awaits_recovery().then_some(Abandoned { dir: self, journal, lock })
    }
}

impl Journal {
    /// Leaves the run for the next command to recover, as a crash would.
    pub fn abandon(mut self) {
        self.path = None;
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        // One that stays goes with the run's directory.
        let _ = self.path.as_ref().map(fs::remove_file);
    }
}

impl Abandoned {
    /// Removes what the dead process was holding, and what it was in the middle of.
    pub async fn make_room(&self) -> io::Result<()> {
        self.dir.remove_part(RESERVE_PART).await?;
        self.dir.remove_part(PASSING_PART).await
    }

    /// For a run whose work is kept.
    pub async fn remove(self) -> io::Result<()> {
        drop(Journal { path: Some(self.dir.0.join(JOURNAL)), _lock: self.lock });
        self.dir.remove().await
    }
}
