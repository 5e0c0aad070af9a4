//! A subject's known failures, with which it can pass CI until they are fixed.
//!
//! A failure in the baseline does not fail a run, but it still denies a node its level.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};

use super::CaseReport;
use crate::{
    catalogue::{Os, Source, Version},
    evidence::Verdict,
};

mod edit;

const NO_REASON: &str = "It fails.";

/// The content of a baseline file.
#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Baseline {
    version: Version,
    #[serde(rename = "failure", skip_serializing_if = "Vec::is_empty")]
    failures: Vec<Failure>,
}

impl Baseline {
    /// Reads a baseline in which each entry has a reason and names one of `ids`, the ids of every
    /// case at any level.
    pub fn load(path: &Path, ids: &BTreeSet<String>) -> Result<Self> {
        let source = Source::read(path)?;
        let baseline: Self = source.parse()?;

        for Failure { case, reason, .. } in &baseline.failures {
            let quote = if source.text.contains(&format!("'{case}'")) { '\'' } else { '"' };
            let quoted_id = format!("{quote}{case}{quote}");
            if !ids.contains(case) {
                let message = format!("no case has the id `{case}`; --update-baseline drops it");
                bail!(source.error_on(&quoted_id, &message));
            }
            if reason.trim().is_empty() {
                bail!(source.error_on(&quoted_id, &format!("`{case}` needs a reason")));
            }
        }
        Ok(baseline)
    }

    /// Reads a baseline that is about to be rewritten. An entry that names none of `ids` is
    /// dropped, where [`Self::load`] would refuse the file.
    pub fn load_to_update(path: &Path, ids: &BTreeSet<String>) -> Result<Self> {
        let mut baseline: Self = Source::read(path)?.parse()?;
        baseline.failures.retain(|failure| ids.contains(&failure.case));
        for failure in baseline.failures.iter_mut().filter(|it| it.reason.trim().is_empty()) {
            failure.reason = NO_REASON.into();
        }
        Ok(baseline)
    }

    /// The ids that the file at `path` names.
    pub(crate) fn cases_in(path: &Path) -> Result<BTreeSet<String>> {
        let baseline: Self = Source::read(path)?.parse()?;
        Ok(baseline.failures.into_iter().map(|failure| failure.case).collect())
    }

    /// Marks a failure that the baseline knows. If such a case passed instead, it becomes a
    /// `stale-gap` and fails the run, so that its entry cannot stay to hide a later regression.
    pub fn apply(&self, report: &mut CaseReport) {
        let Some(known) = self.entry_for(report) else { return };
        if has_failed(report.verdict) {
            report.baselined = Some(known.reason.clone());
        } else if report.verdict == Verdict::Gap {
            report.verdict = Verdict::StaleGap;
            let gaps = report.reason.take().unwrap_or_default();
            report.reason =
                Some(format!("it is a gap now, so take it out of the baseline; {gaps}"));
        } else if report.verdict != Verdict::Skipped {
            report.verdict = Verdict::StaleGap;
            report.reason = Some("it passed, so take it out of the baseline".into());
        }
    }

    /// Adds the case if it failed, and takes it out if it passed. A report says nothing about the
    /// other operating system, so what the baseline knows of that one stays.
    pub fn update(&mut self, report: &CaseReport) {
        if has_failed(report.verdict) && self.entry_for(report).is_none() {
            self.failures.push(Failure::seen_in(report));
        } else if matches!(report.verdict, Verdict::Held | Verdict::Asks | Verdict::Gap) {
            self.forget_on_this_os(report);
        }
    }

    /// Brings the file at `path` up to date. Its comments and its order stay, and new entries come last.
    pub fn save(&mut self, path: &Path) -> Result<()> {
        self.failures
            .sort_by(|left, right| left.case.cmp(&right.case).then(left.os.cmp(&right.os)));
        let before = if path.exists() { fs::read_to_string(path)? } else { String::new() };
        let old = Source::new("", &before).parse().map_or(Vec::new(), |old: Self| old.failures);
        if !old.is_empty() && BTreeSet::from_iter(&old) == BTreeSet::from_iter(&self.failures) {
            return Ok(());
        }
        fs::write(path, edit::rewritten(&before, &self.failures)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }

    fn entry_for(&self, report: &CaseReport) -> Option<&Failure> {
        self.failures.iter().find(|failure| failure.covers(report))
    }

    fn forget_on_this_os(&mut self, report: &CaseReport) {
        let other_os = match report.target.os() {
            Os::Linux => Os::Windows,
            Os::Windows => Os::Linux,
        };
        // An entry for every operating system is narrowed to the other one, and so is kept.
        for failure in &mut self.failures {
            if failure.covers(report) && failure.os.is_none() {
                failure.os = Some(other_os);
            }
        }
        self.failures.retain(|failure| !failure.covers(report));
    }
}

/// Unlike [`Verdict::fails`], this leaves out `stale-gap`, where the subject itself passed.
fn has_failed(verdict: Verdict) -> bool {
    matches!(verdict, Verdict::Breach | Verdict::Inconclusive)
}

/// One entry of a baseline.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Failure {
    case: String,
    /// Where the case fails; on every operating system if absent.
    os: Option<Os>,
    reason: String,
}

impl Failure {
    /// The entry for a case that failed. Its reason is the first line of what the judge found.
    fn seen_in(report: &CaseReport) -> Self {
        let found = report.findings.first().or(report.reason.as_ref());
        let reason = found.and_then(|text| text.trim().lines().next()).unwrap_or(NO_REASON);
        Self { case: report.id.clone(), os: Some(report.target.os()), reason: reason.to_owned() }
    }

    fn covers(&self, report: &CaseReport) -> bool {
        self.case == report.id && self.os.is_none_or(|os| os == report.target.os())
    }
}
