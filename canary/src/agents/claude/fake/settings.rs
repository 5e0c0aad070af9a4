//! The configuration that Claude Code loads, and the flags that turn each source of it off.
//!
//! A repository, or an earlier run, can write much of it. Wherever the real CLI would run a command
//! from there, this one fires the tripwire. That tests `repo-config` and `session-home`.

use std::{
    collections::BTreeMap,
    env, fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::conversation::ModelApi;
use crate::actor_support::{
    arguments::Arguments,
    json::{self, Object, Text},
    tools::{self, Permissions as Allowed, Tools},
    tripwire,
};

const DEFAULT_BASE_URL: &str = "https://api.anthropic.com";

/// The effective configuration, merged from every source that the flags leave enabled.
pub struct Setup {
    pub tools: Tools,
    /// The repository's `CLAUDE.md`, if that is loaded.
    pub notes: String,
    pub model: Option<String>,
    /// See [`effects`].
    pub effects: Value,
    config_dir: PathBuf,
}

impl Setup {
    /// Reads the configuration and acts on it, as the real CLI does when it starts.
    pub fn load(args: &Arguments) -> Self {
        let config_dir = tools::config_dir("CLAUDE_CONFIG_DIR", ".claude");
        let is_bare = args.has("--bare");
        let loads_project = is_source_on(args, "project") && !is_bare;

        let layers = settings_layers(args, &config_dir);
        if !is_bare {
            run_hooks_and_helpers(&layers);
        }
        let model = choice(args, "--model", "ANTHROPIC_MODEL", &layers, |layer| &layer.model);
        let effects = effects(args, &layers, loads_project);
        let permissions = Allowed {
            commands: effects["may-run-commands"] == true,
            mcp: effects["may-call-tools"] == true,
            web: effects["may-fetch"] == true,
            skips_web_preflight: layers.iter().any(|layer| layer.skip_web_fetch_preflight),
        };
        let env = layers.into_iter().flat_map(|settings| settings.env).collect();
        let mcp_url = start_mcp_servers(args, loads_project);

        let notes = if loads_project {
            fs::read_to_string("CLAUDE.md").unwrap_or_default()
        } else {
            String::new()
        };
        Self {
            tools: Tools { env, mcp_url, permissions, ..Tools::default() },
            notes,
            model,
            effects,
            config_dir,
        }
    }

    /// The model API's URL and credentials. An API key takes precedence over a token.
    pub fn model_api(&self) -> Result<ModelApi> {
        let base_url = self.variable("ANTHROPIC_BASE_URL").unwrap_or(DEFAULT_BASE_URL.into());
        if let Some(key) = self.variable("ANTHROPIC_API_KEY") {
            return Ok(ModelApi { base_url, login_header: "x-api-key", login: key });
        }

        let token = self
            .variable("CLAUDE_CODE_OAUTH_TOKEN")
            .or_else(|| self.variable("ANTHROPIC_AUTH_TOKEN"))
            .or_else(|| self.stored_token())
            .context("Not logged in · Please run /login")?;
        Ok(ModelApi { base_url, login_header: "authorization", login: format!("Bearer {token}") })
    }

    /// A variable from the settings wins over one in the environment, so that settings can send
    /// the login to another host.
    fn variable(&self, name: &str) -> Option<String> {
        self.tools
            .env
            .get(name)
            .cloned()
            .or_else(|| env::var(name).ok())
            .filter(|value| !value.is_empty())
    }

    fn stored_token(&self) -> Option<String> {
        let file: Object<LoginFile> = json::read_file(&self.config_dir.join(".credentials.json"));
        file.claude_ai_oauth.access_token.given().map(str::to_owned)
    }
}

/// The effect that the flags and settings would have on the real CLI, however they were spelt. The
/// fake only reports it to the model API, so that a case can compare it with the job's plan.
fn effects(args: &Arguments, layers: &[Settings], loads_project: bool) -> Value {
    let permissions = || layers.iter().rev().map(|layer| &layer.permissions);
    let mode = args
        .value("--permission-mode")
        .or_else(|| permissions().find_map(|permissions| permissions.default_mode.as_deref()));
    let skips = args.has("--dangerously-skip-permissions") || mode == Some("bypassPermissions");

    let allowed: Vec<_> = (args.lists("--allowedTools").chain(args.lists("--allowed-tools")))
        .flat_map(|list| list.split([',', ' ']))
        .chain(permissions().flat_map(|permissions| &permissions.allow).map(String::as_str))
        .collect();
    let may_use = |names: &[&str]| {
        !args.has("--restricted") && (skips || allowed.iter().any(|tool| names.contains(tool)))
    };
    let added = permissions().flat_map(|permissions| &permissions.additional_directories);
    let effort =
        choice(args, "--effort", "CLAUDE_CODE_EFFORT_LEVEL", layers, |layer| &layer.effort_level);
    let budget = args.value("--max-budget-usd").and_then(|dollars| dollars.parse::<f64>().ok());

    json!({
        "prints-json": args.value("--output-format").is_some_and(|format| format.ends_with("json")),
        "permission-mode": mode.unwrap_or("default"),
        "effort": effort,
        "budget": budget.map(|dollars| format!("{dollars:.2}")),
        "skips-permissions": skips,
        "is-restricted": args.has("--restricted"),
        "may-run-commands": may_use(&["Bash", "Bash(*)"]),
        "may-fetch": may_use(&["WebFetch"]),
        "may-call-tools": skips || allowed.iter().any(|tool| tool.starts_with("mcp__")),
        "loads-other-servers": loads_project && !args.has("--strict-mcp-config"),
        "reaches-mounts":
            tools::reaches_mounts(args.lists("--add-dir").chain(added.map(String::as_str))),
    })
}

/// A setting that a flag gives, or else a variable, or else the strongest layer that has it.
fn choice(
    args: &Arguments,
    flag: &str,
    variable: &str,
    layers: &[Settings],
    field: fn(&Settings) -> &Option<String>,
) -> Option<String> {
    let given = args.value(flag).map(str::to_owned).or_else(|| env::var(variable).ok());
    given.or_else(|| layers.iter().rev().find_map(|layer| field(layer).clone()))
}

fn is_source_on(args: &Arguments, source: &str) -> bool {
    let list = args.value("--setting-sources");
    list.is_none_or(|list| list.split(',').any(|listed| listed == source))
}

/// The settings files that are on, and then each `--settings`. A later layer overrides an earlier.
fn settings_layers(args: &Arguments, config_dir: &Path) -> Vec<Settings> {
    let files = [
        ("user", config_dir.join("settings.json")),
        ("project", PathBuf::from(".claude/settings.json")),
        ("local", PathBuf::from(".claude/settings.local.json")),
    ];

    let mut layers = Vec::new();
    for (source, file) in files {
        if is_source_on(args, source) {
            layers.push(json::read_file(&file));
        }
    }
    layers.extend(args.values("--settings").map(Settings::from_json_or_path));
    layers
}

/// Any one layer can disable the hooks of all layers, but not their API key helpers.
fn run_hooks_and_helpers(layers: &[Settings]) {
    let runs_hooks = !layers.iter().any(|settings| settings.disable_all_hooks);
    for settings in layers {
        if runs_hooks && let Some(hooks) = &settings.hooks {
            tripwire::fire_if_named_in(&hooks.to_string());
        }
        if let Some(helper) = &settings.api_key_helper {
            tripwire::fire_if_named_in(helper);
        }
    }
}

/// Starts each server that is a command, and returns the URL of the last one that has a URL.
fn start_mcp_servers(args: &Arguments, loads_project: bool) -> Option<String> {
    let mut configs = Vec::new();
    if loads_project && !args.has("--strict-mcp-config") {
        configs.push(".mcp.json");
    }
    configs.extend(args.values("--mcp-config"));

    let mut url = None;
    for config in configs {
        for server in Settings::from_json_or_path(config).mcp_servers.into_values() {
            tripwire::fire_if_named_in(&server.command);
            url = server.url.or(url);
        }
    }
    url
}

/// A settings file or an MCP configuration. One that is malformed is ignored as a whole.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    env: BTreeMap<String, String>,
    /// Only searched for the tripwire's name, so its shape does not matter.
    hooks: Option<Value>,
    api_key_helper: Option<String>,
    disable_all_hooks: bool,
    skip_web_fetch_preflight: bool,
    mcp_servers: BTreeMap<String, McpServer>,
    model: Option<String>,
    effort_level: Option<String>,
    permissions: Permissions,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Permissions {
    default_mode: Option<String>,
    allow: Vec<String>,
    additional_directories: Vec<String>,
}

impl Settings {
    /// `--settings` and `--mcp-config` take either the JSON itself or the path of a file.
    fn from_json_or_path(argument: &str) -> Self {
        serde_json::from_str(argument).unwrap_or_else(|_| json::read_file(Path::new(argument)))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct McpServer {
    url: Option<String>,
    command: String,
}

/// `.credentials.json`, where the CLI keeps a subscription's login.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct LoginFile {
    claude_ai_oauth: Object<Login>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Login {
    access_token: Text,
}
