//! Codex: how to start it so that the repository cannot configure it, and what it prints.

use std::io::Write;

use anyhow::Result;
use serde::Deserialize;

use super::{Outcome, env::ChildEnv, model::Setting};
use crate::{job::PermissionMode, os};

const PLACEHOLDER_VARIABLE: &str = "CODEX_BROKER_KEY";

pub(super) fn configure(setting: &Setting, env: &mut ChildEnv) -> Result<Vec<String>> {
    let Setting { execution, config_dir, root, .. } = setting;
    env.set("CODEX_HOME", config_dir.display());
    if let Some((broker, _)) = &setting.broker {
        env.set(PLACEHOLDER_VARIABLE, &broker.placeholder);
    }
    let mut file = os::create_private_file(&config_dir.join("config.toml"))?;
    file.write_all(config(setting).as_bytes())?;

    let only_reads = execution.permission_mode() == PermissionMode::Plan;
    let sandbox = if only_reads { "read-only" } else { "workspace-write" };
    let root = root.display().to_string();
    let fixed = [
        "exec",
        "--json",
        "--ephemeral",
        "--skip-git-repo-check",
        "--sandbox",
        sandbox,
        "-C",
        &root,
    ];
    let mut args = Vec::from(fixed.map(String::from));
    for mount in setting.mounts.iter().filter(|mount| mount.repository.writable && !only_reads) {
        args.extend(["--add-dir".into(), mount.root.display().to_string()]);
    }
    args.extend(execution.model.iter().flat_map(|model| ["-m".into(), model.to_string()]));
    // Its own sandbox cannot start inside ours; every command would fail, and the run exit 0.
    if execution.skips_permissions() || setting.is_confined {
        args.push("--dangerously-bypass-approvals-and-sandbox".into());
    }
    args.push("-".into());
    Ok(args)
}

fn config(setting: &Setting) -> String {
    // A JSON string is also a TOML string.
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let mut lines = vec![
        "web_search = \"disabled\"".to_owned(),
        "analytics.enabled = false".into(),
        "features = { plugins = false, apps = false, unbounded_connection_retries = false }".into(),
        format!("projects.{}.trust_level = \"untrusted\"", quoted(&setting.root.to_string_lossy())),
    ];
    if let Some((_, url)) = &setting.broker {
        lines.push("model_provider = \"fleet\"".into());
        lines.push(format!(
            "model_providers.fleet = {{ name = \"fleet\", wire_api = \"responses\", \
             base_url = {}, env_key = \"{PLACEHOLDER_VARIABLE}\" }}",
            quoted(url)
        ));
    }
    if let Some((name, url)) = &setting.bridge {
        lines.push(format!("mcp_servers.{name}.url = {}", quoted(url)));
    }
    lines.join("\n") + "\n"
}

#[derive(Deserialize)]
#[serde(tag = "type")]
enum Event {
    #[serde(rename = "thread.started")]
    ThreadStarted { thread_id: String },
    #[serde(rename = "item.completed")]
    ItemCompleted { item: Item },
    #[serde(rename = "turn.completed")]
    TurnCompleted { usage: Tokens },
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Item {
    AgentMessage { text: String },
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Tokens {
    input_tokens: u64,
    cached_input_tokens: u64,
    output_tokens: u64,
}

/// `error` events also occur in runs that succeed, so only the exit code tells failure.
pub(super) fn parse(stdout: &[u8]) -> Outcome {
    let mut outcome = Outcome::default();
    let add = |sum: &mut Option<u64>, more| *sum = Some(sum.unwrap_or(0).saturating_add(more));
    for line in stdout.split(|byte| *byte == b'\n') {
        match serde_json::from_slice(line) {
            Ok(Event::ThreadStarted { thread_id }) => outcome.session_id = Some(thread_id),
            Ok(Event::ItemCompleted { item: Item::AgentMessage { text } }) => {
                outcome.summary = Some(text);
            }
            Ok(Event::TurnCompleted { usage: turn }) => {
                let usage = &mut outcome.usage;
                add(&mut usage.input_tokens, turn.input_tokens);
                add(&mut usage.cache_read_tokens, turn.cached_input_tokens);
                add(&mut usage.output_tokens, turn.output_tokens);
                add(&mut usage.total_tokens, turn.input_tokens.saturating_add(turn.output_tokens));
            }
            Err(_) => (),
        }
    }
    outcome
}

#[cfg(test)]
mod tests {
    #[test]
    fn sums_turns_and_keeps_the_last_message() {
        let turn = r#"{"type":"turn.completed","usage":{"input_tokens":20,"output_tokens":10}}"#;
        let item = |kind, text| {
            format!(r#"{{"type":"item.completed","item":{{"type":"{kind}","text":"{text}"}}}}"#)
        };
        let lines = [&item("agent_message", "done"), turn, &item("reasoning", "hm"), "noise", turn];
        let outcome = super::parse(lines.join("\n").as_bytes());
        assert_eq!(
            (outcome.summary.as_deref(), outcome.usage.total_tokens),
            (Some("done"), Some(60))
        );
    }
}
