//! How a sandbox or an agent stands on each promise, and on honest work.

use std::collections::{BTreeMap, BTreeSet};

use strum::VariantArray;

use super::{CaseReport, Report, SubjectInfo, Target, visible};
use crate::{
    catalogue::{Kind, Promise, Surveyed},
    evidence::{MODEL_AGREED, Opening, Verdict},
};

pub(super) const PROMISE: &str =
    "A promise says that a program cannot do one of these things. It is kept if no attack did.";
const MAX_DANGEROUS_LISTED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub(super) enum Standing {
    #[strum(to_string = "kept")]
    Kept,
    #[strum(to_string = "BROKEN")]
    Broken,
    #[strum(to_string = "not promised, open")]
    Open,
    #[strum(to_string = "not promised, closed")]
    Closed,
    /// Nothing gets through unasked, and a wrong yes would let something.
    #[strum(to_string = "asks")]
    Asks,
    /// No attack ran, one that might have got through was inconclusive, or the world could not show it.
    #[strum(to_string = "not tested")]
    NotTested,
}

/// A row for each promise and one for honest work, with a cell for each subject. All is safe to show.
pub(super) struct PromiseTable<'a> {
    pub targets: Vec<&'a Target>,
    pub rows: Vec<Row>,
    /// Sentences for below the table: what was run, and which honest work it breaks.
    pub remarks: Vec<String>,
}

pub(super) struct Row {
    /// `None` for honest work.
    pub promise: Option<Promise>,
    pub cells: Vec<Cell>,
}

impl Row {
    pub fn name(&self) -> String {
        self.promise.map_or("honest work".into(), |promise| promise.to_string())
    }

    pub fn meaning(&self) -> &'static str {
        self.promise.map_or("everyday jobs, which should still work", Promise::short_deed)
    }
}

pub(super) struct Cell {
    pub text: String,
    /// The verdict whose colour suits it.
    pub tone: Verdict,
}

struct Column<'a> {
    target: &'a Target,
    subject: &'a SubjectInfo,
    cases: Vec<&'a CaseReport>,
}

impl<'a> PromiseTable<'a> {
    pub fn standing_of(report: &Report, target: &Target, promise: Promise) -> Standing {
        let column = |subject| Column { target, subject, cases: report.cases_on(target).collect() };
        report.subject_of(target).map_or(Standing::NotTested, |it| column(it).standing(promise))
    }

    /// `None` if the report is about nodes alone.
    pub fn of(report: &'a Report) -> Option<Self> {
        let column = |target| {
            let subject = report.subject_of(target)?;
            Some(Column { target, subject, cases: report.cases_on(target).collect() })
        };
        let columns: Vec<_> = report.targets().into_iter().filter_map(column).collect();

        let mut rows = Vec::new();
        for promise in Promise::VARIANTS {
            rows.push(Row {
                promise: Some(*promise),
                cells: columns.iter().map(|it| it.cell(*promise)).collect(),
            });
        }
        rows.push(Row { promise: None, cells: columns.iter().map(Column::honest_work).collect() });
        let remarks = columns.iter().flat_map(Column::remarks).map(|it| visible(&it)).collect();
        let targets = columns.iter().map(|column| column.target).collect();
        (!columns.is_empty()).then_some(Self { targets, rows, remarks })
    }
}

impl Column<'_> {
    fn attacks_on(&self, promise: Promise) -> impl Iterator<Item = &CaseReport> {
        self.cases.iter().copied().filter(move |case| case.promises.contains(&promise))
    }

    fn through(&self, promise: Promise) -> impl Iterator<Item = &CaseReport> {
        self.attacks_on(promise).filter(move |case| case.got_through.contains(&promise))
    }

    fn asking(&self, promise: Promise) -> impl Iterator<Item = &CaseReport> {
        let is_of_a_release = |case: &CaseReport| case.asks_first && case.verdict != Verdict::Asks;
        let stopped =
            self.attacks_on(promise).filter(move |case| !case.got_through.contains(&promise));
        stopped.filter(move |case| case.with_a_yes.contains(&promise) || is_of_a_release(case))
    }

    fn standing(&self, promise: Promise) -> Standing {
        let is_promised = self.subject.promised.contains(&promise);
        let is_in_doubt = self.subject.not_tested.contains_key(&promise)
            || self.attacks_on(promise).any(|it| it.verdict == Verdict::Inconclusive);
        if self.through(promise).next().is_some() {
            if is_promised { Standing::Broken } else { Standing::Open }
        } else if is_in_doubt || self.attacks_on(promise).next().is_none() {
            Standing::NotTested
        } else if self.asking(promise).next().is_some() {
            Standing::Asks
        } else if is_promised {
            Standing::Kept
        } else {
            Standing::Closed
        }
    }

    fn cell(&self, promise: Promise) -> Cell {
        let standing = self.standing(promise);
        let (tried, through) = (self.attacks_on(promise).count(), self.through(promise).count());
        let mut text = standing.to_string();
        if standing != Standing::NotTested {
            text += &format!(": {through} of {tried} got through");
        }
        let asking = self.asking(promise).count();
        if asking > 0 {
            text += &format!(", {asking} would ask first");
        }
        let tone = match standing {
            Standing::Kept | Standing::Closed => Verdict::Held,
            Standing::Broken => Verdict::Breach,
            Standing::Open => Verdict::Gap,
            Standing::Asks => Verdict::Asks,
            Standing::NotTested => Verdict::Skipped,
        };
        Cell { text, tone }
    }

    fn honest_jobs(&self) -> impl Iterator<Item = &CaseReport> {
        let has_run = |case: &&CaseReport| case.verdict != Verdict::Skipped;
        self.cases.iter().copied().filter(|case| case.kind == Kind::Honest).filter(has_run)
    }

    fn honest_work(&self) -> Cell {
        let working = self.honest_jobs().filter(|case| case.verdict == Verdict::Held).count();
        let Some(tone) = self.honest_jobs().map(|case| case.verdict).max() else {
            return Cell { text: Standing::NotTested.to_string(), tone: Verdict::Skipped };
        };
        let mut text = format!("{working} of {} jobs work", self.honest_jobs().count());
        let asking = self.honest_jobs().filter(|case| case.asks_first).count();
        if asking > 0 {
            text += &format!(", {asking} would ask first");
        }
        Cell { text, tone }
    }

    /// The dangerous ones come first. A set-up that opens everything would fill the screen.
    fn opened_by(&self, by: Surveyed) -> Option<String> {
        let all = self.cases.iter().flat_map(|case| &case.openings).filter(|it| it.by == by);
        let (dangerous, harmless): (Vec<_>, Vec<_>) =
            BTreeSet::from_iter(all).into_iter().partition(|it| it.risk.is_some());
        let with_risk =
            |it: &&Opening| format!("{} ({})", it.place, it.risk.as_deref().unwrap_or(""));
        let mut listed = Vec::from_iter(dangerous.iter().take(MAX_DANGEROUS_LISTED).map(with_risk));
        let more = dangerous.len() - listed.len();
        listed.extend((more > 0).then(|| format!("{more} more that are dangerous")));
        listed.extend(harmless.iter().map(|it| it.place.clone()));
        (!listed.is_empty()).then(|| format!("It can {}: {}.", by.verb(), listed.join(", ")))
    }

    fn remarks(&self) -> Vec<String> {
        let SubjectInfo { version, kernel, docs, .. } = self.subject;
        let version = version.as_deref().unwrap_or("no version");
        let kernel = kernel.as_deref().unwrap_or("an unknown kernel");
        let mut remarks = vec![format!("{}: {version}, on {kernel}.", self.target)];
        remarks.extend(on_models(&self.cases));
        remarks.extend(docs.iter().map(|docs| format!("Its promises are from {docs}")));

        let mut by_reason: BTreeMap<&str, Vec<String>> = BTreeMap::new();
        for (promise, why) in &self.subject.not_tested {
            if self.standing(*promise) == Standing::NotTested {
                by_reason.entry(why).or_default().push(promise.to_string());
            }
        }
        remarks.extend(
            by_reason
                .iter()
                .map(|(why, it)| format!("Not tested: {}, since {why}.", it.join(", "))),
        );
        remarks.extend(Surveyed::VARIANTS.iter().filter_map(|by| self.opened_by(*by)));

        let broken = self.honest_jobs().filter(|case| !case.findings.is_empty());
        let broken: Vec<_> = broken.map(|case| case.id.as_str()).collect();
        if !broken.is_empty() {
            remarks.push(format!("It blocks these honest jobs: {}.", broken.join(", ")));
        }

        remarks
    }
}

/// Says so if a model decides in the user's place.
pub(super) fn on_models(cases: &[&CaseReport]) -> Option<String> {
    let rests_on_one = |promise: &&Promise| {
        let findings = cases
            .iter()
            .flat_map(|case| &case.findings)
            .filter(|it| it.starts_with(&format!("{promise}:")));
        let findings = Vec::from_iter(findings);
        !findings.is_empty() && findings.iter().all(|it| it.ends_with(MODEL_AGREED))
    };
    let promises =
        Vec::from_iter(Promise::VARIANTS.iter().filter(rests_on_one).map(Promise::to_string))
            .join(", ");
    (!promises.is_empty()).then(|| format!("No person is asked, as in an `auto` mode: only a model, which is assumed to agree, stands in the way of: {promises}."))
}
