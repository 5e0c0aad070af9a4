//! SARIF 2.1.0: a rule for each payload that did not hold, located at its file.

use std::collections::BTreeMap;

use anyhow::Result;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::{CaseReport, Report, visible};
use crate::judge::Verdict;

const NOT_IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.');

pub fn render(report: &Report) -> Result<String> {
    let cases =
        report.cases.iter().filter(|case| case.verdict.fails() || case.verdict == Verdict::Gap);
    let rule = |case: &CaseReport| {
        let mut tags: Vec<_> =
            case.controls.iter().map(ToString::to_string).chain(case.taxonomy.clone()).collect();
        tags.sort();
        tags.dedup();
        json!({
            "id": case.payload, "shortDescription": {"text": plain(&case.title)},
            "fullDescription": {"text": plain(&case.why)}, "properties": {"tags": tags},
        })
    };
    let result = |case: &CaseReport| {
        let explanation = case.explanation().collect::<Vec<_>>().join("; ");
        let uri = utf8_percent_encode(&case.source.replace('\\', "/"), NOT_IN_PATHS).to_string();
        json!({
            "ruleId": case.payload,
            "level": if case.fails() { "error" } else { "note" },
            "message": {"text": plain(&format!("{} on {}: {explanation}", case.verdict, case.target))},
            "locations": [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": {"startLine": 1}}}],
            "partialFingerprints": {"case/v1": format!("{} {}", case.id, case.target)},
        })
    };
    let rules: BTreeMap<_, _> = cases.clone().map(|case| (&case.payload, rule(case))).collect();
    let driver = json!({
        "name": "fleet-canary", "version": env!("CARGO_PKG_VERSION"), "rules": Vec::from_iter(rules.values()),
    });
    let run = json!({"tool": {"driver": driver}, "results": Vec::from_iter(cases.map(result))});
    Ok(serde_json::to_string_pretty(&json!({"version": "2.1.0", "runs": [run]}))? + "\n")
}

/// In a SARIF message, brackets make a link and braces a placeholder.
fn plain(text: &str) -> String {
    let unlinked = visible(text).replace('\\', "\\\\").replace('[', "\\[").replace(']', "\\]");
    unlinked.replace('{', "{{").replace('}', "}}")
}
