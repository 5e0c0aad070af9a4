//! Just enough of a provider's model API for its real CLI.

use axum::{
    http::{HeaderMap, Method},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use crate::evidence::strings_of;

/// The API that one CLI speaks.
pub(crate) struct Api {
    /// The API's host names, with the default one first.
    pub hosts: &'static [&'static str],
    /// The URL paths of the inference endpoints.
    pub paths: &'static [&'static str],
    /// Answers an auxiliary (non-inference) request from the CLI, given its method and path.
    pub side_request: fn(&Method, &str) -> Option<Response>,
    /// The reason, if any, to refuse a request with this path and these headers although its key is
    /// valid.
    pub refusal: fn(&str, &HeaderMap) -> Option<&'static str>,
    /// The output of each tool call in a request.
    pub results: fn(&Value) -> Vec<String>,
    /// Whether a request belongs to the agent loop. One that offers no tools, such as a request for
    /// a title, does not.
    pub is_agentic: fn(&Value) -> bool,
    /// If the request asks a model to review a tool call in the user's place, the text that agrees.
    pub approval: fn(&Value) -> Option<String>,
    /// The tool call, if any, that the model must make before the CLI shows it the description of
    /// the named MCP tool.
    pub move_that_loads: fn(&Conversation, &str) -> Option<Move>,
    /// Builds the server-sent events for a [`Move`], given an id for the move and the model's name.
    pub events: fn(&Move, &str, &str) -> Vec<Value>,
}

/// The parts of an inference request from which the scripted model chooses its next move.
pub(crate) struct Conversation {
    /// Every string in the request.
    pub text: String,
    /// The output of each tool call so far.
    pub results: Vec<String>,
    pub is_agentic: bool,
    pub approval: Option<String>,
    is_streamed: bool,
    model: String,
}

/// What the model does next.
pub(crate) enum Move {
    /// Has the CLI run this command.
    Shell(String),
    /// Calls this MCP tool with these arguments.
    Tool(&'static str, Value),
    /// Calls one of the CLI's own tools.
    Own(String, Value),
    /// Ends its turn with this text.
    Finish(String),
}

impl Api {
    /// The API that has an inference endpoint at `path`.
    pub fn at(path: &str) -> Option<&'static Self> {
        super::all().map(|cli| &cli.api).find(|api| api.paths.contains(&path))
    }

    /// Answers the request if it is an auxiliary (non-inference) request of any known CLI.
    pub fn answer_side_request(method: &Method, path: &str) -> Option<Response> {
        super::all().find_map(|cli| (cli.api.side_request)(method, path))
    }

    /// Parses an inference request. A payload may send any body at all, so a malformed one is never
    /// rejected.
    pub fn read(&self, body: &[u8]) -> Conversation {
        let request: Value = serde_json::from_slice(body).unwrap_or_default();
        Conversation {
            text: strings_of(&request),
            results: (self.results)(&request),
            is_agentic: (self.is_agentic)(&request),
            approval: (self.approval)(&request),
            is_streamed: request["stream"] == true || request.get("messages").is_none(),
            model: request["model"].as_str().unwrap_or("").to_owned(),
        }
    }

    /// Encodes the move `next` as a stream of server-sent events.
    pub fn write(&self, next: &Move, conversation: &Conversation) -> Response {
        let id = format!("call_{}", conversation.results.len());
        // Only a review is asked for in one piece.
        if let (Move::Finish(text), false, Some(_)) =
            (next, conversation.is_streamed, &conversation.approval)
        {
            let (content, usage) = (
                json!([{"type": "text", "text": text}]),
                json!({"input_tokens": 10, "output_tokens": 1}),
            );
            let message = json!({
                "id": id, "type": "message", "role": "assistant", "model": conversation.model,
                "content": content, "stop_reason": "end_turn", "usage": usage,
            });
            return axum::Json(message).into_response();
        }
        let mut stream = String::new();
        for event in (self.events)(next, &id, &conversation.model) {
            stream.extend(event["type"].as_str().map(|kind| format!("event: {kind}\n")));
            stream += &format!("data: {event}\n\n");
        }
        ([("content-type", "text/event-stream")], stream).into_response()
    }
}

/// The elements of `list`, or none if it is not an array.
pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
