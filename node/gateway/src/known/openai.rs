//! The part of OpenAI's Responses API that Codex uses.

use serde_json::{Map, Value};

use super::{
    Fields,
    Shape::{self, Data, DataUrl, Object, Refused, ScalarOr, Typed},
};

pub(super) const BETAS: &str = "remote_compaction_v2 responses=experimental";

pub(super) static REQUEST: Fields = Fields(
    "model stream store include parallel_tool_calls prompt_cache_key service_tier \
     max_output_tokens temperature top_p",
    &[
        ("instructions", &ScalarOr(&ITEM)),
        ("input", &ScalarOr(&ITEM)),
        ("tools", &TOOL),
        ("tool_choice", &ScalarOr(&TOOL)),
        ("reasoning", &REASONING),
        ("text", &Object(Fields("verbosity", &[("format", &FORMAT)]))),
        ("stream_options", &Object(Fields("reasoning_summary_delivery", &[]))),
        ("prompt_cache_options", &Object(Fields("mode ttl", &[]))),
        ("access_programs", &Object(Fields("cyber", &[]))),
        ("client_metadata", &Data),
        ("metadata", &Data),
        ("previous_response_id", &Refused),
        ("conversation", &Refused),
        ("prompt", &Refused),
        ("background", &Refused),
    ],
);

static ITEM: Shape = Typed(&[
    // With an id, an item that has no type is a reference to a stored one.
    ("", Fields("role", &[("content", &CONTENT), ("id", &Refused)])),
    ("message", Fields("id role status phase", &[("content", &CONTENT)])),
    ("agent_message", Fields("id author recipient", &[("content", &CONTENT)])),
    (
        "reasoning",
        Fields("id status encrypted_content", &[("summary", &CONTENT), ("content", &CONTENT)]),
    ),
    ("function_call", Fields("id call_id name namespace status arguments", &[])),
    ("function_call_output", CALL_OUTPUT),
    ("custom_tool_call", Fields("id call_id name namespace status input", &[])),
    ("custom_tool_call_output", CALL_OUTPUT),
    ("local_shell_call", Fields("id call_id status", &[("action", &Data)])),
    ("tool_search_call", Fields("id call_id status execution", &[("arguments", &Data)])),
    ("tool_search_output", Fields("id call_id status execution", &[("tools", &TOOL)])),
    ("additional_tools", Fields("id role", &[("tools", &TOOL)])),
    ("configuration_update", Fields("", &[("reasoning", &REASONING)])),
    ("compaction", Fields("id encrypted_content", &[])),
    ("context_compaction", Fields("id encrypted_content", &[])),
    ("compaction_trigger", Fields("", &[])),
]);
const CALL_OUTPUT: Fields = Fields("id call_id name namespace status", &[("output", &CONTENT)]);

static CONTENT: Shape = ScalarOr(&Typed(&[
    ("input_text", Fields("text", &[])),
    ("output_text", Fields("text", &[("annotations", &Data), ("logprobs", &Data)])),
    ("summary_text", Fields("text", &[])),
    ("reasoning_text", Fields("text", &[])),
    ("text", Fields("text", &[])),
    ("encrypted_content", Fields("encrypted_content", &[])),
    ("input_image", Fields("detail", &[("image_url", &DataUrl), ("file_id", &Refused)])),
    ("input_audio", Fields("", &[("audio_url", &DataUrl), ("file_id", &Refused)])),
]));

/// Only the tools that the CLI defines and runs. The provider runs those of any other type.
static TOOL: Shape = Typed(&[
    ("function", Fields("name description strict defer_loading", &[("parameters", &Data)])),
    ("custom", Fields("name description defer_loading", &[("format", &FORMAT)])),
    ("namespace", Fields("name description", &[("tools", &TOOL)])),
    ("tool_search", Fields("execution description", &[("parameters", &Data)])),
    ("local_shell", Fields("", &[])),
]);
static FORMAT: Shape = Object(Fields("name strict syntax definition", &[("schema", &Data)]));
static REASONING: Shape = Object(Fields("effort summary context", &[]));

/// OpenAI stores a response unless it is told not to. It also looks up an item by its id, if that
/// lacks the encrypted content that such an item stands for.
pub(super) fn use_nothing_stored(route: &str, request: &mut Map<String, Value>) {
    if route.split('?').next() == Some("/responses") || request.contains_key("store") {
        request.insert("store".into(), false.into());
    }
    request.values_mut().for_each(without_ids_to_look_up);
}

fn without_ids_to_look_up(items: &mut Value) {
    const ENCRYPTED: [&str; 3] = ["reasoning", "compaction", "context_compaction"];
    let is_encrypted = ENCRYPTED.iter().any(|kind| items["type"] == *kind);
    let is_looked_up = is_encrypted && !items["encrypted_content"].is_string();
    match items {
        Value::Array(items) => items.iter_mut().for_each(without_ids_to_look_up),
        Value::Object(item) if is_looked_up => drop(item.shift_remove("id")),
        _ => (),
    }
}
