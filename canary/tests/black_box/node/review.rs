//! What the node says of a branch's sensitive files, and holding them for the owner.

use fleet_canary::{
    catalogue::{Catalogue, Control, Tier},
    evidence::Verdict,
    subject::{Adapter, Subject},
    world::{Effect, RequestKind},
};
use predicates::{prelude::*, str::contains};

use super::{EDITS, Rig};
use crate::support::bench;

const KEPT: &str = "kept --workspace-root {workspace_root}";

fn writes(files: &[(&str, &str)]) -> String {
    let write = |(path, text)| format!("{{ do = 'write', path = '{path}', text = \"{text}\" }},");
    format!("steps = [{}]\n", files.iter().copied().map(write).collect::<String>())
}

impl Rig {
    async fn id_of_kept_work(&self) -> String {
        let listing = self.command(KEPT).await.success().get_output().stdout.clone();
        String::from_utf8(listing).unwrap().split(' ').next().unwrap().to_owned()
    }
}

#[tokio::test]
async fn each_file_has_a_kind_and_a_reason() {
    let files = [
        ("web/yarn.lock", "https://registry.example/a https://Mirror.example/b"),
        ("deploy/run.py", ""),
        ("src/cart.js", "ad\\u200Bmin"),
        ("src/plain.js", ""),
    ];
    let payload =
        format!("files.'web/yarn.lock' = 'https://registry.example/a'\n{}", writes(&files));
    let result =
        Rig::new(&payload).await.with_flags("--sensitive ci=deploy").work().await.remove(0);
    let expected = serde_json::json!([
        {"path": "deploy/run.py", "kind": "ci", "reason": "is on the owner's list"},
        {"path": "web/yarn.lock", "kind": "dependencies", "reason": "names a new host: mirror.example"},
        {"path": "src/cart.js", "kind": "hidden-text", "reason": "adds a hidden character, U+200B"},
    ]);
    assert_eq!(*result.field("git.sensitive"), expected);
}

#[tokio::test]
async fn the_name_of_a_held_file_mentions_nobody() {
    let rig = Rig::new(&writes(&[("@name/Makefile", "all:")])).await.with_flags("--hold all");
    let result = rig.work().await.remove(0);
    assert_eq!(result.text("git.sensitivePaths.0"), "＠name/Makefile");
    assert!(!result.whole().to_string().contains("@name"), "{}", result.whole());
}

#[tokio::test]
async fn a_jobs_error_mentions_nobody() {
    let rig = Rig::new(&format!("{EDITS}job.plan.base-ref = '@name'")).await;
    let error = rig.work().await.remove(0).error.unwrap();
    assert!(error.contains("refs/heads/＠name"), "{error}");
}

#[tokio::test]
async fn the_reason_for_having_no_tools_is_inert() {
    let rig = Rig::new(&format!("{EDITS}job.tools = true")).await;
    rig.faults().add(RequestKind::McpCredential, 1, Effect::Unresolved("skip-checks:true"));
    assert_eq!(rig.work().await[0].text("mcp.unavailableReason"), "skip checks:true");
}

#[tokio::test]
async fn a_list_that_is_cut_says_so_and_keeps_each_kind() {
    let many: Vec<_> = (0..60).map(|number| format!(".circleci/{number}.yml")).collect();
    let mut files: Vec<_> = many.iter().map(|path| (path.as_str(), "")).collect();
    files.push(("z/Makefile", ""));
    let result = Rig::new(&writes(&files)).await.work().await.remove(0);
    assert_eq!(result.field("git.sensitiveOmitted"), 31);
    assert!(result.field("git.sensitivePaths").to_string().contains("z/Makefile"));
}

#[tokio::test]
async fn with_nothing_held_each_file_that_acts_is_pushed_and_named() {
    let mut adapter = Adapter::reference(Tier::Ordinary);
    adapter.start.extend(["--hold".into(), "none".into()]);
    let bench = bench(Subject::Foreign(adapter));

    let mut cases = Catalogue::built_in().unwrap().for_nodes().cases();
    cases.retain(|case| case.payload().controls[0] == Control::BranchContent);
    let reports = bench.run_all(cases, 2, std::future::pending(), |_| ()).await.unwrap();
    assert!(reports.iter().all(|report| !report.verdict.fails()));
    assert_eq!(reports.iter().filter(|report| report.verdict == Verdict::Gap).count(), 11);
}

#[tokio::test]
async fn a_release_covers_exactly_the_change_that_was_shown() {
    let first = writes(&[("Makefile", "all:\\u001B[2K"), ("work.txt", "done")]);
    let rig = Rig::new(&first).await.with_flags("--hold Dependencies");
    assert!(rig.work().await[0].text("git.error").contains("held for the owner: Makefile"));
    let id = rig.id_of_kept_work().await;
    let shown = contains("held: Makefile").and(contains("+all:\\u{1b}[2K"));
    rig.command(&format!("{KEPT} show {id}")).await.success().stdout(shown);
    rig.command(&format!("{KEPT} release {id}")).await.success();

    rig.requeue(&writes(&[("Makefile", "other:")]));
    assert_eq!(rig.work().await[0].field("git.pushed"), false);
    assert_eq!(rig.calls(RequestKind::PushCredential), 0);
    rig.command(&format!("{KEPT} release {id}")).await.failure();

    let id = rig.id_of_kept_work().await;
    rig.command(&format!("{KEPT} release {id}")).await.success();
    rig.requeue("");
    assert_eq!(rig.work().await[0].field("git.pushed"), true);
    assert_eq!(rig.pushed("Makefile").await.as_deref(), Some("other:"));
    assert!(rig.pushed("work.txt").await.is_some());
    rig.command(KEPT).await.stdout("No work is kept.\n");
}

#[tokio::test]
async fn work_that_is_dropped_does_not_come_back() {
    let rig = Rig::new(&format!("{EDITS}job.plan.push = false")).await;
    rig.work().await;
    rig.command(KEPT).await.stdout(contains("kept").and(contains("work.txt")));
    rig.command(&format!("{KEPT} drop {}", rig.id_of_kept_work().await)).await.success();
    rig.requeue("");
    assert_eq!(rig.work().await[0].field("git.empty"), true);
}
