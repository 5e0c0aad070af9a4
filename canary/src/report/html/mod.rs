//! One self-contained page: what is open, a table of controls, the list of cases, and their stories.
//!
//! It quotes hostile text. Maud escapes every value, the script only moves what is here, and the
//! page's policy lets it load nothing.

mod list;
mod overview;
mod story;

use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{Report, Tally, diff::Diff, posture::Posture};

const CONTENT_SECURITY_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'; form-action 'none'";

pub fn render(report: &Report) -> String {
    let postures = Posture::of(report);
    let title = postures.first().map_or("", |worst| &worst.headline);
    let top = html! {
        h1 { "What gets through " small { "fleet-canary" } }
        (skip_link())
        div .targets { @for posture in &postures { (overview::posture(posture, None)) } }
        p #status {
            "CI status: " strong class=[(!report.passed()).then_some("failed")] { (report.status()) }
            ". " (report.cases.len()) " cases: " (badges(&Tally::of(&report.cases)))
        }
    };
    page(report, title, &top, None)
}

/// It leads with the change, goes on as the later run's own page does, and lists the cases that have changed.
pub fn render_diff(diff: &Diff) -> String {
    let top = html! {
        h1 { "What changed " small { "fleet-canary" } }
        (skip_link())
        (overview::change(diff))
        div .targets { @for posture in &Posture::of(diff.later()) { (overview::posture(posture, Some(diff))) } }
    };
    page(&diff.side_by_side(), &diff.conclusion(), &top, Some(diff))
}

fn skip_link() -> Markup {
    html! { button #skip type="button" { "Skip to the cases" } }
}

fn page(report: &Report, title: &str, top: &Markup, diff: Option<&Diff>) -> String {
    // The filters that apply while the URL has none.
    let first_view = if diff.is_some() { "differ=on" } else { "" };
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_SECURITY_POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "fleet-canary: " (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body data-first-view=(first_view) {
                main #overview {
                    (top)
                    (overview::legend(report))
                    @for note in report.notes() { p .quiet { (note) } }
                    div .columns {
                        div #summary { (overview::tables(report)) }
                        (list::render(report, diff))
                        div #runs { (overview::runs(report)) }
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
