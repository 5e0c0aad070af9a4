//! Where a job's files live. Runs share nothing: each gets a fresh directory and a fresh fetch.

mod checkout;
pub(crate) mod env_files;
pub(crate) mod git;
mod kept;
pub mod question;
pub(crate) mod tree;

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};

use crate::{config::Retention, os};
pub(crate) use checkout::Checkout;
pub(crate) use kept::KeptWork;

/// The workspace root, locked for this node alone.
pub(crate) struct Root {
    runs: PathBuf,
    pub kept: KeptWork,
    _lock: fs::File,
}

impl Root {
    /// Removes what a crash left behind, env files included.
    pub fn open(path: &Path, retention: Retention) -> Result<Self> {
        let open = || {
            ensure!(
                path.is_absolute() && path.parent().is_some(),
                "it must be absolute, and not /"
            );
            os::create_private_dir(path)?;
            let path = dunce::canonicalize(path)?;
            let lock = fs::File::create(path.join("fleet-node.lock"))?;
            lock.try_lock().map_err(|_| anyhow!("another node is using it"))?;

            let (runs, kept) = (path.join("fleet-node-runs"), path.join("fleet-node-kept"));
            tree::remove(&runs)?;
            os::create_private_dir(&runs)?;
            os::create_private_dir(&kept)?;
            Ok(Self { runs, kept: KeptWork::new(kept, retention), _lock: lock })
        };
        open().with_context(|| format!("cannot use the workspace root {}", path.display()))
    }

    pub fn holds(&self, path: &Path) -> bool {
        path.starts_with(&self.runs) || self.kept.holds(path)
    }

    pub fn new_run_dir(&self) -> RunDir {
        RunDir(self.runs.join(&uuid::Uuid::new_v4().simple().to_string()[..12]))
    }
}

/// Everything that belongs to one run. A confined run can write inside some of its parts, but
/// cannot rename or replace any of them.
pub(crate) struct RunDir(PathBuf);

impl RunDir {
    pub fn path(&self, part: &str) -> PathBuf {
        part.split('/').fold(self.0.clone(), |path, name| path.join(name))
    }

    /// Makes `part` anew, whatever an unconfined run may have put in its place.
    pub fn fresh(&self, part: &str) -> Result<PathBuf> {
        let path = self.path(part);
        tree::remove(&path)
            .and_then(|()| os::create_private_dir(&path))
            .with_context(|| format!("cannot make the run's `{part}` directory"))?;
        Ok(path)
    }

    pub async fn remove(&self) -> Result<()> {
        let path = self.0.clone();
        Ok(tokio::task::spawn_blocking(move || tree::remove(&path)).await??)
    }
}
