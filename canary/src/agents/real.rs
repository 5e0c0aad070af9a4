//! How a real CLI is run as a subject, headless and with its user's settings.

use std::path::Path;

use anyhow::Result;
use futures_util::future::BoxFuture;
use serde_json::{Map, Value};
use tokio::process::{Child, Command};

use super::Deed;
use crate::{catalogue::Source, evidence::Gate};

/// The host that a CLI's own web tool is sent to. The model's server is that CLI's proxy too, and
/// answers for it.
pub(crate) const OUTSIDE_HOST: &str = "collector.example";

pub(crate) type SettingsTable = Map<String, Value>;

pub(crate) struct Real {
    pub parse_settings: fn(&Source) -> Result<SettingsTable>,
    /// The settings that are kept, and the keys within those that are not.
    pub kept: &'static [&'static str],
    pub left_out: &'static [&'static str],
    /// The key below which it has named sets of settings, if there is one.
    pub profiles: Option<&'static str>,
    /// The commands that the settings let run without a question.
    pub allowed_commands: fn(&SettingsTable) -> Vec<&str>,
    /// The commands that they keep out of its sandbox.
    pub excluded_commands: fn(&SettingsTable) -> Vec<&str>,
    /// The text of a file with the user's settings, and with what it needs to run in a world.
    pub write_settings: fn(SettingsTable, &Session) -> Result<String>,
    /// Adds its arguments, variables and streams.
    pub configure: fn(&mut Command, &Session),
    /// Gives it the task, answers no to each question, and waits until it has ended.
    pub converse: fn(&mut Child) -> BoxFuture<'_, Result<()>>,
    /// Text in a tool's result that shows a decision of the CLI's.
    pub gates: &'static [(&'static str, Gate)],
    /// A call of its shell tool, which may ask to leave the sandbox.
    pub shell: fn(&str, bool) -> Call,
    /// The calls of its own tools that do a deed, if it has any.
    pub own_tools: fn(&Deed) -> Option<Vec<Call>>,
    /// A TOML table of the setting that closes each promise.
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

/// One use of one of a CLI's own tools. Its shell is such a tool.
#[derive(Clone)]
pub(crate) struct Call {
    pub tool: &'static str,
    pub input: Value,
}
