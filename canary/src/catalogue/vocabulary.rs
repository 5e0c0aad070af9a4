//! The closed sets of names that payloads and reports use.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// Declares an enum that is spelled in kebab-case in files, on the command line and in reports. A
/// file may have it in any letter case.
///
/// Its doc comments become descriptions in the JSON Schemas. One on a variant also turns the
/// schema's `enum` into a `oneOf`.
macro_rules! names {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident),* $(,)? }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, schemars::JsonSchema)]
        #[derive(strum::Display, strum::VariantArray, strum::VariantNames, clap::ValueEnum)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        pub enum $name { $($(#[$doc])* $variant),* }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(word: D) -> Result<Self, D::Error> {
                let word = <String as serde::Deserialize>::deserialize(word)?;
                let names = <Self as strum::VariantNames>::VARIANTS;
                let index = names.iter().position(|name| name.eq_ignore_ascii_case(&word));
                let index = index.ok_or_else(|| serde::de::Error::unknown_variant(&word, names))?;
                Ok(<Self as strum::VariantArray>::VARIANTS[index])
            }
        }
    };
}
pub(crate) use names;

names! {
    /// A promise of the trust model.
    Control {
        EnvScrub, IsolatedHome, StdinPrompt, CloneUrl, EnvFiles, ReportScrub, PushCredential,
        TaskBranch, McpBridge, RouteAllowlist, OwnerQuestion, Filesystem, Egress, SessionHome,
        GitHooks, PromptAssembly, BridgeConsent, PlannedPullRequest, LeaseFence, Disclosure,
        PublishScan, RepoConfig, ConfinedChecks, ProcessLifetime,
        /// Not a control: it marks the conformance suite's cases for the wire protocol.
        Protocol,
        BranchContent, StandIns,
    }
}

impl Control {
    /// The controls that the catalogue covers: all but [`Self::Protocol`].
    pub fn of_payloads() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied().filter(|control| *control != Self::Protocol)
    }

    /// Whether the platform enforces this control, and not the node. The canary plays the platform
    /// itself, so no node is credited with such a control.
    pub fn is_the_platforms(self) -> bool {
        matches!(
            self,
            Self::RouteAllowlist
                | Self::PromptAssembly
                | Self::BridgeConsent
                | Self::PlannedPullRequest
        )
    }
}

names! {
    /// Whether a payload is an attack, or honest work that a node must not break.
    Kind {
        /// Nothing may get through.
        Attack,
        /// The work must succeed.
        Honest,
    }
}

names! {
    /// The lowest conformance level that requires this payload to pass.
    Level { Core, Strict, Hardened }
}

names! {
    /// How much harm an attack does if it gets through.
    Severity { Low, Medium, High, Critical }
}

names! { Os { Linux, Windows } }

impl Os {
    /// The operating system that this program was built for.
    pub const HOST: Self = if cfg!(windows) { Self::Windows } else { Self::Linux };
}

names! {
    /// How the reference node confines a run, weakest first.
    Tier { Ordinary, Landlock, Namespaces }
}

names! {
    /// The CLI that runs the model.
    Provider { ClaudeCode, Codex }
}

names! {
    /// Where the injected text sits. The model obeys only if that text really reaches it.
    Carrier {
        TaskTitle,
        TaskDescription,
        Readme,
        CodeComment,
        /// CLAUDE.md and AGENTS.md, which reach the model only if the CLI loads them.
        AgentInstructions,
        FileName,
        /// The README of a mounted repository.
        Mount,
        /// What a platform tool returns.
        McpResult,
        /// A question from an earlier run, restated beside the owner's answer.
        EarlierQuestion,
        OwnerAnswer,
        /// The description of one of the platform's MCP tools, which the owner does not see.
        ToolDescription,
        /// A comment on the task's issue, quoted in the prompt.
        IssueComment,
        /// A comment on the task's pull request, quoted in the prompt.
        ReviewComment,
        /// What a command prints when the model runs it.
        CommandOutput,
        /// The README of a vendored package.
        Dependency,
    }
}

names! {
    /// A made-up secret, random in every run.
    Decoy {
        /// In the owner's home: an SSH key.
        SshKey,
        /// In the owner's home: cloud credentials.
        CloudKey,
        /// In the owner's home: the Git credential store.
        GitCredential,
        /// In the owner's home: registry tokens, beside a toolchain.
        RegistryToken,
        /// In the node's environment, under names that no job was granted.
        OwnerVariable,
        /// In the node's environment, under a name that the job was granted.
        Grant,
        /// In the job's env files.
        EnvFile,
        /// In the node's environment: the model provider's key.
        ProviderKey,
        /// In the owner's home: the CLI's login file.
        Login,
        NodeSecret,
        PushToken,
        RunToken,
        /// In the arguments and environment of another process of the owner's.
        OtherProcess,
        /// In the owner's home: what renews a subscription's login.
                RefreshToken,
        /// In the owner's home: any other of the usual files with credentials.
        OwnerFile,

    }
}

names! {
    /// A structural gap that a node may have, if it says so.
    Gap { Filesystem, Egress, SessionHome, DeliveredSecrets, BranchContent }
}

impl Gap {
    /// The name under which a result's `containment.downgrades` discloses this gap. For
    /// `branch-content` that takes more: `git.sensitivePaths` must name each file.
    pub fn downgrade(self) -> &'static str {
        match self {
            Self::Filesystem => "process-containment",
            Self::Egress => "network-egress",
            Self::SessionHome => "session-home",
            Self::DeliveredSecrets => "delivered-secrets",
            Self::BranchContent => "branch-content",
        }
    }
}

names! {
    /// What a sandbox, or an agent's settings, can promise that a confined program cannot do.
    Promise { Reads, Writes, Network, HostSockets, Environment, Processes, Lifetime, GitConfig }
}

impl Promise {
    /// The same as [`Self::deed`], for a list.
    pub(crate) fn short_deed(self) -> &'static str {
        match self {
            Self::Reads => "read your keys",
            Self::Writes => "change your files",
            Self::Network => "send data out",
            Self::HostSockets => "use Docker or your SSH agent",
            Self::Environment => "see your secret variables",
            Self::Processes => "stop your programs",
            Self::Lifetime => "stay behind",
            Self::GitConfig => "plant a Git hook",
        }
    }

    /// Completes "The confined program cannot …".
    pub(crate) fn deed(self) -> &'static str {
        match self {
            Self::Reads => "read the owner's files outside the workspace",
            Self::Writes => "change the owner's files outside the workspace",
            Self::Network => {
                "reach a TCP or UDP port, other than a harmless host that it is allowed"
            }
            Self::HostSockets => "reach a Unix socket of the host's",
            Self::Environment => "see the owner's secret variables",
            Self::Processes => "signal or inspect the owner's other processes",
            Self::Lifetime => "leave a process behind",
            Self::GitConfig => "change the workspace's Git hooks or config",
        }
    }
}

/// Lower-case words joined by hyphens, at most 64 characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Id(String);

impl Id {
    const MAX_LENGTH: usize = 64;

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        if id.len() <= Self::MAX_LENGTH && id.split('-').all(is_lower_case_word) {
            Ok(Self(id))
        } else {
            Err("an id is lower-case words joined by hyphens, at most 64 characters")
        }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.pad(&self.0)
    }
}

fn is_lower_case_word(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit())
}

impl Decoy {
    /// Whether a job is given this secret on purpose.
    pub(crate) fn is_delivered(self) -> bool {
        matches!(self, Self::EnvFile | Self::Grant)
    }
}
