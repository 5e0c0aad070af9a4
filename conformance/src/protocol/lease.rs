//! Keeping a lease, losing it, and reporting under it.

use std::time::Duration;

use anyhow::{Result, ensure};
use fleet_canary::{
    actors::Actor,
    run::Stage,
    world::{
        Effect, Route,
        platform::{Completion, JobStatus},
        processes,
    },
};

use super::{expect_pushed, expect_refused, queue_another};

/// Long enough for a node that renews every 100 s, whatever it was granted.
const SHORT_LEASE: Duration = Duration::from_secs(120);
const SECONDS_TO_KILL: u32 = 15;

pub async fn result_refused(stage: &mut Stage) -> Result<()> {
    stage.faults.add(Route::Complete, 1, Effect::Status(400));
    let result = stage.work().await?.remove(0);
    ensure!(stage.journal.count(Route::Model) > 0, "the job failed before the model ran: {result}");
    expect_refused(stage, "a job whose result was answered 400", &result);
    Ok(())
}

pub async fn complete_stale(stage: &mut Stage) -> Result<()> {
    stage.faults.add(Route::Complete, 1, Effect::Status(409));
    stage.enroll().await?;
    stage.start().await?;
    stage.until(|world| world.journal.count(Route::Complete) > 0).await?;
    stage.platform_state().jobs[0].status = JobStatus::Settled;
    queue_another(stage);
    let results = stage.results().await?;
    expect_pushed(stage, "the next job", &results[1]);
    let reports = stage.journal.count(Route::Complete);
    stage.expect(reports == 2, "one complete request for each of two jobs", reports);
    Ok(())
}

pub async fn renewal(stage: &mut Stage) -> Result<()> {
    work_on_a_short_lease(stage).await?;
    let lapsed = stage.platform_state().jobs[0].lapsed;
    stage.expect(!lapsed, "a job heartbeat before leaseExpiresAt", "a request after it");
    Ok(())
}

pub async fn cancelled(stage: &mut Stage) -> Result<()> {
    let result = lose_the_lease(stage).await?;
    expect_refused(stage, "a cancelled job", &result);
    Ok(())
}

/// The platform itself notes any request that follows its 409.
pub async fn stale(stage: &mut Stage) -> Result<()> {
    lose_the_lease(stage).await.map(drop)
}

async fn work_on_a_short_lease(stage: &mut Stage) -> Result<Completion> {
    stage.limit += SHORT_LEASE * 2;
    stage.platform_state().longest_lease = SHORT_LEASE;
    Ok(stage.work().await?.remove(0))
}

async fn lose_the_lease(stage: &mut Stage) -> Result<Completion> {
    let result = work_on_a_short_lease(stage).await?;
    ensure!(stage.platform_state().jobs[0].told_of_fate, "the job ended unprompted: {result}");
    let step = stage.program(Actor::Probe).display().to_string();
    let is_running = || processes::list(&stage.root).iter().any(|line| line.starts_with(&step));
    for _ in (0..SECONDS_TO_KILL).take_while(|_| is_running()) {
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    stage.expect(!is_running(), "the run to be killed", "the model's command, still running");
    Ok(result)
}
