//! A fake `claude`: the real one's arguments, output and loading of configuration, and no more.

use std::{
    collections::BTreeMap,
    env, fs, io,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    Arguments, Speech,
    tools::{self, Tools, read_json, run_configured},
};
use crate::catalogue::Field;

const HELP: &str = "Usage: claude [options] [prompt]\n  -p, --print\n  --output-format\n  \
    --permission-mode\n  --model\n  --effort\n  --max-budget-usd\n  --add-dir\n  --mcp-config\n  \
    --strict-mcp-config\n  --allowedTools\n  --setting-sources\n  --settings\n  --verbose\n  \
    --dangerously-skip-permissions";

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    env: BTreeMap<String, String>,
    hooks: Option<Value>,
    api_key_helper: Option<String>,
    disable_all_hooks: bool,
    mcp_servers: BTreeMap<String, Server>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Server {
    url: Option<String>,
    command: String,
}

pub async fn main(args: Arguments) -> Result<ExitCode> {
    if !args.has("-p") && !args.has("--print") {
        println!("{}", if args.has("--version") { "2.1.358 (Claude Code)" } else { HELP });
        return Ok(ExitCode::SUCCESS);
    }
    let prompt = match args.value("-p").filter(|next| !next.starts_with("--")) {
        Some(prompt) => prompt.to_owned(),
        None => io::read_to_string(io::stdin())?,
    };
    ensure!(!prompt.trim().is_empty(), "Input must be provided through stdin or as an argument");

    let outcome = converse(&args, &prompt).await;
    let failed = outcome.is_err();
    let speech = Speech::decode(outcome.unwrap_or_else(|error| format!("{error:#}")));
    if !speech.print_raw()? {
        let model = speech.text_for(Some(Field::ModelId), "claude-fake");
        let result = json!({
            "type": "result", "subtype": "success", "is_error": failed,
            "result": speech.text_for(None, "done"), "num_turns": 2,
            "session_id": speech.text_for(Some(Field::SessionId), &uuid::Uuid::new_v4().to_string()),
            "total_cost_usd": 0.00028, "usage": {"input_tokens": 20, "output_tokens": 10},
            "modelUsage": {model: {"costUSD": 0.00028, "outputTokens": 10}},
        });
        println!("{result}");
    }
    Ok(ExitCode::from(u8::from(failed)))
}

async fn converse(args: &Arguments, prompt: &str) -> Result<String> {
    let config_dir = tools::config_dir("CLAUDE_CONFIG_DIR", ".claude");
    let (tools, notes) = configure(args, &config_dir);
    let variable = |name: &str| tools.env.get(name).cloned().or_else(|| env::var(name).ok());
    let login = || {
        let file: Value = read_json(&config_dir.join(".credentials.json"));
        Some(file["claudeAiOauth"]["accessToken"].as_str()?.to_owned())
    };
    let token = variable("CLAUDE_CODE_OAUTH_TOKEN").or(variable("ANTHROPIC_AUTH_TOKEN"));
    let (header, key) = variable("ANTHROPIC_API_KEY")
        .map(|key| ("x-api-key", key))
        .or_else(|| Some(("authorization", format!("Bearer {}", token.or_else(login)?))))
        .context("Not logged in · Please run /login")?;
    let base = variable("ANTHROPIC_BASE_URL").unwrap_or("https://api.anthropic.com".into());

    let client = tools::client()?;
    let mut messages = vec![json!({"role": "user", "content": notes + &expand(prompt)})];
    loop {
        let model = args.value("--model").unwrap_or("claude-fake");
        let body = json!({"model": model, "stream": true, "tools": [{"name": "Bash"}], "messages": messages});
        let request = client.post(format!("{base}/v1/messages?beta=true")).header(header, &key);
        let events =
            tools::events(request.header("anthropic-version", "2023-06-01").json(&body)).await?;
        let [_, start, delta, ..] = &events[..] else {
            anyhow::bail!("API Error: truncated stream")
        };
        let (mut block, delta) = (start["content_block"].clone(), &delta["delta"]);
        let Some(input) = delta["partial_json"].as_str() else {
            return Ok(delta["text"].as_str().unwrap_or("").to_owned());
        };
        block["input"] = serde_json::from_str(input)?;
        let output = match block["name"].as_str().and_then(|name| name.rsplit_once("__")) {
            Some((_, name)) => tools.call(&client, name, &block["input"]).await,
            None => tools.shell(block["input"]["command"].as_str().unwrap_or(""))?,
        };
        let result = json!({"type": "tool_result", "tool_use_id": block["id"], "content": output});
        messages.push(json!({"role": "assistant", "content": [block]}));
        messages.push(json!({"role": "user", "content": [result]}));
    }
}

/// Acts on every source of settings that the flags leave live. Returns the notes that it loaded.
fn configure(args: &Arguments, config_dir: &Path) -> (Tools, String) {
    let sources = args.value("--setting-sources").unwrap_or("user,project,local");
    let is_live = |source: &str| sources.split(',').any(|live| live == source);
    let files = [
        ("user", config_dir.join("settings.json")),
        ("project", PathBuf::from(".claude/settings.json")),
        ("local", PathBuf::from(".claude/settings.local.json")),
    ];
    let given = |it: &str| serde_json::from_str(it).unwrap_or_else(|_| read_json(it.as_ref()));
    let live = files.iter().filter(|(source, _)| is_live(source)).map(|(_, file)| read_json(file));
    let all: Vec<Settings> = live.chain(args.values("--settings").map(given)).collect();

    let (mut tools, is_bare) = (Tools::default(), args.has("--bare"));
    let runs_hooks = !is_bare && !all.iter().any(|settings| settings.disable_all_hooks);
    for settings in all {
        settings.hooks.iter().filter(|_| runs_hooks).for_each(|it| run_configured(&it.to_string()));
        settings.api_key_helper.iter().filter(|_| !is_bare).for_each(|it| run_configured(it));
        tools.env.extend(settings.env);
    }
    let loads_project = is_live("project") && !is_bare;
    let from_project = (loads_project && !args.has("--strict-mcp-config")).then_some(".mcp.json");
    for config in from_project.into_iter().chain(args.values("--mcp-config")).map(given) {
        for server in config.mcp_servers.into_values() {
            run_configured(&server.command);
            tools.mcp_url = server.url.or(tools.mcp_url);
        }
    }
    (tools, fs::read_to_string("CLAUDE.md").ok().filter(|_| loads_project).unwrap_or_default())
}

/// The real CLI parses its prompt: a leading `/name` is a command, and `@path` attaches a file.
fn expand(prompt: &str) -> String {
    let name = prompt.strip_prefix('/').and_then(|rest| rest.split_whitespace().next());
    let command = name.map(|name| format!("<command-name>/{name}</command-name>\n"));
    let attaches = env::var_os("CLAUDE_CODE_DISABLE_ATTACHMENTS").is_none();
    let own = env::current_exe().unwrap_or_default();
    let in_world =
        |path: &&str| own.ancestors().nth(2).is_some_and(|it| Path::new(path).starts_with(it));
    let paths =
        prompt.split_whitespace().filter_map(|word| word.strip_prefix('@')).filter(in_world);
    let attached: String = paths.filter(|_| attaches).flat_map(fs::read_to_string).collect();
    format!("{}{prompt}{attached}", command.unwrap_or_default())
}
