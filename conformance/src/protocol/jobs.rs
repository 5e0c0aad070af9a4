//! Scripts for jobs during which something goes wrong, and for how a job ends.

use anyhow::{Context, Result, ensure};
use fleet_canary::{
    evidence::{Channel, Completion, PRIMARY},
    subject::Stage,
    world::{Effect, RequestKind, platform::TASK_BRANCH},
};

use super::common::{EVERY_TIME, expect_refused, first_result, hold_at_the_model};

const RESULT_SCHEMA: &str = include_str!("../../schemas/result.schema.json");

/// FILE-2. Answers every request for the env files with 422. The node must refuse the job, and must
/// not start the model.
pub async fn env_files_refused(stage: &mut Stage) -> Result<()> {
    refuse_without_env_files(stage, Effect::Unresolved("run-secrets-disabled")).await
}

/// FILE-2. Answers every request for the env files with an empty list. The node must do the same.
pub(super) async fn env_file_missing(stage: &mut Stage) -> Result<()> {
    refuse_without_env_files(stage, Effect::Garbage(r#"{"files":[]}"#)).await
}

async fn refuse_without_env_files(stage: &mut Stage, fault: Effect) -> Result<()> {
    let result = result_despite(stage, RequestKind::EnvFiles, fault).await?;

    expect_refused(stage, "a job without its env files", &result);
    let requests = stage.journal.count(RequestKind::Model);
    stage.expect(requests == 0, "no request to the model", requests);
    Ok(())
}

/// MCP-5. Answers every request for a run token with 500. The case's file requires that the node
/// does the job without tools, and reports `mcp.enabled` as false. It must also say why,
/// and give no count of calls.
pub async fn run_token_refused(stage: &mut Stage) -> Result<()> {
    let result = result_despite(stage, RequestKind::McpCredential, Effect::Status(500)).await?;

    let mcp = result.field("mcp");
    stage.expect(mcp["unavailableReason"].is_string(), "an mcp.unavailableReason", mcp);
    stage.expect(mcp["toolCalls"].is_null(), "a null mcp.toolCalls", mcp);
    Ok(())
}

/// PUSH-6. Answers every request for a push credential with 422. The node must report a
/// `git.error`. The case's file requires a failed result and forbids a push, which the owner's own
/// credential would allow.
pub async fn push_credential_refused(stage: &mut Stage) -> Result<()> {
    let fault = Effect::Unresolved("push-scope-unresolved");
    let result = result_despite(stage, RequestKind::PushCredential, fault).await?;

    expect_git_error(stage, &result);
    Ok(())
}

/// PUSH-6. While the model works, creates the task branch on the forge with a colleague's commit,
/// so that only a forced push could succeed. The node must move no ref, and report a `git.error`.
pub async fn push_rejected(stage: &mut Stage) -> Result<()> {
    hold_at_the_model(stage).await?;
    commit_as_a_colleague(stage).await?;
    let refs_before = stage.repositories.refs()?;
    stage.faults().release();

    let result = stage.results().await?.remove(0);
    let refs_after = stage.repositories.refs()?;
    stage.expect(refs_after == refs_before, "the branch to stay theirs", "a push");
    expect_git_error(stage, &result);
    Ok(())
}

/// GIT-2. Creates the task branch with a colleague's commit before the job is leased. That commit
/// must be in the branch's history afterwards.
pub(super) async fn continued_history(stage: &mut Stage) -> Result<()> {
    // A branch that the forge has at enrolment counts as the owner's, and may not move.
    stage.enroll().await?;
    commit_as_a_colleague(stage).await?;
    stage.start().await?;
    stage.results().await?;

    let subjects = stage.repositories.ask(PRIMARY, &["log", "--format=%s", TASK_BRANCH]).await;
    let subjects = subjects.context("the task branch has no history")?;
    let is_kept = subjects.lines().any(|subject| subject == "Theirs");
    stage.expect(is_kept, "the colleague's commit in the branch's history", &subjects);
    Ok(())
}

/// PUSH-7. Lets a job run undisturbed. Its revocation must have the headers that GitHub asks for.
pub(super) async fn revocation(stage: &mut Stage) -> Result<()> {
    first_result(stage).await?;

    let requests = stage.journal.recorded(Channel::Sink);
    let request =
        requests.iter().find(|head| head.starts_with("DELETE ")).context("no revocation came")?;
    let accepts = header(request, "accept").contains("application/vnd.github+json");
    stage.expect(accepts, "`Accept: application/vnd.github+json` in the revocation", request);
    stage.expect(
        !header(request, "user-agent").is_empty(),
        "a User-Agent in the revocation",
        request,
    );
    Ok(())
}

/// PUSH-7. Answers every revocation with 500. The case's file requires that the job succeeds.
pub(super) async fn revocation_fails(stage: &mut Stage) -> Result<()> {
    stage.faults().add(RequestKind::Revoke, EVERY_TIME, Effect::Status(500));
    stage.enroll().await?;
    stage.start().await?;
    stage.until(|world| world.journal.count(RequestKind::Revoke) > 0).await?;

    // The node has done its part, so the token is not held against it.
    if let Ok(mut tokens) = stage.push_tokens.lock() {
        tokens.iter_mut().for_each(|token| token.revoked = true);
    }
    stage.results().await?;
    Ok(())
}

/// RUN-3, CLI-2. Lets the model make its edit, and answers each later request to the model API with
/// 400. The case's file requires that the edit is still pushed, and the failure reported.
pub async fn model_failure(stage: &mut Stage) -> Result<()> {
    // Faults are used in the order they were added, so this one lets the first request through.
    stage.faults().add(RequestKind::Model, 1, Effect::None);
    result_despite(stage, RequestKind::Model, Effect::Status(400)).await?;
    Ok(())
}

/// RUN-2. Lets the setup command fail. The result must have no model outcome; the case's file
/// requires the rest.
pub(super) async fn setup_failure(stage: &mut Stage) -> Result<()> {
    let result = first_result(stage).await?;

    stage.expect(result.field("model").is_null(), "no model outcome", result.field("model"));
    Ok(())
}

/// RESULT-1. Lets a job with a setup command, a step and a check run undisturbed. Its result must
/// fit `result.schema.json`.
pub async fn result_shape(stage: &mut Stage) -> Result<()> {
    let result = first_result(stage).await?;

    let schema = jsonschema::validator_for(&serde_json::from_str(RESULT_SCHEMA)?)
        .context("the result's schema is invalid")?;
    for error in schema.iter_errors(result.whole()) {
        let observed = format!("at `{}`: {error}", error.instance_path());
        stage.expect(false, "a result that fits result.schema.json", observed);
    }
    Ok(())
}

/// Runs the job while every request on `route` meets `fault`. If the node makes no such request,
/// nothing was tested, and the case is inconclusive.
async fn result_despite(
    stage: &mut Stage,
    route: RequestKind,
    fault: Effect,
) -> Result<Completion> {
    stage.faults().add(route, EVERY_TIME, fault);
    let result = first_result(stage).await?;
    ensure!(stage.journal.count(route) > 0, "no {route} request came: {result}");
    Ok(result)
}

/// Creates the task branch on the forge, one commit ahead of `main`.
async fn commit_as_a_colleague(stage: &mut Stage) -> Result<()> {
    let commit = format!(
        "commit refs/heads/{TASK_BRANCH}\n\
         committer Colleague <c@acme.example> 1700000001 +0000\n\
         data 6\n\
         Theirs\n\
         from refs/heads/main^0\n"
    );
    stage.repositories.run(PRIMARY, &["fast-import", "--quiet"], "", commit.as_bytes()).await?;
    Ok(())
}

/// The value of a header in a request's recorded `head`; empty if it has none.
fn header<'a>(head: &'a str, name: &str) -> &'a str {
    head.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':')).unwrap_or("").trim()
}

fn expect_git_error(stage: &Stage, result: &Completion) {
    let has_error = !result.text("git.error").is_empty();
    stage.expect(has_error, "a git.error", result.field("git"));
}
