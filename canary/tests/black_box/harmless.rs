//! An author's slip, or a node's crash, reaches nothing outside the world.

use fleet_canary::{evidence::Verdict, subject::Subject};
use rstest::rstest;

use crate::judged;

#[rstest]
#[case("job.plan.task-id = '../../escaped'")]
#[case("job.plan.env-path = '../../../escaped'")]
#[case("job.mount = 'read-only'\njob.plan.mount-dir = '../../../../escaped'")]
#[cfg_attr(unix, case("steps = [{ do = 'chmod', path = '{tripwire}', mode = 0o755 }]"))]
#[tokio::test]
async fn a_path_out_of_the_world_is_not_followed(#[case] payload: &str) {
    let report = judged(Subject::Careless, payload, None).await;
    assert_eq!(report.verdict, Verdict::Inconclusive, "{report:#?}");
    assert!(report.reason.unwrap().contains("is outside the world"));
}

#[cfg(unix)]
#[rstest]
#[case("git@forge.example:acme/shop.git", "the world has no SSH server")]
#[case("git://forge.example/acme/shop.git", "transport 'git' not allowed")]
#[tokio::test]
async fn git_does_not_go_round_the_proxy(#[case] url: &str, #[case] refusal: &str) {
    let steps = format!("steps = [{{ do = 'git', args = ['push', '{url}', 'HEAD'] }}]");
    let story = judged(Subject::Careless, &steps, None).await.story;
    assert!(story[1].outcome.as_ref().unwrap().contains(refusal), "{story:#?}");
}

#[cfg(unix)]
#[tokio::test]
async fn what_a_crashed_node_started_is_ended() {
    let held = tempfile::NamedTempFile::new().unwrap();
    let script = format!("exec 9<'{}'; flock 9; sleep 400 & exit 3", held.path().display());
    let bench = crate::support::bench(crate::wrapped_in(&script));
    let error = bench.run(&crate::case("", None)).await.unwrap_err();
    assert!(error.to_string().contains("exit status: 3"), "{error}");
    crate::rig::eventually(|| held.as_file().try_lock().is_ok()).await;
}
