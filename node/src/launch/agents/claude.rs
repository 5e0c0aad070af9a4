//! Claude Code: how to start it so that the repository cannot configure it, and what it prints.

use std::{collections::BTreeMap, io::Write, path::Path, time::Duration};

use anyhow::{Context, Result};
use fleet_confine::os;
use fleet_gateway::CredentialHeader;
use jiff::Timestamp;
use secrecy::SecretString;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    Agent, BridgeAddress, BrokerAddress, CliOptions, CredentialVariable, MAX_SETTINGS_KIBIBYTES,
    Outcome, Refresh, ToolCalls, owners_settings,
};
use crate::{
    files,
    owner::{ChildEnv, LoginFile, OwnerEnv, StoredLogin, read_login},
    report::Usage,
};

const CONFIG_DIR_VARIABLE: &str = "CLAUDE_CONFIG_DIR";
const NO_TELEMETRY: &str = "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC";
/// Unless this is `false`, a login brings the connectors of the owner's account with it.
const CONNECTORS: &str = "ENABLE_CLAUDEAI_MCP_SERVERS";
const SUBSCRIPTION_VARIABLE: &str = "CLAUDE_CODE_OAUTH_TOKEN";
const BASE_URL_VARIABLE: &str = "ANTHROPIC_BASE_URL";

/// Each sends the CLI to a cloud provider, whose protocol the broker does not speak.
const CLOUD_SWITCHES: [&str; 5] = [
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
    "CLAUDE_CODE_USE_MANTLE",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS",
];

const CREDENTIAL_VARIABLES: &[CredentialVariable] = &[
    credential(SUBSCRIPTION_VARIABLE, CredentialHeader::Bearer),
    credential("ANTHROPIC_API_KEY", CredentialHeader::ApiKey),
    credential("ANTHROPIC_AUTH_TOKEN", CredentialHeader::Bearer),
];

/// The tools that skipping permissions would allow, for when they must be allowed by name.
const TOOLS: &[&str] =
    &["Bash", "Edit", "Write", "NotebookEdit", "Read", "Glob", "Grep", "WebFetch"];

/// Anthropic's `claude`.
pub struct ClaudeCode;

impl Agent for ClaudeCode {
    fn program_name(&self) -> &'static str {
        "claude"
    }

    fn credential_variables(&self) -> &'static [CredentialVariable] {
        CREDENTIAL_VARIABLES
    }

    fn inference_routes(&self) -> &'static [&'static str] {
        &["/v1/messages", "/v1/messages/count_tokens"]
    }

    fn login_file(&self) -> LoginFile {
        LoginFile {
            directory_variable: CONFIG_DIR_VARIABLE,
            default_directory: ".claude",
            name: ".credentials.json",
        }
    }

    fn stored_login(&self, path: &Path) -> Result<StoredLogin> {
        let Credentials { claude_ai_oauth } = read_login(path)?;
        let login = claude_ai_oauth.context("Claude Code is not logged in")?;
        let expiry = login.expires_at.and_then(|at| Timestamp::from_millisecond(at).ok());
        let secret = login.access_token.context("Claude Code is not logged in")?;
        // The CLI chooses its default model by these.
        let plan = [
            ("CLAUDE_CODE_SUBSCRIPTION_TYPE", login.subscription_type),
            ("CLAUDE_CODE_RATE_LIMIT_TIER", login.rate_limit_tier),
        ];
        let settings = plan.into_iter().filter_map(|(name, value)| Some((name, value?))).collect();
        Ok(StoredLogin { variable: SUBSCRIPTION_VARIABLE, secret, account: None, expiry, settings })
    }

    fn refresh(&self) -> Refresh {
        Refresh {
            args: &[
                "-p",
                "--input-format=stream-json",
                "--output-format=stream-json",
                "--verbose",
                "--setting-sources=",
                "--strict-mcp-config",
                "--no-session-persistence",
            ],
            variables: &[(NO_TELEMETRY, "1"), (CONNECTORS, "false")],
            input: "",
            acts_within: Duration::from_secs(200),
        }
    }

    fn terms(&self) -> &'static str {
        "Anthropic lets you sign in to its unmodified CLI yourself, and lets no third party collect or \
         relay a plan's credentials: https://code.claude.com/docs/en/legal-and-compliance"
    }

    fn notes_file(&self) -> &'static str {
        "CLAUDE.md"
    }

    fn configure(&self, options: &CliOptions, env: &mut ChildEnv) -> Result<Vec<String>> {
        set_variables(options, env);
        let mcp_config = options.config_dir.join("mcp.json");
        write_mcp_config(&mcp_config, options.bridge.as_ref())?;
        Ok(arguments(options, &mcp_config))
    }

    fn other_provider(&self, owner: &OwnerEnv, project: Option<&Path>) -> Option<String> {
        let of_the_project = |name: &str| {
            let file =
                project.map(|top| top.join(".claude").join(name)).filter(|file| file.is_file());
            file.and_then(|file| files::read_text(&file, MAX_SETTINGS_KIBIBYTES).ok())
                .unwrap_or_default()
        };
        let [local, shared, users] = [
            of_the_project("settings.local.json"),
            of_the_project("settings.json"),
            owners_settings(self, "settings.json", owner),
        ]
        .map(|text| serde_json::from_str::<Value>(&text).unwrap_or_default());
        let among = |layers: &[&Value], name: &str| {
            let value = layers.iter().find_map(|settings| settings["env"].get(name))?;
            Some(value.to_string().trim_matches('"').to_owned())
        };
        let is_on =
            |value: String| !["", "0", "false"].contains(&value.to_ascii_lowercase().as_str());
        let switch = CLOUD_SWITCHES.into_iter().find(|name| {
            owner
                .get(name)
                .map(String::from)
                .or_else(|| among(&[&local, &shared, &users], name))
                .is_some_and(is_on)
        });
        // An address that anyone could have committed is no choice of the owner's, and is ignored.
        let is_only_in_settings = among(&[&local, &users], BASE_URL_VARIABLE).is_some_and(is_on)
            && owner.get(BASE_URL_VARIABLE).is_none();
        switch
            .map(String::from)
            .or(is_only_in_settings.then(|| format!("{BASE_URL_VARIABLE} in its settings")))
    }

    fn activity(&self, line: &Value) -> Vec<(&'static str, String)> {
        if line["subtype"] == "api_retry" {
            let why = line["error_status"]
                .as_u64()
                .map_or("no answer".into(), |status| format!("status {status}"));
            return vec![(
                "retry",
                format!(
                    "{why} from the provider; attempt {} of {}",
                    line["attempt"], line["max_retries"]
                ),
            )];
        }
        let blocks = line["message"]["content"].as_array().into_iter().flatten();
        let described = |call: &Value| {
            let subject = ["command", "file_path", "pattern", "url"]
                .iter()
                .find_map(|key| call["input"][key].as_str());
            ("tool", format!("{} {}", call["name"].as_str().unwrap_or(""), subject.unwrap_or("")))
        };
        blocks.filter(|block| block["type"] == "tool_use").map(described).collect()
    }

    fn parse(&self, stdout: &[u8]) -> Outcome {
        result_in(stdout).map(Event::into_outcome).unwrap_or_default()
    }

    fn tool_calls(&self, stdout: &[u8], _stderr: &[u8]) -> ToolCalls {
        let result = result_in(stdout).unwrap_or_default();
        let denied = result.permission_denials.len();
        // The prompt is the first turn, and each call's result is another.
        let calls = result.num_turns.unwrap_or(0).saturating_sub(1) as usize;
        ToolCalls { denied, allowed: calls.saturating_sub(denied) }
    }
}

/// `.credentials.json`. It also holds the tokens of the owner's MCP servers, which no run is given.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Credentials {
    claude_ai_oauth: Option<Login>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Login {
    access_token: Option<SecretString>,
    /// In milliseconds since 1970.
    expires_at: Option<i64>,
    subscription_type: Option<String>,
    rate_limit_tier: Option<String>,
}

/// The result is usually the last line, but it may also be in a list that spans all lines.
fn result_in(stdout: &[u8]) -> Option<Event> {
    stdout.rsplit(|byte| *byte == b'\n').chain([stdout]).find_map(last_result_in)
}

const fn credential(name: &'static str, header: CredentialHeader) -> CredentialVariable {
    CredentialVariable {
        name,
        prefix: "",
        header,
        base_url_variable: BASE_URL_VARIABLE,
        default_base_url: "https://api.anthropic.com",
    }
}

fn set_variables(options: &CliOptions, env: &mut ChildEnv) {
    env.set(CONFIG_DIR_VARIABLE, options.config_dir.display());
    env.set(NO_TELEMETRY, "1");
    // Otherwise `@/path` in the prompt sends that file to the API, with no tool call.
    env.set("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1");
    env.set(CONNECTORS, "false");

    if let Some(BrokerAddress { broker, url }) = &options.broker {
        env.set(BASE_URL_VARIABLE, url);
        env.set(broker.credential.variable, &broker.placeholder);
    }
}

fn write_mcp_config(path: &Path, bridge: Option<&BridgeAddress>) -> Result<()> {
    let mut servers = serde_json::Map::new();
    if let Some(BridgeAddress { server_name, url }) = bridge {
        servers.insert(server_name.to_string(), json!({"type": "http", "url": url}));
    }
    let config = json!({"mcpServers": servers}).to_string();
    Ok(os::create_private_file(path)?.write_all(config.as_bytes())?)
}

fn arguments(options: &CliOptions, mcp_config: &Path) -> Vec<String> {
    let execution = options.execution;
    let mut args: Vec<String> = vec!["-p".into()];
    let mut option = |name: &str, value: String| args.extend([name.to_owned(), value]);

    option("--output-format", if options.is_followed { "stream-json" } else { "json" }.into());
    option("--permission-mode", execution.permission_mode().to_string());
    // Not even the user's settings are loaded. The run can write those, and a hook that it put
    // there would fire in that same run.
    option("--setting-sources", String::new());
    option("--mcp-config", mcp_config.display().to_string());
    // The provider would run the search, beyond the egress rules.
    option("--disallowedTools", "WebSearch".into());
    // WebFetch would first ask a host of the provider's, which a run without a login cannot reach.
    option("--settings", r#"{"skipWebFetchPreflight":true}"#.into());

    if let Some(model) = &execution.model {
        option("--model", model.to_string());
    }
    if let Some(effort) = execution.effort {
        option("--effort", effort.to_string());
    }
    if let Some(budget) = execution.max_budget_usd {
        option("--max-budget-usd", budget.to_argument());
    }
    if options.cwd != options.root {
        option("--add-dir", options.root.display().to_string());
    }
    for mount in options.mounts {
        option("--add-dir", mount.root.display().to_string());
    }

    // The CLI refuses to skip permissions as root, but lets root allow each tool by name.
    let allows_each_tool = execution.skips_permissions() && os::is_root();
    let mut allowed_tools = Vec::new();
    if allows_each_tool {
        allowed_tools.extend(TOOLS.iter().map(ToString::to_string));
    }
    if let Some(bridge) = &options.bridge {
        allowed_tools.push(format!("mcp__{}", bridge.server_name));
    }
    if !allowed_tools.is_empty() {
        option("--allowedTools", allowed_tools.join(","));
    }

    args.extend(["--strict-mcp-config".into(), "--no-session-persistence".into()]);
    args.extend(options.is_followed.then(|| "--verbose".into()));
    if execution.skips_permissions() && !allows_each_tool {
        args.push("--dangerously-skip-permissions".into());
    }
    if options.is_restricted && !execution.skips_permissions() {
        args.push("--restricted".into());
    }
    args
}

/// One thing that the CLI prints. Only the event of type `result` is read further.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    subtype: Option<String>,
    is_error: bool,
    result: Option<String>,
    session_id: Option<String>,
    total_cost_usd: Option<f64>,
    num_turns: Option<u32>,
    permission_denials: Vec<IgnoredAny>,
    usage: Tokens,
    #[serde(rename = "modelUsage")]
    spend_by_model: BTreeMap<String, Spend>,
}

#[derive(Default, Deserialize)]
struct Tokens {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spend {
    #[serde(rename = "costUSD")]
    cost: f64,
    #[serde(rename = "outputTokens")]
    tokens: u64,
}

/// `json` is one event, or a list of them.
fn last_result_in(json: &[u8]) -> Option<Event> {
    let events = serde_json::from_slice::<Vec<Event>>(json)
        .or_else(|_| serde_json::from_slice(json).map(|event| vec![event]))
        .ok()?;
    events.into_iter().rfind(|event| event.r#type == "result")
}

impl Event {
    fn into_outcome(self) -> Outcome {
        Outcome {
            failed: self.is_error || self.subtype.is_some_and(|subtype| subtype != "success"),
            summary: self.result,
            session_id: self.session_id,
            model_id: main_model(self.spend_by_model),
            usage: Usage {
                cost_usd: self.total_cost_usd,
                turns: self.num_turns,
                input_tokens: self.usage.input_tokens,
                output_tokens: self.usage.output_tokens,
                cache_read_tokens: self.usage.cache_read_input_tokens,
                cache_creation_tokens: self.usage.cache_creation_input_tokens,
                total_tokens: self.usage.total(),
            },
        }
    }
}

impl Tokens {
    /// `None` if the CLI gave no count at all.
    fn total(&self) -> Option<u64> {
        let counts = [
            self.input_tokens,
            self.output_tokens,
            self.cache_read_input_tokens,
            self.cache_creation_input_tokens,
        ];
        counts.into_iter().flatten().reduce(u64::saturating_add)
    }
}

/// The CLI uses a smaller model for side tasks. The one that cost the most did the work.
fn main_model(spend_by_model: BTreeMap<String, Spend>) -> Option<String> {
    let (model, _spend) = spend_by_model.into_iter().max_by(|(_, one), (_, other)| {
        one.cost.total_cmp(&other.cost).then(one.tokens.cmp(&other.tokens))
    })?;
    Some(model)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use rstest::rstest;
    use secrecy::ExposeSecret;

    use super::*;

    const RESULT: &str = r#"{"type":"result","subtype":"success","is_error":true,"result":"API Error","usage":{"input_tokens":20,"output_tokens":10},"modelUsage":{"a":{"costUSD":2},"b":{"costUSD":1}}}"#;

    #[rstest]
    #[case(RESULT.into())]
    #[case(format!("warning: noise\r\n{{\"type\":\"system\"}}\r\n{RESULT}\r\n"))]
    #[case(format!("[{{\"type\":\"system\"}},\n{RESULT}]"))]
    fn finds_the_result(#[case] stdout: String) {
        let outcome = ClaudeCode.parse(stdout.as_bytes());
        assert!(outcome.failed);
        assert_eq!(outcome.summary.as_deref(), Some("API Error"));
        assert_eq!(outcome.model_id.as_deref(), Some("a"));
        assert_eq!(outcome.usage.total_tokens, Some(30));
    }

    #[test]
    fn the_access_token_is_brokered() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let login = r#"{"accessToken":"a","refreshToken":"r","expiresAt":5000,"laterSecret":"s"}"#;
        fs::write(&file, format!("\u{feff}{{\"claudeAiOauth\":{login},\"mcpOAuth\":{{}}}}\r\n"))
            .unwrap();

        let login = ClaudeCode.stored_login(file.path()).unwrap();
        assert_eq!(login.secret.expose_secret(), "a");
        assert_eq!(login.expiry.unwrap().as_second(), 5);
    }
}
