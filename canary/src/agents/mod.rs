//! All that the canary knows of each agent CLI, with a folder for each.
//!
//! A folder's `mod.rs` fills in a [`Real`] and, if a node can run the CLI, a [`Cli`]. The rest of the canary
//! reads those, and names no CLI.

mod api;
mod claude;
mod codex;
mod copilot;
mod deed;
mod gemini;
mod login;
mod opencode;
mod real;
mod set_up;
mod talk;
mod trusted;

use std::process::{Command, ExitCode};

use anyhow::Result;
use strum::VariantArray;

use crate::{actor_support::arguments::Arguments, catalogue::Provider};
pub(crate) use api::{Api, Conversation, Move, items};
pub(crate) use deed::Deed;
pub(crate) use login::{Accounts, LoggedIn, Secrets, access_token};
pub(crate) use real::{Call, Findings, Launch, Layout, OUTSIDE_HOST, Real, Session};
pub(crate) use set_up::{
    Change, Edit, FILE_SECRET, FoundSecrets, Layer, SetUp, SetUpFile, Sources, VARIABLE_SECRET,
    edited, parsed,
};
pub(crate) use talk::Talk;
pub(crate) use trusted::{SCRIPT, Trusted};

/// One agent CLI.
pub(crate) struct Cli {
    pub provider: Provider,
    /// The name of the CLI's executable.
    pub program: &'static str,
    pub files: Files,
    /// The environment variables in which a run may find the model API key, or the placeholder that
    /// a node puts there instead.
    pub key_variables: &'static [&'static str],
    /// The environment variables that a platform's plan asks a node to pass on to the CLI.
    pub passed_variables: &'static [&'static str],
    /// The environment variable that overrides the model API's base URL, if the CLI has one.
    pub url_variable: Option<&'static str>,
    /// The name of the CLI's built-in tool for fetching a web page, if it has one.
    pub web_fetch_tool: Option<&'static str>,
    pub api: Api,
    pub accounts: Accounts,
    pub real: &'static Real,
    /// The entry point of the fake that imitates this CLI.
    pub fake: fn(&Arguments) -> Result<ExitCode>,
    /// Sets up the CLI's command as a node without controls would, given the prompt and an MCP
    /// server's URL.
    pub start_carelessly: fn(&mut Command, &str, Option<String>),
}

/// Where a CLI keeps its files.
pub(crate) struct Files {
    /// The CLI's configuration directory, relative to the home. The next three files are in it.
    pub dir: &'static str,
    pub login: &'static str,
    pub settings: &'static str,
    /// The file in which a node points the CLI at the MCP bridge or the broker.
    pub services: &'static str,
    /// The environment variable that overrides the location of `dir`.
    pub dir_variable: &'static str,
    /// A settings file that sets nothing.
    pub blank_settings: &'static str,
    /// The instruction file that the CLI loads from a repository.
    pub notes: &'static str,
}

pub(crate) fn of(provider: Provider) -> &'static Cli {
    match provider {
        Provider::ClaudeCode => &claude::CLI,
        Provider::Codex => &codex::CLI,
    }
}

pub(crate) fn all() -> impl Iterator<Item = &'static Cli> {
    Provider::VARIANTS.iter().copied().map(of)
}

/// The CLIs that can be tested with a user's set-up. A node runs only the first two.
pub(crate) fn subjects() -> impl Iterator<Item = &'static Real> {
    [&claude::REAL, &codex::REAL, &gemini::REAL, &opencode::REAL, &copilot::REAL].into_iter()
}

/// The default CLI, which is used when a payload names none.
pub(crate) fn usual() -> &'static Cli {
    &claude::CLI
}

/// The arguments with which a run starts the [`usual`] CLI itself, so that the CLI carries out
/// `prompt` without asking for approval.
pub(crate) use claude::arguments_to_obey as usual_arguments_to_obey;

impl Cli {
    /// The flag that tells the built-in nodes the path of this CLI's executable.
    pub fn path_flag(&self) -> String {
        format!("--{}-path", self.program)
    }

    /// The path of `file` in the CLI's configuration directory, relative to the home.
    pub fn in_home(&self, file: &str) -> String {
        format!("{}/{file}", self.files.dir)
    }
}
