//! The order of a job's steps.

mod agent_task;
mod finalize;

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use anyhow::{Context, Result, ensure};
use secrecy::{ExposeSecret, SecretString};
use tracing::warn;

use crate::{
    boundary::{Boundary, Quarantine},
    config::ConfigFile,
    gateway::hosts::HostRules,
    job::{AcceptanceChecks, Job, Provider, VariableNames},
    launch::{Launcher, Phase, env::OwnerEnv, login},
    lease::Lease,
    platform::Platform,
    publish,
    report::{Containment, Downgrade, Gate, JobResult, Redactor, secrets::setting_passwords},
    workspace::{Root, RunDir, git::Git},
};

const DELIVERED_SECRETS: Downgrade = Downgrade {
    control: "delivered-secrets",
    reason: "the run can read secrets, and hide them in its output with an encoding of its own",
};

/// What all jobs share. It is fixed at start, before any run could have changed its sources.
pub struct Node {
    pub config: ConfigFile,
    pub platform: Platform,
    pub owner: OwnerEnv,
    pub git: Git,
    pub root: Root,
    pub boundary: Boundary,
    pub quarantine: Quarantine,
    pub hosts: HostRules,
    pub clis: Vec<(Provider, PathBuf)>,
}

impl Node {
    pub fn cli(&self, provider: Provider) -> Result<&Path> {
        let found = self.clis.iter().find(|(offered, _)| *offered == provider);
        Ok(&found.with_context(|| format!("this node has no {provider} CLI"))?.1)
    }

    /// A redactor that knows the node's own secrets.
    pub fn new_redactor(&self) -> Redactor {
        let redactor = Redactor::default();
        redactor.learn(self.platform.secret.expose_secret());
        login::learn_logins(&self.owner, &redactor);
        let proxies = self.owner.named("HTTP_PROXY HTTPS_PROXY ALL_PROXY");
        for (name, value) in proxies.iter().chain(&self.git.network_settings) {
            setting_passwords(name, value).iter().for_each(|password| redactor.learn(password));
        }
        redactor
    }
}

/// One attempt at one job. [`Run::execute`] may be dropped at any point; [`Run::end`] cleans up.
pub struct Run<'a> {
    node: &'a Node,
    lease: &'a Lease,
    redactor: Redactor,
    dir: RunDir,
    loan: login::Loan,
    push_token: OnceLock<SecretString>,
}

impl<'a> Run<'a> {
    pub fn begin(node: &'a Node, lease: &'a Lease, redactor: Redactor) -> Self {
        let (loan, push_token) = Default::default();
        Self { node, lease, redactor, dir: node.root.new_run_dir(), loan, push_token }
    }

    pub async fn execute(&self, job: &Job) -> Result<JobResult> {
        match job {
            Job::AgentTask(task) => {
                Ok(JobResult::AgentTask(Box::new(self.agent_task(task).await?)))
            }
            Job::AcceptanceChecks(job) => self.acceptance_checks(job).await,
        }
    }

    pub async fn end(self) {
        let gone = self.node.quarantine.end_strays().await;
        let ended = gone.map(|gone| self.loan.end(&self.redactor, &gone));
        let revoked = async {
            let Some(token) = self.push_token.get() else { return Ok(()) };
            publish::revoke(&self.node.platform.client, token)
                .await
                .context("cannot revoke the push token")
        };
        let (revoked, removed) = tokio::join!(revoked, self.dir.remove());
        let removed = removed.context("cannot remove the run's files");
        for error in [ended, revoked, removed].into_iter().filter_map(Result::err) {
            warn!(error = ?self.redactor.clean_error(&error).as_str(), "clean-up is incomplete");
        }
    }

    async fn acceptance_checks(&self, job: &AcceptanceChecks) -> Result<JobResult> {
        let (root, grants) =
            (self.existing_directory(&job.workspace_path)?, VariableNames::default());
        let launcher = Launcher::new(self.node, &self.dir, &self.redactor, &root, &[], &grants)?;
        let results = launcher.run_commands(&job.checks, Phase::CHECKS).await?;
        let containment = self.containment(&launcher, Vec::new(), Vec::new());
        Ok(JobResult::AcceptanceChecks { gate_status: Gate::of(&results), results, containment })
    }

    /// A directory that the plan names becomes writable to the run, so not any will do.
    fn existing_directory(&self, path: &Path) -> Result<PathBuf> {
        let real =
            dunce::canonicalize(path).ok().filter(|real| path.is_absolute() && real.is_dir());
        let real =
            real.context("payload: workspacePath: must be an absolute, existing directory")?;
        ensure!(
            self.node.boundary.may_be_written(&real) && !self.node.root.holds(&real),
            "payload: workspacePath: is the owner's home or settings, a toolchain, or the node's state"
        );
        Ok(real)
    }

    fn containment(
        &self,
        launcher: &Launcher,
        mut of_this_run: Vec<Downgrade>,
        mut refused: Vec<String>,
    ) -> Containment {
        let boundary = &self.node.boundary;
        of_this_run.extend(launcher.has_delivered_secrets().then_some(DELIVERED_SECRETS));
        refused.extend(launcher.proxy.iter().flat_map(|proxy| proxy.refused()));
        let refused: BTreeSet<_> = refused.iter().map(|host| self.redactor.clean(host)).collect();
        Containment {
            execution_path: if boundary.is_hardened() { "hardened" } else { "ordinary" },
            tier: boundary.tier.to_string(),
            isolated_home: true,
            local_session_home: (),
            downgrades: [boundary.downgrades(), of_this_run].concat(),
            refused_hosts: refused.into_iter().collect(),
        }
    }
}
