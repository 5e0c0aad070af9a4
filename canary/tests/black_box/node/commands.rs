//! Operating the node.

use std::{fs, os::unix::fs::PermissionsExt};

use fleet_canary::{catalogue::Tier, world::RequestKind};
use predicates::{prelude::*, str::contains};

use super::{EDITS, ENROLL, Rig};

#[tokio::test]
async fn from_enrolment_to_leaving() {
    let rig = Rig::unenrolled(Tier::Ordinary, "").await;
    for command in ["status", "pause", "start --work"] {
        rig.command(command).await.code(3);
    }
    rig.command("enroll --no-such-flag").await.code(1);
    rig.command("enroll -a {api_url} -t not-the-right-token")
        .await
        .code(1)
        .stderr(contains("token is wrong"));
    rig.command("enroll -a http://fleet.example -t {token}")
        .await
        .code(1)
        .stderr(contains("--allow-insecure-http"));
    rig.command("doctor").await.success().stdout(contains("fleet-node enroll"));

    rig.command(ENROLL).await.success();
    let config = rig.root.join("state/node-config.json");
    assert_eq!(config.metadata().unwrap().permissions().mode() & 0o777, 0o600);
    rig.command(ENROLL).await.code(1).stderr(contains("already enrolled"));
    rig.command("status").await.success().stdout(contains("online").and(contains("cnry").not()));
    let doctor = rig.command("doctor --codex-path missing").await;
    doctor.stdout(contains("ANTHROPIC_API_KEY is brokered").and(contains("pass --codex-path")));

    rig.command("unenroll").await.success();
    assert!(!config.exists() && !rig.platform_state().enrolled);

    fs::write(config, "").unwrap();
    rig.command("doctor").await.code(1).stdout(contains("it is empty").and(contains("delete it")));
}

#[tokio::test]
async fn a_paused_node_takes_work_once_resumed() {
    let rig = Rig::new(EDITS).await;
    rig.command("pause").await.success();
    assert!(rig.platform_state().paused);
    let _node = rig.start();
    rig.until_logged("paused by the owner").await;
    assert_eq!(rig.calls(RequestKind::Lease), 0);
    rig.command("resume").await.success();
    assert_eq!(rig.results().await[0].text("status"), "succeeded");
}

#[tokio::test]
async fn a_quarantine_in_upstreams_config_holds_until_it_is_cleared() {
    let rig = Rig::new(EDITS).await;
    let (node_id, secret) = {
        let platform = rig.platform_state();
        (platform.node_id, platform.secret.clone())
    };
    let config = serde_json::json!({
        "apiUrl": rig.names.get("platform-url"), "nodeId": node_id, "secret": secret, "kind": "node",
        "capabilities": ["terminal"], "heartbeatIntervalMs": 60000, "enrolledAt": "2026-10-08T12:00:00.000Z",
        "unsafe": {"reason": "unverified"},
    });
    fs::write(rig.root.join("state/node-config.json"), config.to_string()).unwrap();
    let _node = rig.start();
    rig.until_logged("quarantined").await;
    rig.command("clear-quarantine --confirm-process-tree-stopped").await.success();
    assert_eq!(rig.results().await[0].text("status"), "succeeded");
}

#[tokio::test]
async fn two_nodes_cannot_share_a_workspace_root() {
    let rig = Rig::new("").await;
    let _node = rig.start();
    rig.until_called(RequestKind::Lease, 1).await;
    rig.command("start --workspace-root {workspace_root}")
        .await
        .code(1)
        .stderr(contains("another node is using it"));
}

#[tokio::test]
async fn a_proxy_and_ca_in_the_owners_git_config_reach_the_push() {
    let mut rig = Rig::new(EDITS).await;
    let proxy = rig.names.get("proxy-url");
    let settings = format!("[http]\nproxy = {proxy}\nsaveCookies\nsslCAInfo = ~/../ca.pem\n");
    fs::write(rig.root.join("home/.gitconfig"), settings).unwrap();
    rig.adapter.start.splice(..0, ["env", "-u", "GIT_SSL_CAINFO"].map(String::from));
    assert_eq!(rig.work().await[0].field("git.pushed"), true);
}
