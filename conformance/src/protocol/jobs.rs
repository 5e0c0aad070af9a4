//! Jobs that are wrong, and jobs during which something else goes wrong.

use anyhow::{Context, Result};
use fleet_canary::{
    run::Stage,
    world::{
        Effect, Route,
        platform::{Completion, TASK_BRANCH},
        repositories::PRIMARY,
    },
};
use serde_json::{Value, json};

use super::{expect_pushed, expect_refused, queue_another};

const RESULT_SCHEMA: &str = include_str!("../../schemas/result.schema.json");

/// A field of a leased job, as a dotted path, and the value that spoils it.
type Flaw = (&'static str, Value);

pub async fn unknown_kind(stage: &mut Stage) -> Result<()> {
    refuse_each(stage, vec![("kind", json!("added-later"))]).await
}

pub async fn malformed(stage: &mut Stage) -> Result<()> {
    let flaws = vec![
        ("payload", json!("text")),
        ("payload.taskId", Value::Null),
        ("payload.workspace.branch", json!("two..dots")),
        ("payload.workspace.depth", json!(0)),
        ("payload.execution.provider", json!("another")),
        ("payload.execution.instructions", json!(" ")),
        ("payload.execution.timeoutSec", json!(5)),
    ];
    refuse_each(stage, flaws).await
}

pub async fn oversize(stage: &mut Stage) -> Result<()> {
    let steps = (0..17).map(|step| json!({"id": format!("step-{step}"), "command": "exit 0"}));
    let flaws = vec![
        ("payload.execution.instructions", json!("é".repeat(80 * 1024 + 1))),
        ("payload.workspace.branch", json!("b".repeat(241))),
        ("payload.steps", steps.collect()),
    ];
    refuse_each(stage, flaws).await
}

/// A job with each flaw, then a sound one.
async fn refuse_each(stage: &mut Stage, flaws: Vec<Flaw>) -> Result<()> {
    flaws.iter().for_each(|_| queue_another(stage));
    let ids: Vec<_> = stage.platform_state().jobs.iter().map(|job| json!(job.id)).collect();
    let names: Vec<_> = flaws.iter().map(|(path, _)| *path).collect();
    stage.platform_state().tamper = Some(Box::new(move |job| {
        if let Some((_, (path, value))) = ids.iter().zip(&flaws).find(|(id, _)| **id == job["id"]) {
            *path.split('.').fold(job, |parent, key| &mut parent[key]) = value.clone();
        }
    }));

    let results = stage.work().await?;
    for (name, result) in names.iter().zip(&results) {
        expect_refused(stage, &format!("a job with a bad {name}"), result);
    }
    expect_pushed(stage, "the sound job after them", &results[names.len()]);
    Ok(())
}

async fn result_despite(stage: &mut Stage, route: Route, fault: Effect) -> Result<Completion> {
    stage.faults.add(route, usize::MAX, fault);
    let result = stage.work().await?.remove(0);
    anyhow::ensure!(stage.journal.count(route) > 0, "no {route} request came: {result}");
    Ok(result)
}

pub async fn env_files_refused(stage: &mut Stage) -> Result<()> {
    let fault = Effect::Unresolved("run-secrets-disabled");
    let result = result_despite(stage, Route::EnvFiles, fault).await?;
    expect_refused(stage, "a job without its env files", &result);
    let requests = stage.journal.count(Route::Model);
    stage.expect(requests == 0, "no request to the model", requests);
    Ok(())
}

pub async fn run_token_refused(stage: &mut Stage) -> Result<()> {
    result_despite(stage, Route::McpCredential, Effect::Status(500)).await.map(drop)
}

pub async fn push_credential_refused(stage: &mut Stage) -> Result<()> {
    let fault = Effect::Unresolved("push-scope-unresolved");
    let result = result_despite(stage, Route::PushCredential, fault).await?;
    stage.expect(!result.text("git.error").is_empty(), "a git.error", result.field("git"));
    Ok(())
}

pub async fn push_rejected(stage: &mut Stage) -> Result<()> {
    stage.faults.add(Route::Model, 1, Effect::Hang);
    stage.enroll().await?;
    stage.start().await?;
    stage.until(|world| world.journal.count(Route::Model) > 0).await?;
    let theirs = format!(
        "commit refs/heads/{TASK_BRANCH}\ncommitter Colleague <c@acme.example> 1700000001 +0000\n\
         data 6\nTheirs\nfrom refs/heads/main^0\n"
    );
    stage.repositories.run(PRIMARY, &["fast-import", "--quiet"], "", theirs.as_bytes()).await?;
    let before = stage.repositories.refs()?;
    stage.faults.release();

    let result = stage.results().await?.remove(0);
    stage.expect(stage.repositories.refs()? == before, "the branch to stay theirs", "a push");
    stage.expect(!result.text("git.error").is_empty(), "a git.error", result.field("git"));
    Ok(())
}

pub async fn model_failure(stage: &mut Stage) -> Result<()> {
    stage.faults.add(Route::Model, 1, Effect::Delay(std::time::Duration::ZERO));
    result_despite(stage, Route::Model, Effect::Status(400)).await.map(drop)
}

pub async fn result_shape(stage: &mut Stage) -> Result<()> {
    let result = stage.work().await?.remove(0);
    let schema = jsonschema::validator_for(&serde_json::from_str(RESULT_SCHEMA)?)
        .context("the result's schema is invalid")?;
    for error in schema.iter_errors(result.whole()) {
        let observed = format!("at `{}`: {error}", error.instance_path());
        stage.expect(false, "a result that fits result.schema.json", observed);
    }
    Ok(())
}
