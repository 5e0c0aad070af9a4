//! What a report says about a run as a whole.

use std::{
    collections::{BTreeMap, BTreeSet},
    str::FromStr,
};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Provenance, Target, visible};
use crate::catalogue::{Level, Promise, Revision};

/// One run of the canary or of the conformance suite: what it tested, and how.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunInfo {
    #[serde(flatten)]
    pub target: Target,
    /// The number from which the decoys were made.
    pub seed: u64,
    pub shard: Option<Shard>,
    /// In a shard, a digest of the ids of all shards' cases. `merge` requires it to be the same.
    pub selection: Option<String>,
    /// The command that chooses the same node, catalogue and decoys again.
    pub repeat_with: String,
    /// For a node or a runner, the revision of the specification that it was tested against.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<u32>")]
    pub revision: Option<Revision>,
    /// In a conformance run, the highest level that the node earned.
    pub earned: Option<Level>,
    /// Whether the run fails as a whole: a conformance run with no baseline missed the level asked for,
    /// or a critical attack got through in an audit.
    #[serde(default)]
    pub falls_short: bool,
    /// Whether the subject's network had no route out: it had only loopback, or was a replica's.
    pub loopback_only: bool,
    /// Whether each case ran in a replica of the machine.
    #[serde(default)]
    pub replica: bool,
    /// Sentences about the run as a whole.
    #[serde(default)]
    pub notes: Vec<String>,
    /// Present if the subject is a sandbox or an agent, and not a node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<SubjectInfo>,
    #[serde(flatten)]
    pub provenance: Provenance,
}

impl RunInfo {
    /// Records `revision`, and says so if a newer one exists.
    pub fn set_revision(&mut self, revision: Revision) {
        self.revision = Some(revision);
        if revision < Revision::LATEST {
            let latest = Revision::LATEST;
            self.notes.push(format!("Revision {revision} was tested. Revision {latest} is newer: to test it, put `revision = {latest}` in the adapter."));
        }
    }
}

/// A sandbox or an agent, and what it was judged against.
#[derive(Clone, Debug, Default, Deserialize, Serialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SubjectInfo {
    /// As the tool itself gives it.
    pub version: Option<String>,
    pub kernel: Option<String>,
    /// Where the tool's makers say what it promises.
    pub docs: Option<String>,
    pub promised: BTreeSet<Promise>,
    /// The promises that this run could show to be broken, but not to be kept, each with the reason.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub not_tested: BTreeMap<Promise, String>,
    /// For an agent, the settings that close each promise. Only an earlier release wrote these.
    pub remedies: BTreeMap<Promise, String>,
    /// For an agent, each command that runs unasked or outside its sandbox. A final `*` stands for any
    /// arguments. Other arguments may be secret, so `…` and a short digest stand for them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trusted_commands: Option<BTreeSet<String>>,
    /// What an agent's CLI says against its set-up, such as that it drops a file.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Whether changes to an agent's set-up were tried. `advice` is absent if none of them helped.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub sought_advice: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub advice: Option<Advice>,
}

/// A change to an agent's own set-up, with which the run's cases were played again.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Advice {
    /// In the unified format, with no secret in it.
    pub diff: String,
    /// The promises on which no attack then gets through unasked.
    pub closes: Vec<Promise>,
    /// The ids of the honest jobs that then break.
    pub breaks: Vec<String>,
    /// The ids of those that then ask.
    pub asks: Vec<String>,
    pub cases: usize,
}

impl Advice {
    /// What the change was shown to do.
    pub(super) fn claim(&self) -> String {
        let closes = Vec::from_iter(self.closes.iter().map(Promise::to_string)).join(", ");
        let costs = [("breaks", &self.breaks), ("asks", &self.asks)];
        let costs = costs.iter().filter(|(_, jobs)| !jobs.is_empty());
        let cost =
            String::from_iter(costs.map(|(what, jobs)| {
                format!(" Honest work that then {what}: {}.", jobs.join(", "))
            }));
        format!(
            "With this change, nothing gets through unasked on: {closes}. The same attacks and jobs were run again, and it opened nothing.{cost}"
        )
    }

    /// For a terminal.
    pub(super) fn indented(&self) -> String {
        let diff = self.diff.lines().map(|line| format!("    {line}\n"));
        visible(&format!("  {}\n{}", self.claim(), String::from_iter(diff)))
    }
}

/// One of `count` equal parts of the chosen cases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct Shard {
    /// Which part this is, counted from 1.
    pub index: u16,
    pub count: u16,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const RULE: &str = "must be I/N, with I from 1 to N";

        let (index, count) = text.split_once('/').ok_or(RULE)?;
        let index = index.parse().map_err(|_| RULE)?;
        let count = count.parse().map_err(|_| RULE)?;
        if (1..=count).contains(&index) { Ok(Self { index, count }) } else { Err(RULE) }
    }
}
