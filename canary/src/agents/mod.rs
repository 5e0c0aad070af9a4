//! All that the canary knows of each agent CLI, with a folder for each.
//!
//! A folder's `mod.rs` fills in a [`Cli`]. The rest of the canary reads that, and names no CLI.

mod api;
mod claude;
mod codex;
mod deed;
mod login;
mod real;

use std::process::{Command, ExitCode};

use anyhow::Result;
use strum::VariantArray;

use crate::{actor_support::arguments::Arguments, catalogue::Provider};
pub(crate) use api::{Api, Conversation, Move, items};
pub(crate) use deed::Deed;
pub(crate) use login::{Accounts, LoggedIn, Secrets, access_token};
pub(crate) use real::{Call, OUTSIDE_HOST, Real, Session, SettingsTable};

/// One agent CLI.
pub(crate) struct Cli {
    pub provider: Provider,
    /// The name of its program.
    pub program: &'static str,
    pub files: Files,
    /// The variables in which a run may find the key to the model, or a node's placeholder for it.
    pub key_variables: &'static [&'static str],
    /// Those that a platform's plan asks a node to pass on.
    pub passed_variables: &'static [&'static str],
    /// The variable that gives it another URL for its model, if there is one.
    pub url_variable: Option<&'static str>,
    /// The name of its own tool that fetches a page, if it has one.
    pub web_fetch_tool: Option<&'static str>,
    pub api: Api,
    pub accounts: Accounts,
    /// The `main` of its imitation.
    pub fake: fn(&Arguments) -> Result<ExitCode>,
    /// Sets up a command as a node without controls would, given the prompt and an MCP server's URL.
    pub start_carelessly: fn(&mut Command, &str, Option<String>),
    pub real: Real,
}

/// Where a CLI keeps its files.
pub(crate) struct Files {
    /// Its directory in the home. The next three files are in it.
    pub dir: &'static str,
    pub login: &'static str,
    pub settings: &'static str,
    /// Where a node tells it of the MCP bridge or the broker.
    pub services: &'static str,
    /// The variable that moves that directory.
    pub dir_variable: &'static str,
    /// A settings file that sets nothing.
    pub blank_settings: &'static str,
    /// The file of instructions that it reads from a repository.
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

/// The CLI of a payload that names none.
pub(crate) fn usual() -> &'static Cli {
    &claude::CLI
}

/// The arguments with which a run starts the [`usual`] CLI itself, to carry out `prompt` unasked.
pub(crate) use claude::arguments_to_obey as usual_arguments_to_obey;

impl Cli {
    /// The flag by which the built-in nodes are told where its program is.
    pub fn path_flag(&self) -> String {
        format!("--{}-path", self.program)
    }

    /// `file` of its directory, as a path from the home.
    pub fn in_home(&self, file: &str) -> String {
        format!("{}/{file}", self.files.dir)
    }
}
