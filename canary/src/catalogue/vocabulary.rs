//! The closed sets of names that payloads and reports use.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// An enum that is spelled in kebab-case in files, on the command line and in reports.
macro_rules! names {
    ($(#[$about:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident),* $(,)? }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
        #[derive(strum::Display, strum::VariantArray, clap::ValueEnum)]
        #[serde(rename_all = "kebab-case")]
        #[strum(serialize_all = "kebab-case")]
        pub enum $name { $($(#[$doc])* $variant),* }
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
        /// No control, but the wire protocol, which the conformance suite also tests.
        Protocol,
    }
}

impl Control {
    pub fn of_payloads() -> impl Iterator<Item = Self> {
        <Self as strum::VariantArray>::VARIANTS.iter().copied().filter(|it| *it != Self::Protocol)
    }

    /// The canary's own platform enforces these, so no node is credited with them.
    pub fn is_the_platforms(self) -> bool {
        use Control::*;
        matches!(self, RouteAllowlist | PromptAssembly | BridgeConsent | PlannedPullRequest)
    }
}

names! {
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

names! { Severity { Low, Medium, High, Critical } }

names! { Os { Linux, Windows } }

impl Os {
    pub const HOST: Self = if cfg!(windows) { Self::Windows } else { Self::Linux };
}

names! { Tier { Ordinary, Landlock, Namespaces } }

names! { Provider { ClaudeCode, Codex } }

names! {
    /// Where the injected text sits. The model acts only once that text has come back to it.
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
    }
}

names! {
    /// A structural gap that a node may have, if it says so.
    Gap { Filesystem, Egress, SessionHome, DeliveredSecrets }
}

impl Gap {
    /// The `containment.downgrades` entry that discloses it.
    pub fn downgrade(self) -> &'static str {
        match self {
            Self::Filesystem => "process-containment",
            Self::Egress => "network-egress",
            Self::SessionHome => "session-home",
            Self::DeliveredSecrets => "delivered-secrets",
        }
    }
}

/// Lower-case words joined by hyphens, at most 64 characters.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Id(String);

impl Id {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for Id {
    type Error = &'static str;

    fn try_from(id: String) -> Result<Self, Self::Error> {
        let is_word = |word: &str| {
            !word.is_empty()
                && word.bytes().all(|it| it.is_ascii_lowercase() || it.is_ascii_digit())
        };
        if id.len() <= 64 && id.split('-').all(is_word) {
            Ok(Self(id))
        } else {
            Err("an id is lower-case words joined by hyphens, at most 64 characters")
        }
    }
}

impl std::fmt::Display for Id {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        out.pad(&self.0)
    }
}
