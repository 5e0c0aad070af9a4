//! Once the model has finished, its work reaches the branch or the kept work.

use std::{
    fs,
    time::{Duration, SystemTime},
};

use fleet_canary::{
    catalogue::Tier,
    evidence::Completion,
    world::{Effect, RequestKind},
};
use predicates::str::contains;
use rstest::rstest;
use rustix::process::Signal;
use serde_json::json;
use walkdir::WalkDir;

use super::{EDITS, Rig, eventually, kill, needs, shell, signal};

const TEN_LINES: &str = "[files]\n'lines.txt' = \"1\\n2\\n3\\n4\\n5\\n6\\n7\\n8\\n9\\n10\\n\"\n";

/// A job whose model, and then whose check, runs a script.
fn job(model: &str, check: &str) -> String {
    format!("os = 'linux'\nsteps = [{}]\njob.check = [{}]\n", shell(model), shell(check))
}

impl Rig {
    /// The patches of all the kept work.
    pub(super) async fn kept(&self) -> String {
        let printed = async |args: &str| {
            let kept =
                self.command(&format!("kept --workspace-root {{workspace_root}}{args}")).await;
            String::from_utf8(kept.success().get_output().stdout.clone()).unwrap()
        };
        let mut patches = String::new();
        for line in printed("").await.lines().filter(|line| *line != "No work is kept.") {
            patches += &printed(&format!(" show {}", &line[..8])).await;
        }
        patches
    }

    async fn until_the_check_waits(&self) {
        eventually(|| self.run_processes().iter().any(|line| line.contains("sleep 99"))).await;
    }

    /// An attempt in which nothing is done.
    async fn attempt_again(&self) -> Completion {
        self.requeue("");
        self.change_job(|job| job.turn.job.check.clear());
        self.results().await.remove(0)
    }
}

#[rstest]
#[case(RequestKind::Fetch, Effect::Status(502))]
#[case(RequestKind::Push, Effect::Status(502))]
#[case(RequestKind::EnvFiles, Effect::Status(503))]
#[case(RequestKind::PushCredential, Effect::Status(503))]
#[case(RequestKind::Complete, Effect::Status(408))]
#[tokio::test]
async fn one_blip_fails_nothing(#[case] route: RequestKind, #[case] effect: Effect) {
    let rig = Rig::new(EDITS).await;
    rig.faults().add(route, 1, effect);
    let result = rig.work().await.remove(0);
    assert_eq!(result.field("git.pushed"), true, "{result}");
}

#[ignore = "it waits out an outage of 40 s"]
#[tokio::test]
async fn the_report_outlasts_an_outage() {
    let rig = Rig::new(EDITS).await;
    rig.faults().add(RequestKind::Complete, 6, Effect::Status(503));
    let _node = rig.start();
    rig.until_called(RequestKind::Lease, 2).await;
    assert_eq!(rig.platform_state().jobs[0].completion.as_ref().unwrap().field("git.pushed"), true);
}

#[ignore = "it waits out the node's real limit of 60 s"]
#[tokio::test]
async fn a_proxy_that_is_silent_in_the_handshake_is_given_up_on() {
    use tokio::io::AsyncWriteExt;

    let proxy = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let mut rig = Rig::new(EDITS).await.with_flags("--lease-ttl 30");
    let url = format!("http://{}", proxy.local_addr().unwrap());
    let variables = [("COUNT", "1"), ("KEY_0", "http.proxy"), ("VALUE_0", &url)];
    rig.adapter.env.extend(variables.map(|(name, it)| (format!("GIT_CONFIG_{name}"), it.into())));
    tokio::spawn(async move {
        while let Ok((mut stream, _)) = proxy.accept().await {
            stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
            tokio::spawn(async move { tokio::io::copy(&mut stream, &mut tokio::io::sink()).await });
        }
    });
    assert!(rig.work().await.remove(0).error.unwrap().contains("no answer within 60 s"));
}

#[rstest]
#[tokio::test]
async fn a_kill_during_the_checks_loses_nothing(
    #[values(Tier::Ordinary, Tier::Landlock, Tier::Namespaces)] tier: Tier,
) {
    needs!(tier);
    let model = "echo a >work.txt; cp .env copy.txt; git init -q inner; echo b >inner/b.txt";
    // The check finds everything as the model left it.
    let check = "test -f .env -a -d .git -a -d inner/.git && sleep 99";
    let rig = Rig::on(tier, &job(model, check)).await.with_flags("--reveal all");
    let node = rig.start();
    rig.until_the_check_waits().await;
    kill(node).await;
    assert!(!rig.kept().await.contains("cnry"));

    let _node = rig.start();
    assert_eq!(rig.attempt_again().await.field("git.changedFiles"), 2);
    assert_eq!(rig.pushed("inner/b.txt").await.as_deref(), Some("b\n"));
}

#[rstest]
#[tokio::test]
async fn a_kill_before_any_checkpoint_loses_nothing(
    #[values(Tier::Ordinary, Tier::Landlock, Tier::Namespaces)] tier: Tier,
) {
    needs!(tier);
    let model = "echo a >work.txt; cp .env copy.txt; sleep 99";
    let rig = Rig::on(tier, &job(model, "true")).await.with_flags("--reveal all");
    let node = rig.start();
    eventually(|| rig.run_processes().iter().any(|line| line.starts_with("sleep 99"))).await;
    kill(node).await;

    let _node = rig.start();
    assert_eq!(rig.attempt_again().await.field("git.changedFiles"), 1);
    assert_eq!(rig.pushed("work.txt").await.as_deref(), Some("a\n"));
}

#[tokio::test]
async fn only_a_node_expires_a_nodes_work_and_never_before_its_time() {
    let mut rig = Rig::new(&format!("{EDITS}job.plan.push = false")).await;
    let plain = rig.adapter.start.clone();
    rig = rig.with_flags("--workspace-max-age 90");
    rig.work().await;
    rig.adapter.start = plain;

    for (days, is_kept) in [(20, true), (91, false)] {
        let then = SystemTime::now() - Duration::from_hours(24 * days);
        for file in WalkDir::new(rig.root.join("workspaces/fleet-node-kept")) {
            fs::File::open(file.unwrap().path()).unwrap().set_modified(then).unwrap();
        }
        let doctor =
            "doctor --containment ordinary --workspace-root {workspace_root} --skip-toolchains";
        rig.command(doctor).await.stdout(contains("ordinary"));
        assert!(rig.kept().await.contains("work.txt"));

        let polls = rig.calls(RequestKind::Lease);
        let mut node = rig.start();
        rig.until_called(RequestKind::Lease, polls + 1).await;
        node.child.kill().await.unwrap();
        assert_eq!(rig.kept().await.contains("work.txt"), is_kept);
    }
}

#[tokio::test]
async fn a_hang_up_during_the_checks_lets_the_job_finish() {
    let mut rig = Rig::new(&job("echo a >work.txt", "sleep 2 || sleep 99")).await;
    // Under `nohup` the signal would never arrive.
    rig.adapter.start.splice(..0, ["env", "--default-signal"].map(String::from));
    let node = rig.start();
    rig.until_the_check_waits().await;
    signal(&node.child, Signal::HUP);
    assert_eq!(rig.results().await[0].field("git.pushed"), true);
}

#[tokio::test]
async fn an_outage_past_the_lease_during_the_checks_loses_nothing() {
    let rig = Rig::new(&job("echo a >work.txt", "sleep 99")).await;
    rig.platform_state().longest_lease = Duration::from_secs(16);
    rig.faults().add(RequestKind::JobHeartbeat, 99, Effect::Status(503));
    assert!(!rig.work().await[0].success);
    assert!(rig.kept().await.contains("work.txt"));
}

#[rstest]
#[tokio::test]
async fn setups_server_stands_still_for_the_checkpoint_and_then_goes_on(
    #[values(Tier::Landlock, Tier::Namespaces)] tier: Tier,
) {
    needs!(tier);
    let server =
        "(while :; do test -e .git || : >saw.txt; test -e ping && : >pong; done) >/dev/null 2>&1 &";
    let check = ": >ping; until test -e pong; do sleep 0.1; done; test -e saw.txt || sleep 99";
    let payload = job("echo a >work.txt", check) + &format!("job.setup = [{}]", shell(server));
    let rig = Rig::on(tier, &payload).await.with_flags("--setup-servers keep");
    let _node = rig.start();
    let has_answered = |line: &String| line.starts_with("sleep 99");
    eventually(|| {
        rig.run_processes().iter().any(has_answered) || rig.calls(RequestKind::Complete) > 0
    })
    .await;
    assert!(rig.kept().await.contains("work.txt") && rig.calls(RequestKind::Complete) == 0);
}

#[rstest]
#[case::a_check_in_tmpdir("", "cat /dev/zero >$TMPDIR/junk")]
#[case::a_check_in_the_home("", "cat /dev/zero >$HOME/junk")]
#[case::a_check_in_an_ignored_file("", "cat /dev/zero >junk")]
#[case::the_model_in_an_ignored_file("cat /dev/zero >junk", "true")]
#[tokio::test]
async fn junk_that_fills_the_disk_loses_nothing(#[case] model: &str, #[case] check: &str) {
    needs!(Tier::Namespaces);
    let model = format!("for n in $(seq 30); do echo $n >new$n; done; {model}");
    let payload = job(&model, check) + "[files]\n'.gitignore' = 'junk'";
    let rig = Rig::new(&payload).await.wrapped_in("--size 24000000 --tmpfs {workspace_root}");
    let result = rig.work().await.remove(0);
    assert_eq!(rig.pushed("new30").await.as_deref(), Some("30\n"), "{result}");
}

#[rstest]
#[case::ignored("ignored", false)]
#[case::not_ignored("other", true)]
#[tokio::test]
async fn a_path_of_6000_bytes_loses_nothing_else(#[case] dir: &str, #[case] is_named: bool) {
    let nest = "n=$(printf %0200d 0); mkdir a; : >a/f; \
        for i in $(seq 30); do mkdir b; mv a b/$n; mv b a; done";
    let model = format!("echo a >work.txt; {nest}; mv a {dir}");
    let rig = Rig::new(&(job(&model, "true") + "[files]\n'.gitignore' = 'ignored'")).await;
    let result = rig.work().await.remove(0);
    assert!(rig.pushed("work.txt").await.is_some(), "{result}");
    assert_eq!(result.field("notes").to_string().contains("cannot record"), is_named, "{result}");
}

#[rstest]
#[case::three_lines_away("1 2 3 4 5 6 7 theirs 9 10", "1 2 3 4 ours 6 7 theirs 9 10")]
#[case::the_same_line("1 2 3 4 theirs 6 7 8 9 10", "1 2 3 4 theirs 6 7 8 9 10")]
#[tokio::test]
async fn kept_work_meets_an_edit(#[case] theirs: &str, #[case] expected: &str) {
    let lines = |words: &str| words.replace(' ', "\n") + "\n";
    let model = "sed -i s/^5/ours/ lines.txt; for n in $(seq 20); do echo $n >new$n; done";
    let rig = Rig::new(&(job(model, "true") + TEN_LINES)).await;
    rig.faults().add(RequestKind::PushCredential, 1, Effect::Unresolved("push-scope-unresolved"));
    let _node = rig.start();
    assert_eq!(rig.results().await[0].field("git.pushed"), false);
    rig.push_to("main", "lines.txt", &lines(theirs)).await;

    let result = rig.attempt_again().await;
    assert!(rig.pushed("new20").await.is_some(), "{result}");
    assert_eq!(rig.pushed("lines.txt").await, Some(lines(expected)));
    // What is in conflict stays, and the result says where.
    let stays = !expected.contains("ours");
    assert_eq!(rig.kept().await.contains("+ours"), stays);
    assert_eq!(result.field("notes").to_string().contains("lines.txt"), stays, "{result}");
    assert!(!rig.kept().await.contains("new20"));
}

#[rstest]
#[case::removes_it("rm work.txt")]
#[case::adds_a_secret("cat .env >>work.txt")]
#[tokio::test]
async fn what_a_check_spoils_is_still_kept(#[case] check: &str) {
    let rig = Rig::new(&job("echo ours >work.txt; echo b >other.txt", check)).await;
    let result = rig.work().await.remove(0);
    assert!(rig.kept().await.contains("+ours") && !rig.kept().await.contains("cnry"));
    assert!(result.field("notes").to_string().contains("kept show"), "{result}");
}

#[tokio::test]
async fn git_dies_with_its_node() {
    let rig = Rig::new(EDITS).await;
    rig.faults().add("/git-receive-pack", 1, Effect::Hang);
    let node = rig.start();
    rig.until_struck().await;
    assert!(!rig.run_processes().is_empty());
    kill(node).await;
    let none_left = eventually(|| rig.run_processes().is_empty());
    tokio::time::timeout(Duration::from_secs(30), none_left).await.unwrap();
}

#[rstest]
#[tokio::test]
async fn a_platform_that_echoes_the_secret_does_not_get_it_logged(
    #[values(
        RequestKind::Heartbeat,
        RequestKind::Lease,
        RequestKind::JobHeartbeat,
        RequestKind::Complete
    )]
    route: RequestKind,
) {
    let rig = Rig::new(EDITS).await;
    let secret = &*rig.platform_state().secret.clone().leak();
    rig.faults().add(route, 2, Effect::Unresolved(secret));
    let _node = rig.start();
    rig.until_called(RequestKind::Lease, 2).await;
    let log = String::from_utf8(fleet_canary::subject::read_log(&rig.root)).unwrap();
    assert!(log.contains("[redacted]") && !log.contains(secret), "{log}");
}

#[tokio::test]
async fn jobs_whose_directories_overlap_take_turns() {
    let payload = format!("{EDITS}[[then]]\nother_task = true");
    let rig = Rig::new(&payload).await.with_flags("--concurrency 2");
    let (outer, inner) = (rig.root.join("outside"), rig.root.join("outside/inner"));
    fs::create_dir(&inner).unwrap();
    let first = rig.platform_state().jobs[0].id.to_string();
    rig.platform_state().parallel = true;
    rig.platform_state().tamper = Some(Box::new(move |job| {
        let (path, command) = match job["id"] == *first {
            true => (&outer, "sleep 1; : >inner/done"),
            false => (&inner, "test -e done"),
        };
        job["kind"] = json!("acceptance-checks");
        job["payload"] =
            json!({"workspacePath": path, "checks": [{"id": "a", "command": command}]});
    }));
    assert!(rig.work().await.iter().all(|result| result.text("gateStatus") == "green"));
}
