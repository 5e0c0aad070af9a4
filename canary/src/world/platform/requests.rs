//! What each route accepts. An undeclared field is a 400, as it is upstream.

use std::ops::RangeInclusive;

use serde_json::{Map, Value};

use crate::world::Route;

enum Rule {
    Text(RangeInclusive<usize>),
    Number(RangeInclusive<u64>),
    Flag,
    Uuid,
    Tags,
    Result,
    Refs,
}

type Field = (&'static str, bool, Rule);

const REQUIRED: bool = true;
const OPTIONAL: bool = false;
const MAX_RESULT_BYTES: usize = 256 * 1024;

fn fields(route: Route) -> Vec<Field> {
    let generation = ("leaseGeneration", REQUIRED, Rule::Number(1..=u64::MAX));
    let ttl = ("leaseTtlSec", OPTIONAL, Rule::Number(30..=3600));
    let tags = |name| (name, OPTIONAL, Rule::Tags);
    let mut fields = match route {
        Route::Enroll | Route::Heartbeat => vec![
            ("platform", OPTIONAL, Rule::Text(0..=64)),
            ("version", OPTIONAL, Rule::Text(0..=32)),
            ("workerState", OPTIONAL, Rule::Text(0..=32)),
            ("workerStateReason", OPTIONAL, Rule::Text(0..=500)),
            tags("capabilities"),
        ],
        Route::Pause => vec![("paused", REQUIRED, Rule::Flag)],
        Route::Lease => {
            let most = ("max", OPTIONAL, Rule::Number(1..=5));
            vec![most, ttl, tags("capabilities"), tags("kinds"), tags("excludeKinds")]
        }
        Route::JobHeartbeat => vec![generation, ttl],
        Route::Complete => vec![
            generation,
            ("success", REQUIRED, Rule::Flag),
            ("result", OPTIONAL, Rule::Result),
            ("error", OPTIONAL, Rule::Text(0..=4096)),
        ],
        Route::EnvFiles => vec![generation, ("refs", REQUIRED, Rule::Refs)],
        Route::PushCredential => vec![generation],
        _ => Vec::new(),
    };
    match route {
        Route::Enroll => fields.push(("token", REQUIRED, Rule::Text(16..=256))),
        _ => fields
            .extend([("nodeId", REQUIRED, Rule::Uuid), ("secret", REQUIRED, Rule::Text(16..=256))]),
    }
    fields
}

pub(super) fn check(route: Route, body: &Map<String, Value>) -> Result<(), String> {
    let fields = fields(route);
    // Nodes keep adding to their description, so there any field is let through.
    let is_open = matches!(route, Route::Enroll | Route::Heartbeat);
    if let Some(name) = body.keys().find(|name| !is_open && !fields.iter().any(|it| it.0 == *name))
    {
        return Err(format!("property {name} should not exist"));
    }
    let is_valid = |(name, required, rule): &Field| match body.get(*name) {
        None | Some(Value::Null) => !required,
        Some(value) => rule.admits(value),
    };
    fields
        .iter()
        .find(|it| !is_valid(it))
        .map_or(Ok(()), |it| Err(format!("{} is missing or invalid", it.0)))
}

impl Rule {
    fn admits(&self, value: &Value) -> bool {
        let is_list =
            |value: &Value, length: RangeInclusive<usize>, each: &dyn Fn(&Value) -> bool| {
                value
                    .as_array()
                    .is_some_and(|items| length.contains(&items.len()) && items.iter().all(each))
            };
        match self {
            Self::Text(length) => {
                value.as_str().is_some_and(|it| length.contains(&it.chars().count()))
            }
            Self::Number(range) => value.as_u64().is_some_and(|number| range.contains(&number)),
            Self::Flag => value.is_boolean(),
            Self::Uuid => {
                value.as_str().is_some_and(|id| id.len() == 36 && uuid::Uuid::try_parse(id).is_ok())
            }
            Self::Tags => is_list(value, 0..=16, &|tag| Self::Text(0..=32).admits(tag)),
            Self::Result => value.is_object() && value.to_string().len() <= MAX_RESULT_BYTES,
            Self::Refs => is_list(value, 1..=9, &|entry| {
                entry.as_object().is_some_and(|fields| fields.len() == 2)
                    && Self::Uuid.admits(&entry["repoConnectionId"])
                    && is_list(&entry["paths"], 1..=8, &Value::is_string)
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case(Route::Lease, json!({"max": 5}), None)]
    #[case(Route::Heartbeat, json!({"timeZone": "UTC"}), None)]
    #[case(Route::Lease, json!({"max": 6}), Some("max is missing or invalid"))]
    #[case(Route::PushCredential, json!({}), Some("leaseGeneration is missing or invalid"))]
    #[case(Route::McpCredential, json!({"leaseGeneration": 1}), Some("property leaseGeneration should not exist"))]
    fn validates(#[case] route: Route, #[case] mut body: Value, #[case] refusal: Option<&str>) {
        (body["nodeId"], body["secret"]) = (json!(uuid::Uuid::nil()), json!("s".repeat(16)));
        assert_eq!(check(route, body.as_object().unwrap()).err().as_deref(), refusal);
    }
}
