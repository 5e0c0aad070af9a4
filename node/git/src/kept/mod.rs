//! Work that was not pushed, kept as a commit for the task's next attempt. Unlike a reused worktree,
//! a commit carries no Git config, ignored file or permission forward.

mod entry;
mod record;
mod released;
mod restore;

use std::{
    cmp::Reverse,
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use uuid::Uuid;

use crate::{Error, Notes, Repository, Result};

pub use entry::Entry;
use record::Terms;
pub(crate) use record::read_json;
pub use record::{Hold, Keeper, KeptMerge, Record};

pub(crate) const FOLDER: &str = "fleet-node-kept";
const DEFAULT_MAX_AGE_DAYS: u32 = 14;
const DAY: Duration = Duration::from_hours(24);
/// How many entries one task can have for one checkout.
const MAX_ATTEMPTS: u8 = 64;
/// How long a node waits for an attempt that has lost its lease to finish saving.
const HANDOVER: Duration = Duration::from_secs(30);
const HANDOVER_POLL: Duration = Duration::from_millis(50);

/// When kept work is removed.
#[derive(Clone, Copy, Default)]
pub struct Expiry {
    /// 14 unless it is given.
    pub max_age_days: Option<u32>,
    /// Beyond this many, the oldest go.
    pub max_count: Option<usize>,
}

/// The directory of kept work, as one command sees it.
pub struct KeptWork {
    dir: PathBuf,
    terms: Terms,
    max_count: Option<usize>,
}

impl KeptWork {
    /// The kept work below the workspace `root`, with what earlier releases kept brought up to date.
    pub fn below(root: &Path, keeper: Keeper, expiry: Expiry) -> Self {
        let dir = root.join(FOLDER);
        released::migrate(&dir);
        let max_age_days = expiry.max_age_days.unwrap_or(DEFAULT_MAX_AGE_DAYS);
        Self { dir, terms: Terms { keeper, max_age_days }, max_count: expiry.max_count }
    }

    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.dir)
    }

    pub fn max_age(&self) -> Duration {
        DAY * self.terms.max_age_days
    }

    /// The entries that have work, the newest first.
    pub fn list(&self) -> Vec<Entry> {
        let mut entries = self.entries();
        entries.retain(|entry| entry.work().is_some());
        entries
    }

    /// Removes what this command has kept, if it is too much, or too old by both today's limit and
    /// the one that it was kept under. What cannot be removed now is left for the next call.
    pub fn expire(&self) {
        let mut newer = 0;
        for mut entry in self.entries() {
            let Ok(Record { terms, work, .. }) = entry.record() else { continue };
            if terms.keeper == self.terms.keeper {
                let max_age = self.max_age().max(DAY * terms.max_age_days);
                let is_old = entry.modified().elapsed().is_ok_and(|age| age > max_age);
                newer += usize::from(work.is_some());
                let is_surplus = work.is_some() && self.max_count.is_some_and(|most| newer > most);
                if (is_old || is_surplus) && entry.lock().is_ok() {
                    let _ = entry.remove();
                }
            }
        }
    }

    /// An entry for one attempt at `task`: the newest that no other attempt is using, or a new one.
    /// Another task, repository or branch gets another, so work can never be restored into a job that
    /// it was not done for.
    pub(crate) async fn claim(
        &self,
        task: &str,
        repository: &Repository,
        notes: &mut Notes,
    ) -> Result<Entry> {
        // A local task is known by `--branch` or by its prompt. A made-up branch name can change.
        let branch = if repository.url.local_commit().is_some() { "" } else { &repository.branch };
        let key = [task, &repository.id, repository.url.as_str(), branch].join("\n");
        let places = places_for(&self.dir, Uuid::new_v5(&Uuid::NAMESPACE_URL, key.as_bytes()));

        let existing = places.iter().filter(|dir| dir.exists());
        let mut entries: Vec<_> = existing.map(|dir| Entry::at(dir.clone(), self.terms)).collect();
        let damaged = entries.extract_if(.., |entry| entry.record().is_err());
        let damaged = damaged.filter(|entry| entry.work().is_some()).map(|entry| entry.id());
        notes.name(
            "kept work is not restored, since its record cannot be read; see `fleet-node kept`",
            damaged,
        );
        entries.sort_by_cached_key(|entry| Reverse((entry.work().is_some(), entry.modified())));

        let started = Instant::now();
        for mut entry in entries {
            let may_wait = || self.terms.keeper == Keeper::Node && started.elapsed() < HANDOVER;
            while matches!(entry.lock(), Err(Error::KeptWorkInUse)) && may_wait() {
                tokio::time::sleep(HANDOVER_POLL).await;
            }
            if entry.is_claimed() && entry.record().is_ok() {
                return Ok(entry);
            }
        }
        let mut new = places.into_iter().map(|dir| Entry::create(dir, self.terms).transpose());
        new.find_map(|made| made).unwrap_or(Err(Error::TooManyAttempts))
    }

    fn entries(&self) -> Vec<Entry> {
        let dirs =
            fs::read_dir(&self.dir).into_iter().flatten().flatten().map(|entry| entry.path());
        let dirs = dirs.filter(|dir| dir.is_dir() && dir.extension().is_none());
        let mut entries: Vec<_> = dirs.map(|dir| Entry::at(dir, self.terms)).collect();
        entries.sort_by_cached_key(|entry| Reverse(entry.modified()));
        entries
    }
}

/// Where the entries of one task can be.
fn places_for(dir: &Path, task: Uuid) -> Vec<PathBuf> {
    let further = (1..MAX_ATTEMPTS).map(|number| Uuid::new_v5(&task, &[number]));
    [task].into_iter().chain(further).map(|name| dir.join(name.to_string())).collect()
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn the_old_and_the_surplus_go() {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir(root.path().join(FOLDER)).unwrap();
        for days in [0, 1, 20] {
            let name = format!("{}.patch", Uuid::from_fields(days, 0, 0, &[0; 8]));
            let patch = fs::File::create(root.path().join(FOLDER).join(name)).unwrap();
            patch.set_modified(SystemTime::now() - DAY * days).unwrap();
        }
        let left_by = |keeper, max_count| {
            let kept =
                KeptWork::below(root.path(), keeper, Expiry { max_count, max_age_days: None });
            kept.expire();
            kept.list().iter().map(Entry::id).collect::<Vec<_>>()
        };
        assert_eq!(left_by(Keeper::Run, Some(1)).len(), 3);
        assert_eq!(left_by(Keeper::Node, None), ["00000000", "00000001"]);
        assert_eq!(left_by(Keeper::Node, Some(1)), ["00000000"]);
    }
}
