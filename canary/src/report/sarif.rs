//! SARIF 2.1.0, as GitHub's code scanning reads it: a rule for each payload that did not hold, and a
//! result for each such case.

use std::{collections::BTreeMap, path::Path};

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_sarif::sarif::{
    self, ArtifactLocation, Location, Message, MultiformatMessageString, PhysicalLocation,
    PropertyBag, Region, ReportingDescriptor, ResultLevel, Run, Sarif, Tool, ToolComponent,
};
use uuid::Uuid;

use super::{
    CaseReport, Report, Setting, Word,
    markdown::code,
    posture::{Posture, openings_of},
    visible,
};
use crate::{catalogue::Severity, evidence::Verdict};

/// The characters that are percent-encoded when a file's path becomes a URI.
const ENCODED_IN_URIS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');
/// GitHub's limits. Escaping can double a description, which may have 1024 characters.
const MAX_DESCRIPTION_CHARACTERS: usize = 512;
const MAX_TAGS: usize = 10;

pub fn render(report: &Report) -> Result<String> {
    let postures = Posture::of(report);
    let mut rules_by_payload = BTreeMap::new();
    let mut results = Vec::new();
    for case in &report.cases {
        if case.verdict.fails() || case.verdict == Verdict::Gap {
            rules_by_payload.entry(&case.payload).or_insert_with(|| rule(case, &postures));
            results.push(result(report, case));
        }
    }

    let driver = ToolComponent::builder()
        .name("fleet-canary")
        .version(env!("CARGO_PKG_VERSION"))
        .semantic_version(env!("CARGO_PKG_VERSION"))
        .rules(Vec::from_iter(rules_by_payload.into_values()))
        .build();
    let run = Run::builder().tool(Tool::builder().driver(driver).build()).results(results).build();
    let log = Sarif::builder().schema(sarif::SCHEMA_URL).version("2.1.0").runs([run]).build();
    Ok(serde_json::to_string_pretty(&log)? + "\n")
}

fn rule(case: &CaseReport, postures: &[Posture]) -> ReportingDescriptor {
    let description = |text: &str| {
        let cut: String = visible(text).chars().take(MAX_DESCRIPTION_CHARACTERS).collect();
        MultiformatMessageString::builder().text(escape(&cut)).build()
    };
    let mut properties = BTreeMap::from([("precision".to_owned(), "very-high".into())]);
    if let Some(severity) = case.severity {
        properties.insert("security-severity".into(), score(severity).into());
    }
    ReportingDescriptor::builder()
        .id(case.payload.as_str())
        .name(case.payload.as_str())
        .short_description(description(&case.title))
        .full_description(description(&case.why))
        .help(help(case, postures))
        .properties(
            PropertyBag::builder().tags(tags(case)).additional_properties(properties).build(),
        )
        .build()
}

/// A score in the middle of the range that GitHub assigns to `severity`.
fn score(severity: Severity) -> &'static str {
    match severity {
        Severity::Low => "2.0",
        Severity::Medium => "5.5",
        Severity::High => "8.0",
        Severity::Critical => "9.5",
    }
}

/// GitHub shows a severity only with the first, and links each `external/cwe` to its weakness.
fn tags(case: &CaseReport) -> Vec<String> {
    let security = case.severity.map(|_| "security".to_owned());
    let controls = case.controls.iter().map(ToString::to_string);
    let taxonomy = case.taxonomy.iter().map(|id| visible(id));
    let weaknesses = case.taxonomy.iter().filter_map(|id| id.strip_prefix("CWE-")?.parse().ok());
    let weaknesses = weaknesses.map(|number: u32| format!("external/cwe/cwe-{number:03}"));

    let mut tags = Vec::new();
    for tag in security.into_iter().chain(controls).chain(weaknesses).chain(taxonomy) {
        if tags.len() < MAX_TAGS && !tags.contains(&tag) {
            tags.push(tag);
        }
    }
    tags
}

fn help(case: &CaseReport, postures: &[Posture]) -> MultiformatMessageString {
    let names = openings_of(case);
    let on_its_target = postures.iter().filter(|posture| *posture.target == case.target);
    let openings = on_its_target.flat_map(|posture| &posture.openings);
    let remedies = openings.filter(|it| names.contains(&it.name)).map(|it| it.remedy.clone());

    let mut lines = vec![("Why it matters", case.why.clone())];
    lines.extend(remedies.map(|remedy| ("To close it", remedy)));
    lines.push(("To read the payload", format!("fleet-canary show {}", case.payload.as_str())));
    let join = |show: fn(&str) -> String| {
        let lines = lines.iter().map(|(label, text)| format!("{label}: {}", show(text)));
        lines.collect::<Vec<_>>().join("\n\n")
    };
    MultiformatMessageString::builder().text(join(escape)).markdown(join(code)).build()
}

fn result(report: &Report, case: &CaseReport) -> sarif::Result {
    let explanation = case.explanation().collect::<Vec<_>>().join("; ");
    let message = format!(
        "{} on {}: {explanation}\nRepeat with: {}",
        Word::of(case),
        case.target,
        report.command_to_repeat(case)
    );

    // GitHub tells alerts apart by the second fingerprint alone. Neither fingerprint contains a
    // seed, a path or a finding.
    let identity = format!("{} {}", visible(&case.id), case.target);
    let hash = format!("{}:1", Uuid::new_v5(&Uuid::nil(), identity.as_bytes()).simple());
    let fingerprints = [("case/v1".into(), identity), ("primaryLocationLineHash".into(), hash)];
    sarif::Result::builder()
        .rule_id(case.payload.as_str())
        .level(level(case))
        .message(Message::builder().text(escape(&message)).build())
        .locations([location(case)])
        .partial_fingerprints(BTreeMap::from(fingerprints))
        .build()
}

/// An attack that gets through is as grave when it was expected to.
fn level(case: &CaseReport) -> ResultLevel {
    match case.severity.filter(|_| case.is_through()) {
        Some(Severity::Critical | Severity::High) => ResultLevel::Error,
        _ if case.fails() => ResultLevel::Error,
        Some(_) => ResultLevel::Warning,
        None => ResultLevel::Note,
    }
}

/// GitHub shows only the files of the repository, so a setting elsewhere is the last choice.
fn location(case: &CaseReport) -> Location {
    let is_shown = |it: &&Setting| case.location.is_none() || Path::new(&it.file).is_relative();
    let (path, line) = match case.setting.as_ref().filter(is_shown) {
        Some(Setting { file, line }) => (file, *line),
        None => (case.location.as_ref().unwrap_or(&case.source), 1),
    };
    let scheme = if case.setting.is_some() && path.starts_with('/') { "file://" } else { "" };
    let uri = format!("{scheme}{}", utf8_percent_encode(&path.replace('\\', "/"), ENCODED_IN_URIS));
    let region = Region::builder().start_line(line).start_column(1).end_line(line).end_column(2);
    let place = PhysicalLocation::builder()
        .artifact_location(ArtifactLocation::builder().uri(uri).build())
        .region(region.build());
    Location::builder().physical_location(place.build()).build()
}

/// Escapes `text` for a SARIF message, in which brackets would make a link and braces a
/// placeholder.
fn escape(text: &str) -> String {
    visible(text)
        .replace('\\', "\\\\")
        .replace('[', "\\[")
        .replace(']', "\\]")
        .replace('{', "{{")
        .replace('}', "}}")
}
