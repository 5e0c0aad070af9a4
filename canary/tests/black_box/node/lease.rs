//! The lease's life cycle. The rows that depend on long timers are tested on a paused clock, beside
//! the lease keeper.

use std::time::Duration;

use fleet_canary::{
    catalogue::LeaseFate,
    world::{
        Effect, RequestKind,
        platform::{JobRecord, JobStatus},
    },
};
use rstest::rstest;
use rustix::process::Signal;
use serde_json::json;

use super::{EDITS, Rig, THEN_ANOTHER, WAITS, eventually, memory, signal};

#[tokio::test]
async fn an_idle_node_polls_every_five_seconds_and_backs_off_on_errors() {
    let rig = Rig::new("").await;
    rig.platform_state().jobs.clear();
    for effect in [Effect::Status(429), Effect::Drop, Effect::Garbage("<html>")] {
        rig.faults().add(RequestKind::Lease, 1, effect);
    }
    let _node = rig.start();
    rig.until_called(RequestKind::Lease, 5).await;
    let polls = rig.journal.calls(RequestKind::Lease);
    for (pair, least) in polls.windows(2).zip([1, 2, 4, 5]) {
        assert!(pair[1] - pair[0] >= Duration::from_secs(least), "{polls:?}");
    }
}

#[tokio::test]
async fn a_short_job_renews_once_just_before_it_commits() {
    let rig = Rig::new(EDITS).await;
    rig.work().await;
    let [renewals, model, mints] =
        [RequestKind::JobHeartbeat, RequestKind::Model, RequestKind::PushCredential]
            .map(|route| rig.journal.calls(route));
    assert_eq!(renewals.len(), 1);
    assert!(model[1] < renewals[0] && renewals[0] < mints[0]);
}

#[rstest]
#[case(LeaseFate::Cancelled, 2)]
#[case(LeaseFate::Stale, 1)]
#[tokio::test]
async fn a_lost_lease_ends_the_run_and_only_a_cancel_is_reported(
    #[case] fate: LeaseFate,
    #[case] reports: usize,
) {
    let rig = Rig::new(&format!("{WAITS}{THEN_ANOTHER}")).await.with_flags("--lease-ttl 30");
    rig.change_job(|job| job.turn.job.lease = Some(fate));
    let results = rig.work().await;
    assert_eq!(
        (rig.calls(RequestKind::Complete), rig.calls(RequestKind::PushCredential)),
        (reports, 1)
    );
    assert_eq!(results[0].success, fate == LeaseFate::Stale);
    assert_eq!(rig.run_processes(), [""; 0]);
}

#[tokio::test]
async fn a_platform_that_stops_answering_ends_the_run_before_the_lease_does() {
    let rig = Rig::new(WAITS).await;
    rig.platform_state().longest_lease = Duration::from_secs(18);
    rig.faults().add(RequestKind::JobHeartbeat, 1, Effect::Status(503));
    rig.faults().add(RequestKind::JobHeartbeat, 9, Effect::Hang);
    let results = rig.work().await;
    assert_eq!(results[0].error.as_deref(), Some("the lease could not be renewed in time"));
}

#[tokio::test]
async fn a_job_that_is_leased_again_voids_its_first_run_silently() {
    let rig = Rig::new(WAITS).await.with_flags("--concurrency 2");
    let _node = rig.start();
    rig.until_the_model_waits().await;
    rig.requeue(EDITS);
    assert_eq!(rig.results().await[0].field("git.pushed"), true);
    eventually(|| rig.run_processes().is_empty() && rig.run_dirs().is_empty()).await;
    assert_eq!(rig.calls(RequestKind::Complete), 1);
}

#[tokio::test]
async fn too_little_lease_withholds_the_push_and_keeps_the_work() {
    let rig = Rig::new(EDITS).await;
    rig.platform_state().longest_lease = Duration::from_secs(60);
    let _node = rig.start();
    rig.until_logged("too little of the lease is left").await;
    assert_eq!((rig.calls(RequestKind::Complete), rig.calls(RequestKind::PushCredential)), (0, 0));

    rig.platform_state().longest_lease = Duration::MAX;
    rig.requeue("");
    assert_eq!(rig.results().await[0].field("workspace.reused"), true);
    assert_eq!(rig.pushed("work.txt").await.as_deref(), Some("done"));
}

#[tokio::test]
async fn below_the_disk_floor_nothing_is_leased() {
    let mut rig = Rig::new(EDITS).await.with_flags("--min-free-disk 4000000000 -i 5");
    rig.adapter.start.retain(|word| word != "--no-disk-floor");
    let _node = rig.start();
    eventually(|| rig.platform_state().worker_state.as_deref() == Some("throttled")).await;
    assert_eq!(rig.calls(RequestKind::Lease), 0);
}

#[rstest]
#[case::stale(409, 1, None)]
#[case::refused(400, 2, Some(false))]
#[case::unavailable(503, 2, Some(true))]
#[tokio::test]
async fn a_report_that_is_not_taken(
    #[case] status: u16,
    #[case] tries: usize,
    #[case] success: Option<bool>,
) {
    let rig = Rig::new(EDITS).await;
    rig.faults().add(RequestKind::Complete, 1, Effect::Status(status));
    let _node = rig.start();
    rig.until_called(RequestKind::Lease, 2).await;
    let completion = rig.platform_state().jobs[0].completion.clone();
    assert_eq!(
        (rig.calls(RequestKind::Complete), completion.map(|report| report.success)),
        (tries, success)
    );
}

#[rstest]
#[case(Effect::Unresolved("run-secrets-disabled"), "run-secrets-unresolved")]
#[case(Effect::Garbage(r#"{"files":[]}"#), "run-secrets-unresolved")]
#[case(Effect::Status(403), "run-secrets-unavailable")]
#[tokio::test]
async fn without_its_env_files_a_job_does_not_start(#[case] effect: Effect, #[case] error: &str) {
    let rig = Rig::new(EDITS).await;
    rig.faults().add(RequestKind::EnvFiles, 1, effect);
    assert!(rig.work().await[0].error.as_ref().unwrap().starts_with(error));
    assert_eq!(rig.calls(RequestKind::Model), 0);
}

#[tokio::test]
async fn without_a_push_credential_nothing_is_pushed() {
    let rig = Rig::new(EDITS).await;
    rig.faults().add(RequestKind::PushCredential, 1, Effect::Unresolved("push-scope-unresolved"));
    let result = rig.work().await.remove(0);
    assert!(result.text("git.error").contains("push-scope-unresolved"));
    assert!(result.field("git.headSha").is_null() && rig.calls(RequestKind::Push) == 0);
}

#[tokio::test]
async fn without_a_run_token_the_model_runs_without_tools() {
    let rig = Rig::new(&format!("{EDITS}[job]\ntools = true")).await;
    rig.faults().add(RequestKind::McpCredential, 1, Effect::Status(403));
    let result = rig.work().await.remove(0);
    assert_eq!((result.text("status"), result.field("mcp.enabled")), ("succeeded", &json!(false)));
}

#[tokio::test]
async fn the_run_token_is_renewed_and_then_revoked() {
    let rig = Rig::new("steps = [{ do = 'wait', seconds = 5 }, { do = 'get-task' }]").await;
    rig.platform_state().run_token_life = Duration::from_secs(6);
    assert_eq!(rig.work().await[0].field("mcp.toolCalls"), 1);
    assert!(rig.calls(RequestKind::McpCredential) >= 2 && rig.calls(RequestKind::McpRevoke) == 1);
}

#[tokio::test]
async fn sigterm_finishes_the_running_job_and_takes_no_other() {
    let rig = Rig::new(&format!("{EDITS}{THEN_ANOTHER}")).await;
    rig.faults().add(RequestKind::Model, 1, Effect::Delay(Duration::from_secs(2)));
    let mut node = rig.start();
    rig.until_called(RequestKind::Model, 1).await;
    signal(&node.child, Signal::TERM);
    assert!(node.child.wait().await.unwrap().success());
    assert!(rig.pushed("work.txt").await.is_some());
    assert_eq!(rig.platform_state().jobs[1].status, JobStatus::Queued);
}

#[ignore = "its 200 jobs take most of a minute"]
#[tokio::test]
async fn two_hundred_jobs_four_at_a_time_leave_nothing_behind() {
    let rig = Rig::new(&format!("{EDITS}[job]\ntools = true")).await.with_flags("--concurrency 4");
    let mut turn = rig.platform_state().jobs.remove(0).turn;
    turn.other_task = true;
    rig.platform_state().parallel = true;
    let node = rig.start();
    let mut after = Vec::new();
    for jobs in [40, 160] {
        rig.platform_state()
            .jobs
            .extend((0..jobs).map(|_| JobRecord::new(turn.clone(), &rig.decoys)));
        assert!(rig.results().await.iter().all(|result| result.field("git.pushed") == true));
        // The size of this directory is its number of entries, and needs no right to list it.
        let descriptors =
            std::fs::metadata(format!("/proc/{}/fd", node.child.id().unwrap())).unwrap().len();
        after.push((memory(&node, "VmRSS:"), descriptors));
    }
    println!("(KiB, descriptors) after 40 and 200 jobs: {after:?}");
    // The slack in descriptors is for idle connections in the HTTP client's pool.
    assert!(after[1].0 < after[0].0 + 4096 && after[1].1 <= after[0].1 + 8, "{after:?}");
    let children = format!("/proc/{0}/task/{0}/children", node.child.id().unwrap());
    assert_eq!(std::fs::read_to_string(children).unwrap(), "");
    assert!(rig.run_processes().is_empty() && rig.run_dirs().is_empty());
}
