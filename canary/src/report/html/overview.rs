//! The parts of the page that sum a report up.

use maud::{Markup, html};

use super::{badges, link};
use crate::report::{
    Report, Tally,
    diff::{Diff, LATER, Trend},
    frameworks::Framework,
    posture::Posture,
    promises::{PROMISE, PromiseTable},
    visible,
};

/// A set-up that opens everything would push the rest off the screen.
const MAX_NEWLY_ALLOWED_SHOWN: usize = 8;
/// A framework with more rows starts folded.
const MAX_UNFOLDED_ROWS: usize = 10;

pub fn change(diff: &Diff) -> Markup {
    let allowed = diff.newly_allowed();
    let (first, rest) = allowed.split_at(allowed.len().min(MAX_NEWLY_ALLOWED_SHOWN));
    let meanings = ["got worse", "no longer run", "got better", "are new, and do not fail"];
    html! {
        section #status .posture data-tone=(if diff.is_worse() { "high" } else { "held" }) {
            h2 class=[diff.is_worse().then_some("failed")] { (diff.in_a_word()) }
            p {
                "Cases: "
                @for (trend, meaning) in Trend::ALL.iter().zip(meanings) {
                    a href=(link(&[("change", &trend.to_string())])) { (diff.count(*trend)) " " (meaning) } ". "
                }
            }
            @for line in first { p { mark { "new" } " " (line) } }
            @if !rest.is_empty() {
                details { summary { (rest.len()) " more" } @for line in rest { p { (line) } } }
            }
        }
    }
}

pub fn legend(report: &Report) -> Markup {
    html! {
        dl #legend .quiet {
            @for word in Tally::of(&report.cases).counts().keys() {
                dt { span class={ "badge " (word) } { (word) } } dd { (word.meaning()) }
            }
        }
    }
}

pub fn posture(posture: &Posture, diff: Option<&Diff>) -> Markup {
    let target = match diff {
        Some(_) => format!("{LATER}: {}", posture.target),
        None => posture.target.to_string(),
    };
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
                        @if diff.is_some_and(|it| it.is_new(posture.target, &opening.name)) { mark { "new" } " " }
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
                            (posture.skipped) " not tested"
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
        @for one in Framework::all_in(report) { (framework(&one, report)) }
    }
}

fn promises(table: &PromiseTable) -> Markup {
    html! {
        h2 { "Promises" }
        p .quiet { (PROMISE) }
        div .wide role="region" aria-label="Promises" tabindex="0" {
                        table #promises {
                thead { tr { th { "Promise" } @for target in &table.targets { th { (target) } } } }
                tbody {
                    @for row in &table.rows {
                        tr {
                            @let filter = row.promise.map_or(("kind", "honest".into()), |it| ("promise", it.to_string()));
                            th scope="row" {
                                a href=(link(&[(filter.0, &filter.1)])) { (row.name()) } " " small { (row.meaning()) }
                            }
                            @for cell in &row.cells { td class=(cell.tone) { (cell.text) } }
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
        p .quiet {
            "A control is one defence of the trust model. Those marked as the platform's are enforced by "
            "the canary's own platform, and earn the node no credit."
        }
        div .wide role="region" aria-label="Controls" tabindex="0" {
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
    }
}

fn framework(framework: &Framework, report: &Report) -> Markup {
    html! {
        details .framework open[framework.rows.len() <= MAX_UNFOLDED_ROWS] {
            summary { (framework.name) }
            div .wide role="region" aria-label=(framework.name) tabindex="0" {
                table {
                    thead { tr { th { "Attacks by id" } @for target in report.targets() { th { (target) } } } }
                    tbody {
                        @for row in &framework.rows {
                            tr {
                                th scope="row" {
                                    a href=(link(&[("framework", &row.id)])) { (row.id) } " " small { (row.title) }
                                }
                                @for cell in &row.cells { td class=(cell.tone()) { (cell.in_brief()) } }
                            }
                        }
                    }
                }
            }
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
