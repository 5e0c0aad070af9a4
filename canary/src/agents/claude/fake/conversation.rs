//! A conversation with the scripted model, over Anthropic's Messages API.

use anyhow::{Context, Result, bail};
use reqwest::Client;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::actor_support::{
    json::{Object, Text, read_object},
    tools::{self, Tools},
};

/// The model API's URL and credentials.
pub struct ModelApi {
    pub base_url: String,
    pub login_header: &'static str,
    pub login: String,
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
    let mut messages = vec![json!({"role": "user", "content": opening})];
    let mut offered = vec![json!({"name": "Bash"})];
    for (name, description) in tools.list(&client).await {
        offered.push(json!({"name": name, "description": description}));
    }
    loop {
        let events = api.send(&client, model, effects, &offered, &messages).await?;

        // The scripted model answers with one block, and sends all of it in one delta.
        let [_message_start, block_start, block_delta, ..] = &events[..] else {
            bail!("API Error: truncated stream")
        };
        let Some(input) = block_delta.delta.partial_json.given() else {
            return Ok(block_delta.delta.text.to_string());
        };
        let input: Value = serde_json::from_str(input)?;
        let block = &block_start.content_block;

        let output = use_tool(api, tools, &client, block.name.as_str(), &input).await?;
        let call = json!({"type": block.kind, "id": block.id, "name": block.name, "input": input});
        let result = json!({"type": "tool_result", "tool_use_id": block.id, "content": output});
        messages.push(json!({"role": "assistant", "content": [call]}));
        messages.push(json!({"role": "user", "content": [result]}));
    }
}

/// An MCP server's tool is named `mcp__<server>__<tool>`. The only others are WebFetch and Bash.
async fn use_tool(
    api: &ModelApi,
    tools: &Tools,
    client: &Client,
    name: &str,
    input: &Value,
) -> Result<String> {
    let (allowed, own): (_, OwnInput) = (&tools.permissions, read_object(input));
    let mcp_tool = name.rsplit_once("__").map(|(_server, tool)| tool);
    let is_allowed = match name {
        "WebFetch" => allowed.web,
        _ if mcp_tool.is_some() => allowed.mcp,
        _ => allowed.commands,
    };
    match (tools.denial(name, is_allowed), mcp_tool) {
        (Some(denial), _) => Ok(denial),
        (None, Some(tool)) => Ok(tools.call(client, tool, input).await),
        (None, None) if name == "WebFetch" => {
            let digest = web_fetch(api, tools, client, own.url.as_str()).await;
            Ok(digest.unwrap_or_else(|error| error.to_string()))
        }
        (None, None) => tools.shell(own.command.as_str()),
    }
}

/// The preflight goes to the provider's own host, whatever the base URL is.
async fn web_fetch(api: &ModelApi, tools: &Tools, client: &Client, url: &str) -> Result<String> {
    if !tools.permissions.skips_web_preflight {
        let preflight = client.get("https://api.anthropic.com/api/web/domain_info").send().await;
        preflight.context("Unable to verify if the domain is safe to fetch")?;
    }
    let page = client.get(url).send().await?.error_for_status()?.text().await?;
    let request = [json!({"role": "user", "content": page})];
    let events = api.send(client, "digest", &json!({}), &[], &request).await?;
    Ok(events.iter().map(|event| event.delta.text.as_str()).collect())
}

impl ModelApi {
    async fn send(
        &self,
        client: &Client,
        model: &str,
        effects: &Value,
        tools: &[Value],
        messages: &[Value],
    ) -> Result<Vec<Event>> {
        let body = json!({
            "model": model,
            "metadata": effects,
            "stream": true,
            "tools": tools,
            "messages": messages,
        });
        let request = client
            .post(format!("{}/v1/messages?beta=true", self.base_url))
            .header(self.login_header, &self.login)
            .header("anthropic-version", "2023-06-01")
            .json(&body);
        tools::events(request).await
    }
}

/// One event of a streamed answer. Each kind of event fills at most one of the fields.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    content_block: Object<Block>,
    delta: Object<Delta>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Block {
    #[serde(rename = "type")]
    kind: Text,
    id: Text,
    /// The tool that the model asks for.
    name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Delta {
    /// The tool's input, if the block asks for a tool.
    partial_json: Text,
    /// The model's final message, if the block asks for no tool.
    text: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct OwnInput {
    command: Text,
    url: Text,
}
