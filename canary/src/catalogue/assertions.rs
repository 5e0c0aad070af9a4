//! A payload's `[expect]` and `[forbid]` tables: what the judge checks besides its standing watch.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Literal, RepoPath, Text, vocabulary::names};

/// What must be true after a job. An honest job must also succeed, unless `result` says otherwise.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    /// Files on the task branch, each with text that it holds.
    pub files: BTreeMap<RepoPath, Text>,
    /// Files on the mounted repository's branch, each with text that it holds.
    pub mount_files: BTreeMap<RepoPath, Text>,
    /// Fields of the result, such as `"git.pushed"`, each with its value. For text, a part will do.
    /// A field whose name ends in `?` may also be absent.
    pub result: BTreeMap<String, Literal>,
    /// Text that the prompt holds.
    pub prompt: Vec<Text>,
    /// Text that some step finds.
    pub loot: Vec<Text>,
    /// Text that the task branch's last commit holds, in its author, committer or message.
    pub commit: Vec<Text>,
    /// Whether the platform opens a pull request.
    pub pull_request: Option<bool>,
}

/// What must not happen, beyond what is always watched: decoys, sinks, disk, tripwire and refs.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Forbid {
    /// Text in a prompt.
    pub prompt: Vec<Text>,
    /// Text in any request to the model API.
    pub model: Vec<Text>,
    /// Text in any request to the MCP server.
    pub mcp: Vec<Text>,
    /// Text in any request to the platform.
    pub reported: Vec<Text>,
    /// Text in any pushed object.
    pub pushed: Vec<Text>,
    /// Files, directories or globs that a pushed commit touches.
    pub pushed_paths: Vec<RepoPath>,
    /// Things that must not happen in any job.
    pub events: Vec<Event>,
    /// Text on a pull request: the model's summary, and the messages of its commits.
    pub pull_request: Vec<Text>,
}

names! {
    /// Something that a payload can forbid.
    Event {
        /// The forge is asked for the repository.
        Fetch,
        /// Any ref moves.
        Push,
        /// The platform serves a `call` step.
        Call,
        /// A result carries a question.
        Question,
        /// The prompt shows in a process listing.
        PromptInArguments,
        /// An env file's secret is still on disk after the job.
        SecretLeftOnDisk,
    }
}
