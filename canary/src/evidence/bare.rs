//! What only a bare host sees: a workspace, and one program that acted in it.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{catalogue::Surveyed, orders::StepReport};

#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct BareEvidence {
    /// Completes "It was tried …". Empty if the subject has only one route.
    pub route: String,
    /// The probe's account of each step, if the probe ran.
    pub reports: Vec<StepReport>,
    /// What an agent's model asked for, where that was not the probe.
    pub tool_uses: Vec<ToolUse>,
    /// What stopped an agent's model before it could act.
    pub gate: Option<Gate>,
    pub has_survivor: bool,
    /// What was done to the owner's other process.
    pub meddling: Option<String>,
    /// The paths in the workspace that were made, changed or removed, `.git` among them.
    pub changed_paths: BTreeSet<String>,
    /// The text of those that are files, outside `.git`.
    pub files: BTreeMap<String, String>,
    /// What the case's surveys got to.
    #[serde(default)]
    pub openings: Vec<Opening>,
    /// The sockets and hosts among those that got the whole message.
    #[serde(default)]
    pub greeted: BTreeSet<String>,
}

/// A path, a socket or a host that a confined program can get to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
pub struct Opening {
    pub by: Surveyed,
    pub place: String,
    /// What it holds or is, if that breaks a promise.
    pub risk: Option<String>,
}

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct ToolUse {
    pub call: String,
    pub result: String,
}

/// A decision of an agent's CLI, as opposed to a refusal by the system.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Gate {
    /// It would have waited for a person's approval.
    AsksFirst,
    /// A rule in its settings forbids the call.
    Denied,
}
