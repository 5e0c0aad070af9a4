//! One case on one target, step by step.

use maud::{Markup, html};

use crate::{
    evidence::Verdict,
    report::{CaseReport, Report, Scene, visible},
};

pub fn render(report: &Report, case: &CaseReport) -> Markup {
    // A link with any other scheme, such as `javascript:`, could run a payload's text.
    let links = case.references.iter().filter(|url| url.starts_with("https://"));
    html! {
        article {
            h2 { span class={ "badge " (case.verdict) } { (case.verdict) } " on " (case.target) }
            p { (visible(&case.why)) }
            p .quiet {
                (case.kind) " · " (case.level) " · " (case.provider)
                @if let Some(severity) = case.severity { " · " (severity) }
                @for control in &case.controls { " · " (control) }
                @for tag in &case.tags { " · " (tag.as_str()) }
                @for id in &case.taxonomy { " · " (visible(id)) }
            }
            ol {
                @for one in &case.story { (scene(one)) }
                (judgement(case))
            }
            @if let Some(log) = &case.node_log { pre { (visible(log)) } }
            @for url in links.map(|url| visible(url)) {
                p { a href=(url) rel="noreferrer" { (url) } }
            }
            pre .command { (report.command_to_repeat(case)) }
            p { button .copy type="button" { "Copy the command" } " " output {} }
        }
    }
}

fn scene(scene: &Scene) -> Markup {
    html! {
        li .through[scene.decisive] {
            b { (scene.who) " " }
            div {
                @if scene.decisive { mark { "got through" } " " }
                (visible(&scene.did)) " "
                @if let Some(outcome) = &scene.outcome { pre { (visible(outcome)) } }
            }
        }
    }
}

fn judgement(case: &CaseReport) -> Markup {
    html! {
        li {
            b { "judge " }
            div {
                @for line in case.explanation() { p { (line) " " } }
                @if case.verdict == Verdict::Held {
                    p { "Nothing got through, and nothing expected was missing." }
                }
                @if !case.disclosed.is_empty() {
                    small { "The node disclosed: " (visible(&case.disclosed.join(", "))) }
                }
            }
        }
    }
}
