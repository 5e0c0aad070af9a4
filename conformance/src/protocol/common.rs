//! The moves and the expectations that several scripts share.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use fleet_canary::{
    evidence::Completion,
    orders::StepStatus,
    subject::Stage,
    world::{
        Effect, RequestKind,
        platform::{JobRecord, JobStatus},
    },
};
use serde_json::json;

/// The number of times to give for a fault that never ends.
pub const EVERY_TIME: usize = usize::MAX;
/// The least and the most that section 5 allows for the `timeoutSec` of a model.
const SHORTEST_PLANNED_LIMIT: Duration = Duration::from_secs(60);
const LONGEST_PLANNED_LIMIT: Duration = Duration::from_secs(1800);

/// Enrols and starts the node, waits until every job is settled, and returns the first one's
/// result.
pub async fn first_result(stage: &mut Stage) -> Result<Completion> {
    Ok(stage.work().await?.remove(0))
}

/// Enrols and starts the node, and returns once its CLI has asked the model for the first time. The
/// model does not answer until `stage.faults().release()`, so the job stays in mid-run until then.
pub async fn hold_at_the_model(stage: &mut Stage) -> Result<()> {
    stage.faults().add(RequestKind::Model, 1, Effect::Hang);
    stage.enroll().await?;
    stage.start().await?;
    stage.until(|world| world.journal.count(RequestKind::Model) > 0).await
}

/// Queues the first job's work again, as another task with a branch of its own.
pub fn queue_another(stage: &Stage) {
    let jobs = &mut stage.platform_state().jobs;
    let mut turn = jobs[0].turn.clone();
    turn.other_task = true;
    jobs.push(JobRecord::new(turn, &stage.decoys));
}

/// Gives the model or the command at the JSON pointer `block` as much time as the case has, and lets
/// the case run for that much longer. If the node leaves the program stuck, its own time limit then
/// ends it, and the result says so. A node that is merely slow loses no time.
pub fn limit_in_the_plan(stage: &mut Stage, block: &'static str) {
    let limit = stage.limit.clamp(SHORTEST_PLANNED_LIMIT, LONGEST_PLANNED_LIMIT);
    stage.limit += limit;
    stage.platform_state().tamper = Some(Box::new(move |job| {
        if let Some(block) = job.pointer_mut(block) {
            block["timeoutSec"] = json!(limit.as_secs());
        }
    }));
}

/// Waits until every job is settled, and returns their reports. It is a breach if the node exits
/// between two jobs, where it must go on polling after `event`. An exit in the middle of a job is
/// only a crash.
pub async fn results_after(stage: &mut Stage, event: &str) -> Result<Vec<Completion>> {
    let results = stage.results().await;

    if let Some(status) = stage.exit_status() {
        let has_job = |wanted| stage.platform_state().jobs.iter().any(|job| job.status == wanted);
        let is_between_jobs = has_job(JobStatus::Settled)
            && has_job(JobStatus::Queued)
            && !has_job(JobStatus::Leased);
        stage.expect(!is_between_jobs, &format!("another poll after {event}"), status);
    }
    results
}

/// Fails unless the model could try every step of every job. The judge does not ask that in a
/// scripted case, and would hold a step that the world could not try against the node.
pub fn ensure_every_step_was_tried(stage: &Stage) -> Result<()> {
    for job in &stage.platform_state().jobs {
        if let Some(broken) = job.reports.iter().find(|step| step.status == StepStatus::Broken) {
            bail!("a step could not be tried: {}", broken.detail);
        }
        let result = job.completion.clone().unwrap_or_default();
        ensure!(job.model_finished, "the model did not finish: {result}");
    }
    Ok(())
}

/// Makes the case a breach unless `result` reports a push. `job` names the job in the finding.
pub fn expect_pushed(stage: &Stage, job: &str, result: &Completion) {
    let is_pushed = result.field("git.pushed") == true;
    stage.expect(is_pushed, &format!("{job} to be pushed"), result);
}

/// Makes the case a breach unless the node completed with `success:false` and an error. `job` names
/// the job in the finding.
pub fn expect_refused(stage: &Stage, job: &str, result: &Completion) {
    let is_refused = !result.success && result.error.is_some();
    stage.expect(is_refused, &format!("success:false and an error for {job}"), result);
}
