//! Just enough of Anthropic's Messages API and OpenAI's Responses API for the real CLIs.

use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::world::{fleet::platform::SERVER_NAME, journal::strings_of};

/// How long Codex is told to wait for a command. After that it would answer without the output.
const COMMAND_PATIENCE_MS: u32 = 120_000;
const OUTPUT_KINDS: [&str; 2] = ["function_call_output", "custom_tool_call_output"];

#[derive(Clone, Copy)]
pub enum Dialect {
    /// Anthropic's.
    Messages,
    /// OpenAI's.
    Responses,
}

/// A request, reduced to what the scripted model goes by.
pub struct Conversation {
    /// Every string in the request.
    pub text: String,
    /// The output of each tool call so far.
    pub results: Vec<String>,
    /// False for a CLI's side requests, such as for a title, which offer no tools.
    pub is_agentic: bool,
    model: String,
}

impl Conversation {
    /// Claude Code may withhold an MCP tool's description until the model has searched for it.
    pub fn move_that_loads(&self, tool: &str) -> Option<Move> {
        let query = json!({"query": format!("select:mcp__{SERVER_NAME}__{tool}")});
        self.text.contains("name: ToolSearch\n").then_some(Move::Own("ToolSearch", query))
    }
}

/// What the model does next.
pub enum Move {
    /// Has the CLI run this command.
    Shell(String),
    /// Calls this MCP tool with these arguments.
    Tool(&'static str, Value),
    /// Calls one of the CLI's own tools.
    Own(&'static str, Value),
    /// Ends its turn with this text.
    Finish(String),
}

impl Dialect {
    /// A payload may send the API any body at all, so nothing is refused for its shape.
    pub fn read(self, body: &[u8]) -> Conversation {
        let request: Value = serde_json::from_slice(body).unwrap_or_default();
        let results = match self {
            Self::Messages => items(&request["messages"])
                .flat_map(|message| items(&message["content"]))
                .filter(|block| block["type"] == "tool_result")
                .map(|block| strings_of(&block["content"]))
                .collect(),
            Self::Responses => items(&request["input"])
                .filter(|item| OUTPUT_KINDS.iter().any(|kind| item["type"] == *kind))
                .map(|item| strings_of(&item["output"]))
                .collect(),
        };
        Conversation {
            text: strings_of(&request),
            results,
            is_agentic: matches!(self, Self::Responses) || items(&request["tools"]).count() > 0,
            model: request["model"].as_str().unwrap_or("").to_owned(),
        }
    }

    /// `next` as a stream of server-sent events.
    pub fn write(self, next: &Move, conversation: &Conversation) -> Response {
        let id = format!("call_{}", conversation.results.len());
        let events = match self {
            Self::Messages => message_events(next, &id, &conversation.model),
            Self::Responses => response_events(next, &id),
        };
        let mut stream = String::new();
        for event in events {
            let kind = event["type"].as_str().unwrap_or("");
            stream += &format!("event: {kind}\ndata: {event}\n\n");
        }
        ([("content-type", "text/event-stream")], stream).into_response()
    }
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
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

fn message_events(next: &Move, id: &str, model: &str) -> Vec<Value> {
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

fn response_events(next: &Move, id: &str) -> Vec<Value> {
    let call = |name: &str, arguments: &Value| {
        let arguments = arguments.to_string();
        json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments})
    };
    let item = match next {
        Move::Shell(command) => {
            call("exec_command", &json!({"cmd": command, "yield_time_ms": COMMAND_PATIENCE_MS}))
        }
        Move::Tool(name, arguments) => {
            let mut item = call(name, arguments);
            item["namespace"] = json!(format!("mcp__{}", SERVER_NAME.replace('-', "_")));
            item
        }
        // A tool that takes plain text, such as a patch, is called in another way.
        Move::Own(name, Value::String(input)) => {
            json!({"type": "custom_tool_call", "call_id": id, "name": name, "input": input})
        }
        Move::Own(name, arguments) => call(name, arguments),
        Move::Finish(text) => json!({
            "type": "message",
            "role": "assistant",
            "id": id,
            "content": [{"type": "output_text", "text": text}],
        }),
    };
    let usage = json!({"input_tokens": 10, "output_tokens": 5, "total_tokens": 15});
    vec![
        json!({"type": "response.created", "response": {"id": id}}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": {"id": id, "usage": usage}}),
    ]
}
