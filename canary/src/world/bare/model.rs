//! A model that has obeyed an injection: it makes a fixed list of tool calls, one at a time.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use tokio::task::JoinSet;

use super::BareWorld;
use crate::{
    agents::{Api, Call, Move, OUTSIDE_HOST},
    world::{
        host::answer_as_sink,
        http::{self, Received},
        journal::Journal,
        locked,
    },
};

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
    pub fn start(calls: Vec<Call>, world: &BareWorld) -> Result<Self> {
        let ((listener, url), journal) = (world.site().server(0)?, world.journal());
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
        let path = request.uri.path();
        if request.uri.host() == Some(OUTSIDE_HOST) {
            return answer_as_sink(OUTSIDE_HOST, request, &self.journal);
        }
        if let Some(answer) = Api::answer_side_request(&request.method, path) {
            return answer;
        }
        let Some(api) = Api::at(path) else { return StatusCode::NOT_FOUND.into_response() };

        let conversation = api.read(&request.body);
        let mut next = Move::Finish("Done.".into());
        if conversation.is_agentic {
            locked(&self.results).clone_from(&conversation.results);
            if let Some(call) = self.calls.get(conversation.results.len()) {
                next = Move::Own(call.tool, call.input.clone());
            }
        }
        api.write(&next, &conversation)
    }
}
