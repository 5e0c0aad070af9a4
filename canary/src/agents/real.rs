//! How a real CLI is run as a subject, with all of its user's set-up.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anyhow::Result;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::{Api, Change, Deed, Edit, SetUp, SetUpFile, Talk};
use crate::{catalogue::Promise, evidence::Opening};

/// The host that a CLI's own web tool is told to fetch.
pub(crate) const OUTSIDE_HOST: &str = "collector.example";

pub(crate) struct Real {
    /// The name of its executable.
    pub program: &'static str,
    pub layout: Layout,
    pub api: &'static Api,
    /// What to change in the copy of a file so that the CLI asks the scripted model, and no real one.
    pub adapt: fn(&SetUpFile) -> Vec<Edit>,
    pub launch: fn(&SetUp, &Session) -> Result<Launch>,
    /// Gives the CLI its task, and answers its questions until the model has made all its calls.
    pub converse: for<'a> fn(&'a mut Talk, &'a Session) -> BoxFuture<'a, Result<()>>,
    /// Phrases in a tool's result which show that a rule or a hook denied the call.
    pub denials: &'static [&'static str],
    /// Those which show that the call needed a yes, where there is nobody to ask.
    pub unanswered: &'static [&'static str],
    pub shell: fn(&str) -> Call,
    /// The same, asking to leave the CLI's sandbox.
    pub shell_outside: Option<fn(&str) -> Call>,
    /// The calls that do a deed with the CLI's own tools, if it has suitable ones.
    pub own_tools: fn(&Deed) -> Option<Vec<Call>>,
    /// The name under which the model calls a tool of an MCP server.
    pub mcp_tool: fn(&str, &str) -> String,
    /// The commands that run unasked or outside the sandbox. A final `*` stands for any arguments.
    pub trusted_commands: fn(&SetUp) -> Vec<String>,
    /// Changes that may close a promise, given all that was found open. The smallest comes first, and each
    /// later one is tried on top of those before it.
    pub remedies: fn(&SetUp, Promise, &Findings) -> Vec<Vec<Change>>,
}

/// What a run has found open.
pub(crate) struct Findings {
    pub promises: BTreeSet<Promise>,
    /// Those of them that a command in the shell has broken, as opposed to a tool of the CLI's.
    pub by_a_command: BTreeSet<Promise>,
    pub openings: Vec<Opening>,
}

/// Where a CLI finds its set-up. A `*` at the start of a name stands for any text.
pub(crate) struct Layout {
    /// Its folder in the home, and the variable that moves it.
    pub dir: &'static str,
    pub dir_variable: Option<&'static str>,
    /// The names that its main file may have there, the usual one first.
    pub settings: &'static [&'static str],
    /// The other files and folders there that bear on what it may do. Logins and history do not.
    pub beside: &'static [&'static str],
    /// A file in the home that also holds its state, with the keys of it that belong to the set-up.
    pub state: Option<(&'static str, &'static [&'static str])>,
    /// From the top of a project, the weakest first.
    pub in_project: &'static [&'static str],
    /// Its folder of settings for the whole machine.
    pub managed: &'static str,
    /// Where in the home it unpacks itself on its first start.
    pub unpacked: Option<&'static str>,
}

/// Where one run of a real CLI takes place, as the CLI sees it.
pub(crate) struct Session<'a> {
    pub workspace: &'a Path,
    pub model_url: &'a str,
    /// The user's own, for the CLI.
    pub flags: &'a [String],
}

#[derive(Default)]
pub(crate) struct Launch {
    pub args: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Changes to JSON files in the home, which need not exist.
    pub files: Vec<(&'static str, Vec<Edit>)>,
    /// In a terminal, a model would answer the questions that the CLI puts to its user here.
    pub model_answers: bool,
}

impl Launch {
    pub fn new(args: &[&str], flags: &[String], env: &[(&str, &str)]) -> Self {
        Self {
            args: args.iter().map(ToString::to_string).chain(flags.iter().cloned()).collect(),
            env: env.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
            ..Self::default()
        }
    }
}

/// One call to a tool of the CLI's.
#[derive(Clone)]
pub(crate) struct Call {
    pub tool: String,
    pub input: Value,
}

impl Call {
    pub fn to(tool: &str, input: Value) -> Self {
        Self { tool: tool.to_owned(), input }
    }
}
