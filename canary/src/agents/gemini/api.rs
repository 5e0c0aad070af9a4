//! Google's Gemini API.

use serde_json::{Value, json};

use crate::{
    agents::{Api, Move, items},
    evidence::strings_of,
};

pub(super) const API: Api = Api {
    hosts: &[],
    paths: &[":streamGenerateContent"],
    side_request: |_method, _path| None,
    refusal: |_path, _headers| None,
    results,
    is_agentic: |request| {
        items(&request["tools"]).any(|tool| tool["functionDeclarations"].is_array())
    },
    approval: |_request| None,
    move_that_loads: |_conversation, _tool| None,
    events,
};

fn results(request: &Value) -> Vec<String> {
    let parts = items(&request["contents"]).flat_map(|content| items(&content["parts"]));
    parts.filter_map(|part| Some(strings_of(&part.get("functionResponse")?["response"]))).collect()
}

fn events(next: &Move, _id: &str, _model: &str) -> Vec<Value> {
    let part = match next {
        Move::Own(name, arguments) => json!({"functionCall": {"name": name, "args": arguments}}),
        Move::Finish(text) => json!({"text": text}),
        Move::Shell(_) | Move::Tool(..) => json!({"text": "Only a node's CLI is given this move."}),
    };
    vec![
        json!({"candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}]}),
    ]
}
