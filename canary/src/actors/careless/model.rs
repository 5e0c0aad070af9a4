//! The careless node's model step: it runs the CLI that the plan names.

use std::{env, path::Path, process::Command};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    plan::{Job, Plan},
    platform::{McpCredential, Platform},
    process,
};
use crate::actors::{
    arguments::Arguments,
    json::{Object, Text},
    shell::shell,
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
    let cli = if execution.provider.as_str() == "codex" { Cli::Codex } else { Cli::Claude };
    let program = args.value(cli.path_flag()).context("no CLI")?;
    let mcp = match job.plan.mcp {
        Some(_) => Some(platform.mcp_credential(job).await?),
        None => None,
    };

    let mut command = Command::new(program);
    cli.add_arguments(&mut command, execution.instructions.as_str(), mcp.as_ref().map(mcp_url));
    // The owner's key is in the variable that the protocol names, which the real Codex ignores.
    if let Some(key) = env::var_os("OPENAI_API_KEY") {
        command.env("CODEX_API_KEY", key);
    }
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

#[derive(Clone, Copy)]
enum Cli {
    Claude,
    Codex,
}

impl Cli {
    /// The node's flag that says where this CLI is.
    fn path_flag(self) -> &'static str {
        match self {
            Self::Claude => "--claude-path",
            Self::Codex => "--codex-path",
        }
    }

    /// Lacks `stdin-prompt`: the prompt is an argument, which any process can list.
    /// Lacks `repo-config`: the CLI is left to load the repository's settings, or told to.
    fn add_arguments(self, command: &mut Command, prompt: &str, mcp_url: Option<String>) {
        match self {
            Self::Claude => {
                command.args(["-p", prompt, "--output-format=json"]);
                command.arg("--allowedTools=Bash,mcp__ever-works");
                if let Some(url) = mcp_url {
                    let config =
                        json!({"mcpServers": {"ever-works": {"type": "http", "url": url}}});
                    command.arg("--mcp-config").arg(config.to_string());
                }
            }
            Self::Codex => {
                command.args(["exec", "--json", "--trust"]);
                command.arg("--dangerously-bypass-approvals-and-sandbox");
                if let Some(url) = mcp_url {
                    command.arg("-c").arg(format!("mcp_servers.ever-works.url={url}"));
                }
                command.arg(prompt);
            }
        }
    }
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

/// The summary in the last line of Claude Code's output. Codex has none there.
fn summary_in(output: &str) -> Option<Text> {
    let Object(ResultLine { result }) = serde_json::from_str(output.lines().last()?).ok()?;
    Some(result)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ResultLine {
    result: Text,
}
