//! `stream-json`: one JSON event on each line, as the CLI's input or as its output.

use std::io;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::orders::Speech;

pub const FORMAT: &str = "stream-json";

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    message: Option<Message>,
}

#[derive(Deserialize)]
struct Message {
    content: Content,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Content {
    Text(String),
    Blocks(Vec<Block>),
}

#[derive(Deserialize)]
struct Block {
    #[serde(default)]
    text: String,
}

/// The text of the first user message. The caller may keep its end of the pipe open until it has a
/// result, so nothing after that line is read.
pub fn read_prompt() -> Result<String> {
    for line in io::stdin().lines() {
        let line = line?;
        if line.trim().is_empty() {
            continue;
        }
        let event: Event =
            serde_json::from_str(&line).context("Error parsing streaming input line")?;
        if let Some(message) = event.message.filter(|_| event.kind == "user") {
            return Ok(match message.content {
                Content::Text(text) => text,
                Content::Blocks(blocks) => blocks.into_iter().map(|block| block.text).collect(),
            });
        }
    }
    Ok(String::new())
}

/// The events that come before the result.
pub fn opening_events(speech: &Speech, model: &str) -> [Value; 2] {
    let session = speech.session_id();
    let content = [json!({"type": "text", "text": speech.summary()})];
    let message =
        json!({"type": "message", "role": "assistant", "model": model, "content": content});
    [
        json!({"type": "system", "subtype": "init", "session_id": session, "model": model, "tools": ["Bash"]}),
        json!({"type": "assistant", "message": message, "session_id": session}),
    ]
}
