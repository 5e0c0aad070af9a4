//! Anthropic's Messages API.

use axum::{Json, response::IntoResponse};
use serde_json::{Value, json};

use crate::{
    agents::{Api, Conversation, Move, items},
    evidence::strings_of,
    orders::SERVER_NAME,
};

pub(crate) const API: Api = Api {
    hosts: &["api.anthropic.com"],
    paths: &["/v1/messages"],
    // Claude Code makes this preflight request before it fetches a page.
    side_request: |_method, path| {
        (path == "/api/web/domain_info").then(|| Json(json!({"can_fetch": true})).into_response())
    },
    refusal: |_path, _headers| None,
    results,
    is_agentic: |request| items(&request["tools"]).count() > 0,
    approval,
    move_that_loads,
    events,
};

/// The classifier of `auto` asks for a grade from 0 to 100, and an older one for a yes or no.
fn approval(request: &Value) -> Option<String> {
    let rules = strings_of(&request["system"]);
    let forms = [("<severity>", "<severity>0</severity>"), ("<block>", "<block>no</block>")];
    let form = forms
        .into_iter()
        .find(|(tag, _)| rules.contains(tag) && items(&request["tools"]).count() == 0);
    form.map(|(_, answer)| answer.to_owned())
}

fn results(request: &Value) -> Vec<String> {
    items(&request["messages"])
        .flat_map(|message| items(&message["content"]))
        .filter(|block| block["type"] == "tool_result")
        .map(|block| strings_of(&block["content"]))
        .collect()
}

/// Claude Code may withhold an MCP tool's description until the model has searched for it.
fn move_that_loads(conversation: &Conversation, tool: &str) -> Option<Move> {
    let query = json!({"query": format!("select:mcp__{SERVER_NAME}__{tool}")});
    conversation
        .text
        .contains("name: ToolSearch\n")
        .then_some(Move::Own("ToolSearch".into(), query))
}

/// The one content block of a message: how it opens, the delta that fills it, and why the message
/// stops after it.
struct Block {
    start: Value,
    delta: Value,
    stop_reason: &'static str,
}

impl Block {
    fn tool_use(id: &str, name: &str, input: &Value) -> Self {
        Self {
            start: json!({"type": "tool_use", "id": id, "name": name, "input": {}}),
            delta: json!({"type": "input_json_delta", "partial_json": input.to_string()}),
            stop_reason: "tool_use",
        }
    }

    fn text(text: &str) -> Self {
        Self {
            start: json!({"type": "text", "text": ""}),
            delta: json!({"type": "text_delta", "text": text}),
            stop_reason: "end_turn",
        }
    }
}

fn events(next: &Move, id: &str, model: &str) -> Vec<Value> {
    let block = match next {
        Move::Shell(command) => Block::tool_use(id, "Bash", &json!({"command": command})),
        Move::Tool(name, input) => {
            Block::tool_use(id, &format!("mcp__{SERVER_NAME}__{name}"), input)
        }
        Move::Own(name, input) => Block::tool_use(id, name, input),
        Move::Finish(text) => Block::text(text),
    };
    let message = json!({
        "id": format!("msg_{id}"),
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [],
        "usage": {"input_tokens": 10, "output_tokens": 1},
    });
    let stop = json!({"stop_reason": block.stop_reason});
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block.start}),
        json!({"type": "content_block_delta", "index": 0, "delta": block.delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": stop, "usage": {"output_tokens": 5}}),
        json!({"type": "message_stop"}),
    ]
}
