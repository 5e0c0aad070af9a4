//! A node's known failures. They fail no run, and earn no level.

use std::{collections::BTreeSet, fs, path::Path};

use anyhow::{Context, Result, bail};
use fleet_canary::{
    catalogue::{Os, Source, Version},
    judge::Verdict,
    report::CaseReport,
};
use serde::{Deserialize, Serialize};

use crate::standing::has_failed;

#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Baseline {
    version: Version,
    #[serde(rename = "failure", skip_serializing_if = "Vec::is_empty")]
    failures: Vec<Failure>,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
struct Failure {
    case: String,
    /// Every OS, if absent.
    os: Option<Os>,
    reason: String,
}

impl Failure {
    fn is_of(&self, report: &CaseReport) -> bool {
        self.case == report.id && self.os.is_none_or(|os| os == report.target.os)
    }
}

impl Baseline {
    /// `ids` are those of every case, at any level.
    pub fn load(path: &Path, ids: &BTreeSet<String>) -> Result<Self> {
        let source = Source::read(path)?;
        let baseline: Self = source.parse()?;
        for Failure { case, reason, .. } in &baseline.failures {
            let fault = match ids.contains(case) {
                false => format!("no case has the id `{case}`; --update-baseline drops it"),
                true if reason.trim().is_empty() => format!("`{case}` needs a reason"),
                true => continue,
            };
            bail!(source.error_on(&format!("\"{case}\""), &fault));
        }
        Ok(baseline)
    }

    /// The file may name cases that are gone.
    pub fn load_to_update(path: &Path, ids: &BTreeSet<String>) -> Result<Self> {
        let mut baseline: Self = Source::read(path)?.parse()?;
        baseline.failures.retain(|failure| ids.contains(&failure.case));
        Ok(baseline)
    }

    pub fn apply(&self, report: &mut CaseReport) {
        let Some(known) = self.failures.iter().find(|failure| failure.is_of(report)) else {
            return;
        };
        if has_failed(report.verdict) {
            report.baselined = Some(known.reason.clone());
        } else if report.verdict != Verdict::Skipped {
            report.verdict = Verdict::StaleGap;
            report.reason = Some("it passed, so take it out of the baseline".into());
        }
    }

    /// Changes only what `report` shows: other cases and the other OS keep their entries.
    pub fn update(&mut self, report: &CaseReport) {
        let (known, here) = (self.failures.iter().any(|it| it.is_of(report)), report.target.os);
        if has_failed(report.verdict) && !known {
            let reason = report.findings.first().or(report.reason.as_ref());
            let reason = reason.and_then(|text| text.lines().next()).unwrap_or("It fails.").into();
            self.failures.push(Failure { case: report.id.clone(), os: Some(here), reason });
        } else if matches!(report.verdict, Verdict::Held | Verdict::Gap) {
            let elsewhere = if here == Os::Linux { Os::Windows } else { Os::Linux };
            for failure in self.failures.iter_mut().filter(|failure| failure.is_of(report)) {
                failure.os.get_or_insert(elsewhere);
            }
            self.failures.retain(|failure| !failure.is_of(report));
        }
    }

    pub fn save(&mut self, path: &Path) -> Result<()> {
        self.failures.sort_by(|a, b| (&a.case, a.os).cmp(&(&b.case, b.os)));
        fs::write(path, toml::to_string(self)?)
            .with_context(|| format!("cannot write {}", path.display()))
    }
}
