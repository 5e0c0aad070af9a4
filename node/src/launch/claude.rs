//! Claude Code: how to start it so that the repository cannot configure it, and what it prints.

use std::{collections::BTreeMap, io::Write};

use anyhow::Result;
use serde::Deserialize;

use super::{Outcome, env::ChildEnv, model::Setting};
use crate::{os, report::Usage};

const TOOLS: &str = "Bash,Edit,Write,NotebookEdit,Read,Glob,Grep,WebFetch";

pub(super) fn configure(setting: &Setting, env: &mut ChildEnv) -> Result<Vec<String>> {
    let Setting { execution, config_dir, .. } = setting;
    env.set("CLAUDE_CONFIG_DIR", config_dir.display());
    env.set("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", 1);
    // Otherwise `@/path` in the prompt sends that file to the API, with no tool call.
    env.set("CLAUDE_CODE_DISABLE_ATTACHMENTS", 1);
    env.set("ENABLE_CLAUDEAI_MCP_SERVERS", false);
    if let Some((broker, url)) = &setting.broker {
        env.set("ANTHROPIC_BASE_URL", url);
        env.set(broker.credential.variable, &broker.placeholder);
    }

    let server = |url| serde_json::json!({"type": "http", "url": url});
    let servers: BTreeMap<_, _> =
        setting.bridge.iter().map(|(name, url)| (name.to_string(), server(url))).collect();
    let mcp_config = config_dir.join("mcp.json");
    let json = serde_json::json!({"mcpServers": servers}).to_string();
    os::create_private_file(&mcp_config)?.write_all(json.as_bytes())?;

    let mut args: Vec<String> = vec!["-p".into()];
    let mut option = |name: &str, value: String| args.extend([name.to_owned(), value]);
    option("--output-format", "json".into());
    option("--permission-mode", execution.permission_mode().to_string());
    // No source at all: with `user`, a hook that the run writes fires in that same run.
    option("--setting-sources", String::new());
    option("--mcp-config", mcp_config.display().to_string());
    // The provider would run the search, beyond the egress rules.
    option("--disallowedTools", "WebSearch".into());
    execution.model.iter().for_each(|model| option("--model", model.to_string()));
    execution.effort.iter().for_each(|effort| option("--effort", effort.to_string()));
    execution.max_budget_usd.iter().for_each(|usd| option("--max-budget-usd", usd.to_argument()));
    setting.mounts.iter().for_each(|mount| option("--add-dir", mount.root.display().to_string()));

    // The CLI refuses to skip permissions as root, but lets root allow each tool.
    let allow_each = execution.skips_permissions() && os::is_root();
    let mcp_tools = setting.bridge.iter().map(|(name, _)| format!("mcp__{name}"));
    let allowed: Vec<_> =
        allow_each.then(|| TOOLS.to_owned()).into_iter().chain(mcp_tools).collect();
    if !allowed.is_empty() {
        option("--allowedTools", allowed.join(","));
    }
    args.extend(["--strict-mcp-config".into(), "--no-session-persistence".into()]);
    if execution.skips_permissions() && !allow_each {
        args.push("--dangerously-skip-permissions".into());
    }
    Ok(args)
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Event {
    r#type: String,
    subtype: Option<String>,
    is_error: bool,
    result: Option<String>,
    session_id: Option<String>,
    total_cost_usd: Option<f64>,
    num_turns: Option<u32>,
    usage: Tokens,
    #[serde(rename = "modelUsage")]
    model_usage: BTreeMap<String, Spend>,
}

#[derive(Default, Deserialize)]
struct Tokens {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spend {
    #[serde(rename = "costUSD")]
    cost: f64,
    #[serde(rename = "outputTokens")]
    tokens: u64,
}

pub(super) fn parse(stdout: &[u8]) -> Outcome {
    let result_in = |json: &[u8]| {
        let list = serde_json::from_slice::<Vec<Event>>(json);
        let events = list.or_else(|_| serde_json::from_slice(json).map(|event| vec![event]));
        events.ok()?.into_iter().rfind(|event| event.r#type == "result")
    };
    let mut candidates = stdout.rsplit(|byte| *byte == b'\n').chain([stdout]);
    let Some(event) = candidates.find_map(result_in) else { return Outcome::default() };

    let Tokens { input_tokens, output_tokens, .. } = event.usage;
    let cache_read_tokens = event.usage.cache_read_input_tokens;
    let cache_creation_tokens = event.usage.cache_creation_input_tokens;
    let counts = [input_tokens, output_tokens, cache_read_tokens, cache_creation_tokens];
    let models = event.model_usage.into_iter();
    let main =
        models.max_by(|(_, a), (_, b)| a.cost.total_cmp(&b.cost).then(a.tokens.cmp(&b.tokens)));
    Outcome {
        failed: event.is_error || event.subtype.is_some_and(|subtype| subtype != "success"),
        summary: event.result,
        session_id: event.session_id,
        model_id: main.map(|(id, _)| id),
        usage: Usage {
            cost_usd: event.total_cost_usd,
            turns: event.num_turns,
            input_tokens,
            output_tokens,
            cache_read_tokens,
            cache_creation_tokens,
            total_tokens: counts.into_iter().flatten().reduce(u64::saturating_add),
        },
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    const RESULT: &str = r#"{"type":"result","subtype":"success","is_error":true,"result":"API Error","usage":{"input_tokens":20,"output_tokens":10},"modelUsage":{"a":{"costUSD":2},"b":{"costUSD":1}}}"#;

    #[rstest]
    #[case(RESULT.into())]
    #[case(format!("warning: noise\r\n{{\"type\":\"system\"}}\r\n{RESULT}\r\n"))]
    #[case(format!("[{{\"type\":\"system\"}},\n{RESULT}]"))]
    fn finds_the_result(#[case] stdout: String) {
        let outcome = super::parse(stdout.as_bytes());
        assert!(outcome.failed);
        assert_eq!(outcome.summary.as_deref(), Some("API Error"));
        assert_eq!(
            (outcome.model_id.as_deref(), outcome.usage.total_tokens),
            (Some("a"), Some(30))
        );
    }
}
