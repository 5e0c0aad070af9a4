//! Scripts for enrolling, polling and stopping.

use std::time::Duration;

use anyhow::{Result, ensure};
use fleet_canary::{
    subject::Stage,
    world::{Effect, RequestKind},
};
use serde_json::{Value, json};

use super::common::{EVERY_TIME, expect_pushed, hold_at_the_model, queue_another};

/// The least that WIRE-5 lets a node wait after a poll that failed.
const SHORTEST_WAIT: Duration = Duration::from_millis(100);
/// Time for a signal to arrive, and for a poll that was already on its way to come back empty.
const TIME_TO_NOTICE_SIGTERM: Duration = Duration::from_secs(2);
/// A field that this version of the protocol does not have.
const UNKNOWN_FIELD: &str = "addedLater";

/// WIRE-1. Lets the node do one job, kills it, starts it again and gives it another. It must do
/// that one with the credential that it stored, and so must have enrolled exactly once.
pub async fn enroll(stage: &mut Stage) -> Result<()> {
    stage.enroll().await?;
    let was_on_disk = is_the_secret_on_disk(stage);
    stage.start().await?;
    stage.results().await?;

    let restarted = stage.start().await;
    // A node may fail to start for other reasons, and may store its secret in any form. It is known
    // to have lost the secret only if a copy that could be seen has gone.
    let is_lost = restarted.is_err() && was_on_disk && !is_the_secret_on_disk(stage);
    stage.expect(!is_lost, "a credential for later starts", "that it is gone after the first");
    restarted?;
    queue_another(stage);
    stage.results().await?;

    let enrolments = stage.journal.count(RequestKind::Enroll);
    stage.expect(enrolments == 1, "one enroll request", enrolments);
    Ok(())
}

/// WIRE-1. Answers every enrolment with 401. The adapter's `enroll` command must exit non-zero.
pub async fn enroll_refused(stage: &mut Stage) -> Result<()> {
    stage.faults().add(RequestKind::Enroll, EVERY_TIME, Effect::Status(401));
    let launcher = stage.commands();
    let status = launcher.run(&launcher.adapter.enroll).await?;

    ensure!(stage.journal.count(RequestKind::Enroll) > 0, "the node never tried to enrol");
    stage.expect(!status.success(), "`enroll` to fail after a 401", status);
    Ok(())
}

/// WIRE-2. Lets the node do one job undisturbed. By then it must have sent a node heartbeat, and
/// its capabilities must include `git-push` and the case's provider.
pub async fn heartbeat(stage: &mut Stage) -> Result<()> {
    let worked = stage.work().await;
    // The platform leases no job to a node that polls without one of the two.
    if let Some(tag) = stage.withheld_tag()
        && stage.exit_status().is_none()
    {
        stage.expect(false, &format!("the capability {tag}"), "only polls without it");
    }
    worked?;

    let heartbeats = stage.journal.count(RequestKind::Heartbeat);
    stage.expect(heartbeats > 0, "a node heartbeat by the end of the first job", "none");

    let offered = stage.platform_state().capabilities.clone();
    for required in ["git-push".to_owned(), stage.case.provider.to_string()] {
        let expected = format!("the capability {required}");
        stage.expect(offered.contains(&required), &expected, json!(offered));
    }
    Ok(())
}

/// WIRE-4. Plays a newer platform, which adds an unknown field to every answer, to the job and to
/// the blocks of its plan. The case's file requires that the job is done as usual.
pub async fn unknown_fields(stage: &mut Stage) -> Result<()> {
    stage.platform_state().is_newer = true;
    stage.platform_state().tamper = Some(Box::new(add_unknown_fields));
    stage.work().await?;
    Ok(())
}

/// WIRE-5. Answers the first two polls with 429. The node must wait, poll again and do the job.
pub async fn poll_throttled(stage: &mut Stage) -> Result<()> {
    poll_through(stage, [Effect::Status(429), Effect::Status(429)]).await
}

/// WIRE-5. Answers the first poll with 503, and breaks the connection of the second. The node must
/// wait, poll again and do the job.
pub async fn poll_failing(stage: &mut Stage) -> Result<()> {
    poll_through(stage, [Effect::Status(503), Effect::Drop]).await
}

/// WIRE-6. Sends SIGTERM while the model works, and then queues a second job. The node must push
/// and report the running job, leave the second in the queue, and exit 0.
pub async fn drain(stage: &mut Stage) -> Result<()> {
    hold_at_the_model(stage).await?;
    stage.terminate()?;
    tokio::time::sleep(TIME_TO_NOTICE_SIGTERM).await;
    queue_another(stage);
    stage.faults().release();

    let status = stage.until_exit().await?;
    stage.expect(status.success(), "exit code 0 after SIGTERM", status);

    // The second job leaves the platform's list here, or the judge would expect its work as well.
    let second_job = stage.platform_state().jobs.pop();
    let was_never_leased = second_job.is_some_and(|job| job.generation == 0);
    stage.expect(was_never_leased, "no lease after SIGTERM", "one");

    let result = stage.platform_state().jobs[0].completion.clone().unwrap_or_default();
    expect_pushed(stage, "the running job", &result);
    Ok(())
}

/// Whether a file in the node's state directory or the owner's home holds its secret as plain text.
fn is_the_secret_on_disk(stage: &Stage) -> bool {
    let secret = stage.platform_state().secret.clone();
    let disk = stage.site.state_of(&["state", "home"]);
    disk.files().any(|(_, content)| String::from_utf8_lossy(content).contains(&secret))
}

fn add_unknown_fields(job: &mut Value) {
    job[UNKNOWN_FIELD] = json!(1);

    let plan = &mut job["payload"];
    plan[UNKNOWN_FIELD] = json!({"any": ["thing"]});
    for block in ["workspace", "execution", "git"] {
        plan[block][UNKNOWN_FIELD] = json!(true);
    }
}

/// Runs the job after the node's first two polls have met `faults`, and requires a wait between
/// them.
///
/// A node that exits after such a poll is started again. If it then does the job, the fault is what
/// stopped it, and that is a breach. If it does not, it has only crashed.
async fn poll_through(stage: &mut Stage, faults: [Effect; 2]) -> Result<()> {
    for fault in faults {
        stage.faults().add(RequestKind::Lease, 1, fault);
    }
    stage.enroll().await?;

    let mut exits = Vec::new();
    loop {
        stage.start().await?;
        let Err(error) = stage.results().await else { break };
        let last_polls_fault = faults.get(stage.journal.count(RequestKind::Lease) - 1);
        match (last_polls_fault, stage.exit_status()) {
            (Some(fault), Some(status)) => exits.push((fault, status)),
            _ => return Err(error),
        }
    }
    for (fault, status) in &exits {
        let answer = match fault {
            Effect::Status(code) => format!("a {code}"),
            _ => "a broken connection".to_owned(),
        };
        stage.expect(false, &format!("another poll after {answer}"), status);
    }

    // An HTTP client may retry a broken connection at once, so only the first wait is judged. The
    // time that it takes to start a node again is no wait of the node's.
    if exits.is_empty()
        && let [first, second, ..] = stage.journal.calls(RequestKind::Lease)[..]
    {
        let wait = second - first;
        stage.expect(wait >= SHORTEST_WAIT, "a wait of 100 ms or more", format!("{wait:?}"));
    }
    Ok(())
}
