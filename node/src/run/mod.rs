//! The order of a job's steps.
//!
//! A front end takes part only through two traits: a [`Dispatcher`], which the job came from, and a
//! [`Destination`], which its commit goes to.

mod agent_task;
mod delivery;
mod disclosure;
mod env_files;
mod finalize;
mod front_end;
mod hold;
mod node;
pub mod question;
mod saving;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;
mod tools;
mod turns;

use std::{
    path::{Path, PathBuf},
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Context, Result, ensure};
use fleet_git::{Checkout, RunDir};
use fleet_secrets::{Known, Redactor};
use tokio::sync::Mutex;
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::{
    job::{AcceptanceChecks, Command, Job, VariableNames},
    launch::{Launcher, Phase, Site},
    report::{CheckResult, Gate, JobResult},
};

pub use disclosure::{downgrades_of, unusable_hosts};
pub use env_files::{EnvFile, MAX_ENV_FILE_KIBIBYTES};
pub use front_end::{Destination, Dispatcher, NoGrant, NoToolToken, Progress};
pub use node::{Cli, Node};
pub use saving::Unsaved;
pub use turns::Turns;

/// One attempt at one job. [`Run::execute`] may be dropped at any point, which is how a job is
/// stopped. [`Run::end`] must follow in every case.
pub struct Run<'a, Source, Target> {
    node: &'a Node,
    dispatcher: &'a Source,
    destination: &'a Target,
    redactor: Redactor,
    dir: RunDir,
    interrupted: CancellationToken,
    /// Locked from the moment that the model has finished until its work is kept.
    saving: Mutex<()>,
    turn: OnceLock<turns::Turn<'a>>,
    /// The programs never had a real credential, and the env files are gone.
    has_harmless_checkouts: AtomicBool,
}

/// What an ended run has left on the disk: at most its checkouts, which can take seconds to remove.
#[must_use]
pub struct Remains(RunDir, Redactor);

impl Remains {
    pub async fn remove(self) {
        let removed = self.0.remove().await.context("cannot remove the run's files");
        warn_of(removed, &self.1);
    }
}

fn warn_of(clean_up: Result<()>, redactor: &Redactor) {
    if let Err(error) = clean_up {
        warn!(error = ?redactor.mask_error(&error).as_str(), "clean-up is incomplete");
    }
}

impl<'a, Source, Target> Run<'a, Source, Target>
where
    Source: Dispatcher,
    Target: Destination<Permit = Source::Permit>,
{
    /// `redactor` is one from [`Node::new_redactor`] that also knows the front end's own secrets.
    pub fn begin(
        node: &'a Node,
        dispatcher: &'a Source,
        destination: &'a Target,
        redactor: Redactor,
    ) -> Self {
        let dir = node.root.new_run_dir();
        let interrupted = dispatcher.interruption();
        Self {
            node,
            dispatcher,
            destination,
            redactor,
            dir,
            interrupted,
            saving: Mutex::new(()),
            turn: OnceLock::new(),
            has_harmless_checkouts: AtomicBool::new(false),
        }
    }

    /// Does the job. Work that fails is a result too; an error means that there is none to give.
    pub async fn execute(&self, job: &Job) -> Result<JobResult> {
        match job {
            Job::AgentTask(task) => {
                Ok(JobResult::AgentTask(Box::new(self.agent_task(task).await?)))
            }
            Job::AcceptanceChecks(job) => self.acceptance_checks(job).await,
        }
    }

    /// Waits until any save in progress has finished. A caller must await this before it drops
    /// [`Run::execute`], and must keep polling `execute` meanwhile.
    pub async fn until_its_work_is_kept(&self) {
        drop(self.saving.lock().await);
    }

    /// Leaves no process or credential of the run. Each part is tried whether or not another failed.
    pub async fn end(self) -> Remains {
        let ended = self.node.machine.quarantine.end_strays().await.map_err(Into::into);

        let removing = async {
            match self.has_harmless_checkouts.load(Ordering::Relaxed) {
                true => self.dir.remove_all_but_the_checkouts().await,
                false => self.dir.remove().await,
            }
        };
        let (closed, removed) = tokio::join!(self.destination.close(), removing);
        for outcome in [ended, closed, removed.context("cannot remove the run's files")] {
            warn_of(outcome, &self.redactor);
        }
        Remains(self.dir, self.redactor)
    }

    async fn acceptance_checks(&self, job: &AcceptanceChecks) -> Result<JobResult> {
        let root = self.take_turn_in(&job.workspace_path).await?;
        let no_grants = VariableNames::default();
        let site = self.site(&root, &[], &no_grants);
        let delivery = self.node.machine.delivery(&root.to_string_lossy(), Known::default())?;
        let mut launcher = Launcher::new(&self.node.machine, site, &self.redactor, delivery)?;

        let results = self.run_commands(&mut launcher, &job.checks, Phase::CHECKS).await?;
        let (exposure, _no_servers) = launcher.finish();
        Ok(JobResult::AcceptanceChecks {
            gate_status: Gate::of(&results),
            results,
            containment: disclosure::containment(
                self.node.machine.boundary.tier,
                &exposure,
                &self.redactor,
            ),
            notes: disclosure::notes(&exposure, &self.redactor),
        })
    }

    /// Resolves a plan's `workspacePath`, and keeps other jobs away from it until the run has ended.
    async fn take_turn_in(&self, path: &Path) -> Result<PathBuf> {
        let real = self.node.existing_directory(path)?;
        let turn = self.node.turns.wait_for(&real).await;
        self.turn.get_or_init(|| turn);
        let is_the_same = self.node.existing_directory(path)? == real;
        ensure!(is_the_same, "payload: workspacePath: was replaced while the job waited for it");
        Ok(real)
    }

    fn site<'s>(
        &'s self,
        root: &'s Path,
        checkouts: &'s [Checkout],
        grants: &'s VariableNames,
    ) -> Site<'s> {
        Site { dir: &self.dir, root, checkouts, grants, interrupted: &self.interrupted }
    }

    /// Runs every command, whether or not an earlier one failed, until the job is interrupted.
    async fn run_commands(
        &self,
        launcher: &mut Launcher<'_>,
        commands: &[Command],
        phase: Phase,
    ) -> Result<Vec<CheckResult>> {
        let mut results = Vec::new();
        for command in commands.iter().take_while(|_| !self.interrupted.is_cancelled()) {
            self.dispatcher.observe(Progress::CommandStarted(command));
            let result = launcher.run_command(command, phase).await?;
            self.dispatcher.observe(Progress::CommandEnded(&result));
            results.push(result);
        }
        Ok(results)
    }
}
