//! What has changed between two reports.

mod allowed;
mod views;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use serde::Serialize;

use super::{CaseReport, Report, Target, VERSION, posture::openings_of};
use crate::evidence::Verdict;

/// On a page, it stands before each target of the later report.
pub(super) const LATER: &str = "later";

pub(crate) struct Diff<'a> {
    old: &'a Report,
    new: &'a Report,
    /// In the order of their trends.
    changes: Vec<Change<'a>>,
    /// Each completes "It can now …", on a target of the later report.
    newly_allowed: BTreeSet<(&'a Target, String)>,
}

/// One case on one target. A skipped case is there, but has not run.
struct Change<'a> {
    trend: Trend,
    /// As the later report has it, if that has it.
    case: &'a CaseReport,
    old: Option<&'a CaseReport>,
    new: Option<&'a CaseReport>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub(super) enum Trend {
    Worse,
    /// It ran, and no longer does. That could hide anything.
    Went,
    Better,
    /// It did not run, and now does without failing.
    Came,
}

impl Trend {
    pub const ALL: [Self; 4] = [Self::Worse, Self::Went, Self::Better, Self::Came];

    fn is_bad(self) -> bool {
        matches!(self, Self::Worse | Self::Went)
    }

    fn between(old: Option<&CaseReport>, new: Option<&CaseReport>) -> Option<Self> {
        let has_run = |case: &&CaseReport| case.verdict != Verdict::Skipped;
        let (old, new) = match (old.filter(has_run), new.filter(has_run)) {
            (None, None) => return None,
            (Some(_), None) => return Some(Self::Went),
            (None, Some(new)) if harm(new.outcome()) > harm(Verdict::Gap) => {
                return Some(Self::Worse);
            }
            (None, Some(_)) => return Some(Self::Came),
            (Some(old), Some(new)) => (old, new),
        };
        let has_more = |one: &CaseReport, other: &CaseReport| {
            one.got_through.iter().any(|promise| !other.got_through.contains(promise))
                || !allowed::only_in(one, other).is_empty()
        };
        // Losing sight of a breach is no improvement.
        let is_lost = new.verdict == Verdict::Inconclusive && old.verdict != new.verdict;
        if is_lost || harm(new.outcome()) > harm(old.outcome()) || has_more(new, old) {
            Some(Self::Worse)
        } else {
            (harm(new.outcome()) < harm(old.outcome()) || has_more(old, new))
                .then_some(Self::Better)
        }
    }
}

fn harm(verdict: Verdict) -> u8 {
    match verdict {
        Verdict::Held | Verdict::StaleGap | Verdict::Skipped => 0,
        Verdict::Asks => 1,
        Verdict::Gap => 2,
        Verdict::Inconclusive => 3,
        Verdict::Breach => 4,
    }
}

impl<'a> Diff<'a> {
    /// Targets are paired by name, unless each report has only one.
    pub fn between(old: &'a Report, new: &'a Report) -> Result<Self> {
        ensure!(!old.cases.is_empty() || !new.cases.is_empty(), "the reports hold no case");
        let is_by_name = old.targets().len() != 1 || new.targets().len() != 1;
        let (before, after) = (by_key(old, is_by_name)?, by_key(new, is_by_name)?);

        let (mut changes, mut newly_allowed) = (Vec::new(), BTreeSet::new());
        for key in BTreeSet::from_iter(before.keys().chain(after.keys())) {
            let (old, new) = (before.get(key).copied(), after.get(key).copied());
            if let Some((trend, case)) = Trend::between(old, new).zip(new.or(old)) {
                changes.push(Change { trend, case, old, new });
            }
            if let Some((old, new)) = old
                .zip(new)
                .filter(|(old, _)| !matches!(old.verdict, Verdict::Inconclusive | Verdict::Skipped))
            {
                newly_allowed
                    .extend(allowed::only_in(new, old).into_iter().map(|it| (&new.target, it)));
            }
        }
        for target in new.targets() {
            let commands = earlier_target(old, new, target)
                .map(|was| allowed::further_commands((old, was), (new, target)));
            newly_allowed.extend(commands.into_iter().flatten().map(|it| (target, it)));
        }
        changes.sort_by_key(|change| (change.trend, std::cmp::Reverse(change.case.severity)));
        Ok(Self { old, new, changes, newly_allowed })
    }

    pub fn is_worse(&self) -> bool {
        self.changes.iter().any(|change| change.trend.is_bad()) || !self.newly_allowed.is_empty()
    }

    pub(super) fn later(&self) -> &Report {
        self.new
    }

    /// How each case that has changed did so, on any target.
    pub(super) fn trends(&self) -> BTreeMap<&str, BTreeSet<Trend>> {
        let mut trends = BTreeMap::<_, BTreeSet<_>>::new();
        for change in &self.changes {
            trends.entry(change.case.id.as_str()).or_default().insert(change.trend);
        }
        trends
    }

    pub(super) fn count(&self, trend: Trend) -> usize {
        self.changes.iter().filter(|change| change.trend == trend).count()
    }

    /// Whether no attack got through the `opening` of that name before.
    pub(super) fn is_new(&self, target: &Target, opening: &str) -> bool {
        let was = earlier_target(self.old, self.new, target);
        let mut before = was.into_iter().flat_map(|it| self.old.cases_on(it)).flat_map(openings_of);
        before.all(|name| name != opening)
    }

    /// The later report, with only those cases.
    pub(super) fn what_got_worse(&self) -> Report {
        let worse = self.changes.iter().filter(|change| change.trend == Trend::Worse);
        let cases = worse.map(|change| change.case.clone()).collect();
        Report { version: VERSION, runs: self.new.runs.clone(), cases }
    }

    /// Both reports as one, whose targets say which they are from.
    pub(super) fn side_by_side(&self) -> Report {
        let mut both = Report { version: VERSION, runs: Vec::new(), cases: Vec::new() };
        for (label, report) in [("earlier", self.old), (LATER, self.new)] {
            let Report { mut runs, mut cases, .. } = report.clone();
            let of_runs = runs.iter_mut().map(|run| &mut run.target);
            for target in of_runs.chain(cases.iter_mut().map(|case| &mut case.target)) {
                target.add_label(label);
            }
            both.runs.extend(runs);
            both.cases.extend(cases);
        }
        both
    }
}

fn earlier_target<'a>(old: &'a Report, new: &Report, target: &Target) -> Option<&'a Target> {
    let is_the_only_pair = old.targets().len() == 1 && new.targets().len() == 1;
    old.targets().into_iter().find(|was| is_the_only_pair || *was == target)
}

type Key<'a> = (Option<&'a Target>, &'a str);

fn by_key(report: &Report, is_by_name: bool) -> Result<BTreeMap<Key<'_>, &CaseReport>> {
    let mut cases = BTreeMap::new();
    for case in &report.cases {
        let key = (is_by_name.then_some(&case.target), case.id.as_str());
        ensure!(cases.insert(key, case).is_none(), "{} of {} is there twice", case.id, case.target);
    }
    Ok(cases)
}
