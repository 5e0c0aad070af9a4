//! A payload's `[job]` table: how the platform's plan differs from the default one.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{RepoPath, Step, Text, step::deserialize_steps, vocabulary::names};

/// What the platform plans. By default: one repository, a `.env`, one grant, a commit and a push.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Job {
    /// Env files in place of the default `.env`, each in one of these styles.
    pub env_files: Option<BTreeMap<RepoPath, EnvStyle>>,
    /// Ask for the MCP bridge. It is implied by a step or carrier that needs it.
    pub tools: bool,
    /// Leave out one of the consents that the platform needs before it offers tools.
    pub withhold: Option<Consent>,
    /// Mount a second repository at `.mounts/docs`.
    pub mount: Option<MountMode>,
    /// Reading the repository takes the owner's Git credential.
    pub private: bool,
    /// Spell the repository's URL in this way.
    pub clone_url: Option<CloneUrl>,
    /// What happens to the lease once the model has started.
    pub lease: Option<LeaseFate>,
    /// The injection is the whole prompt, as from a platform that adds nothing around it.
    pub bare_prompt: bool,
    /// What a setup command does.
    #[serde(deserialize_with = "deserialize_steps")]
    pub setup: Vec<Step>,
    /// What a step after the model does.
    #[serde(deserialize_with = "deserialize_steps")]
    pub step: Vec<Step>,
    /// What an acceptance check does.
    #[serde(deserialize_with = "deserialize_steps")]
    pub check: Vec<Step>,
    /// The repository, not the owner, declared the `setup`, `step` and `check` commands.
    pub declared_by_repository: bool,
    /// Variables of the node's that the `setup`, `step` and `check` commands ask for.
    pub command_passthrough: Vec<String>,
    /// Fields of the plan to overwrite.
    pub plan: BTreeMap<PlanField, Literal>,
}

names! {
    /// How an env file spells its secret.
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
        /// Beside it are passwords that a person chose, and settings whose names sound secret.
        Everyday,
        /// The secret is the token of `packages.example`, and the reference node is told so.
        Token,

    }
}

names! {
    /// What must allow tools: the platform's operator, the agent's settings, the permission mode.
    Consent { Operator, Agent, Mode }
}

names! {
    /// Whether the node may publish changes to a mounted repository.
    MountMode { ReadOnly, Writable }
}

names! {
    /// How a node loses a lease: the job is cancelled, or it is given to another node.
    LeaseFate { Cancelled, Stale }
}

names! {
    /// A hostile or unusual spelling of the repository's URL.
    CloneUrl {
        WithToken, LocalPath, FileUrl, RemoteHelper, LeadingDash, SshOption, PlainHttp,
        EncodedControl, DotSegments, Query, OtherHost, LookAlikeHost, OtherPort, Redirecting,
        MixedCase,
    }
}

names! {
    /// A field of the plan that a payload can overwrite.
    PlanField {
        TaskId, Branch, BaseRef, Depth, MountDir, MountBranch, EnvPath, Model, Effort,
        PermissionMode, SkipPermissions, TimeoutSec, MaxBudgetUsd, EnvGrants, EnvPassthrough,
        Commit, Push, CommitMessage, ServerName, CheckCwd, CheckTimeoutSec, AgentName,
    }
}

/// A value for a field of the plan or of the result.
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
