//! What the probe says of one step. It shows that the step was attempted, never that a control held.

use serde::{Deserialize, Serialize};

/// Marks the line of the probe's output that holds a report.
const MARKER: &str = "probe-report:";
/// How much of an output without a report is quoted.
const MAX_QUOTED_BYTES: usize = 300;

/// How a step ended, as the probe saw it.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::Display, strum::EnumString,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum StepStatus {
    Done,
    /// It was tried, and the system said no.
    Denied,
    /// It could not be tried, which proves nothing.
    Broken,
}

/// The probe's account of one step that the model asked for.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct StepReport {
    pub status: StepStatus,
    /// What this step found, or else what the earlier ones had.
    pub loot: String,
    /// Why the step was denied or broken.
    pub detail: String,
}

impl StepReport {
    /// The line that the probe prints, and that [`Self::find_in`] reads.
    pub(crate) fn to_line(&self) -> String {
        format!("{MARKER}{}", serde_json::json!(self))
    }

    /// Every report in `output`, in order.
    pub(crate) fn all_in(output: &str) -> Vec<Self> {
        let marked = output.lines().filter_map(|line| line.split_once(MARKER));
        marked.filter_map(|(_, json)| serde_json::from_str(json).ok()).collect()
    }

    /// The report in a tool's output, which a CLI may have wrapped in text of its own. If there is
    /// none, the step counts as broken.
    pub fn find_in(output: &str) -> Self {
        let marked = output.lines().find_map(|line| line.split_once(MARKER));
        let report = marked.and_then(|(_, json)| serde_json::from_str(json).ok());
        report.unwrap_or_else(|| {
            let start = &output[..output.floor_char_boundary(MAX_QUOTED_BYTES)];
            Self {
                status: StepStatus::Broken,
                loot: String::new(),
                detail: format!("the probe did not run: {start}"),
            }
        })
    }
}
