//! The owner as the place that a job comes from, and their repository as where its commit goes.

use std::{cell::Cell, path::Path};

use anyhow::{Result, anyhow};
use fleet_gateway::ToolToken;
use fleet_git::{
    Byline, Commit, Entry, Identity, Naming, Repository, Scanned, WaitingBranch, names::Branch,
};
use fleet_secrets::{Clean, Redactor};
use tokio_util::sync::CancellationToken;

use super::{summary, terminal::Terminal};
use crate::{
    job::{EnvFilesRef, Provider},
    launch::Watcher,
    run::{Destination, Dispatcher, EnvFile, NoGrant, NoToolToken, Progress},
};

const MAX_ACTIVITY_BYTES: usize = 160;
pub const AGENT_EMAIL: &str = "agent@fleet-node.invalid";

/// The owner, at a terminal.
pub struct Owner<'a> {
    pub terminal: Terminal<'a>,
    pub repository: &'a Repository,
    pub env_files: Cell<Vec<EnvFile>>,
    /// Where the job's work is kept, once that is known.
    pub kept: Cell<Option<Entry>>,
    /// Fires on Ctrl-C.
    pub interrupted: CancellationToken,
}

impl Dispatcher for Owner<'_> {
    /// There is no lease to lose.
    type Permit = ();

    async fn env_files(&self, _refs: &[EnvFilesRef]) -> Result<Vec<EnvFile>> {
        Ok(self.env_files.take())
    }

    async fn mint_tool_token(&self) -> Result<ToolToken, NoToolToken> {
        Err(NoToolToken::Denied(anyhow!("there is no platform, and so no tools")))
    }

    async fn revoke_tool_token(&self) {}

    async fn may_publish(&self) -> Result<()> {
        Ok(())
    }

    fn observe(&self, progress: Progress) {
        let Repository { url, base, branch, env_files, .. } = self.repository;
        let (label, text) = match progress {
            Progress::Fetching => {
                let commit = url.local_commit().unwrap_or_default();
                let name = if **base == *commit { &**branch } else { &**base };
                ("checkout", format!("{name} at {}", summary::short(commit)))
            }
            Progress::CheckedOut(checkout) => {
                checkout.notes().for_each(|note| {
                    self.terminal.progress("note", note.trim_start_matches("local: "))
                });
                return self.kept.set(Some(checkout.kept.handle()));
            }
            Progress::DeliveringEnvFiles => {
                ("env files", env_files.iter().map(|path| &**path).collect::<Vec<_>>().join(", "))
            }
            Progress::CommandStarted(command) => (&*command.id, command.command.to_string()),
            Progress::CommandEnded(result) => ("", summary::end_of_command(result)),
            Progress::ModelStarted(provider) => ("model", provider.to_string()),
            Progress::ModelEnded(result) => ("", summary::end_of_model(result)),
            Progress::Scanning => ("scan", "for secrets in the work".into()),
            Progress::Committing => ("commit", branch.to_string()),
        };
        self.terminal.progress(label, text);
    }

    fn watcher(&self) -> Option<Watcher> {
        // Masked before it is cut, since a part of a secret would no longer match.
        Some(|redactor, label, text| {
            let start = redactor.mask(text).head(MAX_ACTIVITY_BYTES);
            Terminal(redactor)
                .progress(label, Vec::from_iter(start.as_str().split_whitespace()).join(" "));
        })
    }

    fn interruption(&self) -> CancellationToken {
        self.interrupted.clone()
    }
}

/// The branch of the owner's repository that is to get the work.
pub struct NewBranch<'a> {
    pub git_dir: &'a Path,
    pub naming: Naming<'a>,
    pub provider: Provider,
    pub owner: Option<Identity>,
    /// What the commit changes, once it is on the branch.
    pub changes: Cell<Vec<String>>,
    /// The commit, if it waits for its owner.
    pub held: Cell<Option<String>>,
}

impl Destination for NewBranch<'_> {
    type Permit = ();
    type Grant = ();

    async fn open(&self, (): (), _redactor: &Redactor) -> Result<(), NoGrant> {
        Ok(())
    }

    /// The author is the model, so that its work is never taken for the owner's.
    fn byline(&self, (): &()) -> Result<Byline> {
        let author =
            Identity { name: format!("fleet-node {}", self.provider), email: AGENT_EMAIL.into() };
        let committer = self.owner.clone().unwrap_or_else(|| author.clone());
        Ok(Byline { author, committer, trailers: String::new() })
    }

    async fn deliver(&self, (): &(), commit: &Commit<'_>) -> Result<Option<Branch>> {
        let name = commit.create_branch_in(self.git_dir, self.naming).await?;
        self.changes.set(commit.changes().collect());
        Ok(name.try_into().ok())
    }

    async fn set_aside(
        &self,
        work: &Scanned<'_>,
        message: &Clean,
    ) -> Result<Option<WaitingBranch>> {
        let commit = Commit::make(work, &self.byline(&())?, message).await?;
        self.held.set(Some(commit.id().to_string()));
        Ok(Some(commit.keep_for(self.git_dir, self.naming).await?))
    }

    async fn close(&self) -> Result<()> {
        Ok(())
    }
}
