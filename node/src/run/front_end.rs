//! All that a run knows of the front end that started it.
//!
//! The order of publishing is in these types. A [`Destination`] gives its grant only for a
//! [`Dispatcher`]'s permit, and takes a commit only with that grant.

use std::time::Duration;

use anyhow::Result;
use fleet_gateway::ToolToken;
use fleet_git::{Byline, Checkout, Commit, Scanned, WaitingBranch, names::Branch};
use fleet_secrets::{Clean, Redactor};
use tokio_util::sync::CancellationToken;

use super::EnvFile;
use crate::{
    job::{Command, EnvFilesRef, Provider},
    launch::Watcher,
    report::{CheckResult, ModelResult},
};

/// Where one job came from.
pub trait Dispatcher {
    /// Proof that the job may still publish. Only the dispatcher should be able to make one.
    type Permit;

    /// The content of the env files that the plan names. It is not asked for if the plan names
    /// none. An error ends the job.
    async fn env_files(&self, refs: &[EnvFilesRef]) -> Result<Vec<EnvFile>>;

    /// A token for the job's MCP server. It is asked for again before each one expires.
    async fn mint_tool_token(&self) -> Result<ToolToken, NoToolToken>;

    /// Voids the job's tool tokens, as well as it can. It is called when the model's work is kept,
    /// but not if the job is dropped before that.
    async fn revoke_tool_token(&self);

    /// Asked once, when there is work that has passed the scan. An error ends the job.
    async fn may_publish(&self) -> Result<Self::Permit>;

    /// For how long from now a transient failure may be retried.
    fn patience(&self) -> Duration {
        Duration::ZERO
    }

    /// Whether the CLI is to go without its tools that run code or fetch pages.
    fn restricts_the_model(&self) -> bool {
        false
    }

    /// Told of each step of the job as it happens.
    fn observe(&self, _progress: Progress) {}

    /// Is shown what the model does, as it does it.
    fn watcher(&self) -> Option<Watcher> {
        None
    }

    /// Once this fires the job runs nothing more, and publishes the work that it has.
    fn interruption(&self) -> CancellationToken {
        CancellationToken::new()
    }
}

/// A step of a job. The results have been masked; a command's own text has not.
pub enum Progress<'a> {
    Fetching,
    CheckedOut(&'a Checkout),
    DeliveringEnvFiles,
    CommandStarted(&'a Command),
    CommandEnded(&'a CheckResult),
    ModelStarted(Provider),
    ModelEnded(&'a ModelResult),
    Scanning,
    Committing,
}

/// Why a dispatcher gave no tool token. Either way the job goes on.
pub enum NoToolToken {
    /// The job may no longer use its tools, so a token that it still holds is dropped.
    Denied(anyhow::Error),
    /// A token that it still holds stays in use.
    Unavailable(anyhow::Error),
}

/// Where one job's commits go.
pub trait Destination {
    /// The proof that this destination demands of the dispatcher.
    type Permit;
    /// What it takes to make and deliver the job's commits, such as a credential.
    type Grant;

    /// Opens the way for the job's commits. `redactor` must be taught any secret that this takes.
    async fn open(&self, permit: Self::Permit, redactor: &Redactor)
    -> Result<Self::Grant, NoGrant>;

    /// Who the commits are to say they are from.
    fn byline(&self, grant: &Self::Grant) -> Result<Byline>;

    /// Puts one checkout's commit on its task branch. Returns that branch, if it has got another name.
    async fn deliver(&self, grant: &Self::Grant, commit: &Commit<'_>) -> Result<Option<Branch>>;

    /// For work that is held: what lets the owner deliver it with no further attempt, if anything can.
    async fn set_aside(
        &self,
        _work: &Scanned<'_>,
        _message: &Clean,
    ) -> Result<Option<WaitingBranch>> {
        Ok(None)
    }

    /// Gives up whatever [`open`](Self::open) took. It is called at the end of every job, even one
    /// that was stopped, or that never opened the destination.
    async fn close(&self) -> Result<()>;
}

/// Why a destination could not be opened.
pub enum NoGrant {
    /// The job is no longer this node's to finish, so it ends with this error and has no result.
    JobIsOver(anyhow::Error),
    /// The job gets its result, with this error on each checkout that had work to publish.
    CannotPublish(anyhow::Error),
}
