//! Publishes each writable checkout, and says truthfully what reached the destination.

use anyhow::{Result, anyhow, ensure};
use fleet_git::{Checkout, Commit, Notes, Scanned, Sensitive};
use fleet_secrets::Clean;

use super::{
    Run,
    front_end::{Destination, Dispatcher, NoGrant, Progress},
    hold,
};
use crate::{
    job::{AgentTask, GitPlan},
    report::GitResult,
};

/// Trailers with this prefix say which node, agent and job made a commit.
const RESERVED_TRAILER_PREFIX: &str = "ever-works-";

/// What a run left in one writable checkout.
struct Work<'a> {
    checkout: &'a Checkout,
    /// The work, or why it cannot be published.
    scanned: Result<Scanned<'a>>,
    sensitive: Vec<Sensitive>,
    is_held: bool,
    notes: Notes,
}

/// What all of a job's checkouts are published with.
struct Publication<Grant> {
    plan: GitPlan,
    message: Clean,
    /// The destination's grant, or the error to report on each checkout that needs it.
    grant: Result<Grant>,
}

impl<Source, Target> Run<'_, Source, Target>
where
    Source: Dispatcher,
    Target: Destination<Permit = Source::Permit>,
{
    /// One result for the primary checkout, then one for each writable mount. There are none if the
    /// plan commits nothing, unless there is a refusal to report.
    pub(super) async fn finalize(
        &self,
        task: &AgentTask,
        saved: Vec<(&Checkout, Result<Scanned<'_>>)>,
        notes: &mut Vec<Clean>,
    ) -> Result<Vec<GitResult>> {
        let plan = task.git.clone().unwrap_or_default();
        let mut work = Vec::new();
        for (checkout, scanned) in saved {
            let mut one = Work {
                checkout,
                scanned,
                sensitive: Vec::new(),
                is_held: false,
                notes: Notes::default(),
            };
            if let Err(error) = self.review(&mut one, task, &plan).await {
                one.scanned = Err(error);
            }
            work.push(one);
        }

        let passed: Vec<_> = work.iter().filter_map(|work| work.scanned.as_ref().ok()).collect();
        if !plan.commits() && passed.len() == work.len() {
            return Ok(Vec::new());
        }

        // No credential is minted unless there is something to use it for.
        let has_work = passed.iter().any(|scanned| !scanned.snapshot().is_empty());
        let grant = if plan.commits() && has_work {
            self.open_destination().await?
        } else {
            Err(anyhow!("there is nothing to publish"))
        };
        let publication = Publication { message: self.commit_message(task, &plan), plan, grant };

        // The mounts go first, because the primary's push is what opens the pull request.
        let mut results = Vec::new();
        for mut work in work.into_iter().rev() {
            results.push(self.publish_and_report(&mut work, &publication).await);
            notes.extend(self.cleaned(work.notes, work.checkout));
        }
        results.reverse();
        Ok(results)
    }

    async fn review(&self, work: &mut Work<'_>, task: &AgentTask, plan: &GitPlan) -> Result<()> {
        let Ok(scanned) = &mut work.scanned else { return Ok(()) };
        scanned.leave_out_the_refused(&mut work.notes).await?;
        work.sensitive = self.node.review.of(scanned.snapshot()).await?;
        if plan.commits()
            && plan.pushes()
            && let Some(mut hold) =
                hold::hold_on(&self.node.review, work.checkout, &work.sensitive)?
        {
            hold.branch =
                self.destination.set_aside(scanned, &self.commit_message(task, plan)).await?;
            let refusal = hold::impose(hold, work.checkout, &work.sensitive)?;
            work.is_held = true;
            return Err(refusal);
        }
        Ok(())
    }

    /// The outer error ends the job; the inner one is reported on each checkout.
    async fn open_destination(&self) -> Result<Result<Target::Grant>> {
        let permit = self.dispatcher.may_publish().await?;
        match self.destination.open(permit, &self.redactor).await {
            Ok(grant) => Ok(Ok(grant)),
            Err(NoGrant::CannotPublish(error)) => Ok(Err(error)),
            Err(NoGrant::JobIsOver(error)) => Err(error),
        }
    }

    fn commit_message(&self, task: &AgentTask, plan: &GitPlan) -> Clean {
        let default = format!("feat(task): {} agent run output", task.task_id);
        let planned = plan.commit_message.as_deref().filter(|text| !text.trim().is_empty());
        self.redactor.mask_credentials(planned.unwrap_or(&default)).into()
    }

    async fn publish_and_report(
        &self,
        work: &mut Work<'_>,
        publication: &Publication<Target::Grant>,
    ) -> GitResult {
        let Checkout { repository, base, .. } = work.checkout;
        let mut result = GitResult::unpublished(repository, base.to_string());
        result.held = work.is_held;
        hold::name_on(&mut result, &work.sensitive, &self.redactor);
        match &mut work.scanned {
            Err(refusal) => result.error = Some(self.redactor.clean_error(refusal)),
            Ok(_) if !publication.plan.commits() => (),
            Ok(scanned) => {
                if let Err(error) = self
                    .publish_what_may_be(scanned, publication, &mut result, &mut work.notes)
                    .await
                {
                    result.error = Some(self.redactor.clean_error(&error));
                }
            }
        }

        result
    }

    /// The first time that the forge refuses a file, the attempt fails, so that the owner and the next
    /// attempt hear of it. After that, the rest is pushed without it.
    async fn publish_what_may_be(
        &self,
        scanned: &mut Scanned<'_>,
        publication: &Publication<Target::Grant>,
        result: &mut GitResult,
        notes: &mut Notes,
    ) -> Result<()> {
        loop {
            let Err(error) = self.publish(scanned, publication, result).await else {
                return Ok(());
            };
            let is_a_repeat = matches!(
                error.downcast_ref(),
                Some(fleet_git::Error::FilesRefused { is_a_repeat: true, .. })
            );
            if !is_a_repeat || !scanned.leave_out_the_refused(notes).await? {
                return Err(error);
            }
        }
    }

    /// Fills in `result` as it goes, so that after an error it says how far the work got.
    async fn publish(
        &self,
        scanned: &Scanned<'_>,
        publication: &Publication<Target::Grant>,
        result: &mut GitResult,
    ) -> Result<()> {
        let snapshot = scanned.snapshot();
        result.changed_files = Some(snapshot.changed_files());
        if snapshot.is_empty() {
            result.empty = true;
            result.head_sha = Some(result.base_sha.clone());
            return Ok(());
        }

        let grant = publication.grant.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        self.dispatcher.observe(Progress::Committing);
        let byline = self.destination.byline(grant)?;
        ensure!(
            !publication.message.as_str().lines().any(is_reserved_trailer),
            "the commit message forges an Ever-Works trailer"
        );
        let commit = Commit::make(scanned, &byline, &publication.message).await?;

        if publication.plan.pushes() {
            if let Some(branch) = self.destination.deliver(grant, &commit).await? {
                result.branch = branch;
            }
            result.pushed = true;
            // If this fails, no harm is done: the kept work changes nothing more, and will expire.
            let _ = snapshot.checkout.kept.clear();
        }
        result.head_sha = Some(commit.id().to_string());
        Ok(())
    }
}

fn is_reserved_trailer(line: &str) -> bool {
    let Some((key, _value)) = line.split_once(':') else { return false };
    let key = key.trim().to_ascii_lowercase();
    key.starts_with(RESERVED_TRAILER_PREFIX) && !key.contains(' ')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reserved_trailer_is_known_in_any_case_and_spacing() {
        assert!(is_reserved_trailer("  ever-works-RUN : other"));
        assert!(!is_reserved_trailer("ever-works-node is fixed: see above"));
    }
}
