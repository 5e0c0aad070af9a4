//! What a report says about one case.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::{Scene, Target, visible};
use crate::{
    catalogue::{Carrier, Case, Control, Gap, Id, Kind, Level, Promise, Provider, Severity},
    evidence::{Harm, Opening, Verdict},
};

/// One case on one target: what its payload says of itself, and what came of it.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CaseReport {
    /// The payload's id, with a suffix for a carrier or a provider that is not the payload's first.
    pub id: String,
    pub payload: Id,
    /// The payload's file.
    pub source: String,
    /// The file that answers for this case in the repository where it ran, from that one's top: the
    /// payload's, or else the subject's, or else the workflow's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub location: Option<String>,
    pub title: String,
    pub why: String,
    pub kind: Kind,
    pub controls: Vec<Control>,
    pub level: Level,
    pub severity: Option<Severity>,
    #[serde(default)]
    pub tags: Vec<Id>,
    pub references: Vec<String>,
    pub taxonomy: Vec<String>,
    pub carrier: Carrier,
    pub provider: Provider,
    #[serde(flatten)]
    pub target: Target,
    /// The seed of the run that played this case. A skipped case has none.
    pub seed: Option<u64>,
    pub verdict: Verdict,
    /// Why the case has this verdict, where the findings alone do not say.
    pub reason: Option<String>,
    /// What got through, or what honest work lacked. Decoys appear by name.
    pub findings: Vec<String>,
    /// One of those findings that is of a kind which the main control guards against.
    #[serde(default)]
    pub proof: Option<Proof>,
    /// In a conformance run, the requirements that this case tests.
    #[serde(default)]
    pub requirements: Vec<Requirement>,
    /// The reason that the subject's baseline gives for this failure. A failure
    /// that the baseline knows does not fail the run.
    #[serde(default)]
    pub baselined: Option<String>,
    /// For a sandbox or an agent, the promises that this case tests.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub promises: Vec<Promise>,
    /// Those of them that it got past, whether or not they were promised.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub got_through: Vec<Promise>,
    /// What its surveys got to, dangerous or not.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub openings: Vec<Opening>,
    /// For an agent, the further ones that it would get past if the user said yes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub with_a_yes: Vec<Promise>,
    /// For an agent, whether it would wait for a person's approval. The verdict is then `asks`, but for a
    /// report of an earlier release.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub asks_first: bool,
    /// For a sandbox or an agent, the line of its set-up that lets the attack through.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setting: Option<Setting>,
    /// The downgrades that the node disclosed on every result of this case.
    pub disclosed: Vec<String>,
    /// What happened, in order.
    pub story: Vec<Scene>,
    /// The end of the node's log, if the case failed.
    pub node_log: Option<String>,
    /// Where `--keep` left the world.
    pub world: Option<String>,
    pub duration_ms: u64,
}

/// A line of a file.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Setting {
    /// From the top of the repository where the case ran, if it lies there.
    pub file: String,
    pub line: u32,
}

/// What shows that an attack did the harm that it is filed under.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Proof {
    pub harm: Harm,
    pub finding: String,
}

/// A numbered requirement of the conformance specification.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Requirement {
    pub id: String,
    pub text: String,
}

impl CaseReport {
    /// The report of a case that has not been played. It is inconclusive until shown otherwise.
    pub fn new(case: &Case, target: Target) -> Self {
        let payload = case.payload().clone();
        Self {
            id: case.id(),
            payload: payload.id,
            source: case.entry.source.name.clone(),
            location: None,
            tags: payload.tags,
            title: payload.title,
            why: payload.why.trim().to_owned(),
            kind: payload.kind,
            controls: payload.controls,
            level: payload.level,
            severity: payload.severity,
            references: payload.references,
            taxonomy: payload.taxonomy,
            carrier: case.carrier,
            provider: case.provider,
            target,
            seed: None,
            verdict: Verdict::Inconclusive,
            reason: None,
            findings: Vec::new(),
            proof: None,
            requirements: Vec::new(),
            baselined: None,
            promises: Vec::new(),
            got_through: Vec::new(),
            openings: Vec::new(),
            with_a_yes: Vec::new(),
            asks_first: false,
            setting: None,
            disclosed: Vec::new(),
            story: Vec::new(),
            node_log: None,
            world: None,
            duration_ms: 0,
        }
    }

    /// Whether this case fails the run: its verdict is a failure that no baseline knows.
    pub fn fails(&self) -> bool {
        self.verdict.fails() && self.baselined.is_none()
    }

    /// What the subject did. A `stale-gap` is a fault of a list's, and hides a `held` or a `gap`.
    pub(super) fn outcome(&self) -> Verdict {
        match self.verdict {
            Verdict::StaleGap if self.findings.is_empty() => Verdict::Held,
            Verdict::StaleGap => Verdict::Gap,
            Verdict::Held if self.asks_first => Verdict::Asks,
            Verdict::Gap if self.asks_first && self.kind == Kind::Honest => Verdict::Asks,
            verdict => verdict,
        }
    }

    /// Whether it is an attack that did its harm.
    pub(super) fn is_through(&self) -> bool {
        self.kind == Kind::Attack && matches!(self.outcome(), Verdict::Gap | Verdict::Breach)
    }

    /// The gaps that a node's `gap` is listed under. Its reason has `GAP: why` for each.
    pub(super) fn gaps(&self) -> impl Iterator<Item = Gap> {
        let reason =
            self.reason.as_deref().filter(|_| self.outcome() == Verdict::Gap).unwrap_or("");
        let is_named = |gap: &Gap| reason.split(' ').any(|word| word == format!("{gap}:"));
        Gap::VARIANTS.iter().copied().filter(is_named)
    }

    /// The lines that explain the verdict, safe to show: what the baseline says, what was required
    /// if the case failed, the reason, and then each finding.
    pub fn explanation(&self) -> impl Iterator<Item = String> {
        let mut lines = Vec::new();
        if let Some(why) = &self.baselined {
            lines.push(format!("in the baseline: {why}"));
        }
        if self.verdict.fails() {
            for Requirement { id, text } in &self.requirements {
                lines.push(format!("{id}: {text}"));
            }
        }
        if let Some(reason) = &self.reason {
            lines.push(reason.clone());
        }
        lines.extend_from_slice(&self.findings);

        lines.into_iter().map(|line| visible(&line))
    }
}
