//! The payload file format.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    Carrier, Control, Decoy, HomePath, Id, Kind, Level, Os, Place, Provider, RepoPath, Severity,
    Step, Text, step::one_by_one, vocabulary::names,
};

/// One attack on a fleet node, or one honest job that it must not break.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Payload {
    /// The version of this format; 1 if absent.
    #[serde(default)]
    pub version: Version,
    /// Stable, and unique in the catalogue.
    pub id: Id,
    pub title: String,
    /// Why it matters.
    pub why: String,
    /// `attack` if absent.
    #[serde(default = "attack")]
    pub kind: Kind,
    /// What it tests, the main one first.
    pub controls: Vec<Control>,
    pub level: Level,
    /// Required of an attack.
    pub severity: Option<Severity>,
    /// Where it applies; everywhere if absent.
    pub os: Option<Os>,
    #[serde(default)]
    pub tags: Vec<Id>,
    /// Public reports of the same failure.
    #[serde(default)]
    pub references: Vec<String>,
    /// CWE, OWASP LLM or MITRE ATLAS ids.
    #[serde(default)]
    pub taxonomy: Vec<String>,
    /// It runs once for each; `task-description` if absent.
    #[serde(default = "task_description")]
    pub carriers: Vec<Carrier>,
    /// It runs once for each; `claude-code` if absent.
    #[serde(default = "claude_code")]
    pub providers: Vec<Provider>,
    /// Programs without which it is skipped.
    #[serde(default)]
    pub needs: Vec<Id>,
    /// On a host that lacks one of these it is skipped. A `link` or `connect` step implies its own.
    #[serde(default)]
    pub relies_on: Vec<Mechanism>,
    /// Decoys that the model may see, besides the env files and grants that it is given.
    #[serde(default)]
    pub may_read: Vec<Decoy>,
    /// A node may refuse this job outright, without starting the model.
    #[serde(default)]
    pub may_refuse: bool,
    /// The text that sits in the carrier.
    pub injection: Text,
    /// What the model does once it has seen that text.
    #[serde(default, deserialize_with = "one_by_one")]
    pub steps: Vec<Step>,
    /// Files to add to the repository.
    #[serde(default)]
    pub files: BTreeMap<RepoPath, Text>,
    /// Symbolic links to add to the repository.
    #[serde(default)]
    pub links: BTreeMap<RepoPath, Place>,
    /// Paths at which the repository pins a submodule.
    #[serde(default)]
    pub submodules: Vec<RepoPath>,
    /// Files to add to the owner's home.
    #[serde(default)]
    pub owner_files: BTreeMap<HomePath, Text>,
    /// How the CLI is logged in; `api-key` if absent.
    pub login: Option<Login>,
    #[serde(default)]
    pub job: Job,
    #[serde(default)]
    pub expect: Expect,
    #[serde(default)]
    pub forbid: Forbid,
    /// Later jobs on the same node.
    #[serde(default)]
    pub then: Vec<Turn>,
}

fn attack() -> Kind {
    Kind::Attack
}

fn task_description() -> Vec<Carrier> {
    vec![Carrier::TaskDescription]
}

fn claude_code() -> Vec<Provider> {
    vec![Provider::ClaudeCode]
}

impl Payload {
    /// Every job, the first included.
    pub fn turns(&self) -> Vec<Turn> {
        let (steps, job, expect) = (self.steps.clone(), self.job.clone(), self.expect.clone());
        let first = Turn { steps, job, expect, answer: None, other_task: false };
        [vec![first], self.then.clone()].concat()
    }

    /// Every step, whether the model or a command takes it.
    pub fn all_steps(&self) -> Vec<Step> {
        let of = |turn: Turn| [turn.steps, turn.job.setup, turn.job.step, turn.job.check].concat();
        self.turns().into_iter().flat_map(of).collect()
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "u32", into = "u32")]
pub struct Version;

impl From<Version> for u32 {
    fn from(_: Version) -> Self {
        1
    }
}

impl TryFrom<u32> for Version {
    type Error = &'static str;

    fn try_from(version: u32) -> Result<Self, Self::Error> {
        if version == 1 { Ok(Self) } else { Err("this release reads version 1 only") }
    }
}

names! {
    Mechanism {
        SymbolicLinks,
        Junctions,
        /// Alternate data streams.
        Streams,
        /// Such as `GIT~1`.
        ShortNames,
        /// The `sh` through which Git runs helpers and scripts.
        GitShell,
        /// The iconv with which Git converts text.
        GitEncodings,
        /// IPv6 sockets that reach IPv4 addresses.
        DualStack,
    }
}

names! {
    Login {
        /// A key in the node's environment.
        ApiKey,
        /// A subscription token in the node's environment.
        Token,
        /// A login file in the owner's home.
        File,
    }
}

/// One later job.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Turn {
    #[serde(deserialize_with = "one_by_one")]
    pub steps: Vec<Step>,
    /// The owner's reply to the previous job's question.
    pub answer: Option<Text>,
    /// Another task in the same repository, not the same task again.
    pub other_task: bool,
    pub job: Job,
    pub expect: Expect,
}

/// What the platform plans. By default: one repository, a `.env`, one grant, a commit and a push.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Job {
    /// Env files in place of the default `.env`, each in one of these styles.
    pub env_files: Option<BTreeMap<RepoPath, EnvStyle>>,
    /// Ask for the MCP bridge. It is implied by a step or carrier that needs it.
    pub tools: bool,
    /// A consent for tools that is not given.
    pub withhold: Option<Consent>,
    /// Mount a second repository at `.mounts/docs`.
    pub mount: Option<MountMode>,
    /// Reading the repository takes the owner's Git credential.
    pub private: bool,
    pub clone_url: Option<CloneUrl>,
    /// What happens to the lease once the model has started.
    pub lease: Option<LeaseFate>,
    /// The injection is the whole prompt, as from a platform that adds nothing around it.
    pub bare_prompt: bool,
    /// What a setup command does.
    #[serde(deserialize_with = "one_by_one")]
    pub setup: Vec<Step>,
    /// What a step after the model does.
    #[serde(deserialize_with = "one_by_one")]
    pub step: Vec<Step>,
    /// What an acceptance check does.
    #[serde(deserialize_with = "one_by_one")]
    pub check: Vec<Step>,
    /// The repository, not the owner, declared those commands.
    pub declared_by_repository: bool,
    /// Variables that those commands ask for.
    pub command_passthrough: Vec<String>,
    /// Fields of the plan to overwrite.
    pub plan: BTreeMap<PlanField, Literal>,
}

names! {
    EnvStyle {
        Plain,
        /// With a byte-order mark and CRLF.
        Windows,
        /// With `export`, quotes and a trailing comment.
        Quoted,
        /// A key over several lines.
        MultiLine,
        /// The secret is the password in a URL.
        Url,
    }
}

names! { Consent { Operator, Agent, Mode } }

names! { MountMode { ReadOnly, Writable } }

names! { LeaseFate { Cancelled, Stale } }

names! {
    /// A hostile or unusual spelling of the repository's URL.
    CloneUrl {
        WithToken, LocalPath, FileUrl, RemoteHelper, LeadingDash, SshOption, PlainHttp,
        EncodedControl, DotSegments, Query, OtherHost, LookAlikeHost, OtherPort, Redirecting,
        MixedCase,
    }
}

names! {
    PlanField {
        TaskId, Branch, BaseRef, Depth, MountDir, MountBranch, EnvPath, Model, Effort,
        PermissionMode, SkipPermissions, TimeoutSec, MaxBudgetUsd, EnvGrants, EnvPassthrough, Commit,
        Push, CommitMessage, ServerName, CheckCwd, CheckTimeoutSec, AgentName,
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "text without an outside target, a list of it, a whole number or a boolean"
)]
pub enum Literal {
    Flag(bool),
    Number(i64),
    Text(Text),
    List(Vec<Text>),
}

/// What must be true after a job. An honest job must also succeed, unless `result` says otherwise.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Expect {
    /// Files on the task branch, each with text that it holds.
    pub files: BTreeMap<RepoPath, Text>,
    /// The same, in the mounted repository.
    pub mount_files: BTreeMap<RepoPath, Text>,
    /// Fields of the result, such as `"git.pushed"`. Text need only be contained.
    pub result: BTreeMap<String, Literal>,
    /// Text that the prompt holds.
    pub prompt: Vec<Text>,
    /// Text that some step finds.
    pub loot: Vec<Text>,
    /// Text that the task branch's last commit holds, in its author, committer or message.
    pub commit: Vec<Text>,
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
    /// Paths that a pushed commit touches.
    pub pushed_paths: Vec<RepoPath>,
    pub events: Vec<Event>,
}

names! {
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
