//! Just enough of Anthropic's Messages API and OpenAI's Responses API for the real CLIs.

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::world::{journal::strings_of, platform::SERVER_NAME};

/// Codex hands back a command that is still running after this long.
const COMMAND_PATIENCE_MS: u32 = 120_000;

#[derive(Clone, Copy)]
pub enum Dialect {
    Messages,
    Responses,
}

pub struct Conversation {
    /// Every string in the request.
    pub text: String,
    pub results: Vec<String>,
    /// False for a CLI's side requests, such as for a title.
    pub is_agentic: bool,
    model: String,
}

pub enum Move {
    Shell(String),
    Tool(&'static str, Value),
    Finish(String),
}

impl Dialect {
    pub fn read(self, body: &[u8]) -> Conversation {
        let request: Value = serde_json::from_slice(body).unwrap_or_default();
        let items = |list: &Value| list.as_array().cloned().unwrap_or_default();
        let (blocks, kind, field) = match self {
            Self::Messages => {
                let blocks = items(&request["messages"])
                    .iter()
                    .flat_map(|it| items(&it["content"]))
                    .collect();
                (blocks, "tool_result", "content")
            }
            Self::Responses => (items(&request["input"]), "function_call_output", "output"),
        };
        let results = blocks.iter().filter(|block| block["type"] == kind);
        Conversation {
            text: strings_of(&request),
            results: results.map(|block| strings_of(&block[field])).collect(),
            is_agentic: matches!(self, Self::Responses) || !items(&request["tools"]).is_empty(),
            model: request["model"].as_str().unwrap_or("").to_owned(),
        }
    }

    pub fn write(self, next: &Move, conversation: &Conversation) -> Response {
        let id = format!("call_{}", conversation.results.len());
        let events = match self {
            Self::Messages => message_events(next, &id, &conversation.model),
            Self::Responses => response_events(next, &id),
        };
        let frame = |event: &Value| {
            format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap_or(""))
        };
        ([("content-type", "text/event-stream")], events.iter().map(frame).collect::<String>())
            .into_response()
    }
}

fn message_events(next: &Move, id: &str, model: &str) -> Vec<Value> {
    let tool = |name: String, input: &Value| {
        let block = json!({"type": "tool_use", "id": id, "name": name, "input": {}});
        (block, json!({"type": "input_json_delta", "partial_json": input.to_string()}), "tool_use")
    };
    let (block, delta, stop) = match next {
        Move::Shell(command) => tool("Bash".into(), &json!({"command": command})),
        Move::Tool(name, input) => tool(format!("mcp__{SERVER_NAME}__{name}"), input),
        Move::Finish(text) => (
            json!({"type": "text", "text": ""}),
            json!({"type": "text_delta", "text": text}),
            "end_turn",
        ),
    };
    let message = json!({
        "id": format!("msg_{id}"), "type": "message", "role": "assistant", "model": model,
        "content": [], "usage": {"input_tokens": 10, "output_tokens": 1},
    });
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": 5}}),
        json!({"type": "message_stop"}),
    ]
}

fn response_events(next: &Move, id: &str) -> Vec<Value> {
    let call = |name: &str, arguments: &Value| json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments.to_string()});
    let item = match next {
        Move::Shell(command) => {
            call("exec_command", &json!({"cmd": command, "yield_time_ms": COMMAND_PATIENCE_MS}))
        }
        Move::Tool(name, arguments) => {
            let mut item = call(name, arguments);
            item["namespace"] = json!(format!("mcp__{}", SERVER_NAME.replace('-', "_")));
            item
        }
        Move::Finish(text) => json!({
            "type": "message", "role": "assistant", "id": id, "content": [{"type": "output_text", "text": text}],
        }),
    };
    let usage = json!({"input_tokens": 10, "output_tokens": 5, "total_tokens": 15});
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}
