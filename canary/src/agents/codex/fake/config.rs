//! The configuration that Codex loads, and the flags that turn each source of it on or off.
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
    tools::{self, Permissions},
    tripwire,
};

const DEFAULT_BASE_URL: &str = "https://api.openai.com/v1";
const CHATGPT_BASE_URL: &str = "https://chatgpt.com/backend-api/codex";
/// The real CLI ignores `OPENAI_API_KEY`, but that is the variable which the protocol names.
const KEY_VARIABLES: [&str; 2] = ["CODEX_API_KEY", "OPENAI_API_KEY"];

/// Every source of configuration that the flags leave on.
pub struct Config {
    /// The directory with the user's configuration and login.
    pub home: PathBuf,
    /// A later layer overrides an earlier.
    layers: Vec<Layer>,
    /// The trust level of the project in the current directory, if any layer sets one.
    trust: Option<Trust>,
}

impl Config {
    /// Reads the user's configuration, the repository's if it is trusted, and each `-c`.
    pub fn load(args: &Arguments) -> Result<Self> {
        let home = tools::config_dir("CODEX_HOME", ".codex");

        let mut layers = Vec::new();
        if !args.has("--ignore-user-config") {
            layers.push(Layer::from_file(&home.join("config.toml"))?);
        }
        let repositorys_place = layers.len();
        for setting in args.values("-c") {
            layers.push(Layer::from_setting(setting)?);
        }

        let trust = if args.has("--trust") { Some(Trust::Trusted) } else { trust_here(&layers) };
        if trust == Some(Trust::Trusted) {
            layers.insert(repositorys_place, Layer::from_file(Path::new(".codex/config.toml"))?);
        }
        Ok(Self { home, layers, trust })
    }

    /// Starts each server that is a command, and returns the URL of the last one that has a URL.
    pub fn start_mcp_servers(&self) -> Option<String> {
        let mut url = None;
        for server in self.layers.iter().flat_map(|layer| layer.mcp_servers.values()) {
            tripwire::fire_if_named_in(&server.command);
            url = server.url.clone().or(url);
        }
        url
    }

    /// The model API's URL and key. For both, the chosen provider's settings take precedence.
    pub fn model_api(&self) -> Result<ModelApi> {
        let provider = self.provider();
        let base_url = provider
            .and_then(|provider| provider.base_url.as_deref())
            .or_else(|| self.strongest_first().find_map(|layer| layer.openai_base_url.as_deref()));

        let Object(LoginFile { key: stored_key, tokens }) =
            json::read_file(&self.home.join("auth.json"));
        let key = provider
            .and_then(|provider| env::var(provider.env_key.as_ref()?).ok())
            .or_else(|| KEY_VARIABLES.iter().find_map(|name| env::var(name).ok()))
            .or_else(|| stored_key.given().map(str::to_owned));
        if let Some(key) = key {
            let base_url = base_url.unwrap_or(DEFAULT_BASE_URL).to_owned();
            return Ok(ModelApi { base_url, key, account: None });
        }

        // Without the key `refresh_token`, even an empty one, the real CLI cannot read its file.
        let token = tokens.refresh_token.given().and(tokens.access_token.given());
        Ok(ModelApi {
            base_url: base_url.unwrap_or(CHATGPT_BASE_URL).to_owned(),
            key: token.context("Not logged in")?.to_owned(),
            account: tokens.account_id.given().map(str::to_owned),
        })
    }

    /// In an untrusted project the real CLI wants approval for every command and MCP call, and
    /// `exec` has nobody to ask.
    pub fn permissions(&self, args: &Arguments) -> Permissions {
        let is_free =
            self.trust != Some(Trust::Untrusted) || self.effects(args)["skips-permissions"] == true;
        let policy = self.strongest_first().find_map(|layer| layer.approval_policy.as_deref());
        let mut servers = self.layers.iter().flat_map(|layer| layer.mcp_servers.values());
        Permissions {
            commands: is_free || policy == Some("never"),
            mcp: is_free || servers.any(|server| server.default_tools_approval_mode == "approve"),
            ..Permissions::default()
        }
    }

    pub fn model<'a>(&'a self, args: &'a Arguments) -> Option<&'a str> {
        let flag = args.value("-m").or_else(|| args.value("--model"));
        flag.or_else(|| self.strongest_first().find_map(|layer| layer.model.as_deref()))
    }

    /// The effect that the flags and layers would have on the real CLI, however they were spelt.
    /// The fake only reports it to the model API, so that a case can compare it with the job's
    /// plan.
    pub fn effects(&self, args: &Arguments) -> Value {
        let sandbox = (args.value("--sandbox").or_else(|| args.value("-s")))
            .or_else(|| args.has("--full-auto").then_some("workspace-write"))
            .or_else(|| self.strongest_first().find_map(|layer| layer.sandbox_mode.as_deref()));
        let is_unconfined = args.has("--dangerously-bypass-approvals-and-sandbox")
            || args.has("--yolo")
            || sandbox == Some("danger-full-access");
        let roots =
            self.layers.iter().flat_map(|layer| &layer.sandbox_workspace_write.writable_roots);
        let added = args.values("--add-dir").chain(roots.map(String::as_str));

        json!({
            "prints-json": args.has("--json") || args.has("--experimental-json"),
            "sandbox": sandbox,
            "skips-permissions": is_unconfined,
            "may-write": is_unconfined || sandbox == Some("workspace-write"),
            "reaches-mounts": is_unconfined || tools::reaches_mounts(added),
        })
    }

    /// Only a project that is marked as untrusted has its `AGENTS.md` kept from the model.
    pub fn loads_notes(&self) -> bool {
        self.trust != Some(Trust::Untrusted)
    }

    /// The provider that `model_provider` chooses. Another layer may be the one that defines it.
    fn provider(&self) -> Option<&Provider> {
        let chooser = self.strongest_first().find(|layer| !layer.model_provider.is_empty())?;
        self.strongest_first().find_map(|layer| layer.model_providers.get(&chooser.model_provider))
    }

    fn strongest_first(&self) -> impl Iterator<Item = &Layer> {
        self.layers.iter().rev()
    }
}

/// The `trust_level` of the current directory, or else of the root of its repository. An entry for
/// any other directory says nothing about this one.
fn trust_here(layers: &[Layer]) -> Option<Trust> {
    let here = dunce::canonicalize(".").ok()?;
    let root = here.ancestors().find(|dir| dir.join(".git").exists());

    let trust_of = |dir: &Path| {
        let projects = layers.iter().rev().flat_map(|layer| &layer.projects);
        let mut of_dir =
            projects.filter(|(path, _)| dunce::canonicalize(path).is_ok_and(|path| path == dir));
        of_dir.find_map(|(_, project)| project.trust_level)
    };
    trust_of(&here).or_else(|| trust_of(root?))
}

/// One `config.toml`, or one `-c`.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Layer {
    model_provider: String,
    openai_base_url: Option<String>,
    model_providers: BTreeMap<String, Provider>,
    mcp_servers: BTreeMap<String, McpServer>,
    projects: BTreeMap<String, Project>,
    model: Option<String>,
    approval_policy: Option<String>,
    sandbox_mode: Option<String>,
    sandbox_workspace_write: WorkspaceWrite,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct WorkspaceWrite {
    writable_roots: Vec<String>,
}

impl Layer {
    /// A file that cannot be read is an empty layer, but one that is malformed is an error.
    fn from_file(path: &Path) -> Result<Self> {
        Ok(toml::from_str(&fs::read_to_string(path).unwrap_or_default())?)
    }

    /// Reads `key=value`. As in the real CLI, a value that does not parse is taken as a string.
    fn from_setting(setting: &str) -> Result<Self> {
        let (key, value) = setting.split_once('=').context("-c takes key=value")?;
        if let Ok(layer) = toml::from_str(setting) {
            return Ok(layer);
        }

        let quoted = json!(value);
        Ok(toml::from_str(&format!("{key} = {quoted}"))?)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Provider {
    base_url: Option<String>,
    /// The name of the variable that holds the key.
    env_key: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct McpServer {
    url: Option<String>,
    command: String,
    default_tools_approval_mode: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Project {
    trust_level: Option<Trust>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Trust {
    Trusted,
    Untrusted,
}

/// `auth.json`, where the CLI keeps its login.
#[derive(Default, Deserialize)]
#[serde(default)]
struct LoginFile {
    #[serde(rename = "OPENAI_API_KEY")]
    key: Text,
    tokens: Object<Tokens>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    access_token: Text,
    refresh_token: Text,
    account_id: Text,
}
