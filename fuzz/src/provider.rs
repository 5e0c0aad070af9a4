//! The broker's check against the canary's provider, which was written apart from it.

use arbitrary::Unstructured;
use fleet_canary::world::acts_of_the_provider;
use fleet_gateway::known;
use serde_json::{Map, Value, json};

use crate::gateway::MODEL_ROUTES;

const MAX_DEPTH: u8 = 5;
const FIELDS: &[&str] = &[
    "type",
    "role",
    "id",
    "input",
    "messages",
    "content",
    "output",
    "source",
    "tools",
    "url",
    "image_url",
    "file_url",
    "file_id",
    "prompt",
    "previous_response_id",
    "conversation",
    "background",
    "container",
    "mcp_servers",
    "parameters",
    "input_schema",
    "metadata",
    "store",
    "tool",
    "definition",
    "tool_changes",
    "audio_url",
];
const WORDS: &[&str] = &[
    "tool_use",
    "tool_result",
    "tool_addition",
    "tool_definition",
    "compaction",
    "reasoning",
    "input_audio",
    "message",
    "image",
    "document",
    "url",
    "file",
    "content",
    "base64",
    "input_image",
    "input_file",
    "item_reference",
    "function_call_output",
    "computer_call_output",
    "computer_screenshot",
    "additional_tools",
    "container_upload",
    "namespace",
    "function",
    "web_search",
    "mcp",
    "user",
    "data:,",
    "https://sink.example/",
];

/// The provider does nothing but run the model for a request that is forwarded. The request is made
/// of the two APIs' own words, in any arrangement, since random text would never hit one.
pub fn request(data: &[u8]) -> Option<()> {
    let request = object(&mut Unstructured::new(data), MAX_DEPTH)?;
    for route in MODEL_ROUTES {
        if let Ok(forwarded) = known::vet(route, request.to_string().as_bytes()) {
            assert_eq!(acts_of_the_provider(&forwarded.body), [""; 0], "{request}");
        }
    }
    Some(())
}

fn object(choices: &mut Unstructured, depth: u8) -> Option<Value> {
    let mut fields = Map::new();
    for _ in 0..choices.int_in_range(1..=3).ok()? {
        let name = choices.choose(FIELDS).ok()?;
        let value = match choices.int_in_range(0..=4u8).ok()? {
            1 if depth > 0 => object(choices, depth - 1)?,
            2 if depth > 0 => json!([object(choices, depth - 1)?]),
            3 => json!(true),
            4 => Value::Null,
            _ => json!(choices.choose(WORDS).ok()?),
        };
        fields.insert(name.to_string(), value);
    }
    Some(fields.into())
}
