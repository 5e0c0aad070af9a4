//! An `agent-task`: provision, setup, model, steps, checks, publish.

use std::{path::Path, sync::Arc};

use anyhow::{Context, Result};

use super::Run;
use crate::{
    gateway::Bridge,
    job::{AgentTask, Execution, Mcp, VariableNames},
    launch::{Launcher, ModelStep, Phase},
    report::{
        CheckResult, Downgrade, Gate, McpResult, ModelStatus, Question, TaskResult, TaskStatus,
    },
    workspace::{Checkout, env_files, question},
};

const SHARED_LOGIN: Downgrade = Downgrade {
    control: "session-home",
    reason: "the run can read and replace the CLI's login, and reach its provider directly",
};

impl Run<'_> {
    pub(super) async fn agent_task(&self, task: &AgentTask) -> Result<TaskResult> {
        let no_names = VariableNames::default();
        let grants = task.execution.as_ref().map_or(&no_names, |execution| &execution.env_grants);
        if let Some(execution) = &task.execution {
            self.node.cli(execution.provider)?;
        }
        let checkouts = self.provision(task).await?;
        let root = match (checkouts.first(), &task.workspace_path) {
            (Some(primary), _) => primary.root.clone(),
            (None, Some(path)) => self.existing_directory(path)?,
            (None, None) => self.dir.fresh("work")?,
        };
        let launcher =
            Launcher::new(self.node, &self.dir, &self.redactor, &root, &checkouts, grants)?;

        let mut result = TaskResult::new(task.task_id.clone(), task.run_id.clone());
        result.workspace =
            checkouts.split_first().map(|(primary, mounts)| primary.describe(mounts));
        let notes = checkouts.iter().flat_map(Checkout::notes);
        result.notes = notes.map(|note| self.redactor.clean(note)).collect();
        result.model = task.execution.as_ref().map(|_| None);
        result.setup = launcher.run_commands(&task.setup, Phase::SETUP).await?;
        result.setup_status = Some(Gate::of(&result.setup)).filter(|gate| *gate != Gate::None);

        let (mut downgrades, mut refused_hosts) = (Vec::new(), Vec::new());
        if result.setup_status != Some(Gate::Red) {
            if let Some(execution) = &task.execution {
                // A question that the repository or its setup planted is not the model's.
                self.take_question(&root, &checkouts)?;
                let (step, mcp) = self.model_step(&launcher, execution, task.mcp.as_ref()).await?;
                result.question = self.take_question(&root, &checkouts)?;
                (result.model, result.mcp) = (Some(Some(step.result)), mcp);
                downgrades.extend(step.shared_login.then_some(SHARED_LOGIN));
                refused_hosts = step.refused_hosts;
            }
            result.steps = launcher.run_commands(&task.steps, Phase::CHECKS).await?;
            result.checks = launcher.run_commands(&task.acceptance_checks, Phase::CHECKS).await?;
            result.gate_status = Gate::of(&result.checks);
            if task.execution.is_some() {
                let mut published = self.finalize(task, &checkouts).await?.into_iter();
                (result.git, result.mount_git) = (published.next(), published.collect());
            }
        }

        result.containment = Some(self.containment(&launcher, downgrades, refused_hosts));
        result.failure_reason = self.redactor.clean(failures(&result).join("; ")).non_empty();
        if result.failure_reason.is_some() {
            result.status = TaskStatus::Failed;
        }
        Ok(result)
    }

    /// The primary checkout, then the mounts.
    async fn provision(&self, task: &AgentTask) -> Result<Vec<Checkout>> {
        let Some(workspace) = &task.workspace else { return Ok(Vec::new()) };
        let mut checkouts = Vec::new();
        for repository in workspace.repositories() {
            let failure = format!("cannot provision {}", repository.id);
            let kept = self.node.root.kept.patch_for(&task.task_id, &repository);
            let checkout = Checkout::provision(&self.node.git, &self.dir, repository, kept).await;
            checkouts.push(checkout.context(failure)?);
        }
        if let Some((primary, mounts)) = checkouts.split_first() {
            primary.link_mounts(mounts).context("cannot link the mounts")?;
        }
        let (platform, claim) = (&self.node.platform, self.lease.claim);
        env_files::deliver(platform, claim, &workspace.env_files_ref, &checkouts, &self.redactor)
            .await?;
        Ok(checkouts)
    }

    /// Runs the model, with a bridge if the plan has one. A bridge that fails costs only its tools.
    async fn model_step(
        &self,
        launcher: &Launcher<'_>,
        execution: &Execution,
        mcp: Option<&Mcp>,
    ) -> Result<(ModelStep, Option<McpResult>)> {
        let Some(name) = mcp.and_then(Mcp::server_name) else {
            return Ok((launcher.run_model(execution, None, &self.loan).await?, None));
        };
        let (platform, job) = (&self.node.platform, self.lease.claim.job);
        let opening = Bridge::open(platform.clone(), job, self.redactor.clone());
        let bridge = opening.await.map(Arc::new);
        let step = match &bridge {
            Ok(bridge) => tokio::select! {
                step = launcher.run_model(execution, Some((name, bridge.clone())), &self.loan) => step,
                never = bridge.keep_renewed() => match never {},
            },
            Err(_) => launcher.run_model(execution, None, &self.loan).await,
        };
        // Settling the job revokes the token too, so a failure here only delays that.
        let _ = platform.revoke_mcp_credential(job).await;
        let mcp = McpResult {
            enabled: bridge.is_ok(),
            tool_calls: bridge.as_ref().ok().map(|bridge| bridge.tool_calls()),
            unavailable_reason: bridge.err().map(|error| self.redactor.clean_error(&error)),
        };
        Ok((step?, Some(mcp)))
    }

    /// Removes every question file, and returns the first.
    fn take_question(&self, root: &Path, checkouts: &[Checkout]) -> Result<Option<Question>> {
        let mut first = question::take(root, &self.redactor)?;
        for mount in checkouts.iter().skip(1).filter(|mount| mount.repository.writable) {
            let mount_dir = mount.repository.mount_dir.clone();
            let asked = question::take(&mount.root, &self.redactor)?;
            first = first.or(asked.map(|question| Question { mount_dir, ..question }));
        }
        Ok(first)
    }
}

fn failures(result: &TaskResult) -> Vec<String> {
    let failed = |label: &str, checks: &[CheckResult]| {
        let ids: Vec<_> = checks.iter().filter(|it| it.blocks()).map(|it| &*it.id).collect();
        (!ids.is_empty()).then(|| format!("{label}: {}", ids.join(", ")))
    };
    let model = result.model.iter().flatten().filter_map(|model| match model.status {
        ModelStatus::Succeeded => None,
        ModelStatus::Failed => Some("the model failed".to_owned()),
        ModelStatus::Timeout => Some("the model timed out".to_owned()),
        ModelStatus::Error => Some("the model's CLI could not be run".to_owned()),
    });
    let git = result.git.iter().chain(&result.mount_git).filter_map(|git| git.error.as_ref());
    failed("SETUP FAILED", &result.setup)
        .into_iter()
        .chain(model)
        .chain(failed("required steps failed", &result.steps))
        .chain(failed("required checks failed", &result.checks))
        .chain(git.map(|error| error.to_string()))
        .collect()
}
