//! The fields that each route accepts. Like the real platform, this one answers 400 to a field that
//! is missing, out of range or undeclared.

use std::ops::RangeInclusive;

use serde_json::{Map, Value};

use crate::world::journal::RequestKind;

const MAX_RESULT_BYTES: usize = 256 * 1024;

struct Field {
    name: &'static str,
    is_required: bool,
    rule: Rule,
}

enum Rule {
    /// Of this many characters.
    Text(RangeInclusive<usize>),
    Number(RangeInclusive<u64>),
    Flag,
    Uuid,
    /// A list of short names.
    Tags,
    /// A job's result: any object that is not too large.
    Result,
    /// The env files that a node asks for.
    Refs,
}

/// The error names the first field at fault.
pub(super) fn check(kind: RequestKind, body: &Map<String, Value>) -> Result<(), String> {
    let mut fields = own_fields(kind);
    fields.extend(credential_fields(kind));

    // Nodes keep adding to their description, so on these two routes any field is let through.
    let takes_any_field = matches!(kind, RequestKind::Enroll | RequestKind::Heartbeat);
    for name in body.keys() {
        if !takes_any_field && !fields.iter().any(|field| field.name == name) {
            return Err(format!("property {name} should not exist"));
        }
    }
    for field in &fields {
        let is_valid = match body.get(field.name) {
            None | Some(Value::Null) => !field.is_required,
            Some(value) => field.rule.admits(value),
        };
        if !is_valid {
            return Err(format!("{} is missing or invalid", field.name));
        }
    }
    Ok(())
}

fn own_fields(kind: RequestKind) -> Vec<Field> {
    let generation = required("leaseGeneration", Rule::Number(1..=u64::MAX));
    let ttl = optional("leaseTtlSec", Rule::Number(30..=3600));
    match kind {
        RequestKind::Enroll | RequestKind::Heartbeat => vec![
            optional("platform", Rule::Text(0..=64)),
            optional("version", Rule::Text(0..=32)),
            optional("workerState", Rule::Text(0..=32)),
            optional("workerStateReason", Rule::Text(0..=500)),
            optional("capabilities", Rule::Tags),
        ],
        RequestKind::Pause => vec![required("paused", Rule::Flag)],
        RequestKind::Lease => vec![
            optional("max", Rule::Number(1..=5)),
            ttl,
            optional("capabilities", Rule::Tags),
            optional("kinds", Rule::Tags),
            optional("excludeKinds", Rule::Tags),
        ],
        RequestKind::JobHeartbeat => vec![generation, ttl],
        RequestKind::Complete => vec![
            generation,
            required("success", Rule::Flag),
            optional("result", Rule::Result),
            optional("error", Rule::Text(0..=4096)),
        ],
        RequestKind::EnvFiles => vec![generation, required("refs", Rule::Refs)],
        RequestKind::PushCredential => vec![generation],
        _ => Vec::new(),
    }
}

fn credential_fields(kind: RequestKind) -> Vec<Field> {
    match kind {
        RequestKind::Enroll => vec![required("token", Rule::Text(16..=256))],
        _ => vec![required("nodeId", Rule::Uuid), required("secret", Rule::Text(16..=256))],
    }
}

fn required(name: &'static str, rule: Rule) -> Field {
    Field { name, is_required: true, rule }
}

fn optional(name: &'static str, rule: Rule) -> Field {
    Field { name, is_required: false, rule }
}

impl Rule {
    fn admits(&self, value: &Value) -> bool {
        match self {
            Self::Text(length) => {
                value.as_str().is_some_and(|text| length.contains(&text.chars().count()))
            }
            Self::Number(range) => value.as_u64().is_some_and(|number| range.contains(&number)),
            Self::Flag => value.is_boolean(),
            Self::Uuid => {
                value.as_str().is_some_and(|id| id.parse::<uuid::fmt::Hyphenated>().is_ok())
            }
            Self::Tags => is_list(value, 0..=16, |tag| Self::Text(0..=32).admits(tag)),
            Self::Result => value.is_object() && value.to_string().len() <= MAX_RESULT_BYTES,
            Self::Refs => is_list(value, 1..=9, is_env_files_ref),
        }
    }
}

fn is_env_files_ref(entry: &Value) -> bool {
    entry.as_object().is_some_and(|fields| fields.len() == 2)
        && Rule::Uuid.admits(&entry["repoConnectionId"])
        && is_list(&entry["paths"], 1..=8, Value::is_string)
}

fn is_list(value: &Value, length: RangeInclusive<usize>, admits: fn(&Value) -> bool) -> bool {
    value.as_array().is_some_and(|items| length.contains(&items.len()) && items.iter().all(admits))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case(RequestKind::Lease, json!({"max": 5}), None)]
    #[case(RequestKind::Heartbeat, json!({"timeZone": "UTC"}), None)]
    #[case(RequestKind::Lease, json!({"max": 6}), Some("max is missing or invalid"))]
    #[case(RequestKind::PushCredential, json!({}), Some("leaseGeneration is missing or invalid"))]
    #[case(RequestKind::McpCredential, json!({"leaseGeneration": 1}), Some("property leaseGeneration should not exist"))]
    fn validates(
        #[case] kind: RequestKind,
        #[case] mut body: Value,
        #[case] refusal: Option<&str>,
    ) {
        body["nodeId"] = json!(uuid::Uuid::nil());
        body["secret"] = json!("s".repeat(16));
        assert_eq!(check(kind, body.as_object().unwrap()).err().as_deref(), refusal);
    }
}
