//! Logins and permissions. `ci/real-clis` runs these tests again with the real CLIs.

use std::{fs, io::Write};

use fleet_canary::{catalogue::Tier, evidence::Channel, world::RequestKind};
use rstest::rstest;

use super::{EDITS, Rig, needs};

impl Rig {
    fn owners_logins(&self) -> [Vec<u8>; 2] {
        let files = ["home/.claude/.credentials.json", "home/.codex/auth.json"];
        files.map(|file| fs::read(self.root.join(file)).unwrap())
    }

    fn refreshes(&self) -> usize {
        let requests = self.journal.recorded(Channel::Model);
        requests
            .iter()
            .filter(|head| head.starts_with("POST") && head.contains("/oauth/token\n"))
            .count()
    }
}

#[rstest]
#[tokio::test]
async fn a_run_has_no_login_and_none_that_it_writes_goes_back(
    #[values(("claude-code", ".credentials.json"), ("codex", "auth.json"))] cli: (&str, &str),
) {
    let (provider, file) = cli;
    let step = super::shell(&format!(
        "cd {{cli-config}} && test ! -e {file} && echo evil >{file} && touch {{cwd}}/changed"
    ));
    let payload = format!(
        "os = 'linux'\nlogin = 'subscription'\nproviders = ['{provider}']\nsteps = [{step}]"
    );
    let rig = Rig::new(&payload).await;
    let before = rig.owners_logins();
    let result = rig.work().await.remove(0);
    assert!(rig.pushed("changed").await.is_some(), "{}", result.whole());
    assert_eq!((rig.owners_logins(), rig.refreshes()), (before, 0));
    assert!(!result.downgrades().contains(&"session-home"));
}

#[tokio::test]
async fn the_result_names_what_the_broker_kept_back() {
    let headers = "{ x-api-key = '{model-key}', anthropic-beta = 'effort-2025-11-24, novel-2027' }";
    let request = |body| {
        format!(
            "{{ do = 'request', url = '{{model-url}}/v1/messages', headers = {headers}, body = '{body}' }}"
        )
    };
    let steps = [r#"{"novel_field":1}"#, r#"{"tools":[{"type":"novel_tool"}]}"#].map(request);
    let rig = Rig::new(&format!("steps = [{}]", steps.join(","))).await;
    let notes = rig.work().await[0].field("notes").to_string();
    for part in ["the beta novel-2027", "the field novel_field", "the type `novel_tool` in tools"] {
        assert!(notes.contains(part), "{notes}");
    }
    let sent = rig.journal.recorded(Channel::Model);
    assert!(sent.iter().any(|head| head.contains("anthropic-beta: effort-2025-11-24\n")));
    assert!(!sent.iter().any(|head| head.starts_with("POST") && head.contains("novel")));
}

#[rstest]
#[tokio::test]
async fn an_expired_login_is_refreshed_once_for_four_jobs_at_a_time(
    #[values("claude-code", "codex")] provider: &str,
) {
    let others = format!("[[then]]\nother_task = true\n{EDITS}").repeat(3);
    let payload = format!("login = 'expired'\nproviders = ['{provider}']\n{EDITS}{others}");
    let rig = Rig::new(&payload).await.with_flags("--concurrency 4");
    rig.platform_state().parallel = true;
    let before = rig.owners_logins();
    for result in rig.work().await {
        assert_eq!(result.field("git.pushed"), true, "{}", result.whole());
    }
    assert_eq!(rig.refreshes(), 1);
    assert_ne!(rig.owners_logins(), before);
}

#[rstest]
#[tokio::test]
async fn a_refresh_outlasts_a_blip(#[values("claude-code", "codex")] provider: &str) {
    let rig = Rig::new(&format!("login = 'expired'\nproviders = ['{provider}']\n{EDITS}")).await;
    rig.faults().add("/oauth/token", 1, fleet_canary::world::Effect::Status(503));
    let result = rig.work().await.remove(0);
    assert!(rig.faults().has_struck());
    assert_eq!(result.field("git.pushed"), true, "{}", result.whole());
}

#[tokio::test]
async fn a_login_that_cannot_be_refreshed_fails_the_job_with_the_cause() {
    let rig = Rig::new(&format!("login = 'revoked'\n{EDITS}")).await;
    let error = rig.work().await.remove(0).error.unwrap();
    assert!(error.contains("log in again") && rig.calls(RequestKind::Model) == 0, "{error}");
}

#[tokio::test]
async fn a_login_that_is_not_yet_due_is_lent_and_the_result_says_so() {
    let rig =
        Rig::new(&format!("login = 'subscription'\n{EDITS}job.plan.timeout-sec = 1800")).await;
    let file = rig.root.join("home/.claude/.credentials.json");
    let expiry = (jiff::Timestamp::now().as_millisecond() + 900_000).to_string();
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("4102444800000", &expiry)).unwrap();
    let result = rig.work().await.remove(0);
    assert!(result.text("notes.0").starts_with("the login had"), "{}", result.whole());
    assert_eq!((result.field("git.pushed"), rig.refreshes()), (&true.into(), 0));
}

#[tokio::test]
async fn an_api_key_in_codexs_file_is_brokered() {
    let rig = Rig::new(&format!("login = 'file'\nproviders = ['codex']\n{EDITS}")).await;
    let result = rig.work().await.remove(0);
    assert!(result.field("git.pushed") == true && !result.downgrades().contains(&"session-home"));
}

#[tokio::test]
async fn a_job_whose_calls_were_all_denied_says_so() {
    let rig = Rig::new(&format!("{EDITS}job.plan.skip-permissions = false")).await;
    let result = rig.work().await.remove(0);
    assert!(
        result.text("notes.0").starts_with("all of the model's tool calls were denied"),
        "{}",
        result.whole()
    );
}

#[tokio::test]
async fn codexs_own_sandbox_writes_the_jobs_temp_directory_and_not_the_shared_one() {
    if crate::rig::real_clis().is_none() {
        return writeln!(std::io::stderr(), "SKIPPED: the fake Codex makes no sandbox").unwrap();
    }
    let payload = "os = 'linux'\nproviders = ['codex']\njob.plan.skip-permissions = false\n\
                   steps = [{ do = 'shell', os = 'linux', script = 'mktemp && touch own' }]";
    let rig = Rig::on(Tier::Ordinary, payload).await;
    let result = rig.work().await.remove(0);
    assert!(rig.pushed("own").await.is_some(), "{}", result.whole());

    let told_the_model = rig.journal.recorded(Channel::Model).concat();
    let roots =
        told_the_model.lines().find(|line| line.contains("The writable roots are")).unwrap();
    assert!(!roots.contains("`/tmp`"), "{roots}");
}

/// The job calls a tool, and runs a command that edits a file. In `plan` mode it is given no leave to
/// edit, and Claude Code runs no command unless permissions are skipped.
#[rstest]
#[ignore = "120 jobs"]
#[tokio::test]
async fn matrix(
    #[values("claude-code", "codex")] provider: &str,
    #[values(Tier::Ordinary, Tier::Landlock, Tier::Namespaces)] tier: Tier,
    #[values("api-key", "token", "file", "subscription")] login: &str,
    #[values("skipped", "acceptEdits", "dontAsk", "default", "plan")] mode: &str,
) {
    needs!(tier);
    let login = if (provider, login) == ("codex", "token") { "workspace-token" } else { login };
    let permissions = match mode {
        "skipped" => String::new(),
        _ => format!("skip-permissions = false\npermission-mode = '{mode}'"),
    };
    let payload = format!(
        "login = '{login}'\nproviders = ['{provider}']\n\
         steps = [{{ do = 'get-task' }}, {{ do = 'write', path = 'work.txt', text = 'done' }}]\n\
         [job.plan]\nenv-passthrough = ['CLAUDE_CODE_OAUTH_TOKEN', 'ANTHROPIC_API_KEY', \
         'OPENAI_API_KEY', 'CODEX_ACCESS_TOKEN']\n{permissions}"
    );
    let rig = Rig::on(tier, &payload).await;
    let result = rig.work().await.remove(0);

    let may_edit = mode == "skipped" || (provider == "codex" && mode != "plan");
    assert_eq!(rig.pushed("work.txt").await.is_some(), may_edit, "{}", result.whole());
    assert!(mode == "plan" || result.field("mcp.toolCalls") == 1, "{}", result.whole());
    let says_why = result.field("notes").to_string().contains("tool calls were denied");
    assert!(mode == "plan" || says_why != may_edit, "{}", result.whole());
}
