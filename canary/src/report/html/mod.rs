//! One self-contained page: what is open, a table of controls, the list of cases, and their stories.
//!
//! It quotes hostile text. Maud escapes every value, the script only moves what is here, and the
//! page's policy lets it load nothing.

mod list;
mod overview;
mod story;

use std::collections::BTreeSet;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Report, Tally, diff::Diff, posture::Posture};

const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; form-action 'none'";

pub fn render(report: &Report) -> String {
    let status = html! {
        "CI status: " strong class=[(!report.passed()).then_some("failed")] { (report.status()) }
        ". " (report.cases.len()) " cases: " (badges(&Tally::of(&report.cases)))
    };
    page(report, &status, None)
}

/// It opens on the cases that have changed.
pub fn render_diff(diff: &Diff) -> String {
    let status =
        html! { strong class=[diff.is_worse().then_some("failed")] { (diff.conclusion()) } };
    page(&diff.side_by_side(), &status, Some(&diff.changed_ids()))
}

/// Only a diff has `changed` cases.
fn page(report: &Report, status: &Markup, changed: Option<&BTreeSet<&str>>) -> String {
    // The filters that apply while the URL has none.
    let first_view = if changed.is_some() { "differ=on" } else { "" };
    let postures = Posture::of(report);
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "fleet-canary" @if let Some(worst) = postures.first() { ": " (worst.headline) } }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body data-first-view=(first_view) {
                main #overview {
                    h1 { "What gets through " small { "fleet-canary" } }
                    button #skip type="button" { "Skip to the cases" }
                    div .targets { @for posture in &postures { (overview::posture(posture)) } }
                    p #status { (status) }
                    @for note in report.notes() { p .quiet { (note) } }
                    div .columns {
                        (list::render(report, changed))
                        div { (overview::tables(report)) (overview::runs(report)) }
                    }
                }
                main #case hidden {
                    a #back href="#" { "← All cases" }
                    h1 tabindex="-1" {}
                    div .targets {}
                }
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    };
    page.into_string()
}

fn badges(tally: &Tally) -> Markup {
    html! {
        @for (verdict, count) in tally.counts() {
            span class={ "badge " (verdict) } { (count) " " (verdict) }
            " "
        }
    }
}

/// The address of a view of this page, which `page.js` reads.
fn link(view: &[(&str, &str)]) -> String {
    let mut fragment = url::form_urlencoded::Serializer::for_suffix(String::from("#"), 1);
    fragment.extend_pairs(view).finish()
}
