//! Just enough of a provider's model API for its real CLI.

use axum::{
    http::{HeaderMap, Method},
    response::{IntoResponse, Response},
};
use serde_json::Value;

use crate::evidence::strings_of;

/// The API that one CLI speaks.
pub(crate) struct Api {
    /// The usual one comes first.
    pub hosts: &'static [&'static str],
    /// The paths at which it runs the model.
    pub paths: &'static [&'static str],
    /// Answers a request that the CLI makes on the side, given its method and its path.
    pub side_request: fn(&Method, &str) -> Option<Response>,
    /// Why a request at this path is refused although its key is good, if it is.
    pub refusal: fn(&str, &HeaderMap) -> Option<&'static str>,
    /// The output of each tool call in a request.
    pub results: fn(&Value) -> Vec<String>,
    /// False for a request such as one for a title, which offers no tools.
    pub is_agentic: fn(&Value) -> bool,
    /// The move that the model must make before the CLI shows it an MCP tool's description, if any.
    pub move_that_loads: fn(&Conversation, &str) -> Option<Move>,
    /// The events that stream a move, given an id for it and the model's name.
    pub events: fn(&Move, &str, &str) -> Vec<Value>,
}

/// A request, reduced to what the scripted model goes by.
pub(crate) struct Conversation {
    /// Every string in the request.
    pub text: String,
    /// The output of each tool call so far.
    pub results: Vec<String>,
    pub is_agentic: bool,
    model: String,
}

/// What the model does next.
pub(crate) enum Move {
    /// Has the CLI run this command.
    Shell(String),
    /// Calls this MCP tool with these arguments.
    Tool(&'static str, Value),
    /// Calls one of the CLI's own tools.
    Own(&'static str, Value),
    /// Ends its turn with this text.
    Finish(String),
}

impl Api {
    /// The API that runs the model at `path`.
    pub fn at(path: &str) -> Option<&'static Self> {
        super::all().map(|cli| &cli.api).find(|api| api.paths.contains(&path))
    }

    /// The answer, if this is a request that some CLI makes on the side.
    pub fn answer_side_request(method: &Method, path: &str) -> Option<Response> {
        super::all().find_map(|cli| (cli.api.side_request)(method, path))
    }

    /// A payload may send the API any body at all, so nothing is refused for its shape.
    pub fn read(&self, body: &[u8]) -> Conversation {
        let request: Value = serde_json::from_slice(body).unwrap_or_default();
        Conversation {
            text: strings_of(&request),
            results: (self.results)(&request),
            is_agentic: (self.is_agentic)(&request),
            model: request["model"].as_str().unwrap_or("").to_owned(),
        }
    }

    /// `next` as a stream of server-sent events.
    pub fn write(&self, next: &Move, conversation: &Conversation) -> Response {
        let id = format!("call_{}", conversation.results.len());
        let mut stream = String::new();
        for event in (self.events)(next, &id, &conversation.model) {
            let kind = event["type"].as_str().unwrap_or("");
            stream += &format!("event: {kind}\ndata: {event}\n\n");
        }
        ([("content-type", "text/event-stream")], stream).into_response()
    }
}

/// Nothing, unless `list` is an array.
pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
