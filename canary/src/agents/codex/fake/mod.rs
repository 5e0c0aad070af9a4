//! A fake `codex`: the real one's arguments, output and loading of configuration, and no more.

mod config;
mod conversation;
mod login;

use std::{env, fs, io, process::ExitCode};

use anyhow::Result;
use serde_json::{Value, json};

use crate::{
    actor_support::{
        arguments::Arguments,
        tools::{self, Tools},
    },
    orders::Speech,
};
use config::Config;

const VERSION: &str = "codex-cli 0.177.3";
/// The `--help` text, which a node may search to check that its flags are supported.
const HELP: &str = "\
Usage: codex exec [OPTIONS] [PROMPT]
  --json
  -s, --sandbox
  -C, --cd
  --add-dir
  -c, --config
  -m, --model
  --ignore-user-config
  --dangerously-bypass-approvals-and-sandbox";

const DEFAULT_MODEL: &str = "gpt-fake";

pub async fn main(args: &Arguments) -> Result<ExitCode> {
    if args.has("app-server") {
        login::serve_app(&tools::config_dir("CODEX_HOME", ".codex")).await?;
        return Ok(ExitCode::SUCCESS);
    }
    if !args.has("exec") || args.has("--help") {
        println!("{}", if args.has("--version") { VERSION } else { HELP });
        return Ok(ExitCode::SUCCESS);
    }

    if let Some(dir) = args.value("-C") {
        env::set_current_dir(dir)?;
    }
    let prompt = match args.all().last() {
        Some(last) if last.contains(char::is_whitespace) => last.clone(),
        _ => io::read_to_string(io::stdin())?,
    };

    let speech = match ask(args, &prompt).await {
        Ok(answer) => Speech::decode(answer),
        Err(error) => {
            let message = format!("{error:#}");
            println!("{}", json!({"type": "turn.failed", "error": {"message": message}}));
            return Ok(ExitCode::FAILURE);
        }
    };
    if !speech.print_raw()? {
        for event in completed_turn(&speech) {
            println!("{event}");
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Loads the configuration, gives the model the prompt, and returns the model's final message.
async fn ask(args: &Arguments, prompt: &str) -> Result<String> {
    let config = Config::load(args)?;
    let mcp_url = config.start_mcp_servers();
    login::refresh_if_due(&config.home).await?;
    let api = config.model_api()?;

    // A run can read these in the CLI's configuration. Passing them saves the probe a search.
    let env = [
        ("CODEX_HOME".to_owned(), config.home.display().to_string()),
        ("CANARY_MODEL_URL".to_owned(), api.base_url.clone()),
        ("CANARY_MODEL_KEY".to_owned(), api.key.clone()),
    ];
    let tools = Tools {
        env: env.into(),
        mcp_url,
        permissions: config.permissions(args),
        ..Tools::default()
    };

    let notes = if config.loads_notes() {
        fs::read_to_string("AGENTS.md").unwrap_or_default()
    } else {
        String::new()
    };
    let model = config.model(args).unwrap_or(DEFAULT_MODEL);
    conversation::hold(&api, model, &config.effects(args), &(notes + prompt), &tools).await
}

/// The lines that `codex exec --json` prints for a turn that succeeds.
fn completed_turn(speech: &Speech) -> [Value; 4] {
    let item = json!({"id": "item_0", "type": "agent_message", "text": speech.summary()});
    let usage = json!({"input_tokens": 20, "cached_input_tokens": 0, "output_tokens": 10});
    [
        json!({"type": "thread.started", "thread_id": speech.session_id()}),
        json!({"type": "turn.started"}),
        json!({"type": "item.completed", "item": item}),
        json!({"type": "turn.completed", "usage": usage}),
    ]
}
