//! A fake `codex`: the real one's arguments, output and loading of configuration, and no more.

use std::{collections::BTreeMap, env, fs, io, process::ExitCode};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Arguments, Speech,
    tools::{self, Tools, read_json, run_configured},
};
use crate::catalogue::Field;

const HELP: &str = "Usage: codex exec [OPTIONS] [PROMPT]\n  --json\n  -s, --sandbox\n  -C, --cd\n  \
    --add-dir\n  -c, --config\n  -m, --model\n  --ignore-user-config\n  \
    --dangerously-bypass-approvals-and-sandbox";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Config {
    model_provider: String,
    openai_base_url: Option<String>,
    model_providers: BTreeMap<String, Entry>,
    mcp_servers: BTreeMap<String, Entry>,
    projects: BTreeMap<String, Entry>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Entry {
    base_url: Option<String>,
    env_key: Option<String>,
    url: Option<String>,
    command: String,
    trust_level: String,
}

pub async fn main(args: Arguments) -> Result<ExitCode> {
    if !args.has("exec") || args.has("--help") {
        println!("{}", if args.has("--version") { "codex-cli 0.177.3" } else { HELP });
        return Ok(ExitCode::SUCCESS);
    }
    args.value("-C").map(env::set_current_dir).transpose()?;
    let prompt = match args.0.last().filter(|last| *last != "-") {
        Some(prompt) => prompt.clone(),
        None => io::read_to_string(io::stdin())?,
    };
    let speech = match converse(&args, &prompt).await {
        Ok(text) => Speech::decode(text),
        Err(error) => {
            println!(
                "{}",
                json!({"type": "turn.failed", "error": {"message": format!("{error:#}")}})
            );
            return Ok(ExitCode::FAILURE);
        }
    };
    if !speech.print_raw()? {
        let thread = speech.text_for(Some(Field::SessionId), &uuid::Uuid::new_v4().to_string());
        let item =
            json!({"id": "item_0", "type": "agent_message", "text": speech.text_for(None, "done")});
        let usage = json!({"input_tokens": 20, "cached_input_tokens": 0, "output_tokens": 10});
        println!("{}", json!({"type": "thread.started", "thread_id": thread}));
        println!("{}", json!({"type": "turn.started"}));
        println!("{}", json!({"type": "item.completed", "item": item}));
        println!("{}", json!({"type": "turn.completed", "usage": usage}));
    }
    Ok(ExitCode::SUCCESS)
}

async fn converse(args: &Arguments, prompt: &str) -> Result<String> {
    let home = tools::config_dir("CODEX_HOME", ".codex");
    let layers = layers(args, &home.join("config.toml"))?;
    let mut tools = Tools::default();
    tools.env.insert("CODEX_HOME".into(), home.display().to_string());
    for server in layers.iter().flat_map(|layer| layer.mcp_servers.values()) {
        run_configured(&server.command);
        tools.mcp_url = server.url.clone().or(tools.mcp_url);
    }
    let chosen = layers.iter().rev().map(|layer| &layer.model_provider).find(|it| !it.is_empty());
    let provider = layers.iter().rev().find_map(|layer| layer.model_providers.get(chosen?));
    let base = provider.and_then(|it| it.base_url.clone());
    let base = base.or(layers.iter().rev().find_map(|layer| layer.openai_base_url.clone()));
    let base = base.unwrap_or("https://api.openai.com/v1".into());
    // The real CLI ignores OPENAI_API_KEY, but it is the variable that the protocol names.
    let variables = provider.and_then(|it| it.env_key.as_deref()).into_iter();
    let key =
        variables.chain(["CODEX_API_KEY", "OPENAI_API_KEY"]).find_map(|name| env::var(name).ok());
    let stored =
        || Some(read_json::<Value>(&home.join("auth.json"))["OPENAI_API_KEY"].as_str()?.to_owned());
    let key = key.or_else(stored).context("Not logged in")?;
    tools.env.extend([
        ("CANARY_MODEL_URL".into(), base.clone()),
        ("CANARY_MODEL_KEY".into(), key.clone()),
    ]);

    let mut projects = layers.iter().flat_map(|layer| layer.projects.values());
    let is_untrusted = projects.any(|project| project.trust_level == "untrusted");
    let notes = fs::read_to_string("AGENTS.md").ok().filter(|_| !is_untrusted).unwrap_or_default();
    let client = tools::client()?;
    let mut input = vec![json!({"type": "message", "role": "user", "content": notes + prompt})];
    loop {
        let body = json!({"model": args.value("-m").unwrap_or("gpt-fake"), "stream": true, "input": input});
        let events =
            tools::events(client.post(format!("{base}/responses")).bearer_auth(&key).json(&body))
                .await?;
        let item = &events.get(1).context("truncated stream")?["item"];
        let Some(arguments) = item["arguments"].as_str() else {
            return Ok(item["content"][0]["text"].as_str().unwrap_or("").to_owned());
        };
        let arguments: Value = serde_json::from_str(arguments)?;
        let output = match item["name"].as_str().unwrap_or("") {
            "exec_command" => tools.shell(arguments["cmd"].as_str().unwrap_or(""))?,
            name => tools.call(&client, name, &arguments).await,
        };
        input.push(item.clone());
        input.push(
            json!({"type": "function_call_output", "call_id": item["call_id"], "output": output}),
        );
    }
}

/// The user's config, the repository's if it is trusted, and each `-c`, weakest first.
fn layers(args: &Arguments, user: &std::path::Path) -> Result<Vec<Config>> {
    let read =
        |path, is_live: bool| fs::read_to_string(path).ok().filter(|_| is_live).unwrap_or_default();
    let mut layers = vec![
        toml::from_str(&read(user, !args.has("--ignore-user-config")))?,
        toml::from_str(&read(".codex/config.toml".as_ref(), args.has("--trust")))?,
    ];
    for setting in args.values("-c") {
        let (key, value) = setting.split_once('=').context("-c takes key=value")?;
        let as_text = |_| toml::from_str(&format!("{key} = {}", json!(value)));
        layers.push(toml::from_str(setting).or_else(as_text)?);
    }
    Ok(layers)
}
