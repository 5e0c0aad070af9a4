//! Work that was not pushed, kept as a patch for the task's next attempt. A patch is plain data:
//! unlike a reused worktree, it carries no Git config, ignored file or permission forward.

use std::{
    cmp::Reverse,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use uuid::Uuid;

use crate::{config::Retention, job::Repository};

const DEFAULT_MAX_AGE_DAYS: u32 = 14;

pub struct KeptWork {
    dir: PathBuf,
    retention: Retention,
}

impl KeptWork {
    pub fn new(dir: PathBuf, retention: Retention) -> Self {
        let kept = Self { dir, retention };
        kept.expire();
        kept
    }

    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.dir)
    }

    pub fn patch_for(&self, task: &str, repository: &Repository) -> PathBuf {
        let key = [task, &repository.id, repository.url.as_str(), &repository.branch].join("\n");
        self.dir.join(format!("{}.patch", Uuid::new_v5(&Uuid::NAMESPACE_URL, key.as_bytes())))
    }

    /// Best effort: what cannot be removed now is tried again after the next heartbeat.
    pub fn expire(&self) {
        let days = self.retention.max_age_days.unwrap_or(DEFAULT_MAX_AGE_DAYS);
        let max_age = Duration::from_hours(24) * days;
        let entries = fs::read_dir(&self.dir).into_iter().flatten().flatten();
        let mut patches: Vec<_> = entries
            .filter_map(|it| Some((it.metadata().ok()?.modified().ok()?, it.path())))
            .collect();
        patches.sort_by_key(|(modified, _)| Reverse(*modified));
        for (newer, (modified, path)) in patches.iter().enumerate() {
            let too_many = self.retention.max_count.is_some_and(|most| newer >= most);
            if too_many || modified.elapsed().is_ok_and(|age| age > max_age) {
                let _ = fs::remove_file(path);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_old_and_the_surplus_go() {
        let dir = tempfile::tempdir().unwrap();
        for days in [0, 1, 20] {
            let file = fs::File::create(dir.path().join(days.to_string())).unwrap();
            file.set_modified(std::time::SystemTime::now() - Duration::from_hours(24 * days))
                .unwrap();
        }
        let left_with = |max_count| {
            KeptWork::new(dir.path().into(), Retention { max_count, ..Retention::default() });
            ["0", "1", "20"].map(|name| dir.path().join(name).exists())
        };
        assert_eq!(left_with(None), [true, true, false]);
        assert_eq!(left_with(Some(1)), [true, false, false]);
    }
}
