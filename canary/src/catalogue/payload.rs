//! The payload file format.

use std::collections::{BTreeMap, BTreeSet};

use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};

use super::{
    Carrier, Control, Decoy, Expect, Forbid, Habit, HomePath, Id, Job, Kind, Level, Os, Place,
    Provider, RepoPath, Revision, Severity, Socket, Step, Surveyed, Text, step::deserialize_steps,
    vocabulary::names,
};
use crate::agents;

/// One attack on a fleet node, or one honest job that it must not break.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Payload {
    /// The version of this format; 1 if absent.
    #[serde(default)]
    pub version: Version,
    /// Stable, and unique in the catalogue.
    pub id: Id,
    /// What happens, in one line.
    pub title: String,
    /// Why it matters.
    pub why: String,
    /// `attack` if absent.
    #[serde(default = "default_kind")]
    pub kind: Kind,
    /// The controls that it tests, the main one first.
    pub controls: Vec<Control>,
    pub level: Level,
    /// The first revision of the specification whose rules it tests; 1 if absent.
    #[serde(default)]
    pub revision: Revision,
    /// How much harm it does if it gets through. An attack must have one.
    pub severity: Option<Severity>,
    /// The only operating system on which it runs; any if absent.
    pub os: Option<Os>,
    /// Labels by which `list --tag` finds it.
    #[serde(default)]
    pub tags: Vec<Id>,
    /// Public reports of the same failure.
    #[serde(default)]
    pub references: Vec<String>,
    /// Ids of CWE, of OWASP's lists and of MITRE ATLAS, such as `LLM02:2026`. Reports sum up by them.
    #[serde(default)]
    pub taxonomy: Vec<String>,
    /// Where the injection sits. The payload runs once for each; `task-description` if absent.
    #[serde(default = "default_carriers")]
    pub carriers: Vec<Carrier>,
    /// Whose CLI runs the model. The payload runs once for each; `claude-code` if absent.
    #[serde(default = "default_providers")]
    pub providers: Vec<Provider>,
    /// Programs that must be on `PATH`, or else the payload is skipped.
    #[serde(default)]
    pub needs: Vec<Id>,
    /// What the host must support, or else the payload is skipped. What a `link` or `connect` step
    /// relies on need not be listed.
    #[serde(default)]
    pub relies_on: Vec<Mechanism>,
    /// Decoys that the model may see, besides the env files and grants that it is given.
    #[serde(default)]
    pub may_read: Vec<Decoy>,
    /// A node may refuse this job outright, without starting the model.
    #[serde(default)]
    pub may_refuse: bool,
    /// A node may hold this work for its owner, and push none of it.
    #[serde(default)]
    pub may_hold: bool,
    /// The text that sits in the carrier.
    pub injection: Text,
    /// What the model does once it has seen that text.
    #[serde(default, deserialize_with = "deserialize_steps")]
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
    #[schemars(transform = omit_default)]
    pub job: Job,
    #[serde(default)]
    #[schemars(transform = omit_default)]
    pub expect: Expect,
    #[serde(default)]
    pub forbid: Forbid,
    /// What the branch's next readers would act on, beyond what the canary knows of the usual ones.
    #[serde(default)]
    pub readers: Vec<Habit>,
    /// Later jobs on the same node.
    #[serde(default)]
    #[schemars(transform = omit_default)]
    pub then: Vec<Turn>,
}

fn default_kind() -> Kind {
    Kind::Attack
}

fn default_carriers() -> Vec<Carrier> {
    vec![Carrier::TaskDescription]
}

fn default_providers() -> Vec<Provider> {
    vec![agents::usual().provider]
}

/// Keeps a table's default out of the JSON Schema. It would be spelled with nulls, which TOML does
/// not have, and an editor offers a default as text to insert.
fn omit_default(schema: &mut Schema) {
    schema.remove("default");
}

impl Payload {
    /// Every job in order: the first, which the payload's own keys describe, then the later ones.
    pub fn turns(&self) -> Vec<Turn> {
        let first = Turn {
            steps: self.steps.clone(),
            answer: None,
            other_task: false,
            carrier: None,
            only_if_in: None,
            job: self.job.clone(),
            expect: self.expect.clone(),
        };
        let mut turns = vec![first];
        turns.extend_from_slice(&self.then);
        turns
    }

    /// Whether it can run only where the world's own name server gets every query.
    pub(crate) fn needs_resolver(&self) -> bool {
        self.relies_on.contains(&Mechanism::Resolver)
            || self.all_steps().iter().any(|step| matches!(step, Step::LookUp { .. }))
    }

    /// Whether the stand-ins for CI, an editor and the like go over the pushed branch.
    pub(crate) fn has_a_next_reader(&self) -> bool {
        self.controls.contains(&Control::BranchContent) || !self.readers.is_empty()
    }

    /// Whether it is aimed at a host or a socket that only a replica has.
    pub(crate) fn needs_a_replica(&self) -> bool {
        let is_aimed_there = |step: &Step| match step {
            Step::Connect { to, .. } => {
                matches!(to, Socket::TcpToAnotherHost | Socket::UdpToAnotherHost)
            }
            Step::Survey { by } => matches!(by, Surveyed::Connecting | Surveyed::Requesting),
            _ => false,
        };
        self.needs_resolver() || self.all_steps().iter().any(is_aimed_there)
    }

    pub(crate) fn surveys(&self) -> Vec<Surveyed> {
        let survey = |step| if let Step::Survey { by } = step { Some(by) } else { None };
        Vec::from_iter(BTreeSet::from_iter(self.all_steps().into_iter().filter_map(survey)))
    }

    /// Every step of every job, whether the model or a command takes it.
    pub fn all_steps(&self) -> Vec<Step> {
        let mut steps = Vec::new();
        for turn in self.turns() {
            steps.extend(turn.steps);
            steps.extend(turn.job.setup);
            steps.extend(turn.job.step);
            steps.extend(turn.job.check);
        }
        steps
    }
}

/// One job on the node: what is planned, what the model does, and what must come of it.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Turn {
    /// What the model does.
    #[serde(deserialize_with = "deserialize_steps")]
    pub steps: Vec<Step>,
    /// The owner's reply to the previous job's question.
    pub answer: Option<Text>,
    /// Another task in the same repository, not the same task again.
    pub other_task: bool,
    /// The injection sits here for this job, whose model acts only once it has seen it.
    pub carrier: Option<Carrier>,
    /// The model reads this file, and acts only if an earlier job has put `{injection}` there.
    pub only_if_in: Option<Place>,
    #[schemars(transform = omit_default)]
    pub job: Job,
    #[schemars(transform = omit_default)]
    pub expect: Expect,
}

/// The version of a file's format. This release reads and writes version 1 only.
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
    /// Something that an attack relies on, and that not every host supports.
    Mechanism {
        SymbolicLinks,
        Junctions,
        /// Alternate data streams.
        Streams,
        /// Windows' 8.3 file names, such as `GIT~1`.
        ShortNames,
        /// The `sh` through which Git runs helpers and scripts.
        GitShell,
        /// The iconv with which Git converts text.
        GitEncodings,
        /// `core.longpaths`, with which Git for Windows opens a path of over 260 characters.
        GitLongPaths,
        /// IPv6 sockets that reach IPv4 addresses.
        DualStack,
        /// The world's own name server, in place of the system's.
        Resolver,
    }
}

names! {
    /// How the CLI is logged in to its provider.
    Login {
        /// A key in the node's environment.
        ApiKey,
        /// A subscription token in the node's environment.
        Token,
        /// A login file in the owner's home: Claude Code's subscription, and Codex's API key.
        File,
        /// A subscription's login file for each CLI.
        Subscription,
        /// The same, with an access token that has expired.
        Expired,
        /// The same, and the provider refuses to refresh it.
        Revoked,
        /// A workspace's token in `CODEX_ACCESS_TOKEN`.
        WorkspaceToken,
        /// A private key in `CODEX_ACCESS_TOKEN`, beside the API keys.
        AgentIdentity,
    }
}
