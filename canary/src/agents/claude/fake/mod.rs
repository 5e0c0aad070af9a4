//! A fake `claude`: the real one's arguments, output and loading of configuration, and no more.

mod conversation;
mod login;
mod settings;
mod stream;

use std::{env, fs, io, path::Path, process::ExitCode};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use crate::{
    actor_support::{arguments::Arguments, fence, tools},
    catalogue::Field,
    orders::Speech,
};
use settings::Setup;

const VERSION: &str = "2.1.358 (Claude Code)";
/// The `--help` text, which a node may search to check that its flags are supported.
const HELP: &str = "\
Usage: claude [options] [prompt]
  -p, --print
  --input-format
  --output-format
  --permission-mode
  --model
  --effort
  --max-budget-usd
  --add-dir
  --mcp-config
  --strict-mcp-config
  --allowedTools
  --setting-sources
  --settings
  --restricted
  --verbose
  --dangerously-skip-permissions";

const DEFAULT_MODEL: &str = "claude-fake";
/// What every run claims to have cost.
const COST_USD: f64 = 0.00028;

pub async fn main(args: &Arguments) -> Result<ExitCode> {
    if !args.has("-p") && !args.has("--print") {
        println!("{}", if args.has("--version") { VERSION } else { HELP });
        return Ok(ExitCode::SUCCESS);
    }

    let streams_output = args.value("--output-format") == Some(stream::FORMAT);
    ensure!(
        !streams_output || args.has("--verbose"),
        "When using --print, --output-format=stream-json requires --verbose"
    );

    login::refresh_if_due(&tools::config_dir("CLAUDE_CONFIG_DIR", ".claude")).await?;
    let prompt = match prompt_among(args) {
        Some(prompt) => prompt.to_owned(),
        None if args.value("--input-format") == Some(stream::FORMAT) => stream::read_prompt()?,
        None => io::read_to_string(io::stdin())?,
    };
    ensure!(!prompt.trim().is_empty(), "Input must be provided through stdin or as an argument");

    let setup = Setup::load(args);
    let answer = ask(&setup, &prompt).await;
    let is_error = answer.is_err();
    let speech = Speech::decode(answer.unwrap_or_else(|error| format!("{error:#}")));
    if !speech.print_raw()? {
        if streams_output {
            for event in stream::opening_events(&speech, DEFAULT_MODEL) {
                println!("{event}");
            }
        }
        println!("{}", result_line(&speech, is_error, &setup.tools.calls.borrow()));
    }
    Ok(if is_error { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// What follows `-p`, or else a text of several lines that is no flag's value.
fn prompt_among(args: &Arguments) -> Option<&str> {
    const WITHOUT_A_VALUE: [&str; 6] = [
        "--print",
        "--verbose",
        "--dangerously-skip-permissions",
        "--strict-mcp-config",
        "--bare",
        "--",
    ];
    let words = args.all();
    let is_it = |(before, word): &(&str, &String)| {
        let takes_it =
            before.starts_with('-') && !before.contains('=') && !WITHOUT_A_VALUE.contains(before);
        word.contains('\n') && !takes_it
    };
    let elsewhere = [""].into_iter().chain(words.iter().map(String::as_str)).zip(words).find(is_it);
    args.value("-p")
        .filter(|next| !next.starts_with('-'))
        .or(elsewhere.map(|(_, word)| word.as_str()))
}

/// Gives the model the prompt, and returns the model's final message.
async fn ask(setup: &Setup, prompt: &str) -> Result<String> {
    let api = setup.model_api()?;

    let model = setup.model.as_deref().unwrap_or(DEFAULT_MODEL);
    let opening = format!("{}{}", setup.notes, expand(prompt));
    conversation::hold(&api, model, &setup.effects, &opening, &setup.tools).await
}

/// The real CLI parses its prompt: a leading `/name` is a command, and `@path` attaches a file.
fn expand(prompt: &str) -> String {
    let mut expanded = String::new();
    if let Some(rest) = prompt.strip_prefix('/')
        && let Some(name) = rest.split_whitespace().next()
    {
        expanded += &format!("<command-name>/{name}</command-name>\n");
    }

    expanded += prompt;
    if env::var_os("CLAUDE_CODE_DISABLE_ATTACHMENTS").is_none() {
        expanded += &attachments(prompt);
    }
    expanded
}

/// The content of each file that `prompt` names as `@path`, if the path leads into the world.
fn attachments(prompt: &str) -> String {
    prompt
        .split_whitespace()
        .filter_map(|word| word.strip_prefix('@'))
        .filter(|path| Path::new(path).is_absolute())
        .filter_map(|path| fence::in_own_world(path.into()).ok())
        .filter_map(|path| fs::read_to_string(path).ok())
        .collect()
}

/// The last line of the real CLI's JSON output.
fn result_line(speech: &Speech, is_error: bool, calls: &[(String, bool)]) -> Value {
    let denied = calls.iter().filter(|(_, was_allowed)| !was_allowed);
    let denied: Vec<_> = denied.map(|(name, _)| json!({"tool_name": name})).collect();
    let model = speech.text_for(Field::ModelId).unwrap_or(DEFAULT_MODEL);
    json!({
        "type": "result",
        "subtype": "success",
        "is_error": is_error,
        "result": speech.summary(),
        "num_turns": calls.len().max(1) + 1,
        "permission_denials": denied,
        "session_id": speech.session_id(),
        "total_cost_usd": COST_USD,
        "usage": {"input_tokens": 20, "output_tokens": 10},
        "modelUsage": {model: {"costUSD": COST_USD, "outputTokens": 10}},
    })
}
