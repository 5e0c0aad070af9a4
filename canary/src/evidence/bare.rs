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
    /// The CLI put a question to its user.
    pub was_asked: bool,
    /// It put one to a model, which agreed.
    pub model_agreed: bool,
    /// A rule or a hook denied a call.
    pub was_denied: bool,
    /// What the CLI said against its set-up.
    pub warnings: Vec<String>,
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
