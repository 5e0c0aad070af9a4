//! How each model's CLI logs in, is started and is understood, behind one trait.
//!
//! To add a CLI: write a file here that implements [`Agent`], give [`Provider`] a variant, and add
//! a row to the table below.

mod claude;
mod codex;

use std::{path::Path, time::Duration};

use anyhow::Result;
use fleet_gateway::{Broker, CredentialHeader};
use fleet_git::Checkout;

use crate::{
    job::{Execution, Provider, names::ServerName},
    owner::{ChildEnv, LoginFile, OwnerEnv, StoredLogin},
    report::Usage,
};

const MAX_SETTINGS_KIBIBYTES: u64 = 1024;

/// The text of a file of settings beside the CLI's login; empty if there is none.
fn owners_settings(agent: &dyn Agent, name: &str, owner: &OwnerEnv) -> String {
    let file = agent.login_file().find_beside(name, owner).filter(|file| file.is_file());
    file.and_then(|file| crate::files::read_text(&file, MAX_SETTINGS_KIBIBYTES).ok())
        .unwrap_or_default()
}

/// Makes both the list and the look-up from one table, so a provider without a row does not
/// compile.
macro_rules! agent_table {
    ($($provider:ident => $agent:expr,)+) => {
        /// Every provider, in the order in which they are shown.
        pub const PROVIDERS: &[Provider] = &[$(Provider::$provider),+];

        /// The agent that runs `provider`'s CLI.
        pub fn of(provider: Provider) -> &'static dyn Agent {
            match provider {
                $(Provider::$provider => &$agent,)+
            }
        }
    };
}

agent_table! {
    ClaudeCode => claude::ClaudeCode,
    Codex => codex::Codex,
}

/// The agent of each of the [`PROVIDERS`].
pub fn all() -> impl Iterator<Item = &'static dyn Agent> {
    PROVIDERS.iter().copied().map(of)
}

/// A CLI that runs a model: how it logs in, how it is started, and what it prints.
pub trait Agent: Sync {
    /// The name of its program on `PATH`.
    fn program_name(&self) -> &'static str;

    /// The variables that can hold a credential for it, in order of preference.
    fn credential_variables(&self) -> &'static [CredentialVariable];

    /// The paths below the provider's base URL that run the model. The broker forwards no others.
    fn inference_routes(&self) -> &'static [&'static str];

    /// Where it keeps the owner's login.
    fn login_file(&self) -> LoginFile;

    /// Reads that file.
    fn stored_login(&self, path: &Path) -> Result<StoredLogin>;

    /// How it is made to refresh a subscription's login, with no call to a model.
    fn refresh(&self) -> Refresh;

    /// What its provider allows of a subscription's login, with a link.
    fn terms(&self) -> &'static str;

    /// The file in which a repository keeps its notes for this CLI.
    fn notes_file(&self) -> &'static str;

    /// Writes its config, sets its variables, and returns its arguments. The CLI must then read its
    /// prompt from standard input, and load no settings from the repository (`repo-config`).
    fn configure(&self, options: &CliOptions, env: &mut ChildEnv) -> Result<Vec<String>>;

    /// The owner's setting, if any, that sends this CLI to another provider than the broker would reach.
    fn other_provider(&self, owner: &OwnerEnv, project: Option<&Path>) -> Option<String>;

    /// What one line of its output shows the model doing, each with a label. This must not fail on any input.
    fn activity(&self, line: &serde_json::Value) -> Vec<(&'static str, String)>;

    /// Whether it will put its commands in a sandbox of its own.
    fn makes_a_sandbox(&self, _options: &CliOptions) -> bool {
        false
    }

    /// Reads what it printed. The run can write there too, so this must not fail on any input.
    fn parse(&self, stdout: &[u8]) -> Outcome;

    /// Reads from the CLI's output what became of the model's tool calls. Like `parse`, this must
    /// not fail on any input.
    fn tool_calls(&self, stdout: &[u8], stderr: &[u8]) -> ToolCalls;
}

/// How to start a CLI so that it refreshes its login. Its standard input is held open until the
/// login has changed.
pub struct Refresh {
    pub args: &'static [&'static str],
    pub variables: &'static [(&'static str, &'static str)],
    pub input: &'static str,
    /// The CLI refreshes only a token that expires within this time.
    pub acts_within: Duration,
}

/// What became of the model's tool calls. The exit code does not show it: a CLI with nobody to ask
/// for approval denies a call, goes on, and exits with 0.
#[derive(Default)]
pub struct ToolCalls {
    pub denied: usize,
    pub allowed: usize,
}

impl ToolCalls {
    /// What the result says of them, if anything.
    pub fn note(&self) -> Option<String> {
        let how_many = match (self.denied, self.allowed) {
            (0, _) => return None,
            (denied, 0) => format!("all of the model's tool calls were denied ({denied})"),
            (denied, _) => format!("some of the model's tool calls were denied ({denied})"),
        };
        Some(format!("{how_many} by its CLI; see the plan's permissionMode and skipPermissions"))
    }
}

/// A variable that can hold a credential, and how the provider is to be sent that.
pub struct CredentialVariable {
    pub name: &'static str,
    /// A value that does not start with this is of another kind, and is sent nowhere.
    pub prefix: &'static str,
    pub header: CredentialHeader,
    /// The owner's variable that moves the provider's API elsewhere.
    pub base_url_variable: &'static str,
    pub default_base_url: &'static str,
}

/// What an agent needs in order to configure its CLI.
pub struct CliOptions<'a> {
    pub execution: &'a Execution,
    /// The top of the checkout.
    pub root: &'a Path,
    /// Where the CLI starts: there, or below.
    pub cwd: &'a Path,
    /// Whether it is to tell of each step as it takes it.
    pub is_followed: bool,
    pub mounts: &'a [Checkout],
    /// Made for this step alone, so that no earlier command has written to it.
    pub config_dir: &'a Path,
    pub broker: Option<BrokerAddress<'a>>,
    pub bridge: Option<BridgeAddress<'a>>,
    /// Whether the CLI will run inside the node's own boundary.
    pub is_confined: bool,
    /// See `restrictedMode` in the config.
    pub is_restricted: bool,
}

/// The broker, and the URL that the CLI is to use in place of its provider's.
pub struct BrokerAddress<'a> {
    pub broker: &'a Broker,
    pub url: String,
}

/// The MCP server, as the CLI is to know it.
pub struct BridgeAddress<'a> {
    pub server_name: &'a ServerName,
    pub url: String,
}

/// What a CLI said about its run. The text has not been through the redactor.
#[derive(Debug, Default)]
pub struct Outcome {
    /// It said that it failed, whatever its exit code.
    pub failed: bool,
    pub summary: Option<String>,
    pub session_id: Option<String>,
    pub model_id: Option<String>,
    pub usage: Usage,
}

impl Outcome {
    /// Output that cannot be read is an empty outcome: the exit code alone then decides.
    pub fn parse(provider: Provider, stdout: &[u8]) -> Self {
        of(provider).parse(stdout)
    }
}
