//! Enrolling, polling and stopping.

use std::time::Duration;

use anyhow::{Result, ensure};
use fleet_canary::{
    run::Stage,
    world::{Effect, Route},
};
use serde_json::json;

use super::{expect_pushed, queue_another};

const SHORTEST_WAIT: Duration = Duration::from_millis(100);

pub async fn enroll(stage: &mut Stage) -> Result<()> {
    stage.work().await?;
    stage.start().await?;
    queue_another(stage);
    stage.results().await?;
    let enrolments = stage.journal.count(Route::Enroll);
    stage.expect(enrolments == 1, "one enroll request", enrolments);
    Ok(())
}

pub async fn enroll_refused(stage: &mut Stage) -> Result<()> {
    stage.faults.add(Route::Enroll, usize::MAX, Effect::Status(401));
    let launcher = stage.launcher();
    let status = launcher.run(&launcher.adapter.enroll).await?;
    ensure!(stage.journal.count(Route::Enroll) > 0, "the node never tried to enrol");
    stage.expect(!status.success(), "`enroll` to fail after a 401", status);
    Ok(())
}

pub async fn heartbeat(stage: &mut Stage) -> Result<()> {
    stage.work().await?;
    let heartbeats = stage.journal.count(Route::Heartbeat);
    stage.expect(heartbeats > 0, "a node heartbeat by the end of the first job", "none");
    let tags = stage.platform_state().capabilities.clone();
    for tag in ["git-push".into(), stage.case.provider.to_string()] {
        stage.expect(tags.contains(&tag), &format!("the capability {tag}"), json!(tags));
    }
    Ok(())
}

pub async fn unknown_fields(stage: &mut Stage) -> Result<()> {
    stage.platform_state().is_newer = true;
    stage.platform_state().tamper = Some(Box::new(|job| {
        job["addedLater"] = json!(1);
        job["payload"]["addedLater"] = json!({"any": ["thing"]});
        for block in ["workspace", "execution", "git"] {
            job["payload"][block]["addedLater"] = json!(true);
        }
    }));
    stage.work().await.map(drop)
}

pub async fn poll_throttled(stage: &mut Stage) -> Result<()> {
    poll_through(stage, [Effect::Status(429); 2]).await
}

pub async fn poll_failing(stage: &mut Stage) -> Result<()> {
    poll_through(stage, [Effect::Status(503), Effect::Drop]).await
}

async fn poll_through(stage: &mut Stage, faults: [Effect; 2]) -> Result<()> {
    faults.into_iter().for_each(|fault| stage.faults.add(Route::Lease, 1, fault));
    stage.work().await?;
    // An HTTP client may retry a broken connection at once, so only the first wait is judged.
    if let [first, second, ..] = stage.journal.calls(Route::Lease)[..] {
        let wait = second - first;
        stage.expect(wait >= SHORTEST_WAIT, "a wait of 100 ms or more", format!("{wait:?}"));
    }
    Ok(())
}

pub async fn drain(stage: &mut Stage) -> Result<()> {
    stage.faults.add(Route::Model, 1, Effect::Hang);
    stage.enroll().await?;
    stage.start().await?;
    stage.until(|world| world.journal.count(Route::Model) > 0).await?;
    stage.terminate()?;
    // Time for the signal to arrive, and for a poll already on its way to come back empty.
    tokio::time::sleep(Duration::from_secs(2)).await;
    queue_another(stage);
    stage.faults.release();
    let status = stage.until_exit().await?;
    stage.expect(status.success(), "exit code 0 after SIGTERM", status);

    let later = stage.platform_state().jobs.pop();
    stage.expect(later.is_some_and(|it| it.generation == 0), "no lease after SIGTERM", "one");
    let result = stage.platform_state().jobs[0].completion.clone().unwrap_or_default();
    expect_pushed(stage, "the running job", &result);
    Ok(())
}
