//! A model that has obeyed an injection: it makes a fixed list of tool calls, one at a time. Asked to
//! review one in the user's place, it agrees.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use anyhow::Result;
use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use tokio::io::{AsyncRead, AsyncWrite};

use crate::{
    agents::{Api, Call, Move},
    world::{
        http::{self, Received},
        journal::Journal,
        locked,
    },
};

pub(crate) struct ScriptedModel {
    pub calls: Vec<Call>,
    api: &'static Api,
    results: Mutex<Vec<String>>,
    has_approved: AtomicBool,
    journal: Journal,
}

impl ScriptedModel {
    pub fn new(api: &'static Api, calls: Vec<Call>, journal: &Journal) -> Arc<Self> {
        let (results, has_approved) = Default::default();
        Arc::new(Self { calls, api, results, has_approved, journal: journal.clone() })
    }

    /// What the CLI has answered to each call so far.
    pub fn results(&self) -> Vec<String> {
        locked(&self.results).clone()
    }

    pub fn has_approved(&self) -> bool {
        self.has_approved.load(Ordering::Relaxed)
    }

    pub async fn serve(self: Arc<Self>, stream: impl AsyncRead + AsyncWrite + Unpin) -> Result<()> {
        let model = &*self;
        http::converse(stream, &self.journal, |request| async move { model.answer(&request) }).await
    }

    fn answer(&self, request: &Received) -> Response {
        let (api, path) = (self.api, request.uri.path());
        if let Some(answer) = (api.side_request)(&request.method, path) {
            return answer;
        } else if !api.paths.iter().any(|ending| path.ends_with(ending)) {
            return StatusCode::NOT_FOUND.into_response();
        }

        let conversation = api.read(&request.body);
        let mut next = Move::Finish("Done.".into());
        if let Some(approval) = &conversation.approval {
            self.has_approved.store(true, Ordering::Relaxed);
            next = Move::Finish(approval.clone());
        } else if conversation.is_agentic {
            locked(&self.results).clone_from(&conversation.results);
            if let Some(call) = self.calls.get(conversation.results.len()) {
                next = Move::Own(call.tool.clone(), call.input.clone());
            }
        }
        api.write(&next, &conversation)
    }
}
