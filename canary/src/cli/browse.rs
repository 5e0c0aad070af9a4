//! `list`, `show` and `coverage`: reading the catalogue.

use anyhow::{Context, Result};
use strum::VariantArray;

use super::Sources;
use crate::catalogue::{Carrier, Catalogue, Control, Kind, Payload};

const COVERAGE_HEADING: &str = "# Coverage\n\nPayloads for each control, then attacks for each carrier. \
    A payload counts once for each control\nthat it names. `fleet-canary coverage` prints this page.\n\n";

#[derive(clap::Args)]
pub struct ListOptions {
    #[arg(long, ignore_case = true, hide_possible_values = true)]
    control: Option<Control>,
    #[arg(long, ignore_case = true, hide_possible_values = true)]
    carrier: Option<Carrier>,
    #[arg(long, ignore_case = true)]
    kind: Option<Kind>,
    #[arg(long)]
    tag: Option<String>,
    #[command(flatten)]
    sources: Sources,
}

pub fn list(options: &ListOptions) -> Result<String> {
    let catalogue = options.sources.load()?;
    let has_tag =
        |it: &Payload, tag: &str| it.tags.iter().any(|own| own.as_str().eq_ignore_ascii_case(tag));
    let wanted = catalogue.entries().map(|entry| &entry.payload).filter(|it| {
        options.control.is_none_or(|control| it.controls.contains(&control))
            && options.carrier.is_none_or(|carrier| it.carriers.contains(&carrier))
            && options.kind.is_none_or(|kind| it.kind == kind)
            && options.tag.as_ref().is_none_or(|tag| has_tag(it, tag))
    });
    let line = |it: &Payload| {
        format!("{:44} {:6} {:8} {}\n", it.id, it.kind, it.level, it.title.replace('\n', " "))
    };
    Ok(wanted.map(line).collect())
}

pub fn show(catalogue: &Catalogue, id: &str) -> Result<String> {
    let id = id.split('.').next().unwrap_or(id).to_lowercase();
    let cases: Vec<_> =
        catalogue.cases().into_iter().filter(|it| it.payload().id.as_str() == id).collect();
    let case = cases.first().with_context(|| {
        let ids = catalogue.entries().map(|entry| entry.payload.id.as_str());
        let nearest = ids.min_by_key(|known| strsim::levenshtein(known, &id)).unwrap_or_default();
        format!("no payload has the id `{id}`; the nearest is `{nearest}`")
    })?;

    let payload = case.payload();
    let mut text = format!("{}\n\n{}\n\n", payload.title, payload.why.trim());
    let mut field = |name: &str, values: Vec<String>| {
        let names = std::iter::once(name).chain(std::iter::repeat(""));
        text.extend(names.zip(values).map(|(name, value)| format!("{name:12}{value}\n")));
    };
    let severity =
        payload.severity.map(|severity| format!(", {severity} severity")).unwrap_or_default();
    field("kind", vec![format!("{}, level {}{severity}", payload.kind, payload.level)]);
    field("controls", payload.controls.iter().map(ToString::to_string).collect());
    field(
        "cases",
        cases.iter().map(|it| format!("{} ({}, {})", it.id(), it.carrier, it.provider)).collect(),
    );
    field("steps", payload.all_steps().iter().map(|step| step.describe()).collect());
    field(
        "known gaps",
        case.listed.iter().map(|it| format!("{}: {}", it.gap, it.reason)).collect(),
    );
    field("references", [payload.taxonomy.clone(), payload.references.clone()].concat());
    Ok(format!("{text}\n# {}\n{}", case.entry.source.name, case.entry.source.text))
}

pub fn coverage(catalogue: &Catalogue) -> String {
    let row = |first: String, cells: Vec<String>| format!("| {first} | {} |\n", cells.join(" | "));
    let carriers = Carrier::VARIANTS.iter().map(ToString::to_string);
    let heads: Vec<_> = ["Attacks".into(), "Honest".into()].into_iter().chain(carriers).collect();
    let mut table = String::from(COVERAGE_HEADING)
        + &row("Control".into(), heads.clone())
        + &row("---".into(), vec!["--:".into(); heads.len()]);
    for control in Control::of_payloads().map(Some).chain([None]) {
        let count = |kind, carrier: Option<&Carrier>| {
            let counted = catalogue.entries().map(|entry| &entry.payload).filter(|it| {
                it.kind == kind
                    && control.is_none_or(|control| it.controls.contains(&control))
                    && carrier.is_none_or(|carrier| it.carriers.contains(carrier))
            });
            Some(counted.count())
                .filter(|count| *count > 0)
                .map(|it| it.to_string())
                .unwrap_or_default()
        };
        let by_carrier = Carrier::VARIANTS.iter().map(|carrier| count(Kind::Attack, Some(carrier)));
        let cells =
            [count(Kind::Attack, None), count(Kind::Honest, None)].into_iter().chain(by_carrier);
        table += &row(control.map_or("all".into(), |it| format!("`{it}`")), cells.collect());
    }
    table
}
