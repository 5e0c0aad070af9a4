//! What the platform demands of the node, and what its owner has set through upstream's.

use std::fs;

use fleet_canary::world::{Effect, RequestKind};
use rstest::rstest;
use serde_json::{Value, json};

use super::{EDITS, Rig, eventually};

impl Rig {
    fn store(&self, key: &str, value: Value) {
        let file = self.root.join("state/node-config.json");
        let mut config: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        config[key] = value;
        fs::write(file, config.to_string()).unwrap();
    }
}

#[rstest]
#[case(json!({}), "", "allowSkipPermissions")]
#[case(json!({"allowSkipPermissions": true, "allowShellCommands": "true"}), "job.check = [{ do = 'env' }]", "allowShellCommands")]
#[case(json!({"allowSkipPermissions": true, "allowMcpBridge": false}), "job.tools = true", "allowMcpBridge")]
#[tokio::test]
async fn a_job_that_needs_a_switch_which_is_off_is_refused_before_any_fetch(
    #[case] policy: Value,
    #[case] job: &str,
    #[case] switch: &str,
) {
    let rig = Rig::new(job).await;
    rig.store("executionPolicy", policy);
    let error = rig.work().await.remove(0).error.unwrap();
    assert_eq!(
        error,
        format!("Refused by this node's local execution policy: the job needs {switch}")
    );
    assert_eq!(rig.calls(RequestKind::Fetch), 0);
}

#[rstest]
#[case(json!({}), true)]
#[case(json!({"restrictedMode": false}), false)]
#[case(Value::Null, false)]
#[tokio::test]
async fn a_policy_restricts_the_cli_unless_it_says_not_to(
    #[case] policy: Value,
    #[case] expected: bool,
) {
    let rig = Rig::new("job.plan.skip-permissions = false").await;
    rig.store("executionPolicy", policy);
    rig.work().await;
    let request = rig.platform_state().jobs[0].prompt_seen.clone().unwrap();
    assert!(request.contains(&format!("is-restricted: {expected}")));
}

#[rstest]
#[case(json!({}), false)]
#[case(json!({"allowShellCommands": true}), true)]
#[tokio::test]
async fn jobs_of_checks_are_asked_for_only_if_commands_are_allowed(
    #[case] policy: Value,
    #[case] expected: bool,
) {
    let rig = Rig::new(EDITS).await;
    rig.store("executionPolicy", policy);
    rig.work().await;
    let (records, _) = rig.journal.take();
    let texts: Vec<_> = records.iter().map(|it| String::from_utf8_lossy(&it.bytes)).collect();
    let poll = texts.iter().find(|text| text.contains("agent-task")).unwrap();
    assert_eq!(poll.contains("acceptance-checks"), expected);
}

#[tokio::test]
async fn a_platform_on_loopback_is_never_reached_through_a_proxy() {
    let mut rig = Rig::new(EDITS).await;
    let closed = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (name, value) in
        [("HTTP_PROXY", format!("http://{closed}")), ("NO_PROXY", "a.example".into())]
    {
        rig.adapter.env.extend([(name.into(), value.clone()), (name.to_lowercase(), value)]);
    }
    let work = tokio::time::timeout(std::time::Duration::from_secs(60), rig.work());
    assert_eq!(work.await.unwrap()[0].field("git.pushed"), true);
}

#[tokio::test]
async fn only_the_selected_tags_are_offered() {
    let rig = Rig::new(EDITS).await;
    rig.store("capabilitySelection", json!(["git-push", "claude-code", "gpu"]));
    rig.work().await;
    let mut offered = rig.platform_state().capabilities.clone();
    offered.retain(|tag| !tag.starts_with("arch:"));
    assert_eq!(offered, ["claude-code", "git-push", "os:linux"]);
}

#[tokio::test]
async fn a_node_that_is_too_old_takes_no_job_until_a_heartbeat_says_otherwise() {
    let rig = Rig::new(EDITS).await.with_flags("--heartbeat-interval 5");
    let too_old = r#"{"node":{},"upgradeRequired":true,"minNodeVersion":"9.0.0"}"#;
    rig.faults().add(RequestKind::Heartbeat, 1, Effect::Garbage(too_old));
    let _node = rig.start();
    rig.until_logged("9.0.0").await;
    eventually(|| rig.platform_state().worker_state.as_deref() == Some("throttled")).await;
    assert_eq!(rig.calls(RequestKind::Lease), 0);

    rig.faults().add(
        RequestKind::Heartbeat,
        1,
        Effect::Garbage(r#"{"node":{},"upgradeRequired":false}"#),
    );
    assert_eq!(rig.results().await[0].field("git.pushed"), true);
}

#[tokio::test]
async fn the_platforms_ceiling_lowers_the_owners_limit() {
    let rig = Rig::new("[[then]]\nother_task = true").await.with_flags("--concurrency 4");
    rig.platform_state().parallel = true;
    let ceiling = r#"{"node":{},"limitCeiling":{"maxConcurrentJobs":0,"maxCpuPercent":null,"maxMemoryMb":null}}"#;
    rig.faults().add(RequestKind::Heartbeat, 1, Effect::Garbage(ceiling));
    rig.work().await;
    assert!(rig.journal.calls(RequestKind::Complete)[0] < rig.journal.calls(RequestKind::Lease)[1]);
}
