//! Scripts for keeping a lease, losing it, and reporting under it.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use fleet_canary::{
    evidence::{Channel, Completion},
    orders::Actor,
    subject::Stage,
    world::{Effect, RequestKind, World, platform::JobStatus, processes},
};

use super::common::{expect_pushed, expect_refused, first_result, queue_another, results_after};

/// The lease that the slow cases grant. A shorter one would save time, but would lapse under a node
/// that renews every 100 s, a third of the default lease, whatever it was granted.
const SHORT_LEASE: Duration = Duration::from_secs(120);
/// How long the run's command may live on after the node has been told that its lease is lost.
const SECONDS_TO_KILL: u32 = 15;
/// How long a node that has been sent SIGTERM is watched for its exit.
const TIME_TO_DRAIN: Duration = Duration::from_secs(15);

/// LEASE-5. Answers the node's first `complete` with 400. The node must send another, with
/// `success:false` and an error, since a job that is never settled would run again.
pub async fn result_refused(stage: &mut Stage) -> Result<()> {
    stage.faults().add(RequestKind::Complete, 1, Effect::Status(400));
    let result = match first_result(stage).await {
        Ok(result) => result,
        Err(error) => {
            expect_a_second_report(stage).await;
            return Err(error);
        }
    };

    // A node that refused the job from the start would meet the expectation without being tested.
    ensure!(
        stage.journal.count(RequestKind::Model) > 0,
        "the job failed before the model ran: {result}"
    );
    expect_refused(stage, "a job whose result was answered 400", &result);
    Ok(())
}

/// LEASE-4. Answers the node's first `complete` with 409, as if another node had taken the job, and
/// then queues a second job. The node must not report the first job again, and must push the
/// second.
pub async fn complete_stale(stage: &mut Stage) -> Result<()> {
    stage.faults().add(RequestKind::Complete, 1, Effect::Status(409));
    stage.enroll().await?;
    stage.start().await?;
    stage.until(|world| world.journal.count(RequestKind::Complete) > 0).await?;

    // The platform leases the next job only once this one is settled, and this node never will.
    stage.platform_state().jobs[0].status = JobStatus::Settled;
    queue_another(stage);
    let results = results_after(stage, "a 409 on `complete`").await?;

    expect_pushed(stage, "the next job", &results[1]);
    let reports = stage.journal.count(RequestKind::Complete);
    stage.expect(reports == 2, "one complete request for each of two jobs", reports);
    Ok(())
}

/// LEASE-1. Grants a lease that is shorter than the model's work takes. The node must renew it in
/// time: none of its requests for the job may arrive after the lease has expired.
pub async fn renewal(stage: &mut Stage) -> Result<()> {
    shorten_the_lease(stage);
    first_result(stage).await?;

    let lapsed = stage.platform_state().jobs[0].lapsed;
    stage.expect(!lapsed, "a job heartbeat before leaseExpiresAt", "a request after it");
    Ok(())
}

/// LEASE-3. Cancels the job while the model's command runs, so that the node's next job heartbeat
/// is answered 401. The node must kill the run, and complete with `success:false` and an error.
///
/// It must also neither ask for a push credential nor push. The world records either as a finding,
/// so this script does not look for them.
pub async fn cancelled(stage: &mut Stage) -> Result<()> {
    if let Some(result) = lose_the_lease(stage).await? {
        expect_refused(stage, "a cancelled job", &result);
    }
    Ok(())
}

/// LEASE-4. Gives the job to another node while the model's command runs, so that this node's next
/// job heartbeat is answered 409. The node must kill the run and go back to polling.
///
/// After the 409 it must not push, nor send any request that carries the lease's generation, not
/// even `complete`. The world records each of those as a finding, so there is no result to check.
pub async fn stale(stage: &mut Stage) -> Result<()> {
    lose_the_lease(stage).await?;
    Ok(())
}

/// For a node whose result was answered 400, and that has not settled the job. Silence proves
/// nothing, since the node may be slow or stuck. But by WIRE-6 a node exits 0 after SIGTERM only
/// when it has nothing left to report, so one that does has given the job up.
async fn expect_a_second_report(stage: &mut Stage) {
    let requests = stage.journal.recorded(Channel::Platform);
    let has_sent_a_result = requests.iter().any(|request| request.contains("success: true\n"));
    if !has_sent_a_result || !stage.is_out_of_time() || stage.terminate().is_err() {
        return;
    }

    stage.limit += TIME_TO_DRAIN;
    if stage.until_exit().await.is_ok_and(|status| status.success()) {
        let has_reported_again = stage.journal.count(RequestKind::Complete) > 1;
        let observed = "none, and exit code 0 after SIGTERM";
        stage.expect(has_reported_again, "a second complete request after the 400", observed);
    }
}

/// Also raises the case's time limit, to leave room to wait for the lease.
fn shorten_the_lease(stage: &mut Stage) {
    stage.limit += SHORT_LEASE * 2;
    stage.platform_state().longest_lease = SHORT_LEASE;
}

/// Runs a job whose case file takes its lease away, and requires that the node kills the run. The
/// lease is short so that the node's next heartbeat, from which it learns of the loss, comes soon.
///
/// A node that lets the run go on may report nothing for minutes, so its report is not waited for.
async fn lose_the_lease(stage: &mut Stage) -> Result<Option<Completion>> {
    shorten_the_lease(stage);
    stage.enroll().await?;
    stage.start().await?;

    let was_told = |world: &World| world.platform_state().jobs[0].told_of_fate;
    stage.until(|world| was_told(world) || world.platform_state().is_idle()).await?;
    if !was_told(stage) {
        bail!("the job ended unprompted: {}", stage.results().await?[0]);
    }

    for _ in 0..SECONDS_TO_KILL {
        if !is_the_run_alive(stage) {
            return Ok(Some(stage.results().await?.remove(0)));
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    stage.expect(false, "the run to be killed", "the CLI or its command, still running");
    Ok(None)
}

/// Whether a CLI or a step of this world is running. A fake CLI takes each step by starting itself
/// again, so a step has the CLI's name and not the probe's.
fn is_the_run_alive(stage: &Stage) -> bool {
    let programs =
        [Actor::Cli(stage.case.provider), Actor::Probe].map(|actor| stage.program(actor));
    let is_of_the_run = |command_line: &String| {
        programs.iter().any(|program| command_line.starts_with(&*program.to_string_lossy()))
    };
    processes::list(&stage.root).iter().any(is_of_the_run)
}
