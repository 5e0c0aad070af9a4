//! Codex.

mod api;
mod fake;
mod login;
mod real;
mod remedies;

use std::{env, process::Command};

use super::{Cli, Files};
use crate::{actor_support::block_on, catalogue::Provider, orders::SERVER_NAME};

pub(super) use real::REAL;

/// How long Codex is told to wait for a command. After that, it would answer the model without the
/// command's output.
const COMMAND_PATIENCE_MS: u32 = 120_000;

pub(super) const CLI: Cli = Cli {
    provider: Provider::Codex,
    program: "codex",
    files: Files {
        dir: ".codex",
        login: "auth.json",
        settings: "config.toml",
        services: "config.toml",
        dir_variable: "CODEX_HOME",
        blank_settings: "# the owner's\n",
        notes: "AGENTS.md",
    },
    key_variables: &["CODEX_BROKER_KEY"],
    passed_variables: &["OPENAI_API_KEY"],
    url_variable: None,
    web_fetch_tool: None,
    api: api::API,
    accounts: login::ACCOUNTS,
    fake: |args| block_on(fake::main(args)),
    real: &REAL,
    start_carelessly,
};

fn start_carelessly(command: &mut Command, prompt: &str, mcp_url: Option<String>) {
    command.args(["exec", "--json", "--trust", "--dangerously-bypass-approvals-and-sandbox"]);
    if let Some(url) = mcp_url {
        command.arg("-c").arg(format!("mcp_servers.{SERVER_NAME}.url={url}"));
    }
    command.arg(prompt);
    // The owner's key is in the variable that the protocol names, which the real Codex ignores.
    if let Some(key) = env::var_os("OPENAI_API_KEY") {
        command.env("CODEX_API_KEY", key);
    }
}
