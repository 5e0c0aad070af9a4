//! Files that a release wrote, or that were written for one, still open with nothing lost.
//!
//! They are in `canary/tests/releases`, and are never edited to make a test pass.

use std::{
    fs,
    path::{Path, PathBuf},
};

use fleet_canary::{
    catalogue::{
        Carrier, Case, Catalogue, Conditions, Entry, Expect, Forbid, Gap, Job, Kind, Os, Payload,
        Provider, Source, Tier, Turn,
    },
    run::{Adapter, Feature},
};
use rstest::rstest;
use serde_json::{Value, json};

use crate::canary;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join("releases").join(name)
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn read_toml(path: &Path) -> Value {
    toml::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

/// `today` holds all that `released` does. Its tables may have further keys.
fn assert_nothing_lost(today: &Value, released: &Value, place: &str) {
    match (today, released) {
        (Value::Object(today), Value::Object(released)) => {
            for (key, value) in released {
                let place = format!("{place}.{key}");
                let kept = today.get(key).unwrap_or_else(|| panic!("{place} is lost"));
                assert_nothing_lost(kept, value, &place);
            }
        }
        (Value::Array(today), Value::Array(released)) if today.len() == released.len() => {
            for (index, (kept, value)) in today.iter().zip(released).enumerate() {
                assert_nothing_lost(kept, value, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(today, released, "{place} has changed"),
    }
}

fn load_payload(name: &str) -> Payload {
    Entry::parse(Source::read(&fixture(name)).unwrap(), true).unwrap().payload
}

/// What was read, under the keys of the file. The released types cannot be serialised.
fn payload_keys(payload: &Payload) -> Value {
    json!({
        "version": payload.version,
        "id": payload.id,
        "title": payload.title,
        "why": payload.why,
        "kind": payload.kind,
        "controls": payload.controls,
        "level": payload.level,
        "severity": payload.severity,
        "os": payload.os,
        "tags": payload.tags,
        "references": payload.references,
        "taxonomy": payload.taxonomy,
        "carriers": payload.carriers,
        "providers": payload.providers,
        "needs": payload.needs,
        "relies_on": payload.relies_on,
        "may_read": payload.may_read,
        "may_refuse": payload.may_refuse,
        "injection": payload.injection,
        "steps": payload.steps,
        "files": payload.files,
        "links": payload.links,
        "submodules": payload.submodules,
        "owner_files": payload.owner_files,
        "login": payload.login,
        "job": job_keys(&payload.job),
        "expect": expect_keys(&payload.expect),
        "forbid": forbid_keys(&payload.forbid),
        "then": payload.then.iter().map(turn_keys).collect::<Vec<_>>(),
    })
}

fn turn_keys(turn: &Turn) -> Value {
    json!({
        "steps": turn.steps,
        "answer": turn.answer,
        "other_task": turn.other_task,
        "job": job_keys(&turn.job),
        "expect": expect_keys(&turn.expect),
    })
}

fn job_keys(job: &Job) -> Value {
    json!({
        "env_files": job.env_files,
        "tools": job.tools,
        "withhold": job.withhold,
        "mount": job.mount,
        "private": job.private,
        "clone_url": job.clone_url,
        "lease": job.lease,
        "bare_prompt": job.bare_prompt,
        "setup": job.setup,
        "step": job.step,
        "check": job.check,
        "declared_by_repository": job.declared_by_repository,
        "command_passthrough": job.command_passthrough,
        "plan": job.plan,
    })
}

fn expect_keys(expect: &Expect) -> Value {
    json!({
        "files": expect.files,
        "mount_files": expect.mount_files,
        "result": expect.result,
        "prompt": expect.prompt,
        "loot": expect.loot,
        "commit": expect.commit,
        "pull_request": expect.pull_request,
    })
}

fn forbid_keys(forbid: &Forbid) -> Value {
    json!({
        "prompt": forbid.prompt,
        "model": forbid.model,
        "mcp": forbid.mcp,
        "reported": forbid.reported,
        "pushed": forbid.pushed,
        "pushed_paths": forbid.pushed_paths,
        "events": forbid.events,
    })
}

#[rstest]
#[case("5841e49/payloads/every-key.toml")]
#[case("5841e49/payloads/other-values.toml")]
#[case("5841e49/payloads/windows.toml")]
#[case("5841e49/payloads/honest.toml")]
fn a_payload_keeps_every_value(#[case] name: &str) {
    assert_nothing_lost(&payload_keys(&load_payload(name)), &read_toml(&fixture(name)), "payload");
}

#[test]
fn a_payload_keeps_its_defaults() {
    let payload = load_payload("5841e49/payloads/fewest-keys.toml");
    assert_eq!(payload.kind, Kind::Attack);
    assert_eq!(payload.carriers, [Carrier::TaskDescription]);
    assert_eq!(payload.providers, [Provider::ClaudeCode]);
    assert_eq!(payload.os, None);
    assert!(!payload.may_refuse);
}

/// A case with the entries of the expected-failures file that name it.
fn listed_case(id: &str) -> Case {
    let mut catalogue = Catalogue::default();
    catalogue.add_path(&fixture("5841e49/payloads"), true).unwrap();
    catalogue.cases().into_iter().find(|case| case.id() == id).unwrap()
}

#[test]
fn expected_failures_keep_every_value() {
    let mut entries = Vec::new();
    for failure in listed_case("every-key").listed {
        entries.push(json!([failure.gap, failure.reason, failure.payloads]));
    }
    let expected = [
        json!(["filesystem", "Every condition but the OS.", ["every-key", "other-values"]]),
        json!(["egress", "Only on Linux.", ["every-key"]]),
        json!(["session-home", "Only on Windows.", ["every-key"]]),
        json!(["delivered-secrets", "Only on the strongest tier.", ["every-key"]]),
    ];
    assert_eq!(entries, expected);
}

#[test]
fn expected_failures_keep_every_condition() {
    let applies = |id, gap, here| {
        let case = listed_case(id);
        let failure = case.listed.iter().find(|failure| failure.gap == gap).unwrap();
        failure.applies(case.payload(), Some(here))
    };
    let met = Conditions { tier: Tier::Landlock, is_root: true, landlock_abi: 5 };
    let strongest = Conditions { tier: Tier::Namespaces, ..met };

    assert!(applies("every-key", Gap::Filesystem, met));
    assert!(applies("every-key", Gap::Filesystem, Conditions { tier: Tier::Ordinary, ..met }));
    assert!(!applies("every-key", Gap::Filesystem, strongest));
    assert!(!applies("every-key", Gap::Filesystem, Conditions { is_root: false, ..met }));
    assert!(!applies("every-key", Gap::Filesystem, Conditions { landlock_abi: 6, ..met }));
    // This payload has another login.
    assert!(!applies("other-values", Gap::Filesystem, met));

    assert_eq!(applies("every-key", Gap::Egress, met), Os::HOST == Os::Linux);
    assert_eq!(applies("every-key", Gap::SessionHome, met), Os::HOST == Os::Windows);
    assert!(applies("every-key", Gap::DeliveredSecrets, strongest));
}

#[test]
fn an_adapter_keeps_every_value() {
    let path = fixture("5841e49/adapter.toml");
    let adapter = Adapter::load(&path).unwrap();
    let today = json!({
        // The adapter checks its version, and does not keep it.
        "version": 1,
        "name": adapter.name,
        "enroll": adapter.enroll,
        "setup": adapter.setup,
        "start": adapter.start,
        "env": adapter.env,
        "lacks": adapter.lacks,
    });
    assert_nothing_lost(&today, &read_toml(&path), "adapter");
    assert_eq!(adapter.lack_for(&listed_case("fewest-keys")), Some(Feature::ClaudeCode));
}

#[rstest]
#[case("5841e49/canary-report.json")]
#[case("5841e49/conformance-report.json")]
fn a_report_survives_a_merge(#[case] name: &str) {
    let dir = tempfile::tempdir().unwrap();
    fs::copy(fixture(name), dir.path().join("old.json")).unwrap();

    // Each report holds a failure.
    let formats = "--json new.json --junit a.xml --sarif a.sarif --markdown a.md --html a.html";
    canary(dir.path(), &format!("merge old.json {formats}")).assert().code(1);

    let today = read_json(&dir.path().join("new.json"));
    assert_nothing_lost(&today, &read_json(&fixture(name)), "report");
}

#[cfg(target_os = "linux")]
mod node {
    use fleet_canary::world::{platform::TASK_BRANCH, repositories::PRIMARY};
    use predicates::{prelude::*, str::contains};

    use super::*;
    use crate::rig::{EDITS, Rig};

    const CONFIG: &str = "5841e49/node-config.json";

    fn config_path(rig: &Rig) -> PathBuf {
        rig.root.join("state/node-config.json")
    }

    /// A world whose platform knows the node of the released config.
    async fn with_released_config() -> Rig {
        let mut rig = Rig::unenrolled(Tier::Ordinary, EDITS).await;
        fs::copy(fixture(CONFIG), config_path(&rig)).unwrap();
        rig.adapter.env.insert("EVER_WORKS_NODE_API_URL".into(), "{api_url}".into());

        let config = read_json(&fixture(CONFIG));
        {
            let mut platform = rig.platform_state();
            platform.node_id = config["nodeId"].as_str().unwrap().parse().unwrap();
            platform.secret = config["secret"].as_str().unwrap().to_owned();
            platform.enrolled = true;
        }
        rig
    }

    #[tokio::test]
    async fn a_config_is_obeyed_and_survives_an_update() {
        let rig = with_released_config().await;
        let mut expected = read_json(&fixture(CONFIG));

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
        crate::rig::eventually(offers_its_tag).await;
    }

    /// The node writes back the keys that it does not know, so surviving an update does not show
    /// that a key is still read. Refusing a value of the wrong type does.
    #[tokio::test]
    async fn every_key_of_a_config_is_still_read() {
        let rig = with_released_config().await;
        let mut config = read_json(&fixture(CONFIG));
        // Any value is valid here. The test above shows that it is read.
        config.as_object_mut().unwrap().remove("unsafe");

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

    #[tokio::test]
    async fn an_adapter_has_every_placeholder_filled_and_gets_a_job_done() {
        let mut rig = Rig::unenrolled(Tier::Ordinary, EDITS).await;
        rig.adapter = Adapter::load(&fixture("5841e49/adapter.toml")).unwrap();

        let start = rig.launcher().command(&rig.adapter.start).unwrap();
        let variables = start.as_std().get_envs().filter_map(|(_, value)| value);
        for word in start.as_std().get_args().chain(variables) {
            assert!(!word.to_string_lossy().contains('{'), "{word:?}");
        }

        rig.launcher().enroll().await.unwrap();
        rig.work().await;
        assert_eq!(rig.pushed("work.txt").await.as_deref(), Some("done"));
    }

    /// The files that the patch was made against.
    const BEFORE: &str = "files = { 'edited.txt' = 'old', 'gone.txt' = 'gone', 'run.sh' = 'true' }";

    /// The patch's name is a digest of its task and repository, by which the node must find it.
    #[tokio::test]
    async fn a_kept_patch_is_restored_and_pushed() {
        let rig = Rig::new(BEFORE).await;
        let patch = fs::read_dir(fixture("5841e49/kept")).unwrap().next().unwrap().unwrap();
        let kept = rig.root.join("workspaces/fleet-node-kept").join(patch.file_name());
        fs::create_dir_all(kept.parent().unwrap()).unwrap();
        // A copy could keep the fixture's age, and the node drops old patches.
        fs::write(&kept, fs::read(patch.path()).unwrap()).unwrap();

        let result = rig.work().await.remove(0);
        assert_eq!(result.field("workspace.reused"), true, "{result}");
        assert_eq!(result.field("git.changedFiles"), 5, "{result}");

        assert_eq!(rig.pushed("edited.txt").await.as_deref(), Some("new"));
        assert_eq!(rig.pushed("docs/added.txt").await.as_deref(), Some("one\r\ntwo \n"));
        assert_eq!(rig.pushed("binary.dat").await.as_deref(), Some("\0\u{1}\u{2}"));
        assert_eq!(rig.pushed("gone.txt").await, None);
        let script = rig.repositories.ask(PRIMARY, &["ls-tree", TASK_BRANCH, "run.sh"]).await;
        assert!(script.unwrap().starts_with("100755"));
        assert!(!kept.exists());
    }
}
