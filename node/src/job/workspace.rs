//! The repositories and env files of a job.

use std::collections::HashSet;

use anyhow::{Error, Result, ensure};
use fleet_git::{
    CloneUrl, Repository,
    names::{Branch, EnvPath, MountDir, RepositoryId},
};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::names::{AtMost, Between};

const DEFAULT_DEPTH: u64 = 1;
pub const MAX_ENV_FILES_PER_CHECKOUT: usize = 8;

/// A job's primary repository, the others that are mounted in it, and the env files of each.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Workspace {
    repository_id: RepositoryId,
    repo_url: CloneUrl,
    base_ref: Branch,
    branch: Branch,
    depth: Option<Between<1, 1000>>,
    mounts: AtMost<8, Mount>,
    pub env_files_ref: AtMost<9, EnvFilesRef>,
}

// The shared fields are repeated because `serde(flatten)` would lose their names in an error.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mount {
    repository_id: RepositoryId,
    repo_url: CloneUrl,
    base_ref: Branch,
    branch: Branch,
    depth: Option<Between<1, 1000>>,
    mount_dir: MountDir,
    writable: Option<bool>,
}

/// The names of one checkout's env files. Their content is never in the plan; it is asked for
/// later.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EnvFilesRef {
    pub repo_connection_id: Uuid,
    /// `None` for the primary checkout.
    #[serde(skip_serializing)]
    pub mount_dir: Option<MountDir>,
    pub paths: Vec<EnvPath>,
}

impl Workspace {
    /// A workspace without mounts. Its env files are those of the nil connection.
    pub fn of_one(repository: Repository) -> Result<Self> {
        let Repository { id, url, base, branch, depth, env_files, .. } = repository;
        let files =
            EnvFilesRef { repo_connection_id: Uuid::nil(), mount_dir: None, paths: env_files };
        let refs = (!files.paths.is_empty()).then(|| vec![files]);
        Ok(Self {
            repository_id: id,
            repo_url: url,
            base_ref: base,
            branch,
            depth: Some(depth.try_into().map_err(Error::msg)?),
            mounts: AtMost::none(),
            env_files_ref: refs.try_into().map_err(Error::msg)?,
        })
    }

    /// The primary repository, then the mounts.
    pub fn repositories(&self) -> Vec<Repository> {
        let mut repositories = vec![Repository {
            id: self.repository_id.clone(),
            url: self.repo_url.clone(),
            base: self.base_ref.clone(),
            branch: self.branch.clone(),
            depth: self.depth.map_or(DEFAULT_DEPTH, Between::get),
            mount_dir: None,
            writable: true,
            env_files: self.env_files_of(None),
        }];
        repositories.extend(self.mounts.iter().map(|mount| Repository {
            id: mount.repository_id.clone(),
            url: mount.repo_url.clone(),
            base: mount.base_ref.clone(),
            branch: mount.branch.clone(),
            depth: mount.depth.map_or(DEFAULT_DEPTH, Between::get),
            mount_dir: Some(mount.mount_dir.clone()),
            writable: mount.writable.unwrap_or(true),
            env_files: self.env_files_of(Some(&mount.mount_dir)),
        }));
        repositories
    }

    pub(super) fn has_mount(&self, dir: &MountDir) -> bool {
        self.mounts.iter().any(|mount| mount.mount_dir == *dir)
    }

    /// The rules that span fields.
    pub(super) fn check(&self) -> Result<()> {
        self.check_repositories()?;
        self.check_env_files()
    }

    fn check_repositories(&self) -> Result<()> {
        let repositories = self.repositories();
        for (index, repository) in repositories.iter().enumerate() {
            let place = match index.checked_sub(1) {
                Some(mount) => format!("mounts[{mount}]."),
                None => String::new(),
            };
            // `task-branch`: work is never pushed to the branch that it started from.
            ensure!(
                !repository.writable || !repository.branch.eq_ignore_ascii_case(&repository.base),
                "{place}branch: must differ from baseRef"
            );
        }

        let ids = repositories.iter().map(|repository| &*repository.id);
        ensure!(are_distinct(ids), "mounts: a repositoryId appears twice");
        let dirs = self.mounts.iter().map(|mount| &*mount.mount_dir);
        ensure!(are_distinct(dirs), "mounts: a mountDir appears twice");
        Ok(())
    }

    fn check_env_files(&self) -> Result<()> {
        for (index, entry) in self.env_files_ref.iter().enumerate() {
            ensure!(
                entry.mount_dir.as_ref().is_none_or(|dir| self.has_mount(dir)),
                "envFilesRef[{index}].mountDir: names no mount"
            );
            ensure!(
                (1..=MAX_ENV_FILES_PER_CHECKOUT).contains(&entry.paths.len())
                    && are_distinct(entry.paths.iter().map(|path| &**path)),
                "envFilesRef[{index}].paths: must have 1 to 8 distinct entries"
            );
        }

        let checkouts =
            self.env_files_ref.iter().map(|entry| entry.mount_dir.as_deref().unwrap_or(""));
        ensure!(are_distinct(checkouts), "envFilesRef: a checkout appears twice");
        Ok(())
    }

    fn env_files_of(&self, mount: Option<&MountDir>) -> Vec<EnvPath> {
        let entry = self.env_files_ref.iter().find(|entry| entry.mount_dir.as_ref() == mount);
        entry.map(|entry| entry.paths.clone()).unwrap_or_default()
    }
}

/// Names compare without case, as file names do on Windows.
fn are_distinct<'a>(mut names: impl Iterator<Item = &'a str>) -> bool {
    let mut seen = HashSet::new();
    names.all(|name| seen.insert(name.to_ascii_lowercase()))
}
