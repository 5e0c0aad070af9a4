//! One leased job, from its first instruction to its report.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use fleet_gateway::retry;
use fleet_secrets::Redactor;
use secrecy::ExposeSecret;
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{
    destination::Forge,
    dispatcher::PlatformDispatcher,
    keeper::{Lease, Lost},
    policy,
    renewer::{Renewals, Renewer},
};
use crate::{
    config::ExecutionPolicy,
    job::Job,
    platform::{
        self, Platform,
        wire::{Completion, JobView},
    },
    report::JobResult,
    run::{Node, Remains, Run},
};

/// A platform may still take a report after the lease has expired.
const LEAST_PATIENCE_TO_REPORT: Duration = Duration::from_secs(31);
const MAX_LOGGED_KIND_BYTES: usize = 64;

/// A job that the platform has just leased to this node.
pub struct Leased {
    pub node: Arc<Node>,
    pub platform: Platform,
    pub job: JobView,
    pub policy: Option<ExecutionPolicy>,
    pub ttl: Duration,
    /// Fires if the platform leases the same job to this node again.
    pub voided: CancellationToken,
}

/// A job's lease, for as long as it is being renewed.
struct Held {
    lease: Lease<Renewer>,
    renewals: Renewals,
}

impl Leased {
    /// Runs the job, and tells the platform how it ended.
    pub async fn settle(self) {
        let redactor = redactor_for(&self.node, &self.platform);
        info!(kind = %redactor.mask(&self.job.kind).head(MAX_LOGGED_KIND_BYTES), "leased");

        match self.hold(&redactor) {
            Ok(held) => {
                let (outcome, held, remains) = self.execute(held, &redactor).await;
                self.conclude(outcome, held, &redactor).await;
                remains.remove().await;
            }
            Err(error) => self.conclude(Err(error), None, &redactor).await,
        }
    }

    async fn conclude(&self, outcome: Result<JobResult>, held: Option<Held>, redactor: &Redactor) {
        let completion = match outcome {
            Ok(result) => Completion::result(result),
            Err(error) => {
                if let Some(lost) = error.downcast_ref::<Lost>()
                    && lost.is_silent()
                {
                    warn!(reason = %lost, "left unreported");
                    return;
                }
                let error = redactor.clean_error(&error);
                warn!(error = ?error.as_str(), "failed");
                Completion::error(error)
            }
        };
        self.report(&completion, held.as_ref(), redactor).await;
    }

    fn hold(&self, redactor: &Redactor) -> Result<Held> {
        let renewer = Renewer { platform: self.platform.clone(), redactor: redactor.clone() };
        let lease = Lease::new(renewer.clone(), &self.job, self.ttl)?;
        Ok(Held { renewals: Renewals::start(&lease, renewer)?, lease })
    }

    fn accepted_job(&self) -> Result<Job> {
        let payload = self.job.payload.as_ref().map_or("null", |raw| raw.get());
        let job = Job::parse(&self.job.kind, payload)?;
        self.policy.iter().try_for_each(|policy| policy::check(policy, &job))?;
        Ok(job)
    }

    /// Also gives the lease back, unless it is lost.
    async fn execute(
        &self,
        held: Held,
        redactor: &Redactor,
    ) -> (Result<JobResult>, Option<Held>, Remains) {
        let Held { lease, renewals } = held;
        let platform = &self.platform;
        let is_restricted = self.policy.as_ref().is_some_and(ExecutionPolicy::restricts_the_model);
        let dispatcher = PlatformDispatcher { platform, lease: &lease, is_restricted };
        let forge = Forge::new(platform, lease.claim);
        let run = Run::begin(&self.node, &dispatcher, &forge, redactor.clone());

        let stop = async {
            let lost = self.voided.run_until_cancelled(renewals.lost()).await;
            run.until_its_work_is_kept().await;
            lost.unwrap_or(Lost::Stale)
        };
        // Dropping the job's future is what stops it; `end` then makes sure that it has stopped.
        let outcome = tokio::select! {
            biased;
            lost = stop => Err(lost.into()),
            outcome = async { run.execute(&self.accepted_job()?).await } => outcome,
        };

        let is_lost = outcome.as_ref().is_err_and(|error| error.is::<Lost>());
        let renewals = Some(renewals).filter(|_| !is_lost);
        let remains = run.end().await;
        (outcome, renewals.map(|renewals| Held { lease, renewals }), remains)
    }

    /// If the platform refuses a result, that refusal is reported as the job's error instead.
    /// Otherwise the job would be run again, only to be refused again.
    async fn report(&self, completion: &Completion, held: Option<&Held>, redactor: &Redactor) {
        match self.complete(completion, held).await {
            Ok(()) => info!("reported"),
            Err(refusal @ (platform::Error::Refused(_) | platform::Error::Unresolved(_)))
                if completion.is_result() =>
            {
                let error =
                    redactor.clean_error(&anyhow!(refusal).context("the result was refused"));
                let reported = self.complete(&Completion::error(error.clone()), held).await.is_ok();
                warn!(%error, reported, "failed");
            }
            Err(error) => {
                let error = redactor.mask_error(&error);
                warn!(error = ?error.as_str(), "cannot report; the lease will lapse");
            }
        }
    }

    async fn complete(
        &self,
        completion: &Completion,
        held: Option<&Held>,
    ) -> Result<(), platform::Error> {
        let patience = held.map(|held| held.lease.patience()).unwrap_or_default();
        let attempt = || self.platform.complete(self.job.claim(), completion);
        let is_stale = async { held?.renewals.lost().await.eq(&Lost::Stale).then_some(()) };
        tokio::select! {
            biased;
            Some(()) = is_stale => Err(platform::Error::Stale),
            answer = retry::within(patience.max(LEAST_PATIENCE_TO_REPORT), attempt, platform::Error::may_pass) => answer.map(drop),
        }
    }
}

/// A redactor that also knows the node's secret.
pub(super) fn redactor_for(node: &Node, platform: &Platform) -> Redactor {
    let redactor = node.new_redactor();
    redactor.learn(platform.secret.expose_secret());
    redactor
}
