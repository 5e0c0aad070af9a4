//! Publishes each writable checkout, and says truthfully what reached the forge.

use anyhow::{Result, anyhow};
use tracing::warn;

use super::Run;
use crate::{
    job::{AgentTask, GitPlan},
    lease::Lost,
    publish::{Grant, Scanned, Snapshot},
    report::GitResult,
    workspace::{Checkout, env_files, tree},
};

const MAX_SENSITIVE_PATHS: usize = 20;

impl Run<'_> {
    /// One result for the primary checkout, then one for each writable mount.
    pub(super) async fn finalize(
        &self,
        task: &AgentTask,
        checkouts: &[Checkout],
    ) -> Result<Vec<GitResult>> {
        let gone = self.node.quarantine.end_strays().await?;
        let removed = env_files::remove(checkouts)?;
        let mut work = Vec::new();
        for checkout in checkouts.iter().filter(|checkout| checkout.repository.writable) {
            let scanned = async {
                let snapshot = Snapshot::take(&self.node.git, &self.dir, checkout, &gone, &removed);
                snapshot.await?.scan(&self.redactor).await
            };
            work.push((checkout, scanned.await));
        }

        let plan = task.git.clone().unwrap_or_default();
        let clean = || work.iter().filter_map(|(_, scanned)| scanned.as_ref().ok());
        // Kept first, so that a lost lease, a crash or a failed push does not lose the work.
        for scanned in clean() {
            if let Err(error) = scanned.keep().await {
                warn!(error = ?self.redactor.clean_error(&error).as_str(), "cannot keep the work");
            }
        }
        if !plan.commits() && clean().count() == work.len() {
            return Ok(Vec::new());
        }
        let grant = match plan.commits() && clean().any(|scanned| !scanned.snapshot().is_empty()) {
            true => self.grant().await?,
            false => Err(anyhow!("there is nothing to publish")),
        };

        // Mounts first: the primary's push is what opens the pull request.
        let mut results = Vec::new();
        for (checkout, scanned) in work.iter().rev() {
            let mut result =
                GitResult::unpublished(&checkout.repository, checkout.base.to_string());
            let outcome = match scanned {
                Ok(_) if !plan.commits() => Ok(()),
                Ok(scanned) => self.publish(scanned, &grant, task, &plan, &mut result).await,
                Err(error) => Err(anyhow!("{error:#}")),
            };
            result.error = outcome.err().map(|error| self.redactor.clean_error(&error));
            results.insert(0, result);
        }
        Ok(results)
    }

    /// The outer error ends the job; the inner one is reported as each checkout's.
    async fn grant(&self) -> Result<Result<Grant>> {
        let live = self.lease.fence().await?;
        match Grant::mint(&self.node.platform, self.lease.claim, &self.redactor, live).await {
            Err(error) if error.is::<Lost>() => Err(error),
            minted => {
                if let Some(token) = minted.as_ref().ok().and_then(Grant::token) {
                    self.push_token.get_or_init(|| token);
                }
                Ok(minted)
            }
        }
    }

    async fn publish(
        &self,
        scanned: &Scanned<'_>,
        grant: &Result<Grant>,
        task: &AgentTask,
        plan: &GitPlan,
        result: &mut GitResult,
    ) -> Result<()> {
        let snapshot = scanned.snapshot();
        result.changed_files = Some(snapshot.changed_files());
        let sensitive = snapshot.sensitive_paths().take(MAX_SENSITIVE_PATHS);
        result.sensitive_paths =
            sensitive.map(|path| self.redactor.clean(path).head(200)).collect();
        if snapshot.is_empty() {
            (result.empty, result.head_sha) = (true, Some(result.base_sha.clone()));
            return Ok(());
        }

        let grant = grant.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        let default = format!("feat(task): {} agent run output", task.task_id);
        let message = plan.commit_message.as_deref().filter(|text| !text.trim().is_empty());
        let message = self.redactor.clean_credentials(message.unwrap_or(&default));
        let commit = grant.commit(scanned, message.as_str()).await?;
        if plan.pushes() {
            grant.push(scanned, &commit).await?;
            result.pushed = true;
            // Left behind, the patch would merely fail to apply, and expire.
            let _ = tree::remove(&snapshot.checkout.kept_patch);
        }
        result.head_sha = Some(commit.to_string());
        Ok(())
    }
}
