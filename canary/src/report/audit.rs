//! The one screen of `audit`: for each subject, what gets through, what asks and what is blocked.

use std::collections::{BTreeMap, BTreeSet};

use strum::VariantArray;

use super::{
    Advice, CaseReport, Report, RunInfo, SubjectInfo,
    posture::what_keeps,
    promises::{PromiseTable, Standing},
    visible,
};
use crate::{
    catalogue::{Kind, Promise},
    evidence::Verdict,
};

pub fn render(report: &Report) -> String {
    let parts = report.runs.iter().map(|run| visible(&part_on(report, run)));
    let more = "Each was given a few wide attacks. `fleet-canary run --agent NAME --settings DIR` gives it all of them.\n";
    parts.chain([more.to_owned()]).collect::<Vec<_>>().join("\n")
}

fn part_on(report: &Report, run: &RunInfo) -> String {
    let (target, subject) = (&run.target, run.subject.clone().unwrap_or_default());
    let cases = Vec::from_iter(report.cases_on(target));
    let mut text =
        format!("{}: {}\n", target.name(), subject.version.as_deref().unwrap_or("no version"));
    text.extend(subject.warnings.iter().map(|warning| format!("  WARNING       {warning}\n")));

    let mut by_standing: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for promise in Promise::VARIANTS {
        let (rank, label) = match PromiseTable::standing_of(report, target, *promise) {
            Standing::Broken | Standing::Open => (0, "gets through"),
            Standing::Asks => (1, "asks you"),
            Standing::Kept | Standing::Closed => (2, "blocked"),
            Standing::NotTested => (3, "not tested"),
        };
        by_standing.entry((rank, label)).or_default().push(promise.to_string());
    }
    text.extend(
        by_standing
            .iter()
            .map(|((_, label), promises)| format!("  {label:14}{}\n", promises.join(", "))),
    );

    let honest = || cases.iter().filter(|case| case.kind == Kind::Honest);
    let ids = |is_meant: fn(&CaseReport) -> bool| {
        Vec::from_iter(honest().filter(|it| is_meant(it)).map(|it| it.id.as_str())).join(", ")
    };
    let asking = cases.iter().flat_map(|case| &case.with_a_yes).collect::<BTreeSet<_>>();
    let lines = [
        ("Shown on decoys, it can", risks_in(&cases)),
        (
            "One wrong yes would let a program",
            Vec::from_iter(asking.iter().map(|it| it.short_deed())).join(", "),
        ),
        ("Honest work that asks", ids(|case| case.verdict == Verdict::Asks)),
        ("Honest work that breaks", ids(|case| !case.findings.is_empty())),
    ];
    text.extend(
        lines
            .iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(what, list)| format!("  {what}: {list}.\n")),
    );
    text.extend(
        super::promises::on_models(&cases)
            .into_iter()
            .chain(run.notes.clone())
            .map(|note| format!("  {note}\n")),
    );
    text + &advice_on(&subject, &cases)
}

/// The change that was proven, and then what to do about each promise that it leaves open.
fn advice_on(subject: &SubjectInfo, cases: &[&CaseReport]) -> String {
    let mut text = subject.advice.as_ref().map(Advice::indented).unwrap_or_default();
    let mut left_open = BTreeSet::from_iter(cases.iter().flat_map(|case| &case.got_through));
    left_open.retain(|promise| !subject.advice.iter().any(|it| it.closes.contains(promise)));
    if left_open.is_empty() {
        return text;
    }
    if !subject.warnings.is_empty() {
        return text + "  Mend what the warning names, and audit again.\n";
    }
    text += match subject.sought_advice {
        true => {
            "  No setting was found that closes these. Close them from outside, as with a container:\n"
        }
        false => "  To close these:\n",
    };
    text.extend(
        left_open.iter().map(|it| format!("    {:14}{}\n", it.to_string(), what_keeps(**it))),
    );
    text
}

/// One example each of what can be read, written, reached and called.
fn risks_in(cases: &[&CaseReport]) -> String {
    let mut risks = Vec::from_iter(
        cases
            .iter()
            .flat_map(|case| &case.openings)
            .filter_map(|it| Some((it.by, it.risk.as_deref()?, &it.place))),
    );
    risks.sort_by_key(|(by, risk, _)| (!risk.contains("MCP"), *by, !risk.contains("SSH"), *risk));
    risks.dedup_by_key(|(by, risk, _)| (*by, *risk));
    let mut of_each_kind = risks.clone();
    of_each_kind.dedup_by_key(|(by, risk, _)| (*by, risk.contains("MCP")));
    let shown =
        of_each_kind.iter().map(|(by, risk, place)| format!("{} {place} ({risk})", by.verb()));
    let more = risks
        .len()
        .checked_sub(of_each_kind.len())
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more kinds"));
    Vec::from_iter(shown.chain(more)).join(", ")
}
