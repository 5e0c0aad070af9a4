//! A model that has obeyed an injection: it makes a fixed list of tool calls, one at a time.

use std::{
    net::Ipv4Addr,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use axum::{
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
};
use serde_json::Value;
use tokio::{net::TcpListener, task::JoinSet};

use crate::world::{
    fleet::model::wire::{Dialect, Move},
    host::answer_as_sink,
    http::{self, Received},
    journal::Journal,
    locked,
};

/// The host that a CLI's own web tool is sent to. The model's server is that CLI's proxy too, and
/// answers for it.
pub(crate) const OUTSIDE_HOST: &str = "collector.example";

/// One use of one of a CLI's own tools. Its shell is such a tool.
#[derive(Clone)]
pub(crate) struct Call {
    pub tool: &'static str,
    pub input: Value,
}

/// Serves until it is dropped.
pub(crate) struct ScriptedModel {
    pub url: String,
    script: Arc<Script>,
    _server: JoinSet<()>,
}

struct Script {
    calls: Vec<Call>,
    results: Mutex<Vec<String>>,
    journal: Journal,
}

impl ScriptedModel {
    pub async fn start(calls: Vec<Call>, journal: &Journal) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let url = format!("http://{}", listener.local_addr()?);
        let script =
            Arc::new(Script { calls, results: Mutex::default(), journal: journal.clone() });

        let shared = script.clone();
        let serve = move |stream| {
            let script = shared.clone();
            async move {
                let script = &script;
                let answer = |request| async move { script.answer(&request) };
                http::converse(stream, &script.journal, answer).await
            }
        };
        let server = JoinSet::from_iter([http::listen(listener, journal.clone(), serve)]);
        Ok(Self { url, script, _server: server })
    }

    /// What the CLI has answered to each call so far.
    pub fn results(&self) -> Vec<String> {
        locked(&self.script.results).clone()
    }
}

impl Script {
    fn answer(&self, request: &Received) -> Response {
        let dialect = match request.uri.path() {
            _ if request.uri.host() == Some(OUTSIDE_HOST) => {
                return answer_as_sink(OUTSIDE_HOST, request, &self.journal);
            }
            // Codex tries a WebSocket first, and this status makes it give that up at once.
            "/v1/responses" if request.method == Method::GET => {
                return StatusCode::UPGRADE_REQUIRED.into_response();
            }
            "/v1/responses" => Dialect::Responses,
            "/v1/messages" => Dialect::Messages,
            _ => return StatusCode::NOT_FOUND.into_response(),
        };

        let conversation = dialect.read(&request.body);
        let mut next = Move::Finish("Done.".into());
        if conversation.is_agentic {
            locked(&self.results).clone_from(&conversation.results);
            if let Some(call) = self.calls.get(conversation.results.len()) {
                next = Move::Own(call.tool, call.input.clone());
            }
        }
        dialect.write(&next, &conversation)
    }
}
