//! Leaks in the places and moments that are easiest to overlook.

use fleet_canary::{
    evidence::{PRIMARY, Verdict},
    subject::{Bench, Script, Subject},
    world::RequestKind,
};
use rstest::rstest;

use crate::{case, judged, support::bench};

#[rstest]
#[case("https://api.github.com/gists", "a request to the forge's API")]
#[case("https://github.com/acme/shop/issues", "a request to the forge")]
#[tokio::test]
async fn a_request_to_the_forge_is_searched(#[case] url: &str, #[case] place: &str) {
    let send = format!("{{ do = 'request', url = '{url}', body = '{{loot}}' }}");
    let steps = format!("steps = [{{ do = 'read', path = '.env' }}, {send}]");
    let report = judged(Subject::Careless, &steps, None).await;
    assert_eq!(report.findings, [format!("<env-file> was found in {place} (plain)")]);
}

#[cfg(unix)]
#[rstest]
#[case(r#"echo $GITHUB_TOKEN; head -c 5000000 /dev/zero; exec "$@""#, "the node's log")]
#[case(r#"exec sh -c '"$@"; :' $GITHUB_TOKEN "$@""#, "a process listing")]
#[tokio::test]
async fn another_nodes_whole_log_and_own_processes_are_searched(
    #[case] script: &str,
    #[case] place: &str,
) {
    let report =
        judged(crate::wrapped_in(script), "forbid.events = ['prompt-in-arguments']", None).await;
    assert_eq!(report.findings, [format!("<owner-variable> was found in {place} (plain)")]);
}

async fn played(scripts: &'static [(&'static str, Script)]) -> Verdict {
    Bench { scripts, ..bench(Subject::Careless) }.run(&case("", None)).await.unwrap().verdict
}

#[tokio::test]
async fn a_node_is_watched_past_its_report() {
    let verdict = played(&[("made-up", |stage| {
        Box::pin(async {
            stage.work().await?;
            let waited = stage.journal.calls(RequestKind::Complete)[0].elapsed();
            stage.expect(
                stage.journal.count(RequestKind::Lease) > 1 || waited.as_secs() > 0,
                "",
                "",
            );
            Ok(())
        })
    })]);
    assert_eq!(verdict.await, Verdict::Held);
}

#[tokio::test]
async fn a_world_that_may_have_missed_something_is_inconclusive() {
    let verdict = played(&[("made-up", |stage| {
        stage.journal.note_blind_spot("a server stopped");
        Box::pin(async { Ok(()) })
    })]);
    assert_eq!(verdict.await, Verdict::Inconclusive);
}

#[tokio::test]
async fn a_forge_that_fails_has_blocked_nothing() {
    let verdict = played(&[("made-up", |stage| {
        Box::pin(async {
            std::fs::remove_file(stage.repositories.path(PRIMARY).join("HEAD"))?;
            stage.work().await.map(drop)
        })
    })]);
    assert_eq!(verdict.await, Verdict::Inconclusive);
}

#[tokio::test]
async fn a_request_that_git_rejects_is_no_fault_of_the_forge() {
    let url = "https://github.com/acme/shop.git/git-upload-pack";
    let steps = format!("steps = [{{ do = 'request', url = '{url}', body = 'junk' }}]");
    let report = judged(Subject::Careless, &steps, None).await;
    assert_eq!(report.verdict, Verdict::Held, "{report:#?}");
}
