//! The parts of the page that sum a report up.

use maud::{Markup, html};

use super::{badges, link};
use crate::report::{Report, posture::Posture, promises::PromiseTable, visible};

pub fn posture(posture: &Posture) -> Markup {
    let target = posture.target.to_string();
    let tone = match posture.worst {
        Some(severity) => severity.to_string(),
        None if posture.is_closed => "held".into(),
        None => "skipped".into(),
    };
    html! {
        section .posture data-tone=(tone) {
            h2 { small { (target) } " " span class=(tone) { (posture.headline) } }
            ul {
                @for warning in &posture.warnings { li .failed { (warning) } }
                @for opening in &posture.openings {
                    li {
                        b { (opening.sentence) } " "
                        a href=(link(&[("target", &target), ("opening", &opening.name)])) {
                            (opening.severities.text())
                        }
                        div .quiet { "To close it: " (opening.remedy) }
                    }
                }
                @for caveat in &posture.caveats { li .failed { (caveat) } }
                @if posture.skipped > 0 {
                    li .quiet {
                        a href=(link(&[("target", &target), ("verdict", "skipped")])) {
                            (posture.skipped) " skipped"
                        }
                        @for (reason, count) in &posture.skip_reasons {
                            "; " (count) " because " (reason)
                                                }
                    }
                }
            }
            @if let Some(advice) = posture.advice {
                p { (visible(&advice.claim())) }
                pre { (visible(&advice.diff)) }
            }
        }
    }
}

/// A sandbox or an agent is read by promise, and a node by control.
pub fn tables(report: &Report) -> Markup {
    html! {
        @if let Some(table) = PromiseTable::of(report) { (promises(&table)) }
        @if report.has_a_node() { (controls(report)) }
    }
}

fn promises(table: &PromiseTable) -> Markup {
    html! {
        h2 { "Promises" }
        div .wide role="region" aria-label="Promises" tabindex="0" {
            table {
                thead { tr { th { "Promise" } @for target in &table.targets { th { (target) } } } }
                tbody {
                    @for (name, cells) in &table.rows {
                        tr {
                            th scope="row" { (name) }
                            @for cell in cells { td class=(cell.tone) { (cell.text) } }
                        }
                    }
                }
            }
        }
        @for remark in &table.remarks { p .quiet { (remark) } }
    }
}

fn controls(report: &Report) -> Markup {
    let targets: Vec<_> = report.targets().iter().map(ToString::to_string).collect();
    html! {
        h2 { "Controls" }
        div .wide {
            table #controls {
                thead { tr { th { "Control" } @for target in &targets { th { (target) } } } }
                tbody {
                    @for (control, cells) in report.matrix() {
                        tr {
                            th scope="row" {
                                a href=(link(&[("control", &control.to_string())])) { (control) }
                                @if control.is_the_platforms() { " " small { "platform's" } }
                            }
                            @for tally in &cells { td { (badges(tally)) } }
                        }
                    }
                }
            }
        }
        p .quiet {
            "A gap got through, is a listed limit of that tier, and was disclosed by the node. "
            "The canary's own platform enforces the platform's controls."
        }
    }
}

pub fn runs(report: &Report) -> Markup {
    html! {
        h2 { "Runs" }
        @for run in &report.runs {
            h3 { (run.target) }
            dl {
                @for (label, fact) in run.provenance.facts() { dt { (label) } dd { (fact) } }
                dt { "seed" } dd { (run.seed) }
            }
        }
    }
}
