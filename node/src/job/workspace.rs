//! The repositories and env files of a job.

use std::collections::HashSet;

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{
    CloneUrl,
    names::{AtMost, Between, Branch, EnvPath, MountDir, RepositoryId},
};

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

#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct EnvFilesRef {
    pub repo_connection_id: Uuid,
    #[serde(skip_serializing)]
    pub mount_dir: Option<MountDir>,
    pub paths: Vec<EnvPath>,
}

/// One checkout to make: the primary repository, or a mount.
#[derive(Clone, Debug)]
pub struct Repository {
    pub id: RepositoryId,
    pub url: CloneUrl,
    pub base: Branch,
    pub branch: Branch,
    pub depth: u64,
    pub mount_dir: Option<MountDir>,
    pub writable: bool,
    pub env_files: Vec<EnvPath>,
}

impl Workspace {
    /// The primary repository, then the mounts.
    pub fn repositories(&self) -> Vec<Repository> {
        let env_files = |dir: Option<&MountDir>| {
            let mut entries = self.env_files_ref.iter();
            let entry = entries.find(|entry| entry.mount_dir.as_ref() == dir);
            entry.map(|entry| entry.paths.clone()).unwrap_or_default()
        };
        let primary = Repository {
            id: self.repository_id.clone(),
            url: self.repo_url.clone(),
            base: self.base_ref.clone(),
            branch: self.branch.clone(),
            depth: self.depth.map_or(1, Between::get),
            mount_dir: None,
            writable: true,
            env_files: env_files(None),
        };
        let mounts = self.mounts.iter().map(|mount| Repository {
            id: mount.repository_id.clone(),
            url: mount.repo_url.clone(),
            base: mount.base_ref.clone(),
            branch: mount.branch.clone(),
            depth: mount.depth.map_or(1, Between::get),
            mount_dir: Some(mount.mount_dir.clone()),
            writable: mount.writable.unwrap_or(true),
            env_files: env_files(Some(&mount.mount_dir)),
        });
        std::iter::once(primary).chain(mounts).collect()
    }

    pub(super) fn has_mount(&self, dir: &MountDir) -> bool {
        self.mounts.iter().any(|mount| mount.mount_dir == *dir)
    }

    /// The rules that span fields.
    pub(super) fn check(&self) -> Result<()> {
        let repositories = self.repositories();
        for (index, repository) in repositories.iter().enumerate() {
            let at = index.checked_sub(1).map(|mount| format!("mounts[{mount}]."));
            ensure!(
                !repository.writable || !repository.branch.eq_ignore_ascii_case(&repository.base),
                "{}branch: must differ from baseRef",
                at.unwrap_or_default()
            );
        }
        let ids = repositories.iter().map(|repository| &*repository.id);
        ensure!(are_distinct(ids), "mounts: a repositoryId appears twice");
        let dirs = self.mounts.iter().map(|mount| &*mount.mount_dir);
        ensure!(are_distinct(dirs), "mounts: a mountDir appears twice");

        for (index, entry) in self.env_files_ref.iter().enumerate() {
            ensure!(
                entry.mount_dir.as_ref().is_none_or(|dir| self.has_mount(dir)),
                "envFilesRef[{index}].mountDir: names no mount"
            );
            ensure!(
                (1..=8).contains(&entry.paths.len())
                    && are_distinct(entry.paths.iter().map(|path| &**path)),
                "envFilesRef[{index}].paths: must have 1 to 8 distinct entries"
            );
        }
        let checkouts = self.env_files_ref.iter().map(|to| to.mount_dir.as_deref().unwrap_or(""));
        ensure!(are_distinct(checkouts), "envFilesRef: a checkout appears twice");
        Ok(())
    }
}

fn are_distinct<'a>(mut names: impl Iterator<Item = &'a str>) -> bool {
    let mut seen = HashSet::new();
    names.all(|name| seen.insert(name.to_ascii_lowercase()))
}
