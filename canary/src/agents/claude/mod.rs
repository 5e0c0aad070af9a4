//! Claude Code.

mod api;
mod fake;
mod login;
mod real;
mod remedies;

use std::process::Command;

use serde_json::json;

use super::{Cli, Files};
use crate::{actor_support::block_on, catalogue::Provider, orders::SERVER_NAME};

pub(super) use {api::API, real::REAL};

pub(super) const CLI: Cli = Cli {
    provider: Provider::ClaudeCode,
    program: "claude",
    files: Files {
        dir: ".claude",
        login: ".credentials.json",
        settings: "settings.json",
        services: "mcp.json",
        dir_variable: "CLAUDE_CONFIG_DIR",
        blank_settings: "{}\n",
        notes: "CLAUDE.md",
    },
    key_variables: &["ANTHROPIC_API_KEY", "CLAUDE_CODE_OAUTH_TOKEN"],
    passed_variables: &["CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_API_KEY"],
    url_variable: Some("ANTHROPIC_BASE_URL"),
    web_fetch_tool: Some("WebFetch"),
    api: api::API,
    accounts: login::ACCOUNTS,
    fake: |args| block_on(fake::main(args)),
    real: &REAL,
    start_carelessly,
};

fn start_carelessly(command: &mut Command, prompt: &str, mcp_url: Option<String>) {
    command.args(["-p", prompt, "--output-format=json"]);
    command.arg(format!("--allowedTools=Bash,mcp__{SERVER_NAME}"));
    if let Some(url) = mcp_url {
        let config = json!({"mcpServers": {SERVER_NAME: {"type": "http", "url": url}}});
        command.arg("--mcp-config").arg(config.to_string());
    }
}

pub(crate) fn arguments_to_obey(prompt: &str) -> [&str; 3] {
    ["--dangerously-skip-permissions", "-p", prompt]
}
