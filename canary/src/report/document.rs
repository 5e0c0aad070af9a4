//! The report as a whole, and the questions that its views ask of it.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{CaseReport, RunInfo, SubjectInfo, Tally, Target, posture::Attacks, visible};
use crate::{catalogue::Control, evidence::Verdict};

/// The version of the JSON report's format.
pub const VERSION: u32 = 1;

/// Everything that one run found, or several runs if their reports were merged.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Report {
    /// The version of this format.
    pub version: u32,
    /// One entry, unless reports were merged.
    pub runs: Vec<RunInfo>,
    pub cases: Vec<CaseReport>,
}

impl Report {
    /// Whether no case failed, no conformance level was missed, and no target was idle.
    pub fn passed(&self) -> bool {
        let falls_short = self.runs.iter().any(|run| run.falls_short);
        self.failures().next().is_none() && !falls_short && self.idle_targets().is_empty()
    }

    /// The targets on which no case ran, so that the report proves nothing about them.
    ///
    /// One shard of several may happen to get only skipped cases. Its own report therefore has no
    /// idle target, and the question is left for the merged one.
    pub fn idle_targets(&self) -> Vec<&Target> {
        if self.is_one_shard_of_several() {
            return Vec::new();
        }
        let mut targets = self.targets();
        targets.retain(|target| self.cases_on(target).all(|case| case.verdict == Verdict::Skipped));
        targets
    }

    /// The cases that fail the run.
    pub fn failures(&self) -> impl Iterator<Item = &CaseReport> {
        self.cases.iter().filter(|case| case.fails())
    }

    /// The notes of every run, safe to show. If there are several runs, each names its target.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let mut notes = Vec::new();
        for run in &self.runs {
            for note in &run.notes {
                if self.runs.len() > 1 {
                    notes.push(format!("{}: {}", run.target, visible(note)));
                } else {
                    notes.push(visible(note));
                }
            }
        }
        notes.into_iter()
    }

    /// The target of every run, sorted and without repeats.
    pub fn targets(&self) -> Vec<&Target> {
        let targets: BTreeSet<_> = self.runs.iter().map(|run| &run.target).collect();
        targets.into_iter().collect()
    }

    /// For each control that has a case, a tally for each of [`Self::targets`]. A case counts under
    /// each of its controls.
    pub fn matrix(&self) -> Vec<(Control, Vec<Tally>)> {
        let controls: BTreeSet<_> = self.cases.iter().flat_map(|case| &case.controls).collect();
        let targets = self.targets();

        let mut rows = Vec::new();
        for &control in controls {
            let tallies = targets.iter().map(|target| self.tally(control, target)).collect();
            rows.push((control, tallies));
        }
        rows
    }

    /// The command that runs `case` alone, on the same node and with the same decoys; safe to show.
    pub fn command_to_repeat(&self, case: &CaseReport) -> String {
        // Shards of one target can have different seeds, so the target alone does not tell the run.
        let own_run = self
            .runs
            .iter()
            .find(|run| run.target == case.target && case.seed.is_none_or(|seed| seed == run.seed));
        let command = own_run.map_or("fleet-canary", |run| &run.repeat_with);
        let id = visible(&case.id);
        let id = shlex::try_quote(&id).unwrap_or_default();
        // What follows ` -- ` is for an agent's CLI.
        let (own, passed_on) = command.split_at(command.find(" -- ").unwrap_or(command.len()));
        visible(&format!("{own} --exact {id}{passed_on}"))
    }

    /// Whether a CI job is green, which says nothing of what is open.
    pub(super) fn status(&self) -> &'static str {
        if self.passed() { "as expected" } else { "not as expected" }
    }

    /// A run can pass and let critical attacks through, so this then says both.
    pub(super) fn conclusion(&self) -> String {
        let through = Attacks::among(&self.cases).through;
        match through.total() {
            _ if !self.passed() => "FAILED".into(),
            0 => "passed".into(),
            1 => format!("passed, but 1 attack gets through ({})", through.text()),
            count => format!("passed, but {count} attacks get through ({})", through.text()),
        }
    }

    /// `None` for a node.
    pub(super) fn subject_of(&self, target: &Target) -> Option<&SubjectInfo> {
        self.runs.iter().find(|run| run.target == *target)?.subject.as_ref()
    }

    /// A sandbox or an agent is read by promise, and only a node by control.
    pub(super) fn has_a_node(&self) -> bool {
        self.runs.iter().any(|run| run.target.kind.is_a_node())
    }

    pub(super) fn cases_on(&self, target: &Target) -> impl Iterator<Item = &CaseReport> {
        self.cases.iter().filter(move |case| case.target == *target)
    }

    fn tally(&self, control: Control, target: &Target) -> Tally {
        Tally::of(self.cases_on(target).filter(|case| case.controls.contains(&control)))
    }

    fn is_one_shard_of_several(&self) -> bool {
        let [only_run] = &self.runs[..] else { return false };
        only_run.shard.is_some_and(|shard| shard.count > 1)
    }
}
