//! The list of cases: a row for each, with a cell for each target, and the fields that filter it.
//!
//! `page.js` compares each field with the cells' `data-` attribute of the same name.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use maud::{Markup, html};
use strum::VariantArray;

use super::{link, story};
use crate::{
    catalogue::{Id, Kind, Severity},
    evidence::Verdict,
    report::{
        CaseReport, Report, Tally, Target, Word,
        diff::{Diff, Trend},
        posture::openings_of,
        visible,
    },
};

/// One case, on each target that has it.
struct Row<'a> {
    first: &'a CaseReport,
    on: BTreeMap<&'a Target, &'a CaseReport>,
    /// How it has changed, if the page is a diff.
    trends: Option<String>,
}

pub fn render(report: &Report, diff: Option<&Diff>) -> Markup {
    let trends = diff.map(Diff::trends);
    let mut rows = BTreeMap::new();
    for case in &report.cases {
        let trends =
            trends.as_ref().map(|all| words(all.get(case.id.as_str()).into_iter().flatten()));
        let row = rows.entry(&case.id).or_insert_with(|| Row {
            first: case,
            on: BTreeMap::new(),
            trends,
        });
        row.on.insert(&case.target, case);
    }
    let mut rows = Vec::from_iter(rows.into_values());
    rows.sort_by_cached_key(|row| {
        Reverse((row.on.values().map(|case| urgency(case)).max(), row.first.severity))
    });

    let targets = report.targets();
    html! {
        section #listing {
            h2 #cases tabindex="-1" { "Cases" }
            (filters(report, diff.is_some()))
            p #chosen {}
            table #list {
                thead { tr {
                    th { "Case" } th { "Severity" }
                    @for target in &targets { th data-target=(target) { (target) } }
                } }
                tbody { @for one in &rows { (row(report, one, &targets)) } }
            }
            button #more type="button" hidden { "Show all" }
        }
    }
}

/// The higher, the sooner it is listed.
fn urgency(case: &CaseReport) -> u8 {
    match case.verdict {
        Verdict::Breach if case.fails() => 6,
        _ if case.fails() => 5,
        Verdict::Breach | Verdict::StaleGap | Verdict::Inconclusive => 4,
        Verdict::Gap | Verdict::Asks => 3,
        Verdict::Held => 2,
        Verdict::Skipped => 1,
    }
}

fn filters(report: &Report, is_a_diff: bool) -> Markup {
    let cases = || report.cases.iter();
    let controls: BTreeSet<_> = cases().flat_map(|case| &case.controls).collect();
    let tags: BTreeSet<_> = cases().flat_map(|case| &case.tags).map(Id::as_str).collect();
    let promises: BTreeSet<_> = cases().flat_map(|case| &case.promises).collect();
    let ids: BTreeSet<_> = cases().flat_map(|case| &case.taxonomy).map(|id| visible(id)).collect();
    let openings: BTreeSet<_> = cases().flat_map(openings_of).collect();
    let targets = report.targets();
    html! {
        form role="search" autocomplete="off" {
            label { "search" input type="search" name="text"; }
            (drop_down("target", "any", &targets))
            @if targets.len() > 2 { (drop_down("against", "none", &targets)) }
            @if is_a_diff { (drop_down("change", "any", Trend::ALL)) }
            @if !promises.is_empty() { (drop_down("promise", "any", promises)) }
            (drop_down("control", "any", controls))
            (drop_down("framework", "any", ids))
            (drop_down("verdict", "any", Tally::of(cases()).counts().keys()))
            (drop_down("severity", "any", Severity::VARIANTS.iter().rev()))
            (drop_down("tag", "any", tags))
            (drop_down("opening", "any", openings))
            (drop_down("kind", "any", Kind::VARIANTS))
            (drop_down("sort", "verdict", ["severity", "id"]))
            @if targets.len() > 1 {
                label .switch { input type="checkbox" name="differ"; "only where they differ" }
            }
            button type="reset" { "Clear" }
            output name="shown" {}
        }
    }
}

fn drop_down(name: &str, usual: &str, values: impl IntoIterator<Item = impl ToString>) -> Markup {
    html! {
        label {
            (name)
            select name=(name) {
                option value="" { (usual) }
                @for value in values { option value=(value.to_string()) { (value.to_string()) } }
            }
        }
    }
}

fn row(report: &Report, Row { first, on, trends }: &Row, targets: &[&Target]) -> Markup {
    let id = visible(&first.id);
    html! {
        tr data-id=(id) data-change=[trends] data-severity=(first.severity.map_or(0, |severity| severity as u8 + 1)) {
            th scope="row" {
                a href=(link(&[("case", &id)])) { (visible(&first.title)) } " " small { (id) }
                @if let Some(trends) = trends { b class=(trends) { (trends) } }
            }
            td { @if let Some(severity) = first.severity { span class=(severity) { (severity) } } }
            @for target in targets {
                @match on.get(target) {
                    Some(case) => (cell(report, case)),
                    None => td data-target=(target) { small { "not run" } },
                }
            }
        }
    }
}

fn words(values: impl IntoIterator<Item = impl ToString>) -> String {
    Vec::from_iter(values.into_iter().map(|it| it.to_string())).join(" ")
}

/// The story is in a template, which costs the browser little until it is shown.
fn cell(report: &Report, case: &CaseReport) -> Markup {
    let word = Word::of(case);
    html! {
        td  data-target=(case.target)
            data-verdict=(word)
            data-urgency=(urgency(case))
            data-severity=[case.severity]
            data-kind=(case.kind)
            data-control=(words(&case.controls))
            data-promise=(words(&case.promises))
            data-framework=(visible(&words(&case.taxonomy)))
            data-tag=(words(&case.tags))
            data-opening=(openings_of(case).join(" "))
        {
            span class={ "badge " (word) } { (word) }
            @if case.baselined.is_some() { " " small { "in the baseline" } }
            template { (story::render(report, case)) }
        }
    }
}
