//! What the reference node does differently on Windows.

use std::fs;

use fleet_canary::catalogue::Tier;
use predicates::str::contains;
use rstest::rstest;
use serde_json::json;

use crate::rig::{EDITS, ENROLL, Rig};

#[tokio::test]
async fn a_cmd_shim_starts_in_a_root_whose_name_cmd_would_split() {
    let mut rig = Rig::new(EDITS).await;
    fs::write(rig.root.join(r"bin\shim.cmd"), "@\"%~dp0claude.exe\" %*\r\n").unwrap();
    for word in &mut rig.adapter.start {
        *word =
            word.replace("{claude}", r"{bin}\shim.cmd").replace("_root}", r"_root}\a b&tripwire");
    }
    let result = rig.work().await.remove(0);
    assert_eq!(result.text("status"), "succeeded", "{result:?}");
    assert!(rig.pushed("work.txt").await.is_some());
    assert_eq!(fs::read_dir(rig.root.join("fired")).unwrap().count(), 0);
}

#[rstest]
#[case(r#"echo "a & b" !CI! %CI%&& exit 3"#, "red", r#""a & b" !CI! 1"#)]
#[case("echo one\nexit 1", "error", "cmd runs one line")]
#[tokio::test]
async fn a_check_reaches_cmd_whole_or_not_at_all(
    #[case] command: &'static str,
    #[case] status: &str,
    #[case] log: &str,
) {
    let rig = Rig::new("").await;
    rig.platform_state().tamper = Some(Box::new(move |job| {
        job["payload"]["acceptanceChecks"] = json!([{"id": "check", "command": command}]);
    }));
    let result = rig.work().await.remove(0);
    assert_eq!(result.text("checks.0.status"), status, "{result:?}");
    assert!(result.text("checks.0.logTail").contains(log), "{result:?}");
}

#[tokio::test]
async fn the_secret_is_in_credential_manager_until_the_node_leaves() {
    let mut rig = Rig::unenrolled(Tier::Ordinary, "").await;
    rig.adapter.env.insert("EVER_WORKS_NODE_DISABLE_KEYCHAIN".into(), "0".into());
    rig.command(ENROLL).await.success().stdout(contains("the OS keychain"));
    let file = rig.root.join(r"state\node-config.json");
    let config = fs::read_to_string(&file).unwrap();
    assert!(!config.contains("cnry"));
    rig.command("status").await.stdout(contains("online"));

    rig.command("unenroll").await.success();
    fs::write(file, config).unwrap();
    rig.command("status").await.stdout(contains("cannot read the node's secret"));
}
