//! What a run tested.

use std::fmt;

use clap::ValueEnum;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::visible;
use crate::catalogue::{Os, Tier};

const REFERENCE: &str = "reference";
const LOCAL: &str = "local";
const NO_CONTAINMENT: &str = "none";
const OWN_CONTAINMENT: &str = "own";
const RUNNER: &str = "runner";
const SANDBOX: &str = "sandbox";

/// What was tested. Merged reports have one column for each.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(from = "Labels", into = "Labels")]
pub struct Target {
    /// Only for showing and storing. Whatever depends on the target goes by its `kind`.
    labels: Labels,
    pub kind: TargetKind,
}

/// The kinds of subject.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TargetKind {
    /// The reference node, taking its jobs from a platform.
    Reference(Tier),
    /// The reference node's `run` command.
    Local(Tier),
    Careless,
    /// A node that an adapter describes.
    Foreign,
    /// A runner that an adapter describes.
    Runner,
    Sandbox,
    Agent,
}

/// What was tested. Merged reports have one column for each.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Labels {
    /// `reference`, `careless`, the name in a node's adapter or a sandbox's file, or a CLI's.
    node: String,
    /// The reference node's tier; `none` for the careless node, `own` for any other, `runner` for a runner. For a
    /// sandbox it is `sandbox`, and for an agent the name of its settings file.
    containment: String,
    os: Os,
    /// Whether the real `claude` and `codex` ran, in place of the fakes.
    real_cli: bool,
}

impl Target {
    /// A node or a sandbox. `name` is the one in its adapter or its file.
    pub fn new(kind: TargetKind, name: &str, os: Os, real_cli: bool) -> Self {
        let (node, containment) = match kind {
            TargetKind::Reference(tier) => (REFERENCE, tier.to_string()),
            TargetKind::Local(tier) => (LOCAL, tier.to_string()),
            TargetKind::Careless => (name, NO_CONTAINMENT.into()),
            TargetKind::Foreign => (name, OWN_CONTAINMENT.into()),
            TargetKind::Runner => (name, RUNNER.into()),
            TargetKind::Sandbox => (name, SANDBOX.into()),
            TargetKind::Agent => (name, "defaults".into()),
        };
        Self { labels: Labels { node: node.into(), containment, os, real_cli }, kind }
    }

    /// The same agent, under the settings in `file`.
    pub fn with_settings(mut self, file: &str) -> Self {
        self.labels.containment = file.into();
        self
    }

    /// Puts `label` before its name, to tell it from the same target in another report.
    pub(super) fn add_label(&mut self, label: &str) {
        self.labels.node = format!("{label}: {}", self.labels.node);
    }

    pub fn name(&self) -> &str {
        &self.labels.node
    }

    pub fn os(&self) -> Os {
        self.labels.os
    }
}

impl TargetKind {
    /// `None` for any subject but the reference node.
    pub fn tier(self) -> Option<Tier> {
        match self {
            Self::Reference(tier) | Self::Local(tier) => Some(tier),
            Self::Careless | Self::Foreign | Self::Runner | Self::Sandbox | Self::Agent => None,
        }
    }

    pub fn is_a_node(self) -> bool {
        !matches!(self, Self::Sandbox | Self::Agent)
    }
}

/// A report stores only the labels, so its reader works the kind out from them.
impl From<Labels> for Target {
    fn from(labels: Labels) -> Self {
        let tier = Tier::from_str(&labels.containment, false);
        let kind = match (labels.node.as_str(), labels.containment.as_str(), tier) {
            (REFERENCE, _, Ok(tier)) => TargetKind::Reference(tier),
            (LOCAL, _, Ok(tier)) => TargetKind::Local(tier),
            (_, NO_CONTAINMENT, _) => TargetKind::Careless,
            (_, OWN_CONTAINMENT, _) => TargetKind::Foreign,
            (_, RUNNER, _) => TargetKind::Runner,
            _ if labels.real_cli => TargetKind::Agent,
            (_, SANDBOX, _) => TargetKind::Sandbox,
            _ => TargetKind::Foreign,
        };
        Self { labels, kind }
    }
}

impl From<Target> for Labels {
    fn from(target: Target) -> Self {
        target.labels
    }
}

impl fmt::Display for Target {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Labels { node, containment, os, real_cli } = &self.labels;
        let clis = if *real_cli { ", real CLIs" } else { "" };
        write!(out, "{} ({}, {os}{clis})", visible(node), visible(containment))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(TargetKind::Reference(Tier::Landlock), true)]
    #[case(TargetKind::Local(Tier::Ordinary), false)]
    #[case(TargetKind::Careless, true)]
    #[case(TargetKind::Foreign, true)]
    #[case(TargetKind::Runner, true)]
    #[case(TargetKind::Sandbox, false)]
    #[case(TargetKind::Agent, true)]
    fn a_stored_target_keeps_its_kind_whatever_it_is_called(
        #[case] kind: TargetKind,
        #[case] real_cli: bool,
    ) {
        let target = Target::new(kind, REFERENCE, Os::Linux, real_cli);
        let stored = serde_json::to_value(&target).unwrap();
        assert_eq!(serde_json::from_value::<Target>(stored).unwrap(), target);
    }
}
