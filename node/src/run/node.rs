//! What all the jobs on this machine share.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fleet_git::{Git, Review, Root};
use fleet_secrets::{Redactor, url_passwords};

use super::turns::Turns;
use crate::{job::Provider, launch::Machine};

/// The machine's means of running a job. They are fixed at start, before any run could have changed
/// their sources.
pub struct Node {
    /// For the requests that the gateway makes on a run's behalf.
    pub client: reqwest::Client,
    pub machine: Machine,
    pub git: Git,
    pub root: Root,
    pub clis: Vec<Cli>,
    pub review: Review,
    pub turns: Turns,
}

/// A provider's CLI that is installed here.
pub struct Cli {
    pub provider: Provider,
    pub program: PathBuf,
}

impl Node {
    /// A redactor for one job, which knows the owner's logins and proxy passwords.
    pub fn new_redactor(&self) -> Redactor {
        let redactor = self.machine.new_redactor();
        for setting in &self.git.network_settings {
            for password in url_passwords(&setting.key, &setting.value) {
                redactor.learn(&password);
            }
        }
        redactor
    }

    pub(super) fn cli(&self, provider: Provider) -> Result<&Path> {
        let cli = self.clis.iter().find(|cli| cli.provider == provider);
        Ok(&cli.with_context(|| format!("this node has no {provider} CLI"))?.program)
    }

    /// Resolves a plan's `workspacePath`. The run will be able to write there, so not any directory
    /// will do.
    pub(super) fn existing_directory(&self, path: &Path) -> Result<PathBuf> {
        let real = dunce::canonicalize(path)
            .ok()
            .filter(|real| path.is_absolute() && real.is_dir())
            .context("payload: workspacePath: must be an absolute, existing directory")?;
        ensure!(
            self.machine.boundary.may_be_written(&real) && !self.root.holds(&real),
            "payload: workspacePath: is the owner's home or settings, a toolchain, or the node's state"
        );
        ensure!(!self.machine.caches.overlap(&real), "payload: workspacePath: overlaps a cache");
        Ok(real)
    }
}
