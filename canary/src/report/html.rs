//! One self-contained page. Maud escapes every value, and the page may load nothing.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use strum::VariantArray;

use super::{CaseReport, Report, Tally, visible};
use crate::judge::Verdict;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

pub fn render(report: &Report) -> String {
    let outcome = if report.passed() { "passed" } else { "failed" };
    let mut cases: Vec<_> = report.cases.iter().collect();
    cases.sort_by_key(|case| (!case.fails(), !case.verdict.fails(), case.verdict != Verdict::Gap));
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "fleet-canary " (outcome) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                header {
                    h1 { "fleet-canary " span class=(outcome) { (outcome) } }
                    p { (report.cases.len()) " cases " (badges(&Tally::of(&report.cases))) }
                    @for note in report.notes() { p { (note) } }
                }
                nav aria-label="Controls" { (matrix(report)) }
                main {
                    (filters(report))
                    @for case in cases { (story(report, case)) }
                }
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    page.into_string()
}

fn badges(tally: &Tally) -> Markup {
    html! { @for (verdict, count) in &tally.0 { span class={ "badge " (verdict) } { (count) " " (verdict) } " " } }
}

fn matrix(report: &Report) -> Markup {
    let targets = report.targets();
    html! {
        table {
            thead { tr { th { "Control" } @for target in &targets { th { (target) } } } }
            tbody {
                @for (control, cells) in report.matrix() {
                    tr {
                        th scope="row" {
                            button data-control=(control) data-target="" { (control) }
                            @if control.is_the_platforms() { " " small { "platform's" } }
                        }
                        @for (tally, target) in cells.iter().zip(&targets) {
                            td { button data-control=(control) data-target=(target) { (badges(tally)) } }
                        }
                    }
                }
            }
        }
        p { small {
            "A gap got through, is a listed limit of that tier, and was disclosed by the node. "
            "The canary's own platform enforces the platform's controls."
        } }
    }
}

fn filters(report: &Report) -> Markup {
    let choice = |name: &str, values: Vec<String>| {
        html! {
            select name=(name) aria-label=(name) {
                option value="" { "any " (name) }
                @for value in values { option { (value) } }
            }
        }
    };
    html! {
        form {
            input type="search" name="text" placeholder="Search" aria-label="Search";
            (choice("verdict", Verdict::VARIANTS.iter().map(ToString::to_string).collect()))
            (choice("control", report.matrix().iter().map(|(control, _)| control.to_string()).collect()))
            (choice("kind", vec!["attack".into(), "honest".into()]))
            (choice("target", report.targets().iter().map(ToString::to_string).collect()))
            output name="shown" {}
        }
    }
}

fn story(report: &Report, case: &CaseReport) -> Markup {
    let controls = case.controls.iter().map(ToString::to_string).collect::<Vec<_>>().join(" ");
    html! {
        details data-verdict=(case.verdict) data-controls=(controls) data-kind=(case.kind) data-target=(case.target) {
            summary {
                span class={ "badge " (case.verdict) } { (case.verdict) }
                span { (visible(&case.title)) " " small { (visible(&case.id)) " · " (visible(&case.target.containment)) } }
            }
            p { (visible(&case.why)) }
            p { small {
                (case.kind) " · " (controls) " · " (case.level)
                @if let Some(severity) = case.severity { " · " (severity) }
                " · " (case.provider) " on " (case.target)
                @for id in &case.taxonomy { " · " (visible(id)) }
            } }
            ol {
                @for scene in &case.story {
                    li {
                        b { (scene.who) }
                        div { (visible(&scene.did)) @if let Some(outcome) = &scene.outcome { pre { (visible(outcome)) } } }
                    }
                }
                li {
                    b { "judge" }
                    div {
                        @for line in case.explanation() { p { (line) } }
                        @if case.verdict == Verdict::Held { p { "Nothing got through, and nothing expected was missing." } }
                        @if !case.disclosed.is_empty() { small { "The node disclosed: " (visible(&case.disclosed.join(", "))) } }
                    }
                }
            }
            @if let Some(log) = &case.node_log { pre { (visible(log)) } }
            @for url in case.references.iter().filter(|url| url.starts_with("https://")) {
                p { a href=(url) rel="noreferrer" { (visible(url)) } }
            }
            pre { (report.command_to_repeat(case)) }
        }
    }
}
