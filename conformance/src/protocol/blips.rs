//! Scripts for faults that pass.

use anyhow::{Result, ensure};
use fleet_canary::{
    evidence::PRIMARY,
    subject::Stage,
    world::{Effect, RequestKind, platform::TASK_BRANCH},
};

use super::common::{expect_pushed, first_result};

/// LEASE-6. Fails the first request on each route that a job cannot do without. The node must try
/// each again, and push the work in this attempt.
pub(super) async fn at_each_request(stage: &mut Stage) -> Result<()> {
    for (route, status) in [
        (RequestKind::Fetch, 502),
        (RequestKind::EnvFiles, 503),
        (RequestKind::PushCredential, 429),
        (RequestKind::Push, 502),
        (RequestKind::Complete, 408),
    ] {
        stage.faults().add(route, 1, Effect::Status(status));
    }
    let result = first_result(stage).await?;

    expect_pushed(stage, "a job that met passing faults", &result);
    Ok(())
}

/// PUSH-10. Takes the push, and then breaks the connection. The node must report a push, and the
/// branch must have the work once.
pub(super) async fn push_reply_lost(stage: &mut Stage) -> Result<()> {
    stage.faults().add("/git-receive-pack", 1, Effect::DropAfterwards);
    let result = first_result(stage).await?;
    ensure!(stage.faults().has_struck(), "no push came: {result}");

    expect_pushed(stage, "a job whose push had landed", &result);
    let range = format!("main..{TASK_BRANCH}");
    let commits = stage.repositories.ask(PRIMARY, &["rev-list", "--count", &range]).await;
    let commits = commits.unwrap_or_default();
    stage.expect(commits.trim() == "1", "one commit on the branch", commits);
    Ok(())
}
