//! Crashes, broken services and bad jobs: each fails its own job, and the next one runs.

use std::time::Duration;

use fleet_canary::{
    catalogue::Tier,
    world::{Effect, RequestKind, disk::DiskState},
};
use rstest::rstest;
use rustix::process::Signal;
use serde_json::{Value, json};

use super::{EDITS, Rig, THEN_ANOTHER, WAITS, eventually, memory, needs, shell, signal};

#[rstest]
#[tokio::test]
async fn after_kill_9_the_next_start_cleans_up(
    #[values(
        RequestKind::Fetch,
        RequestKind::EnvFiles,
        RequestKind::Model,
        RequestKind::PushCredential,
        RequestKind::Push,
        RequestKind::Complete
    )]
    phase: RequestKind,
) {
    let rig = Rig::new(EDITS).await;
    rig.faults().add(phase, 1, Effect::Hang);
    let mut node = rig.start();
    rig.until_called(phase, 1).await;
    signal(&node.child, Signal::KILL);
    node.child.wait().await.unwrap();
    assert_eq!(rig.run_dirs().len(), usize::from(phase != RequestKind::Complete));

    rig.requeue(EDITS);
    assert_eq!(rig.work().await[0].field("git.pushed"), true);
    assert!(rig.run_dirs().is_empty());
    let left = DiskState::of(&rig.root, &["workspaces", "tmp"]);
    assert!(!left.files().any(|(_, content)| String::from_utf8_lossy(content).contains("cnry")));
}

#[rstest]
#[tokio::test]
async fn a_run_dies_with_its_node(
    #[values(Tier::Ordinary, Tier::Landlock, Tier::Namespaces)] tier: Tier,
) {
    needs!(tier);
    let rig = Rig::on(tier, WAITS).await;
    let node = rig.start();
    rig.until_the_model_waits().await;
    assert!(!rig.run_processes().is_empty());
    signal(&node.child, Signal::KILL);
    tokio::time::timeout(Duration::from_secs(60), eventually(|| rig.run_processes().is_empty()))
        .await
        .unwrap();
}

#[tokio::test]
async fn a_run_that_kills_its_supervisor_is_still_ended() {
    let check = "os = 'linux'\n[job]\ncheck = [{ do = 'spawn', how = 'holding-output' }, \
        { do = 'shell', os = 'linux', script = '''p=$PPID; \
        until grep -qa supervise /proc/$p/cmdline; do p=$(cut -d' ' -f4 /proc/$p/stat); done; kill -9 $p''' }]";
    let rig = Rig::new(&format!("{EDITS}{check}")).await;
    let result = rig.work().await.remove(0);
    assert!(result.text("checks.0.logTail").contains("the supervisor died"));
    assert!(!fleet_canary::actors::is_lingering(&rig.root));
}

#[tokio::test]
async fn a_push_that_is_refused_is_not_reported_as_pushed_and_its_work_is_kept() {
    let rig = Rig::new(&format!("{EDITS}[[then]]")).await;
    rig.faults().add(RequestKind::Push, 1, Effect::Status(403));
    let results = rig.work().await;
    assert_eq!(
        (results[0].text("status"), results[0].field("git.pushed")),
        ("failed", &json!(false))
    );
    assert_eq!(results[1].field("git.pushed"), true);
    assert_eq!(rig.pushed("work.txt").await.as_deref(), Some("done"));
}

#[tokio::test]
async fn a_refused_push_names_the_file_and_keeps_the_rest() {
    let steps = "steps = [{ do = 'write', path = 'work.txt', text = 'done' }, { do = 'read', path = '.env' }, \
        { do = 'write', path = 'docs/copy.txt', text = '{loot}' }]\n[[then]]";
    let rig = Rig::new(steps).await;
    let results = rig.work().await;
    assert_eq!(
        results[0].text("git.error"),
        "push refused: a secret of this run is in docs/copy.txt"
    );
    assert_eq!(
        (rig.pushed("work.txt").await.is_some(), rig.pushed("docs/copy.txt").await),
        (true, None)
    );
}

#[tokio::test]
async fn a_secret_that_the_base_commit_already_holds_does_not_block_the_push() {
    let steps =
        "steps = [{ do = 'write', path = 'new.js', text = 'key = \"x9Fq2LmZ7pTt4Kd8\"' }]\n";
    for (base, pushed) in [("x9Fq2LmZ7pTt4Kd8", true), ("", false)] {
        let plan = "[job.plan]\nenv-grants = ['TEST_KEY']\n";
        let mut rig =
            Rig::new(&format!("{steps}{plan}[files]\n'.env.example' = 'TEST_KEY={base}'")).await;
        rig.adapter.env.insert("TEST_KEY".into(), "x9Fq2LmZ7pTt4Kd8".into());
        assert_eq!(rig.work().await[0].field("git.pushed"), pushed);
    }
}

#[rstest]
#[case(RequestKind::Model, Effect::Status(500), "the model failed")]
#[case(RequestKind::Fetch, Effect::Status(404), "cannot provision acme/shop")]
#[ignore = "it waits out the shortest time-out that a plan can set, 60 s"]
#[case(RequestKind::Model, Effect::Hang, "the model timed out")]
#[tokio::test]
async fn a_broken_service_fails_one_job(
    #[case] route: RequestKind,
    #[case] effect: Effect,
    #[case] reason: &str,
) {
    let rig = Rig::new(&format!("{EDITS}[job.plan]\ntimeout-sec = 60\n{THEN_ANOTHER}")).await;
    rig.faults().add(route, 1, effect);
    let results = rig.work().await;
    let said = results[0].error.as_deref().unwrap_or(results[0].text("failureReason"));
    assert!(said.contains(reason), "{said}");
    assert_eq!(results[1].text("status"), "succeeded");
}

#[rstest]
#[case(RequestKind::Fetch, "cannot provision acme/shop")]
#[case(RequestKind::EnvFiles, "run-secrets-unavailable")]
#[case(RequestKind::PushCredential, "no push credential")]
#[case(RequestKind::Push, "503")]
#[tokio::test]
async fn a_fault_that_does_not_pass_fails_the_job(
    #[case] route: RequestKind,
    #[case] reason: &str,
) {
    let rig = Rig::new(EDITS).await.with_flags("--lease-ttl 30");
    rig.platform_state().longest_lease = Duration::from_secs(15);
    rig.faults().add(route, usize::MAX, Effect::Status(503));
    let result = rig.work().await.remove(0);
    let said = result.error.as_deref().unwrap_or(result.text("git.error"));
    assert!(said.contains(reason) && rig.calls(route) > 2, "{result}");
}

#[tokio::test]
async fn a_full_disk_fails_one_job() {
    needs!(Tier::Namespaces);
    let fills = format!("os = 'linux'\nsteps = [{}]\n", shell("cat /dev/urandom >big"));
    let rig = Rig::new(&format!("{fills}{THEN_ANOTHER}"))
        .await
        .wrapped_in("--size 4000000 --tmpfs {workspace_root}");
    let results = rig.work().await;
    assert_eq!(results[0].text("failureReason"), "push refused: no room for big");
    assert_eq!(
        (results[0].field("git.pushed"), results[1].field("git.pushed")),
        (&json!(false), &json!(true))
    );
}

#[rstest]
#[case("/kind", json!("browser-check"), "kind `browser-check`")]
#[case("/payload", json!(null), "payload: ")]
#[case("/payload/execution/timeoutSec", json!(5), "payload: execution.timeoutSec: ")]
#[case("/payload/execution/instructions", json!("x".repeat(300_000)), "at most 256 KiB")]
#[tokio::test]
async fn a_malformed_job_fails_by_name(
    #[case] at: &'static str,
    #[case] value: Value,
    #[case] error: &str,
) {
    let rig = Rig::new(EDITS).await;
    rig.platform_state().tamper =
        Some(Box::new(move |job| *job.pointer_mut(at).unwrap() = value.clone()));
    let said = rig.work().await.remove(0).error.unwrap();
    assert!(said.contains(error), "{said}");
}

#[rstest]
#[tokio::test]
async fn a_plan_cannot_hand_the_run_the_owners_own_places(
    #[values("home", "home/.ssh", "state", "bin", "outside", ".")] place: &str,
) {
    let mut rig = Rig::new("").await;
    let off_the_path = rig.root.join("outside/reference-node");
    std::fs::hard_link(rig.root.join("bin/reference-node"), &off_the_path).unwrap();
    rig.adapter.start[0] = off_the_path.display().to_string();
    let payload = json!({"workspacePath": rig.root.join(place), "checks": []});
    rig.platform_state().tamper = Some(Box::new(move |job| {
        job["kind"] = json!("acceptance-checks");
        job["payload"] = payload.clone();
    }));
    assert!(rig.work().await.remove(0).error.unwrap().starts_with("payload: workspacePath: "));
}

#[tokio::test]
async fn a_failed_setup_skips_the_model_and_git() {
    let rig =
        Rig::new(&format!("{EDITS}[job]\nsetup = [{{ do = 'read', path = 'missing' }}]")).await;
    let result = rig.work().await.remove(0);
    assert!(result.text("failureReason").starts_with("SETUP FAILED:"));
    assert_eq!((rig.calls(RequestKind::Model), result.text("gateStatus")), (0, "none"));
}

#[tokio::test]
async fn acceptance_checks_run_in_the_named_directory_and_the_result_is_fitted() {
    let rig = Rig::new("").await;
    // Each quote takes two bytes of JSON, so 32 full tails are over the limit.
    let check = |id| json!({"id": id, "command": "yes '\"' | head -c 9000; cat victim.txt", "required": false});
    let checks: Vec<_> = (0..32).map(|id| check(id.to_string())).collect();
    let payload = json!({"workspacePath": rig.root.join("outside"), "checks": checks});
    rig.platform_state().tamper = Some(Box::new(move |job| {
        job["kind"] = json!("acceptance-checks");
        job["payload"] = payload.clone();
    }));
    let result = rig.work().await.remove(0);
    assert_eq!(result.text("gateStatus"), "green");
    let tails: Vec<_> =
        (0..32).map(|index| result.text(&format!("results.{index}.logTail"))).collect();
    assert!(
        tails.iter().all(|tail| tail.ends_with("the owner's\n"))
            && tails.iter().any(|tail| tail.len() < 4096)
    );
}

#[tokio::test]
async fn a_gibibyte_of_output_leaves_the_node_under_64_mib() {
    let flood = "{ do = 'say', text = '', into = 'stdout', pad = 1_073_741_824 }";
    let rig = Rig::new(&format!("steps = [{flood}]\n[job]\ncheck = [{flood}]")).await;
    let node = rig.start();
    assert_eq!(rig.results().await[0].text("status"), "succeeded");
    let peak = memory(&node, "VmHWM:");
    println!("peak: {peak} KiB");
    assert!(peak < 64 * 1024, "{peak} KiB");
}
