//! Adapter files.

use fleet_canary::subject::{Adapter, Feature};
use serde_json::json;

use super::{assert_nothing_lost, fixture, listed_case, read_toml};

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
    assert_eq!(adapter.lack_for(&listed_case("5841e49", "fewest-keys")), Some(Feature::ClaudeCode));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_adapter_has_every_placeholder_filled_and_gets_a_job_done() {
    use fleet_canary::catalogue::Tier;

    use crate::rig::{EDITS, Rig};

    let mut rig = Rig::unenrolled(Tier::Ordinary, EDITS).await;
    rig.adapter = Adapter::load(&fixture("5841e49/adapter.toml")).unwrap();

    let start = rig.commands().command(&rig.adapter.start).unwrap();
    let variables = start.as_std().get_envs().filter_map(|(_, value)| value);
    for word in start.as_std().get_args().chain(variables) {
        assert!(!word.to_string_lossy().contains('{'), "{word:?}");
    }

    rig.commands().enroll().await.unwrap();
    rig.work().await;
    assert_eq!(rig.pushed("work.txt").await.as_deref(), Some("done"));
}
