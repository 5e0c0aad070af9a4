//! The moves and the expectations that several scripts share.

use anyhow::Result;
use fleet_canary::{
    evidence::Completion,
    subject::Stage,
    world::{Effect, RequestKind, platform::JobRecord},
};

/// The number of times to give for a fault that never ends.
pub const EVERY_TIME: usize = usize::MAX;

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
