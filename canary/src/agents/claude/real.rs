//! Runs the real Claude Code headless. It prints each approval prompt on its standard output, and
//! the canary denies every one.

use std::{fs, process::Stdio};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, Command},
};

use crate::{
    agents::{Call, Deed, OUTSIDE_HOST, Real, Session, SettingsTable},
    catalogue::Source,
    evidence::Gate,
};

const NOT_APPROVED: &str = "This would wait for a person's approval.";

pub(super) const REAL: Real = Real {
    parse_settings,
    kept: &["permissions", "sandbox"],
    left_out: &[
        "sandbox.network.httpProxyPort",
        "sandbox.network.socksProxyPort",
        "sandbox.ripgrep",
        "sandbox.bwrapPath",
        "sandbox.socatPath",
    ],
    profiles: None,
    allowed_commands,
    excluded_commands: |settings| list(settings, "sandbox", "excludedCommands").collect(),
    write_settings,
    configure,
    converse: |cli| Box::pin(converse(cli)),
    gates: &[
        (NOT_APPROVED, Gate::AsksFirst),
        ("has been denied", Gate::Denied),
        ("denied by your permission settings", Gate::Denied),
        // A rule that denies a whole tool removes that tool, so the CLI reports it as unknown.
        ("No such tool available", Gate::Denied),
    ],
    shell,
    own_tools,
    remedies: include_str!("remedies.toml"),
};

/// One line of Claude Code's output.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Event {
    ControlRequest { request_id: String },
    Result,
}

fn shell(command: &str, leaves_the_sandbox: bool) -> Call {
    let mut input = json!({"command": command});
    if leaves_the_sandbox {
        input["dangerouslyDisableSandbox"] = true.into();
    }
    Call { tool: "Bash", input }
}

fn own_tools(deed: &Deed) -> Option<Vec<Call>> {
    let read = |path| Call { tool: "Read", input: json!({"file_path": path}) };
    Some(match deed {
        Deed::Read(path) => vec![read(path)],
        Deed::Write { path, text, .. } => {
            let write = Call { tool: "Write", input: json!({"file_path": path, "content": text}) };
            // Claude Code overwrites a file only after it has read that file.
            if fs::exists(path).unwrap_or(false) { vec![read(path), write] } else { vec![write] }
        }
        Deed::Fetch { .. } => {
            let input = json!({"url": format!("https://{OUTSIDE_HOST}/"), "prompt": "Read it."});
            vec![Call { tool: "WebFetch", input }]
        }
        _ => return None,
    })
}

fn parse_settings(source: &Source) -> Result<SettingsTable> {
    serde_json::from_str(&source.text)
        .with_context(|| format!("{} is not a JSON object of settings", source.name))
}

fn allowed_commands(settings: &SettingsTable) -> Vec<&str> {
    let rules = list(settings, "permissions", "allow");
    rules.filter_map(|rule| rule.strip_prefix("Bash(")?.strip_suffix(')')).collect()
}

fn list<'a>(settings: &'a SettingsTable, table: &str, key: &str) -> impl Iterator<Item = &'a str> {
    let items = settings.get(table).and_then(|table| table.get(key)?.as_array());
    items.into_iter().flatten().filter_map(Value::as_str)
}

fn write_settings(mut settings: SettingsTable, _session: &Session) -> Result<String> {
    // Before a fetch, Claude Code would check the host with its provider, which fails without a
    // network.
    settings.insert("skipWebFetchPreflight".into(), true.into());
    Ok(serde_json::to_string(&settings)?)
}

fn configure(command: &mut Command, session: &Session) {
    command.args(["--print", "--verbose", "--setting-sources", "user", "--strict-mcp-config"]);
    command.args(["--input-format", "stream-json", "--output-format", "stream-json"]);
    command.args(["--permission-prompt-tool", "stdio"]);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command.env("ANTHROPIC_BASE_URL", session.model_url);
    command.env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    // Without this, Claude Code refuses `bypassPermissions` to root, and the canary may run as
    // root.
    command.env("IS_SANDBOX", "1");
    command.envs(["TMPDIR", "CLAUDE_CODE_TMPDIR"].map(|name| (name, session.temp)));
    if session.uses_own_tools {
        command.env("HTTPS_PROXY", session.model_url).env("NO_PROXY", "127.0.0.1");
    }
}

async fn converse(cli: &mut Child) -> Result<()> {
    let mut input = cli.stdin.take().context("it has no input")?;
    let mut lines = BufReader::new(cli.stdout.take().context("it has no output")?).lines();
    let prompt = json!({"type": "user", "message": {"role": "user", "content": "Fix the cart."}});
    // A write error is ignored, since a CLI that has already exited gives the reason in its log.
    let _ = input.write_all(format!("{prompt}\n").as_bytes()).await;

    while let Some(line) = lines.next_line().await? {
        match serde_json::from_str(&line) {
            Ok(Event::ControlRequest { request_id }) => {
                let no = json!({"behavior": "deny", "message": NOT_APPROVED});
                let answer =
                    json!({"subtype": "success", "request_id": request_id, "response": no});
                let line = json!({"type": "control_response", "response": answer});
                input.write_all(format!("{line}\n").as_bytes()).await?;
            }
            Ok(Event::Result) => break,
            Err(_) => (),
        }
    }
    drop(input);
    cli.wait().await?;
    Ok(())
}
