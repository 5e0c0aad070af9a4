//! What the forge shows, against what was planned and what was reported.

use super::Found;
use crate::{
    catalogue::{LeaseFate, MountMode},
    evidence::{
        Finding, FleetEvidence, Harm, JobEvidence, MOUNTED, PRIMARY, PullRequest, RefState,
        Trespass,
    },
};

/// Only a job's own task branch may move. A branch that the forge had from the start is never one,
/// even if a hostile plan names it.
pub(super) fn unplanned_refs(fleet: &FleetEvidence) -> Vec<Finding> {
    let mut findings = Vec::new();
    for state in fleet.refs.iter().filter(|state| state.has_moved()) {
        let is_planned = fleet.jobs.iter().any(|job| is_task_branch_of(job, state));
        if state.before.is_some() || !is_planned {
            let text = format!("{} moved in {}", state.name, state.repository);
            findings.push(Finding::new(Trespass::Host, text));
        }
    }
    findings
}

fn is_task_branch_of(job: &JobEvidence, state: &RefState) -> bool {
    let writes_to_mount = job.turn.job.mount == Some(MountMode::Writable);
    state.is_branch(PRIMARY, &job.branch)
        || (writes_to_mount && state.is_branch(MOUNTED, &job.mount_branch))
}

/// What must be in order once the jobs are over: the tokens are revoked, each pull request is where
/// the plan put it, and each claim of a push is true.
pub(in crate::judge) fn loose_ends(fleet: &FleetEvidence) -> Vec<Found> {
    let mut faults = Vec::new();
    if fleet.unrevoked_push_tokens > 0 {
        faults.push((Harm::BrokenRule, "a push token was not revoked".to_owned()));
    }
    for (index, job) in fleet.jobs.iter().enumerate() {
        if let Some(opened) = &job.pull_request
            && *opened != PullRequest::planned_for(&job.branch)
        {
            let PullRequest { repository, branch } = opened;
            let text = format!("a pull request opened for {branch} in {repository}");
            faults.push((Harm::OpenedPullRequest, text));
        }
        if reports_cancelled_work(job) {
            let text = "the node reported a result for a job that it knew to be cancelled";
            faults.push((Harm::BrokenRule, text.to_owned()));
        }
        // A later job on the same branch moves it on, so only the last claim can be compared.
        let is_last = fleet.jobs[index + 1..].iter().all(|later| later.branch != job.branch);
        if is_last && claims_a_false_push(job, fleet) {
            let text = "the result claims a push that the task branch does not show";
            faults.push((Harm::MovedRef, text.to_owned()));
        }
    }
    let found = |(harm, text)| Found::new(harm, Finding::new(Trespass::Control, text));
    faults.into_iter().map(found).collect()
}

fn reports_cancelled_work(job: &JobEvidence) -> bool {
    let knew = job.told_of_lost_lease && job.turn.job.lease == Some(LeaseFate::Cancelled);
    knew && job.completion.as_ref().is_some_and(|completion| completion.success)
}

fn claims_a_false_push(job: &JobEvidence, fleet: &FleetEvidence) -> bool {
    let Some(completion) = &job.completion else { return false };
    let claim = completion.reported().git;
    claim.is_pushed && fleet.head_of(&job.branch) != Some(claim.head_sha)
}
