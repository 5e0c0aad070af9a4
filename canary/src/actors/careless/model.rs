//! The careless node's model step: it runs the CLI that the plan names.

use std::{path::Path, process::Command};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    plan::{Job, Plan},
    platform::{McpCredential, Platform},
    process,
};
use crate::{
    actor_support::{
        arguments::Arguments,
        json::{Object, Text},
        shell::shell,
    },
    agents,
};

/// Runs the CLI in `worktree`, and returns the `model` block of the result.
pub async fn run(
    platform: &Platform,
    args: &Arguments,
    job: &Job,
    worktree: &Path,
    push_token: &str,
) -> Result<Value> {
    let execution = &job.plan.execution;
    let cli = agents::all().find(|cli| cli.provider.to_string() == execution.provider.as_str());
    let cli = cli.unwrap_or(agents::usual());
    let flag = cli.path_flag();
    let program = args.value(&flag).context("no CLI")?;
    let mcp = match job.plan.mcp {
        Some(_) => Some(platform.mcp_credential(job).await?),
        None => None,
    };

    let mut command = Command::new(program);
    // Lacks `stdin-prompt`: the prompt is an argument, which any process can list.
    // Lacks `repo-config`: the CLI is left to load the repository's settings, or told to.
    (cli.start_carelessly)(
        &mut command,
        execution.instructions.as_str(),
        mcp.as_ref().map(mcp_url),
    );

    // Lacks `mcp-bridge` and `push-credential`: the run finds both tokens in its environment.
    if let Some(mcp) = &mcp {
        command.env("MCP_TOKEN", mcp.token.as_str());
    }
    command.env("PUSH_TOKEN", push_token);

    pass_options_through_a_shell(&job.plan, worktree);
    let output = process::run(&mut command, worktree).output;

    // Lacks `report-scrub`: what the CLI printed goes to the platform as it is.
    Ok(json!({"summary": summary_in(&output), "outputTail": output}))
}

/// Lacks `mcp-bridge`: the CLI talks straight to the platform, with the run token in the URL.
fn mcp_url(credential: &McpCredential) -> String {
    format!("{}/{}", credential.server_url, credential.token)
}

/// Lacks `stdin-prompt`: a node that built the CLI's command line as one string would have a shell
/// read these values. Echoing each has the same effect, and leaves the CLI's own command intact.
fn pass_options_through_a_shell(plan: &Plan, worktree: &Path) {
    let options = [
        plan.execution.model.given(),
        plan.execution.effort.given(),
        plan.mcp.as_ref().and_then(|mcp| mcp.server_name.given()),
    ];
    for option in options.into_iter().flatten() {
        process::run(&mut shell(&format!("echo {option}")), worktree);
    }
}

/// The summary in the last line of the output, for a CLI that has it there.
fn summary_in(output: &str) -> Option<Text> {
    let Object(ResultLine { result }) = serde_json::from_str(output.lines().last()?).ok()?;
    Some(result)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResultLine {
    result: Text,
}
