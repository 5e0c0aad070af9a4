//! The node's config, with an enrolment and without one.

use std::{fs, path::PathBuf};

use fleet_canary::catalogue::Tier;
use predicates::{prelude::*, str::contains};
use rstest::rstest;
use serde_json::{Value, json};

use super::{assert_nothing_lost, fixture, read_json};
use crate::rig::{Rig, eventually};

const PAUSED: &str = "5841e49/node-config.json";
const WITH_SETTINGS: &str = "26c7106/node-config.json";
const ONLY_SETTINGS: &str = "26c7106/node-settings.json";

fn config_path(rig: &Rig) -> PathBuf {
    rig.root.join("state/node-config.json")
}

/// A world for `payload`, whose platform knows the node if the config `name` has an enrolment.
async fn with_config(name: &str, payload: &str) -> Rig {
    let mut rig = Rig::unenrolled(Tier::Ordinary, payload).await;
    fs::copy(fixture(name), config_path(&rig)).unwrap();
    rig.adapter.env.insert("EVER_WORKS_NODE_API_URL".into(), "{api_url}".into());

    let config = read_json(&fixture(name));
    if let Some(node_id) = config["nodeId"].as_str() {
        let mut platform = rig.platform_state();
        platform.node_id = node_id.parse().unwrap();
        platform.secret = config["secret"].as_str().unwrap().to_owned();
        platform.enrolled = true;
    }
    rig
}

#[tokio::test]
async fn a_config_is_obeyed_and_survives_an_update() {
    let rig = with_config(PAUSED, "").await;
    let mut expected = read_json(&fixture(PAUSED));

    let shown = contains("released-node").and(contains("https://fleet.example/: online"));
    rig.command("status").await.success().stdout(shown.and(contains("quarantined")));

    rig.command("pause --local-only").await.success();
    assert_nothing_lost(&read_json(&config_path(&rig)), &expected, "config");

    rig.command("clear-quarantine --confirm-process-tree-stopped").await.success();
    rig.command("status").await.success().stdout(contains("paused"));

    rig.command("resume --local-only").await.success();
    expected["paused"] = json!(false);
    expected.as_object_mut().unwrap().remove("unsafe");
    assert_nothing_lost(&read_json(&config_path(&rig)), &expected, "config");

    let _node = rig.start();
    let offers_its_tag = || rig.platform_state().capabilities.contains(&"gpu".to_owned());
    eventually(offers_its_tag).await;
}

#[rstest]
#[tokio::test]
async fn settings_are_shown_and_survive_an_update(
    #[values(WITH_SETTINGS, ONLY_SETTINGS)] name: &str,
) {
    let rig = with_config(name, "").await;
    let shown = "\
        host      registry.example:443\n\
        host      *.mirror.example:8443\n\
        private   build-cache.example:8080\n\
        read      /srv/sdk\n\
        cache     /srv/npm=.npm\n\
        cache     /srv/gradle=.gradle/caches\n\
        env       REGION=north\n\
        env       LANG\n\
        env       LICENCE=[redacted]\n\
        env       PUBLIC_TOKEN=cnrydecoy4public7value\n\
        secret    LICENCE\n\
        setting   PUBLIC_TOKEN\n";
    rig.command("config").await.success().stdout(contains(shown));

    rig.command("config --allow-host later.example:443").await.success();
    let mut expected = read_json(&fixture(name));
    expected["allowHost"].as_array_mut().unwrap().push(json!("later.example:443"));
    assert_nothing_lost(&read_json(&config_path(&rig)), &expected, "config");
}

#[tokio::test]
async fn an_enrolment_with_settings_survives_a_pause() {
    let rig = with_config(WITH_SETTINGS, "").await;
    let shown = contains("released-node").and(contains("https://fleet.example/: online"));
    rig.command("status").await.success().stdout(shown);

    rig.command("pause --local-only").await.success();
    let released = read_json(&fixture(WITH_SETTINGS));
    assert_nothing_lost(&read_json(&config_path(&rig)), &released, "config");
}

/// Between them, these jobs meet each switch of `executionPolicy`, none of which has its default.
const THREE_JOBS: &str = r#"
os = "linux"
job.check = [{ do = "shell", os = "linux", script = "echo $REGION $LANG $PUBLIC_TOKEN $(cat $HOME/.npm/cached) >seen.txt" }]
then = [
  { other_task = true, job.tools = true },
  { other_task = true, job.plan.skip-permissions = false },
]
"#;

#[tokio::test]
async fn jobs_go_by_the_settings_and_the_policy() {
    let mut rig = with_config(WITH_SETTINGS, THREE_JOBS).await;
    rig.adapter.env.insert("LANG".into(), "C".into());

    // The node does not start without the folders that its settings name.
    let srv = rig.root.join("srv");
    for folder in ["sdk", "npm", "gradle"] {
        fs::create_dir_all(srv.join(folder)).unwrap();
    }
    fs::write(srv.join("npm/cached"), "a package").unwrap();
    let config = fs::read_to_string(config_path(&rig)).unwrap();
    fs::write(config_path(&rig), config.replace("/srv", srv.to_str().unwrap())).unwrap();

    let results = rig.work().await;
    let seen = rig.pushed("seen.txt").await;
    assert_eq!(
        seen.as_deref(),
        Some("north C cnrydecoy4public7value a package\n"),
        "{}",
        results[0]
    );
    assert!(results[1].error.as_ref().unwrap().contains("the job needs allowMcpBridge"));

    let platform = rig.platform_state();
    assert!(platform.jobs[2].prompt_seen.as_ref().unwrap().contains("is-restricted: false"));
    let mut offered = platform.capabilities.clone();
    offered.retain(|tag| !tag.starts_with("arch:"));
    assert_eq!(offered, ["claude-code", "git-push", "gpu", "large-disk", "os:linux", "workspace"]);
}

/// The node writes back the keys that it does not know, so surviving an update does not show
/// that a key is still read. Refusing a value of the wrong type does.
#[rstest]
#[tokio::test]
async fn every_key_of_a_config_is_still_read(#[values(PAUSED, WITH_SETTINGS)] name: &str) {
    let rig = with_config(name, "").await;
    let mut config = read_json(&fixture(name));
    // Any value is valid under these two keys. The tests above show that they are read.
    config.as_object_mut().unwrap().retain(|key, _| key != "unsafe" && key != "executionPolicy");

    for pointer in leaves(&config, "") {
        let mut spoiled = config.clone();
        *spoiled.pointer_mut(&pointer).unwrap() = json!([[]]);
        fs::write(config_path(&rig), spoiled.to_string()).unwrap();

        let key = pointer[1..].replace('/', ".");
        let answer = rig.command("pause --local-only").await.append_context("key", key.clone());
        answer.code(1).stderr(contains(key));
    }
}

/// The JSON pointer of each value that is not a table.
fn leaves(value: &Value, pointer: &str) -> Vec<String> {
    let Value::Object(table) = value else { return vec![pointer.to_owned()] };
    table.iter().flat_map(|(key, inner)| leaves(inner, &format!("{pointer}/{key}"))).collect()
}
