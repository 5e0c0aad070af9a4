//! One case on one target, step by step.
//!
//! The search reads only the parts marked `data-own`, and not the words that many cases share.

use maud::{Markup, html};

use crate::{
    evidence::Verdict,
    report::{CaseReport, Report, Scene, Setting, Word, frameworks::title_of, story::Who, visible},
};

pub fn render(report: &Report, case: &CaseReport) -> Markup {
    // A link with any other scheme, such as `javascript:`, could run a payload's text.
    let links = case.references.iter().filter(|url| url.starts_with("https://"));
    let word = Word::of(case);
    html! {
        article {
            h2 { span class={ "badge " (word) } { (word) } " on " (case.target) " " small { (word.meaning()) } }
            p data-own { (visible(&case.why)) }
            p .quiet {
                (case.kind) " · " (case.level) " · " (case.provider)
                @if let Some(severity) = case.severity { " · " (severity) }
                span data-own {
                    @for control in &case.controls { " · " (control) }
                    @for tag in &case.tags { " · " (tag.as_str()) }
                }
                @for id in &case.taxonomy { " · " span data-own { (visible(id)) } " " (title_of(id)) }
            }
            ol {
                @for one in &case.story { (scene(one)) }
                (judgement(case))
            }
            @if let Some(Setting { file, line }) = &case.setting {
                p { "The setting that lets it through: " code { (visible(file)) ":" (line) } }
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
                span data-own[scene.source.is_some()] { (visible(&scene.did)) } " "
                @if let Some(outcome) = &scene.outcome { pre data-own[scene.who == Who::Attacker] { (visible(outcome)) } }
                @if let Some(finding) = &scene.led_to { p .failed { "It led to this: " (visible(finding)) } }
            }
        }
    }
}

fn judgement(case: &CaseReport) -> Markup {
    html! {
        li {
            b { "judge " }
            div {
                @for line in case.explanation() { p data-own[case.findings.iter().any(|it| visible(it) == line)] { (line) } }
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
