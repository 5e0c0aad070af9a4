//! Work that was not pushed, kept as a patch for the task's next attempt. A patch is plain data:
//! unlike a reused worktree, it carries no Git config, ignored file or permission forward.

use std::{
    cmp::Reverse,
    fs,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use uuid::Uuid;

use super::{ledger, patch};
use crate::Repository;

pub(super) const FOLDER: &str = "fleet-node-kept";
const DEFAULT_MAX_AGE_DAYS: u32 = 14;
const DAY: Duration = Duration::from_hours(24);

/// When kept work is removed.
#[derive(Clone, Copy, Default)]
pub struct Expiry {
    /// 14 unless it is given.
    pub max_age_days: Option<u32>,
    /// Beyond this many, the oldest go.
    pub max_count: Option<usize>,
}

/// The directory of kept patches.
pub struct KeptWork {
    dir: PathBuf,
    expiry: Expiry,
}

pub struct Patch {
    pub path: PathBuf,
    pub modified: SystemTime,
}

impl Patch {
    /// What the owner names it by, unless it is held.
    pub fn id(&self) -> String {
        patch::id_of(&self.path)
    }

    /// Removes it, and with it any approval of the owner's.
    pub fn remove(&self) -> std::io::Result<()> {
        let _ = fs::remove_file(ledger::beside(&self.path));
        let _ = fs::remove_file(patch::PatchFile::originals_of(&self.path));
        let _ = fs::remove_file(patch::PatchFile::commit_of(&self.path));
        fs::remove_file(&self.path)
    }
}

impl KeptWork {
    /// Takes over `dir`, and removes the patches that have expired.
    pub fn new(dir: PathBuf, expiry: Expiry) -> Self {
        let kept = Self { dir, expiry };
        kept.expire();
        kept
    }

    /// The kept work below the workspace `root`, as it is.
    pub fn below(root: &Path) -> Self {
        Self { dir: root.join(FOLDER), expiry: Expiry::default() }
    }

    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.dir)
    }

    /// Where the work of `task` on `repository` is kept. Another task, repository or branch gets
    /// another path, so work can never be restored into a job that it was not done for.
    pub fn patch_for(&self, task: &str, repository: &Repository) -> PathBuf {
        // A local task is known by `--branch` or by its prompt. A made-up branch name can change.
        let branch = if repository.url.local_commit().is_some() { "" } else { &repository.branch };
        let key = [task, &repository.id, repository.url.as_str(), branch].join("\n");
        self.dir.join(format!("{}.patch", Uuid::new_v5(&Uuid::NAMESPACE_URL, key.as_bytes())))
    }

    pub fn max_age(&self) -> Duration {
        DAY * self.expiry.max_age_days.unwrap_or(DEFAULT_MAX_AGE_DAYS)
    }

    /// Removes the patches that are too old or too many. One that cannot be removed now is left
    /// for the next call.
    pub fn expire(&self) {
        let max_age = self.max_age();
        for (newer_patches, patch) in self.newest_first().iter().enumerate() {
            let is_surplus = self.expiry.max_count.is_some_and(|most| newer_patches >= most);
            let is_old = patch.modified.elapsed().is_ok_and(|age| age > max_age);
            if is_surplus || is_old {
                let _ = patch.remove();
            }
        }
        // A ledger outlives a patch that was pushed, since the task may have further attempts.
        for ledger in self.files().iter().filter(|file| is_beside_a_patch(&file.path)) {
            let is_old = ledger.modified.elapsed().is_ok_and(|age| age > max_age);
            if is_old && !ledger.path.with_extension("patch").exists() {
                let _ = ledger.remove();
            }
        }
    }

    pub fn newest_first(&self) -> Vec<Patch> {
        let mut patches = self.files();
        patches.retain(|file| !is_beside_a_patch(&file.path));
        patches.sort_by_key(|patch| Reverse(patch.modified));
        patches
    }

    fn files(&self) -> Vec<Patch> {
        let Ok(entries) = fs::read_dir(&self.dir) else { return Vec::new() };
        let mut patches = Vec::new();
        for entry in entries.flatten() {
            if let Ok(modified) = entry.metadata().and_then(|metadata| metadata.modified()) {
                patches.push(Patch { path: entry.path(), modified });
            }
        }
        patches
    }
}

fn is_beside_a_patch(path: &Path) -> bool {
    path.extension().is_some_and(|it| {
        [ledger::EXTENSION, patch::ORIGINALS, patch::COMMIT].iter().any(|other| it == *other)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_old_and_the_surplus_go() {
        let dir = tempfile::tempdir().unwrap();
        for days in [0, 1, 20] {
            let file = fs::File::create(dir.path().join(days.to_string())).unwrap();
            file.set_modified(SystemTime::now() - DAY * days).unwrap();
        }
        let left_with = |max_count| {
            KeptWork::new(dir.path().into(), Expiry { max_count, ..Expiry::default() });
            ["0", "1", "20"].map(|name| dir.path().join(name).exists())
        };
        assert_eq!(left_with(None), [true, true, false]);
        assert_eq!(left_with(Some(1)), [true, false, false]);
    }
}
