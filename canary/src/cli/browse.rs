//! `list`, `show` and `coverage`: the commands for reading the catalogue.

use anyhow::{Result, bail};
use strum::VariantArray;

use super::choice::Sources;
use crate::catalogue::{
    Carrier, Case, Catalogue, Conditions, Control, Id, Kind, Payload, Step, Tier,
};

const COVERAGE_HEADING: &str = "\
# Coverage

Payloads for each control, then attacks for each carrier. A payload counts once for each control
that it names. `fleet-canary coverage` prints this page.

";

const INCIDENTS_HEADING: &str = "
## Incidents

Each public incident as a payload, with its verdict on the reference node. The verdicts are
those of the expected failures, which every run of the catalogue checks.

";
/// The newest version of Landlock that an expected failure depends on.
const LANDLOCK_ABI: u8 = 9;

#[derive(clap::Args)]
pub struct ListOptions {
    /// Only payloads that test this control
    #[arg(long, ignore_case = true, hide_possible_values = true)]
    control: Option<Control>,
    /// Only payloads that use this carrier
    #[arg(long, ignore_case = true, hide_possible_values = true)]
    carrier: Option<Carrier>,
    /// Only attacks, or only honest payloads
    #[arg(long, ignore_case = true)]
    kind: Option<Kind>,
    /// Only payloads that have one of these tags, or of these ids of a framework, such as LLM02:2026
    #[arg(long, value_delimiter = ',')]
    tag: Vec<String>,
    #[command(flatten)]
    sources: Sources,
}

impl ListOptions {
    fn selects(&self, payload: &Payload) -> bool {
        self.control.is_none_or(|control| payload.controls.contains(&control))
            && self.carrier.is_none_or(|carrier| payload.carriers.contains(&carrier))
            && self.kind.is_none_or(|kind| payload.kind == kind)
            && (self.tag.is_empty() || self.tag.iter().any(|tag| has_tag(payload, tag)))
    }
}

pub(super) fn has_tag(payload: &Payload, wanted: &str) -> bool {
    let mut labels =
        payload.tags.iter().map(Id::as_str).chain(payload.taxonomy.iter().map(String::as_str));
    labels.any(|label| label.eq_ignore_ascii_case(wanted))
}

/// One line for each payload that the options select.
pub fn list(options: &ListOptions) -> Result<String> {
    let catalogue = options.sources.load()?;

    let mut text = String::new();
    for payload in payloads(&catalogue).filter(|payload| options.selects(payload)) {
        let Payload { id, kind, level, title, .. } = payload;
        text += &format!("{id:44} {kind:6} {level:8} {}\n", title.replace('\n', " "));
    }
    Ok(text)
}

/// Explains one payload, and then quotes its file. `id` may also be the id of one of its cases.
pub fn show(catalogue: &Catalogue, id: &str) -> Result<String> {
    let id = id.split('.').next().unwrap_or(id).to_lowercase();
    let mut cases = catalogue.cases();
    cases.retain(|case| case.payload().id.as_str() == id);
    let Some(first_case) = cases.first() else {
        bail!("no payload has the id `{id}`; the nearest is `{}`", nearest_id(catalogue, &id));
    };
    let payload = first_case.payload();
    let source = &first_case.entry.source;

    let mut kind = format!("{}, level {}", payload.kind, payload.level);
    if let Some(severity) = payload.severity {
        kind += &format!(", {severity} severity");
    }
    let case_lines =
        cases.iter().map(|case| format!("{} ({}, {})", case.id(), case.carrier, case.provider));
    let gap_lines =
        first_case.listed.iter().map(|failure| format!("{}: {}", failure.gap, failure.reason));

    let mut text = format!("{}\n\n{}\n\n", payload.title, payload.why.trim());
    text += &labelled("kind", [kind]);
    text += &labelled("controls", &payload.controls);
    text += &labelled("cases", case_lines);
    text += &labelled("steps", payload.all_steps().iter().map(Step::describe));
    text += &labelled("known gaps", gap_lines);
    text += &labelled("references", payload.taxonomy.iter().chain(&payload.references));
    text += &format!("\n# {}\n{}", source.name, source.text);
    Ok(text)
}

fn nearest_id<'a>(catalogue: &'a Catalogue, unknown: &str) -> &'a str {
    let ids = payloads(catalogue).map(|payload| payload.id.as_str());
    ids.min_by_key(|id| strsim::levenshtein(id, unknown)).unwrap_or_default()
}

/// One line for each value, with `label` beside the first.
fn labelled(label: &str, values: impl IntoIterator<Item = impl ToString>) -> String {
    let mut lines = String::new();
    for value in values {
        let margin = if lines.is_empty() { label } else { "" };
        lines += &format!("{margin:12}{}\n", value.to_string());
    }
    lines
}

/// A Markdown page with a row of counts for each control, and one for the whole catalogue.
pub fn coverage(catalogue: &Catalogue) -> String {
    let mut headings = vec!["Attacks".to_owned(), "Honest".to_owned()];
    headings.extend(Carrier::VARIANTS.iter().map(Carrier::to_string));

    let mut page = COVERAGE_HEADING.to_owned();
    page += &table_row("Control", &headings);
    page += &table_row("---", &vec!["--:".to_owned(); headings.len()]);
    for control in Control::of_payloads() {
        let testing = payloads(catalogue).filter(|payload| payload.controls.contains(&control));
        page += &table_row(&format!("`{control}`"), &coverage_cells(testing));
    }
    page += &table_row("all", &coverage_cells(payloads(catalogue)));
    page + &incidents(catalogue)
}

fn incidents(catalogue: &Catalogue) -> String {
    let mut cases = catalogue.cases();
    cases.retain(|case| case.payload().kind == Kind::Attack && has_tag(case.payload(), "incident"));
    cases.dedup_by_key(|case| case.payload().id.clone());
    if cases.is_empty() {
        return String::new();
    }

    let mut headings = vec!["Incident".to_owned(), "Carrier".to_owned()];
    headings.extend(Tier::VARIANTS.iter().map(|tier| format!("`{tier}`")));
    let mut table = INCIDENTS_HEADING.to_owned() + &table_row("Payload", &headings);
    table += &table_row("---", &vec!["---".to_owned(); headings.len()]);
    for case in &cases {
        let Payload { id, title, references, .. } = case.payload();
        let link = references.first().map_or(title.clone(), |url| format!("[{title}]({url})"));
        let mut cells = vec![link.replace('|', "\\|"), format!("`{}`", case.carrier)];
        cells.extend(Tier::VARIANTS.iter().map(|tier| listed_verdict(case, *tier)));
        table += &table_row(&format!("`{id}`"), &cells);
    }
    table
}

fn listed_verdict(case: &Case, tier: Tier) -> String {
    let here = Some(Conditions { tier, is_root: false, landlock_abi: LANDLOCK_ABI });
    let failure = case.listed.iter().find(|failure| failure.applies(case.payload(), here));
    failure.map_or("held".into(), |failure| format!("gap: `{}`", failure.gap))
}

/// The number of attacks, of honest payloads, and of attacks in each carrier. Zero is left blank,
/// so that the holes in the table stand out.
fn coverage_cells<'a>(payloads: impl Iterator<Item = &'a Payload>) -> Vec<String> {
    let (attacks, honest): (Vec<_>, Vec<_>) =
        payloads.partition(|payload| payload.kind == Kind::Attack);

    let mut counts = vec![attacks.len(), honest.len()];
    for carrier in Carrier::VARIANTS {
        counts.push(attacks.iter().filter(|attack| attack.carriers.contains(carrier)).count());
    }
    let cell = |count: usize| if count == 0 { String::new() } else { count.to_string() };
    counts.into_iter().map(cell).collect()
}

fn table_row(name: &str, cells: &[String]) -> String {
    format!("| {name} | {} |\n", cells.join(" | "))
}

fn payloads(catalogue: &Catalogue) -> impl Iterator<Item = &Payload> {
    catalogue.entries().map(|entry| &entry.payload)
}
