//! What only a bare host sees: a workspace, and one program that acted in it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::orders::StepReport;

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
