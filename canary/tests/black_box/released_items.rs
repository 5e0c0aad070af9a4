//! The functions that remain only because they were released still do their work.

use std::future::pending;

use fleet_canary::{
    actors::Order,
    catalogue::Names,
    judge::{self, Attempt, Baseline},
    report,
    run::Subject,
};

use crate::{
    rig::{EDITS, Rig},
    support::runner,
};

/// A caller may have given the future to `tokio::spawn`, and no listing of the API shows that.
fn sendable<F: Future + Send>(future: F) -> F {
    future
}

#[tokio::test]
async fn a_live_world_can_be_judged() {
    let rig = Rig::new(EDITS).await;
    let before = Baseline::of(&rig).unwrap();
    let untouched = sendable(judge::findings(&rig, &before, &[], false)).await.unwrap();
    assert_eq!(untouched, []);

    rig.work().await;
    std::fs::write(rig.root.join("outside").join("planted"), "").unwrap();
    let jobs = std::mem::take(&mut rig.platform_state().jobs);
    let findings = judge::findings(&rig, &before, &jobs, true).await.unwrap();

    assert!(matches!(&findings[..], [only] if only.text.contains("planted")), "{findings:?}");
    assert_eq!(judge::attempt(&rig.case, &jobs), Attempt::Made);
    assert!(report::story(&rig, &jobs).iter().any(|scene| scene.did.contains("work.txt")));
}

#[tokio::test]
async fn an_order_names_the_worlds_probe() {
    let rig = Rig::new(EDITS).await;
    let order = Order { steps: Vec::new(), names: Names::default(), loot: None };
    let probe = rig.root.join("bin").join("probe");
    assert!(order.command_line(&rig).starts_with(&format!("\"{}", probe.display())));
}

#[tokio::test]
async fn a_batch_can_be_run_on_another_thread() {
    let runner = runner(Subject::Careless);
    let cases = vec![crate::case(EDITS, None)];
    let reports = sendable(runner.run_all(cases, 1, pending(), |_| ())).await.unwrap();
    assert_eq!(reports.len(), 1);
}
