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
    report::{CaseReport, Report, Target, posture::openings_of, visible},
};

/// One case, on each target that has it.
struct Row<'a> {
    first: &'a CaseReport,
    on: BTreeMap<&'a Target, &'a CaseReport>,
    /// `None` unless the page is a diff.
    has_changed: Option<bool>,
}

pub fn render(report: &Report, changed: Option<&BTreeSet<&str>>) -> Markup {
    let mut rows = BTreeMap::new();
    for case in &report.cases {
        let has_changed = changed.map(|ids| ids.contains(case.id.as_str()));
        let row = rows.entry(&case.id).or_insert_with(|| Row {
            first: case,
            on: BTreeMap::new(),
            has_changed,
        });
        row.on.insert(&case.target, case);
    }
    let mut rows = Vec::from_iter(rows.into_values());
    rows.sort_by_cached_key(|row| {
        Reverse((row.on.values().map(|case| urgency(case)).max(), row.first.severity))
    });

    let targets = report.targets();
    html! {
        section {
            h2 #cases tabindex="-1" { "Cases" }
            (filters(report))
            table #list {
                thead { tr {
                    th { "Case" } th { "Severity" }
                    @for target in &targets { th data-target=(target) { (target) } }
                } }
                tbody { @for one in &rows { (row(report, one, &targets)) } }
            }
            button #all type="button" hidden { "Show all" }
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

fn filters(report: &Report) -> Markup {
    let cases = || report.cases.iter();
    let controls: BTreeSet<_> = cases().flat_map(|case| &case.controls).collect();
    let tags: BTreeSet<_> = cases().flat_map(|case| &case.tags).map(Id::as_str).collect();
    let openings: BTreeSet<_> = cases().flat_map(openings_of).collect();
    let targets = report.targets();
    html! {
        form role="search" autocomplete="off" {
            label { "search" input type="search" name="text"; }
            (drop_down("target", "any", &targets))
            @if targets.len() > 2 { (drop_down("against", "none", &targets)) }
            (drop_down("control", "any", controls))
            (drop_down("verdict", "any", Verdict::VARIANTS))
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

fn row(report: &Report, Row { first, on, has_changed }: &Row, targets: &[&Target]) -> Markup {
    let id = visible(&first.id);
    html! {
        tr data-id=(id) data-changed=[has_changed] data-severity=(first.severity.map_or(0, |severity| severity as u8 + 1)) {
            th scope="row" {
                a href=(link(&[("case", &id)])) { (visible(&first.title)) } " " small { (id) }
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

/// The story is in a template, which costs the browser little until it is shown.
fn cell(report: &Report, case: &CaseReport) -> Markup {
    let controls: Vec<_> = case.controls.iter().map(ToString::to_string).collect();
    let tags: Vec<_> = case.tags.iter().map(Id::as_str).collect();
    html! {
        td  data-target=(case.target)
            data-verdict=(case.verdict)
            data-urgency=(urgency(case))
            data-severity=[case.severity]
            data-kind=(case.kind)
            data-control=(controls.join(" "))
            data-tag=(tags.join(" "))
            data-opening=(openings_of(case).join(" "))
        {
            span class={ "badge " (case.verdict) } { (case.verdict) }
            template { (story::render(report, case)) }
        }
    }
}
