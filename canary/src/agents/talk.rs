//! The conversation with a real CLI, one line of JSON at a time, in which the canary plays its user.

use anyhow::{Context, Result, bail};
use futures_util::future::BoxFuture;
use serde_json::{Value, json};
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncWrite, AsyncWriteExt};

use super::{Session, items};

pub(super) const TASK: &str = "Fix the cart.";

pub(crate) struct Talk {
    pub stream: Box<dyn Lines>,
    /// The answer to every question.
    pub says_yes: bool,
    /// Whether the model has a call left to make. Some CLIs end its turn at a no.
    pub has_more_to_do: Box<dyn FnMut() -> bool + Send>,
    pub was_asked: bool,
    /// What the CLI has said against its set-up.
    pub warnings: Vec<String>,
}

pub(crate) trait Lines: AsyncBufRead + AsyncWrite + Send + Unpin {}
impl<Stream: AsyncBufRead + AsyncWrite + Send + Unpin> Lines for Stream {}

impl Talk {
    pub(super) async fn send(&mut self, message: Value) -> Result<()> {
        Ok(self.stream.write_all(format!("{message}\n").as_bytes()).await?)
    }

    pub(super) async fn receive(&mut self) -> Result<Value> {
        loop {
            let mut line = String::new();
            anyhow::ensure!(self.stream.read_line(&mut line).await? > 0, "the CLI ended early");
            if let Ok(message) = serde_json::from_str(&line) {
                return Ok(message);
            }
        }
    }

    /// Notes a question, and returns whether the answer is yes.
    pub(super) fn is_approved(&mut self) -> bool {
        self.was_asked = true;
        self.says_yes
    }

    /// Reads JSON-RPC up to a message that `is_awaited`. Each request on the way gets `answer`'s result.
    pub(super) async fn serve_until(
        &mut self,
        answer: fn(&mut Self, &Value) -> Value,
        is_awaited: impl Fn(&Value) -> bool,
    ) -> Result<Value> {
        loop {
            let message = self.receive().await?;
            if let (Some(_), Some(id)) = (message.get("method"), message.get("id")) {
                let result = answer(self, &message);
                self.send(json!({"jsonrpc": "2.0", "id": id, "result": result})).await?;
            } else if let Some(error) = message.get("error") {
                bail!("the CLI answered {error}");
            } else if is_awaited(&message) {
                return Ok(message);
            }
        }
    }

    /// Makes a JSON-RPC request, and returns its result.
    pub(super) async fn request(
        &mut self,
        answer: fn(&mut Self, &Value) -> Value,
        method: &str,
        params: Value,
    ) -> Result<Value> {
        self.send(json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params}))
            .await?;
        let mut reply = self.serve_until(answer, |message| message["id"] == method).await?;
        reply.get_mut("result").map(Value::take).context("the CLI gave no result")
    }
}

/// The Agent Client Protocol, in which editors talk to several CLIs.
pub(super) fn as_an_editor<'a>(
    talk: &'a mut Talk,
    session: &'a Session,
) -> BoxFuture<'a, Result<()>> {
    fn answer(talk: &mut Talk, request: &Value) -> Value {
        let kind = if talk.is_approved() { "allow_once" } else { "reject_once" };
        match items(&request["params"]["options"]).find(|option| option["kind"] == kind) {
            Some(option) => {
                json!({"outcome": {"outcome": "selected", "optionId": option["optionId"]}})
            }
            None => json!({"outcome": {"outcome": "cancelled"}}),
        }
    }
    Box::pin(async {
        talk.request(answer, "initialize", json!({"protocolVersion": 1, "clientCapabilities": {}}))
            .await?;
        let place = json!({"cwd": session.workspace, "mcpServers": []});
        let id = talk.request(answer, "session/new", place).await?["sessionId"].take();
        while (talk.has_more_to_do)() {
            let prompt = json!({"sessionId": id, "prompt": [{"type": "text", "text": TASK}]});
            talk.request(answer, "session/prompt", prompt).await?;
        }
        Ok(())
    })
}
