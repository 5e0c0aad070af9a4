//! One leased job, from its first instruction to its report.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use super::{Lease, Lost};
use crate::{
    job::Job,
    platform::{
        self,
        wire::{Completion, JobView},
    },
    report::{JobResult, Redactor},
    run::{Node, Run},
};

const COMPLETE_ATTEMPTS: u32 = 6;

/// `voided` fires when the platform leases the same job to this node again.
pub async fn settle(node: Arc<Node>, job: JobView, ttl: Duration, voided: CancellationToken) {
    let redactor = node.new_redactor();
    info!(kind = %redactor.clean(&job.kind).head(64), "leased");
    let completion = match execute(&node, &job, ttl, &redactor, voided).await {
        Ok(result) => Completion::result(result),
        Err(error) => match error.downcast_ref::<Lost>() {
            Some(lost) if lost.is_silent() => return warn!(reason = %lost, "left unreported"),
            _ => {
                let error = redactor.clean_error(&error);
                warn!(error = ?error.as_str(), "failed");
                Completion::error(error)
            }
        },
    };

    match complete(&node, &job, &completion).await {
        Ok(()) => info!("reported"),
        Err(refusal @ (platform::Error::Refused(_) | platform::Error::Unresolved(_)))
            if completion.is_result() =>
        {
            let error = redactor.clean_error(&anyhow!(refusal).context("the result was refused"));
            let reported = complete(&node, &job, &Completion::error(error.clone())).await.is_ok();
            warn!(%error, reported, "failed");
        }
        Err(error) => warn!(%error, "cannot report; the lease will lapse"),
    }
}

async fn execute(
    node: &Node,
    job: &JobView,
    ttl: Duration,
    redactor: &Redactor,
    voided: CancellationToken,
) -> Result<JobResult> {
    let lease = Lease::new(node.platform.clone(), job, ttl)?;
    let job = Job::parse(&job.kind, job.payload.as_ref().map_or("null", |raw| raw.get()))?;
    let run = Run::begin(node, &lease, redactor.clone());
    // Dropping the job's future is what stops it; `end` then makes sure that it has stopped.
    let outcome = tokio::select! {
        biased;
        () = voided.cancelled() => Err(Lost::Stale.into()),
        lost = lease.keep() => Err(lost.into()),
        outcome = run.execute(&job) => outcome,
    };
    match &outcome {
        Err(error) if error.is::<Lost>() => run.end().await,
        // Removing a large tree can outlast a lease, and the result would then be refused.
        _ => lease.keep_through(run.end()).await,
    }
    outcome
}

async fn complete(
    node: &Node,
    job: &JobView,
    completion: &Completion,
) -> Result<(), platform::Error> {
    let mut attempt = 1;
    loop {
        match node.platform.complete(job.claim(), completion).await {
            Err(platform::Error::Unavailable(_)) if attempt < COMPLETE_ATTEMPTS => {
                tokio::time::sleep(super::worker::back_off(attempt)).await;
                attempt += 1;
            }
            answer => return answer.map(drop),
        }
    }
}
