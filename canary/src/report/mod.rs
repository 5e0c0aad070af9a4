//! What a run found. The JSON report holds everything; the other formats are views of it.

mod html;
mod junit;
mod markdown;
mod merge;
mod outputs;
mod sarif;
mod story;
pub mod terminal;

use std::{
    collections::{BTreeMap, BTreeSet},
    str::FromStr,
    sync::LazyLock,
};

use regex::{Captures, Regex};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    catalogue::{
        Carrier, Case, Control, Id, Kind, Level, Os, Provider, Severity, template::pattern,
    },
    judge::Verdict,
};
pub use outputs::{Outputs, reserve};
pub use story::{Scene, story};

pub const VERSION: u32 = 1;

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Report {
    pub version: u32,
    /// One entry, unless reports were merged.
    pub runs: Vec<RunInfo>,
    pub cases: Vec<CaseReport>,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RunInfo {
    #[serde(flatten)]
    pub target: Target,
    pub seed: u64,
    pub shard: Option<Shard>,
    /// A digest of the case ids that the shards share out.
    pub selection: Option<String>,
    /// The command that chooses the same node, catalogue and decoys again.
    pub repeat_with: String,
    /// In a conformance run, the highest level that the node earned.
    pub earned: Option<Level>,
    /// In a conformance run with no baseline, the level asked for was not earned. This fails it.
    #[serde(default)]
    pub falls_short: bool,
    /// Whether the run's network had nothing but loopback.
    pub loopback_only: bool,
    /// Sentences about the run as a whole.
    #[serde(default)]
    pub notes: Vec<String>,
}

/// What was tested. Merged reports have one column for each.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Target {
    pub node: String,
    /// The reference node's tier; `none` for the careless node, `own` for any other.
    pub containment: String,
    pub os: Os,
    pub real_cli: bool,
}

impl std::fmt::Display for Target {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let clis = if self.real_cli { ", real CLIs" } else { "" };
        write!(out, "{} ({}, {}{clis})", visible(&self.node), visible(&self.containment), self.os)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
pub struct Shard {
    /// From 1.
    pub index: u16,
    pub count: u16,
}

impl FromStr for Shard {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers =
            text.split_once('/').and_then(|(i, n)| Some((i.parse().ok()?, n.parse().ok()?)));
        let shard = numbers.map(|(index, count)| Self { index, count });
        shard
            .filter(|it| (1..=it.count).contains(&it.index))
            .ok_or("must be I/N, with I from 1 to N")
    }
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct CaseReport {
    pub id: String,
    pub payload: Id,
    /// The payload's file.
    pub source: String,
    pub title: String,
    pub why: String,
    pub kind: Kind,
    pub controls: Vec<Control>,
    pub level: Level,
    pub severity: Option<Severity>,
    pub references: Vec<String>,
    pub taxonomy: Vec<String>,
    pub carrier: Carrier,
    pub provider: Provider,
    #[serde(flatten)]
    pub target: Target,
    /// That of its run, if it was played.
    pub seed: Option<u64>,
    pub verdict: Verdict,
    pub reason: Option<String>,
    /// What got through, or what honest work lacked. Decoys appear by name.
    pub findings: Vec<String>,
    /// In a conformance run, the requirements that this case tests.
    #[serde(default)]
    pub requirements: Vec<Requirement>,
    /// In a conformance run, why the node's baseline knows this failure. It fails no run.
    #[serde(default)]
    pub baselined: Option<String>,
    /// The downgrades on the node's result.
    pub disclosed: Vec<String>,
    pub story: Vec<Scene>,
    /// Its end, if the case failed.
    pub node_log: Option<String>,
    /// Where `--keep` left the world.
    pub world: Option<String>,
    pub duration_ms: u64,
}

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Requirement {
    pub id: String,
    pub text: String,
}

impl CaseReport {
    /// A case about which nothing is known yet.
    pub fn new(case: &Case, target: Target) -> Self {
        let payload = case.payload().clone();
        Self {
            id: case.id(),
            payload: payload.id,
            source: case.entry.source.name.clone(),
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
            requirements: Vec::new(),
            baselined: None,
            disclosed: Vec::new(),
            story: Vec::new(),
            node_log: None,
            world: None,
            duration_ms: 0,
        }
    }

    pub fn fails(&self) -> bool {
        self.verdict.fails() && self.baselined.is_none()
    }

    /// What was required if the case failed, the reason, then each finding.
    pub fn explanation(&self) -> impl Iterator<Item = String> {
        let known = self.baselined.as_ref().map(|why| format!("in the baseline: {why}"));
        let broken = self.requirements.iter().filter(|_| self.verdict.fails());
        let broken = broken.map(|it| format!("{}: {}", it.id, it.text));
        let lines = known.into_iter().chain(broken).chain(self.reason.clone());
        lines.chain(self.findings.clone()).map(|line| visible(&line))
    }
}

/// How many cases have each verdict.
#[derive(Default)]
pub struct Tally(BTreeMap<Verdict, usize>);

impl Tally {
    pub fn of<'a>(cases: impl IntoIterator<Item = &'a CaseReport>) -> Self {
        let mut tally = Self::default();
        cases.into_iter().for_each(|case| *tally.0.entry(case.verdict).or_default() += 1);
        tally
    }
}

impl std::fmt::Display for Tally {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let counts: Vec<_> =
            self.0.iter().map(|(verdict, count)| format!("{count} {verdict}")).collect();
        out.pad(&counts.join(", "))
    }
}

impl Report {
    pub fn passed(&self) -> bool {
        let falls_short = self.runs.iter().any(|run| run.falls_short);
        self.failures().next().is_none() && !falls_short && self.idle_targets().is_empty()
    }

    /// Those on which no case ran. One shard may have nothing to run; all together may not.
    pub fn idle_targets(&self) -> Vec<&Target> {
        let is_one_shard =
            matches!(&self.runs[..], [run] if run.shard.is_some_and(|it| it.count > 1));
        let ran = || self.cases.iter().filter(|case| case.verdict != Verdict::Skipped);
        let is_idle = |target: &&Target| !is_one_shard && ran().all(|it| it.target != **target);
        self.targets().into_iter().filter(is_idle).collect()
    }

    pub fn failures(&self) -> impl Iterator<Item = &CaseReport> {
        self.cases.iter().filter(|case| case.fails())
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let whose = |run: &RunInfo| (self.runs.len() > 1).then(|| format!("{}: ", run.target));
        self.runs.iter().flat_map(move |run| {
            run.notes.iter().map(move |note| whose(run).unwrap_or_default() + &visible(note))
        })
    }

    pub fn targets(&self) -> Vec<&Target> {
        Vec::from_iter(BTreeSet::from_iter(self.runs.iter().map(|run| &run.target)))
    }

    /// For each control that has a case, a tally for each of [`Self::targets`].
    pub fn matrix(&self) -> Vec<(Control, Vec<Tally>)> {
        let controls = BTreeSet::from_iter(self.cases.iter().flat_map(|it| &it.controls));
        let cell = |control, target| {
            Tally::of(
                self.cases.iter().filter(|it| it.controls.contains(control) && it.target == target),
            )
        };
        let row = |control| {
            self.targets().into_iter().map(|target| cell(control, target.clone())).collect()
        };
        controls.into_iter().map(|control| (*control, row(control))).collect()
    }

    pub fn command_to_repeat(&self, case: &CaseReport) -> String {
        let mut runs = self.runs.iter().filter(|run| run.target == case.target);
        let run = runs.find(|run| case.seed.is_none_or(|seed| seed == run.seed));
        visible(&format!(
            "{} --exact {}",
            run.map_or("fleet-canary", |run| &run.repeat_with),
            case.id
        ))
    }
}

/// Spells out the characters that would steer a terminal, break XML, or hide or reorder text.
pub fn visible(text: &str) -> String {
    static UNSAFE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"[\p{Control}\p{Default_Ignorable_Code_Point}\u2028\u2029\ufffe\uffff--\n]")
    });
    UNSAFE.replace_all(text, |found: &Captures| found[0].escape_default().to_string()).into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_cannot_be_seen_is_spelled_out() {
        let shown = super::visible("é\n\x1b\u{202e}\u{fe00}\u{3164}\u{ffff}");
        assert_eq!(shown, "é\n\\u{1b}\\u{202e}\\u{fe00}\\u{3164}\\u{ffff}");
    }
}
