//! Codex: how to start it so that the repository cannot configure it, and what it prints.

use std::{io::Write, path::Path, time::Duration};

use anyhow::{Result, bail};
use base64::prelude::*;
use fleet_confine::os;
use fleet_gateway::CredentialHeader;
use jiff::Timestamp;
use serde::Deserialize;

use super::{
    Agent, BridgeAddress, BrokerAddress, CliOptions, CredentialVariable, Outcome, Refresh,
    ToolCalls,
};
use crate::{
    job::PermissionMode,
    owner::{ChildEnv, LoginFile, OwnerEnv, StoredLogin, read_login},
    report::Usage,
};

const HOME_VARIABLE: &str = "CODEX_HOME";
/// The config names this variable as the key of the provider that stands for the broker.
const PLACEHOLDER_VARIABLE: &str = "CODEX_BROKER_KEY";

const SUBSCRIPTION_VARIABLE: &str = "CODEX_ACCESS_TOKEN";
const OPENAI_API: &str = "https://api.openai.com/v1";
const CREDENTIAL_VARIABLES: &[CredentialVariable] = &[
    // Any other value there is an agent's identity, which holds a private key.
    CredentialVariable {
        prefix: "at-",
        header: CredentialHeader::BearerWithAccount,
        ..credential(SUBSCRIPTION_VARIABLE, "https://chatgpt.com/backend-api/codex")
    },
    credential("OPENAI_API_KEY", OPENAI_API),
    credential("CODEX_API_KEY", OPENAI_API),
];

/// OpenAI's `codex`.
pub struct Codex;

impl Agent for Codex {
    fn program_name(&self) -> &'static str {
        "codex"
    }

    fn credential_variables(&self) -> &'static [CredentialVariable] {
        CREDENTIAL_VARIABLES
    }

    fn inference_routes(&self) -> &'static [&'static str] {
        &["/responses", "/responses/compact"]
    }

    fn login_file(&self) -> LoginFile {
        LoginFile {
            directory_variable: HOME_VARIABLE,
            default_directory: ".codex",
            name: "auth.json",
        }
    }

    fn stored_login(&self, path: &Path) -> Result<StoredLogin> {
        let Auth { auth_mode, key, tokens } = read_login(path)?;
        let prefers_key = tokens.is_none() || auth_mode.as_deref() == Some("apikey");
        match (key.filter(|_| prefers_key), tokens) {
            (Some(key), _) => Ok(StoredLogin {
                variable: "OPENAI_API_KEY",
                secret: key.into(),
                account: None,
                expiry: None,
                settings: Vec::new(),
            }),
            (None, Some(tokens)) => Ok(StoredLogin {
                variable: SUBSCRIPTION_VARIABLE,
                expiry: expiry_of(&tokens.access_token),
                secret: tokens.access_token.into(),
                account: tokens.account_id,
                settings: Vec::new(),
            }),
            (None, None) => {
                bail!("Codex's login has neither an API key nor a subscription's tokens")
            }
        }
    }

    fn refresh(&self) -> Refresh {
        Refresh {
            args: &["app-server"],
            variables: &[],
            input: concat!(
                r#"{"id":1,"method":"initialize","params":{"clientInfo":{"name":"fleet-node","version":"1"}}}"#,
                "\n",
                r#"{"method":"initialized"}"#,
                "\n",
                r#"{"id":2,"method":"account/read","params":{"refreshToken":true}}"#,
                "\n",
            ),
            acts_within: Duration::MAX,
        }
    }

    fn terms(&self) -> &'static str {
        "OpenAI allows a subscription's login for one job at a time on one machine, and not for \
         public repositories: https://developers.openai.com/codex/auth/ci-cd-auth"
    }

    fn notes_file(&self) -> &'static str {
        "AGENTS.md"
    }

    fn configure(&self, options: &CliOptions, env: &mut ChildEnv) -> Result<Vec<String>> {
        env.set(HOME_VARIABLE, options.config_dir.display());
        if let Some(BrokerAddress { broker, .. }) = &options.broker {
            env.set(PLACEHOLDER_VARIABLE, &broker.placeholder);
        }

        let mut file = os::create_private_file(&options.config_dir.join("config.toml"))?;
        file.write_all(config(options).as_bytes())?;
        Ok(arguments(options))
    }

    /// Codex's sandbox cannot start inside the node's. Every command would fail, and Codex would
    /// still exit with 0.
    fn makes_a_sandbox(&self, options: &CliOptions) -> bool {
        !options.execution.skips_permissions() && !options.is_confined
    }

    fn other_provider(&self, owner: &OwnerEnv, _project: Option<&Path>) -> Option<String> {
        let settings = super::owners_settings(self, "config.toml", owner);
        let profile =
            assignments_in(&settings, "").find(|(key, _)| *key == "profile").and_then(|it| it.1);
        let (table, own_file) = profile
            .map(|name| {
                (
                    format!("profiles.{name}"),
                    super::owners_settings(self, &format!("{name}.config.toml"), owner),
                )
            })
            .unwrap_or_default();
        let mut assignments = assignments_in(&settings, "")
            .chain(assignments_in(&settings, &table))
            .chain(assignments_in(&own_file, ""));
        let other = assignments.find(|it| {
            matches!(it, ("openai_base_url", _))
                || matches!(it, ("model_provider", name) if *name != Some("openai"))
        });
        other
            .filter(|_| owner.get("OPENAI_BASE_URL").is_none())
            .map(|(key, _)| format!("`{key}` in its config.toml"))
    }

    fn activity(&self, line: &serde_json::Value) -> Vec<(&'static str, String)> {
        let (item, text) =
            (&line["item"], |value: &serde_json::Value| value.as_str().unwrap_or("").to_owned());
        match (line["type"].as_str(), item["type"].as_str()) {
            (Some("error"), _) => vec![("retry", text(&line["message"]))],
            (Some("item.started"), Some("command_execution")) => {
                vec![("tool", text(&item["command"]))]
            }
            (Some("item.completed"), Some("file_change")) => item["changes"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|it| ("tool", format!("edit {}", text(&it["path"]))))
                .collect(),
            _ => Vec::new(),
        }
    }

    /// It never sets `failed`. Codex prints `error` events in runs that succeed too, so only its
    /// exit code tells failure.
    fn parse(&self, stdout: &[u8]) -> Outcome {
        let mut outcome = Outcome::default();
        for line in stdout.split(|byte| *byte == b'\n') {
            match serde_json::from_slice(line) {
                Ok(Event::ThreadStarted { thread_id }) => outcome.session_id = Some(thread_id),
                Ok(Event::ItemCompleted { item: Item::AgentMessage { text } }) => {
                    outcome.summary = Some(text);
                }
                Ok(Event::TurnCompleted { usage }) => usage.add_to(&mut outcome.usage),
                Ok(Event::ItemCompleted { .. }) | Err(_) => (),
            }
        }
        outcome
    }

    fn tool_calls(&self, stdout: &[u8], stderr: &[u8]) -> ToolCalls {
        // A command or a patch that is rejected before it starts leaves no event, only this line.
        let is_a_rejection =
            |line: &&str| line.contains("Rejected(") || line.contains("patch rejected");
        let denied = String::from_utf8_lossy(stderr).lines().filter(is_a_rejection).count();
        let mut calls = ToolCalls { denied, allowed: 0 };
        for line in stdout.split(|byte| *byte == b'\n') {
            if let Ok(Event::ItemCompleted { item: Item::Call(call) }) =
                serde_json::from_slice(line)
            {
                *if call.was_denied() { &mut calls.denied } else { &mut calls.allowed } += 1;
            }
        }
        calls
    }
}

/// `auth.json`.
#[derive(Deserialize)]
struct Auth {
    auth_mode: Option<String>,
    #[serde(rename = "OPENAI_API_KEY")]
    key: Option<String>,
    tokens: Option<Subscription>,
}

#[derive(Deserialize)]
struct Subscription {
    access_token: String,
    account_id: Option<String>,
}

/// An access token is a JWT, whose middle part says when it expires.
fn expiry_of(token: &str) -> Option<Timestamp> {
    #[derive(Deserialize)]
    struct Claims {
        exp: i64,
    }
    let claims = BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(1)?).ok()?;
    Timestamp::from_second(serde_json::from_slice::<Claims>(&claims).ok()?.exp).ok()
}

const fn credential(name: &'static str, default_base_url: &'static str) -> CredentialVariable {
    CredentialVariable {
        name,
        prefix: "",
        header: CredentialHeader::Bearer,
        base_url_variable: "OPENAI_BASE_URL",
        default_base_url,
    }
}

fn config(options: &CliOptions) -> String {
    let root = quoted(&options.root.to_string_lossy());
    let mut lines = vec![
        // The provider would run the search, beyond the egress rules.
        "web_search = \"disabled\"".to_owned(),
        "analytics.enabled = false".into(),
        "features = { plugins = false, apps = false, unbounded_connection_retries = false }".into(),
        // Codex loads no settings from a project that it does not trust.
        format!("projects.{root}.trust_level = \"untrusted\""),
        // In an untrusted project Codex would want approval for each command, and there is nobody
        // to ask. Its own sandbox, or the node's, confines the commands instead.
        "approval_policy = \"never\"".into(),
        // Its sandbox makes and removes mount points in each directory that it may write. Two jobs
        // that both had `/tmp` would remove each other's, and a command would fail to start.
        "sandbox_workspace_write.exclude_slash_tmp = true".into(),
    ];
    if options.cwd != options.root {
        lines.push(format!(
            "projects.{}.trust_level = \"untrusted\"",
            quoted(&options.cwd.to_string_lossy())
        ));
    }
    if cfg!(windows) {
        // Without this, Codex's sandbox on Windows is read-only, whatever the flag says.
        lines.push("windows.sandbox = \"unelevated\"".into());
    }

    if let Some(BrokerAddress { url, .. }) = &options.broker {
        lines.push("model_provider = \"fleet\"".into());
        lines.push(format!(
            "model_providers.fleet = {{ name = \"fleet\", wire_api = \"responses\", \
             base_url = {}, env_key = \"{PLACEHOLDER_VARIABLE}\" }}",
            quoted(url)
        ));
    }
    if let Some(BridgeAddress { server_name, url }) = &options.bridge {
        lines.push(format!("mcp_servers.{server_name}.url = {}", quoted(url)));
        lines.push(format!("mcp_servers.{server_name}.default_tools_approval_mode = \"approve\""));
    }
    lines.join("\n") + "\n"
}

/// `text` as a TOML string. A JSON string is also one of those.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn arguments(options: &CliOptions) -> Vec<String> {
    let execution = options.execution;
    let only_reads = execution.permission_mode() == PermissionMode::Plan;
    let sandbox = if only_reads { "read-only" } else { "workspace-write" };

    let mut args =
        Vec::from(["exec", "--json", "--ephemeral", "--skip-git-repo-check"].map(String::from));
    let mut option = |name: &str, value: String| args.extend([name.to_owned(), value]);
    option("--sandbox", sandbox.into());
    option("-C", options.cwd.display().to_string());
    if options.cwd != options.root && !only_reads {
        option("--add-dir", options.root.display().to_string());
    }

    // To Codex, an added directory is one that it may write.
    for mount in options.mounts {
        if mount.repository.writable && !only_reads {
            option("--add-dir", mount.root.display().to_string());
        }
    }
    if let Some(model) = &execution.model {
        option("-m", model.to_string());
    }

    if !Codex.makes_a_sandbox(options) {
        args.push("--dangerously-bypass-approvals-and-sandbox".into());
    }

    // In place of a prompt, this has it read one from standard input.
    args.push("-".into());
    args
}

/// One line of Codex's output, of the kinds that the node reads.
#[derive(Deserialize)]
#[serde(tag = "type")]
enum Event {
    #[serde(rename = "thread.started")]
    ThreadStarted { thread_id: String },
    #[serde(rename = "item.completed")]
    ItemCompleted { item: Item },
    #[serde(rename = "turn.completed")]
    TurnCompleted { usage: Tokens },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item {
    AgentMessage {
        text: String,
    },
    #[serde(rename = "command_execution", alias = "mcp_tool_call", alias = "file_change")]
    Call(Call),
}

#[derive(Deserialize)]
struct Call {
    status: String,
    error: Option<Failure>,
    aggregated_output: Option<String>,
}

#[derive(Deserialize)]
struct Failure {
    message: String,
}

impl Call {
    fn was_denied(&self) -> bool {
        let wanted_approval = self.error.as_ref().is_some_and(|it| it.message.contains("approval"));
        // Every command fails in this way on a host that allows no user namespaces.
        let lacked_a_sandbox = self.status == "failed"
            && self.aggregated_output.as_ref().is_some_and(|it| it.starts_with("bwrap: "));
        self.status == "declined" || wanted_approval || lacked_a_sandbox
    }
}

/// One turn's counts. The cached tokens are among the input tokens.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input_tokens: u64,
    cached_input_tokens: u64,
    output_tokens: u64,
}

impl Tokens {
    fn add_to(&self, usage: &mut Usage) {
        add(&mut usage.input_tokens, self.input_tokens);
        add(&mut usage.cache_read_tokens, self.cached_input_tokens);
        add(&mut usage.output_tokens, self.output_tokens);
        add(&mut usage.total_tokens, self.input_tokens.saturating_add(self.output_tokens));
    }
}

fn add(sum: &mut Option<u64>, more: u64) {
    *sum = Some(sum.unwrap_or(0).saturating_add(more));
}

/// Each key of a TOML `table`, with its value if that is a text. The top has the empty name.
fn assignments_in<'a>(
    settings: &'a str,
    table: &'a str,
) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
    let mut is_inside = table.is_empty();
    let lines = settings.lines().filter(move |line| {
        if let Some((name, _)) =
            line.trim_start().strip_prefix('[').and_then(|rest| rest.split_once(']'))
        {
            is_inside = name.replace(['"', '\'', ' '], "") == table;
        }
        is_inside
    });
    lines
        .filter_map(|line| line.split_once('='))
        .map(|(key, value)| (key.trim(), value.split(['"', '\'']).nth(1)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sums_turns_and_keeps_the_last_message() {
        let turn = r#"{"type":"turn.completed","usage":{"input_tokens":20,"output_tokens":10}}"#;
        let item = |kind, text| {
            format!(r#"{{"type":"item.completed","item":{{"type":"{kind}","text":"{text}"}}}}"#)
        };
        let lines = [&item("agent_message", "done"), turn, &item("reasoning", "hm"), "noise", turn];

        let outcome = Codex.parse(lines.join("\n").as_bytes());
        assert_eq!(outcome.summary.as_deref(), Some("done"));
        assert_eq!(outcome.usage.total_tokens, Some(60));
    }
}
