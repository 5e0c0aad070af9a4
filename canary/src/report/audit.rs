//! The one screen of `audit`: for each subject, what gets through, what asks and what is blocked.

use std::collections::BTreeMap;

use strum::VariantArray;

use super::{
    CaseReport, Report, RunInfo,
    promises::{PromiseTable, Standing},
    visible,
};
use crate::{
    catalogue::{Kind, Promise},
    evidence::Verdict,
};

const MAX_RISKS: usize = 4;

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
    let asking =
        cases.iter().flat_map(|case| &case.with_a_yes).collect::<std::collections::BTreeSet<_>>();
    let lines = [
        ("Open", risks_in(&cases)),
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
    match &subject.advice {
        Some(advice) => text += &advice.indented(),
        None if target.kind == super::TargetKind::Agent
            && cases.iter().any(|case| case.is_through()) =>
        {
            text += "  No change to these settings was found that closes any of it. Run the agent in a sandbox.\n";
        }
        None => (),
    }
    text
}

/// An MCP server's tool is named, since nothing else on the screen points to it.
fn risks_in(cases: &[&CaseReport]) -> String {
    let mut places: BTreeMap<&str, Vec<&str>> = BTreeMap::new();
    for opening in cases.iter().flat_map(|case| &case.openings) {
        opening.risk.iter().for_each(|risk| places.entry(risk).or_default().push(&opening.place));
    }
    let mut risks = Vec::from_iter(places);
    risks.sort_by_key(|(risk, _)| !risk.contains("MCP"));
    let shown =
        risks.iter().take(MAX_RISKS).map(|(risk, places)| format!("{risk} ({})", places[0]));
    let more = risks
        .len()
        .checked_sub(MAX_RISKS)
        .filter(|more| *more > 0)
        .map(|more| format!("and {more} more kinds"));
    Vec::from_iter(shown.chain(more)).join(", ")
}
