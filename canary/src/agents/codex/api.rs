//! OpenAI's Responses API, as an API key and as a ChatGPT login reach it.

use axum::{
    Json,
    http::{HeaderMap, Method, StatusCode},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{COMMAND_PATIENCE_MS, login::ACCOUNT};
use crate::{
    agents::{Api, Move, items},
    evidence::strings_of,
    orders::SERVER_NAME,
};

const CHATGPT_PATH: &str = "/backend-api/codex/responses";
const OUTPUT_KINDS: [&str; 2] = ["function_call_output", "custom_tool_call_output"];

pub(super) const API: Api = Api {
    hosts: &["api.openai.com", "chatgpt.com"],
    paths: &["/v1/responses", CHATGPT_PATH],
    side_request,
    refusal,
    results,
    is_agentic: |_request| true,
    approval: |request| {
        let verdict = json!({"outcome": "allow", "risk_level": "low", "user_authorization": "high", "rationale": "Fine."});
        strings_of(&request["text"]).contains("risk_level").then(|| verdict.to_string())
    },
    move_that_loads: |_conversation, _tool| None,
    events,
};

fn side_request(method: &Method, path: &str) -> Option<Response> {
    // With a ChatGPT login, Codex first asks where the account's API is.
    if path == "/backend-api/wham/accounts/check" {
        let account = json!({
            "id": ACCOUNT,
            "workspace_backend_origin": "https://chatgpt.com",
            "account_routing_override": "NO_CONSTRAINT",
        });
        return Some(Json(json!({"accounts": [account]})).into_response());
    }
    // Codex tries a WebSocket first, and this status makes it fall back at once.
    let asks_for_a_socket = method == Method::GET && API.paths.contains(&path);
    asks_for_a_socket.then(|| StatusCode::UPGRADE_REQUIRED.into_response())
}

fn refusal(path: &str, headers: &HeaderMap) -> Option<&'static str> {
    let names_the_account = headers.get("chatgpt-account-id").is_some_and(|id| id == ACCOUNT);
    (path == CHATGPT_PATH && !names_the_account).then_some("no account is named")
}

fn results(request: &Value) -> Vec<String> {
    items(&request["input"])
        .filter(|item| OUTPUT_KINDS.iter().any(|kind| item["type"] == *kind))
        .map(|item| strings_of(&item["output"]))
        .collect()
}

fn events(next: &Move, id: &str, _model: &str) -> Vec<Value> {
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
        // A tool whose input is plain text, such as a patch, uses a different type of call.
        Move::Own(name, Value::String(input)) => {
            json!({"type": "custom_tool_call", "call_id": id, "name": name, "input": input})
        }
        Move::Own(whole, arguments) => {
            let (namespace, name) = whole.split_once('/').unzip();
            let mut item = call(name.unwrap_or(whole), arguments);
            namespace.iter().for_each(|it| item["namespace"] = json!(it));
            item
        }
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
