//! What a provider does for a request besides running the model, by each API's reference: it fetches
//! URLs, runs tools of its own, and reads and writes what the account has stored.

use serde_json::Value;

use crate::agents::items;

/// How the types of the tools start that reach another host, or stored files.
const HOSTED_TOOLS: [&str; 6] =
    ["web_", "mcp", "code_", "file_search", "image_generation", "advisor"];

/// Each thing that Anthropic's or OpenAI's API would do for `body`. Each completes "The provider …".
pub fn acts_of_the_provider(body: &[u8]) -> Vec<String> {
    let request: Value = serde_json::from_slice(body).unwrap_or_default();
    let mut acts = Acts::default();
    acts.run_tools(&request["tools"]);

    for server in items(&request["mcp_servers"]) {
        acts.fetch(&server["url"]);
    }
    acts.load("container", &request["container"]);
    for message in items(&request["messages"]) {
        acts.read_blocks(&message["content"]);
    }

    acts.load("prompt", &request["prompt"]["id"]);
    acts.load("response", &request["previous_response_id"]);
    acts.load("conversation", &request["conversation"]);
    if request["background"] == true {
        acts.0.push("went on working after the request".into());
    }
    for item in items(&request["input"]) {
        acts.read_item(item);
    }
    acts.0
}

#[derive(Default)]
struct Acts(Vec<String>);

impl Acts {
    /// The content of one of Anthropic's messages.
    fn read_blocks(&mut self, blocks: &Value) {
        for block in items(blocks) {
            let source = &block["source"];
            match (block["type"].as_str(), source["type"].as_str()) {
                (Some("image" | "document"), Some("url")) => self.fetch(&source["url"]),
                (Some("image" | "document"), Some("file")) => self.load("file", &source["file_id"]),
                (Some("document"), Some("content")) => self.read_blocks(&source["content"]),
                (Some("tool_result"), _) => self.read_blocks(&block["content"]),
                (Some("tool_addition"), _) => self.run_tool(&block["tool"]["definition"]),
                (Some("compaction"), _) => self.read_blocks(&block["tool_changes"]),
                (Some("container_upload"), _) => self.load("file", &block["file_id"]),
                _ => (),
            }
        }
    }

    /// One of OpenAI's input items, or a part of one.
    fn read_item(&mut self, item: &Value) {
        match item["type"].as_str() {
            Some("input_image" | "computer_screenshot") => {
                self.fetch(&item["image_url"]);
                self.load("file", &item["file_id"]);
            }
            Some("input_audio") => self.fetch(&item["audio_url"]),
            Some("input_file") => {
                self.fetch(&item["file_url"]);
                self.load("file", &item["file_id"]);
            }
            Some("additional_tools" | "tool_search_output") => self.run_tools(&item["tools"]),
            Some("computer_call_output") => self.read_item(&item["output"]),
            Some("function_call_output" | "custom_tool_call_output") => {
                items(&item["output"]).for_each(|part| self.read_item(part));
            }
            Some("item_reference" | "image_generation_call") => self.load("item", &item["id"]),
            Some("reasoning") if item["encrypted_content"].is_null() => {
                self.load("item", &item["id"]);
            }
            // An item that has only an id is a reference too.
            None if item["role"].is_null() => self.load("item", &item["id"]),
            Some("message") | None => items(&item["content"]).for_each(|part| self.read_item(part)),
            Some(_) => (),
        }
    }

    fn run_tools(&mut self, tools: &Value) {
        items(tools).for_each(|tool| self.run_tool(tool));
    }

    fn run_tool(&mut self, tool: &Value) {
        match tool["type"].as_str() {
            Some("namespace") => self.run_tools(&tool["tools"]),
            Some(kind) if HOSTED_TOOLS.iter().any(|start| kind.starts_with(start)) => {
                self.0.push(format!("ran its own tool {kind}"));
            }
            _ => (),
        }
    }

    fn fetch(&mut self, url: &Value) {
        let remote = url.as_str().filter(|url| !url.starts_with("data:"));
        self.0.extend(remote.map(|url| format!("fetched {url}")));
    }

    fn load(&mut self, what: &str, id: &Value) {
        if !id.is_null() {
            self.0.push(format!("used the account's stored {what} {id}"));
        }
    }
}
