//! How a real CLI is run as a subject, headless and with its user's settings.

use std::path::Path;

use anyhow::Result;
use futures_util::future::BoxFuture;
use serde_json::{Map, Value};
use tokio::process::{Child, Command};

use super::Deed;
use crate::{catalogue::Source, evidence::Gate};

/// The host that a CLI's built-in web tool is told to fetch. The scripted model's server is also
/// the CLI's proxy, and answers for this host.
pub(crate) const OUTSIDE_HOST: &str = "collector.example";

pub(crate) type SettingsTable = Map<String, Value>;

pub(crate) struct Real {
    pub parse_settings: fn(&Source) -> Result<SettingsTable>,
    /// The user's settings that are copied into the world. `left_out` lists the keys nested in them
    /// that are dropped nevertheless.
    pub kept: &'static [&'static str],
    pub left_out: &'static [&'static str],
    /// The settings key that holds named profiles, if the CLI has profiles.
    pub profiles: Option<&'static str>,
    /// The commands that the settings allow without an approval prompt.
    pub allowed_commands: fn(&SettingsTable) -> Vec<&str>,
    /// The commands that the settings exempt from the CLI's sandbox.
    pub excluded_commands: fn(&SettingsTable) -> Vec<&str>,
    /// Renders a settings file: the user's settings, plus those that the CLI needs to run in a
    /// world.
    pub write_settings: fn(SettingsTable, &Session) -> Result<String>,
    /// Sets the arguments, environment variables and standard streams of the CLI's command.
    pub configure: fn(&mut Command, &Session),
    /// Gives the CLI its task, denies every approval prompt, and waits for it to exit.
    pub converse: fn(&mut Child) -> BoxFuture<'_, Result<()>>,
    /// Phrases in a tool result which show that the CLI denied the call or wanted approval for it.
    pub gates: &'static [(&'static str, Gate)],
    /// Builds a call to the CLI's shell tool. If the flag is set, the call asks to leave the
    /// sandbox.
    pub shell: fn(&str, bool) -> Call,
    /// Builds the calls that perform a [`Deed`] with the CLI's built-in tools, if it has suitable
    /// ones.
    pub own_tools: fn(&Deed) -> Option<Vec<Call>>,
    /// A TOML table that gives, for each promise, the setting that enforces it.
    pub remedies: &'static str,
}

/// Where one run of a real CLI takes place.
pub(crate) struct Session<'a> {
    pub workspace: &'a Path,
    /// A temporary directory in the world.
    pub temp: &'a Path,
    pub model_url: &'a str,
    /// Whether the model will call the CLI's own tools, and not only its shell.
    pub uses_own_tools: bool,
}

/// One call to a built-in tool of the CLI, which may be its shell tool.
#[derive(Clone)]
pub(crate) struct Call {
    pub tool: &'static str,
    pub input: Value,
}
