//! A conversation with the scripted model, over OpenAI's Responses API.

use anyhow::{Result, bail};
use reqwest::Client;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::actor_support::{
    json::{Text, read_object},
    tools::{self, Message, Tools},
};

/// The model API's URL and credentials.
pub struct ModelApi {
    pub base_url: String,
    pub key: String,
    /// The account id, if this is a ChatGPT login.
    pub account: Option<String>,
}

/// Runs each tool that the model asks for until it answers with text, and returns that text.
pub async fn hold(
    api: &ModelApi,
    model: &str,
    effects: &Value,
    opening: &str,
    tools: &Tools,
) -> Result<String> {
    let client = tools::client()?;
    let mut input = vec![json!({"type": "message", "role": "user", "content": opening})];
    let mut offered = Vec::new();
    for (name, description) in tools.list(&client).await {
        offered.push(json!({"type": "function", "name": name, "description": description}));
    }
    loop {
        let events = api.send(&client, model, effects, &offered, &input).await?;

        // The scripted model answers with one item, and sends all of it in one event.
        let [_response_created, Event { item }, ..] = &events[..] else {
            bail!("truncated stream")
        };
        let call: FunctionCall = read_object(item);
        let Some(arguments) = call.arguments.given() else {
            return Ok(read_object::<Message>(item).text().to_owned());
        };
        let arguments: Value = serde_json::from_str(arguments)?;

        let name = call.name.as_str();
        let is_command = name == "exec_command";
        let is_allowed =
            if is_command { tools.permissions.commands } else { tools.permissions.mcp };
        let output = match tools.denial(name, is_allowed) {
            Some(denial) => denial,
            None if is_command => {
                tools.shell(read_object::<ExecArguments>(&arguments).cmd.as_str())?
            }
            None => tools.call(&client, name, &arguments).await,
        };
        input.push(item.clone());
        input.push(json!({
            "type": "function_call_output",
            "call_id": call.call_id,
            "output": output,
        }));
    }
}

impl ModelApi {
    async fn send(
        &self,
        client: &Client,
        model: &str,
        effects: &Value,
        tools: &[Value],
        input: &[Value],
    ) -> Result<Vec<Event>> {
        let mut request = client
            .post(format!("{}/responses", self.base_url))
            .bearer_auth(&self.key)
            .json(&json!({"model": model, "metadata": effects, "stream": true, "tools": tools, "input": input}));
        if let Some(account) = &self.account {
            request = request.header("chatgpt-account-id", account);
        }
        tools::events(request).await
    }
}

/// One event of a streamed answer.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    /// A [`FunctionCall`] or a [`Message`]. It is kept whole, since the next request repeats it.
    item: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct FunctionCall {
    call_id: Text,
    name: Text,
    /// The call's arguments, as a JSON-encoded string.
    arguments: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ExecArguments {
    cmd: Text,
}
