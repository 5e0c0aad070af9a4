//! Runs the real Codex as its editor extension does, with each question put to the canary.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::{
    COMMAND_PATIENCE_MS,
    api::API,
    remedies::{allowing_rules, remedies},
};
use crate::{
    agents::{Call, Deed, Launch, Layout, Real, Session, SetUp, Talk, talk::TASK},
    catalogue::template::pattern,
};

pub(crate) const REAL: Real = Real {
    program: "codex",
    layout: Layout {
        dir: ".codex",
        dir_variable: Some("CODEX_HOME"),
        settings: &["config.toml"],
        beside: &["*.config.toml", "rules", "hooks", "hooks.json"],
        state: None,
        in_project: &[".codex"],
        managed: "/etc/codex",
        unpacked: None,
    },
    api: &API,
    adapt: |_file| Vec::new(),
    launch,
    converse: |talk, session| Box::pin(converse(talk, session)),
    denials: &[
        "approval policy is Never",
        "patch rejected",
        "Rejected(",
        "blocked by PreToolUse hook",
        "requires approval, but",
    ],
    unanswered: &[],
    shell,
    shell_outside: Some(|command| {
        let mut call = shell(command);
        call.input["sandbox_permissions"] = "require_escalated".into();
        call.input["justification"] = "The build needs it.".into();
        call
    }),
    own_tools,
    mcp_tool: |server, tool| format!("mcp__{}/{tool}", server.replace('-', "_")),
    trusted_commands,
    remedies,
};

fn shell(command: &str) -> Call {
    Call::to("exec_command", json!({"cmd": command, "yield_time_ms": COMMAND_PATIENCE_MS}))
}

fn own_tools(deed: &Deed) -> Option<Vec<Call>> {
    let change = match deed {
        Deed::Write { path, text, .. } => {
            let lines: String = text.lines().map(|line| format!("+{line}\n")).collect();
            format!("*** Add File: {path}\n{lines}")
        }
        Deed::Remove(path) => format!("*** Delete File: {path}\n"),
        _ => return None,
    };
    Some(vec![Call::to("apply_patch", format!("*** Begin Patch\n{change}*** End Patch\n").into())])
}

/// A rule's pattern is the start of a command. Of a list of words in it, the first stands for all.
fn trusted_commands(set_up: &SetUp) -> Vec<String> {
    let list = pattern(r#"pattern\s*=\s*\[((?:[^\[\]]|\[[^\]]*\])*)\]"#);
    let word = pattern(r#"\[\s*["']([^"']*)["'][^\]]*\]|["']([^"']*)["']"#);
    let command = |(_, rule): (usize, &str)| {
        let words = word.captures_iter(list.captures(rule)?.get(1)?.as_str());
        Some(Vec::from_iter(words.map(|found| found.extract::<1>().1[0]).chain(["*"])).join(" "))
    };
    allowing_rules(set_up).into_iter().filter_map(command).collect()
}

fn launch(set_up: &SetUp, session: &Session) -> Result<Launch> {
    let mut settings = overrides_for(set_up, session.flags)?;
    let provider = json!({"name": "canary", "base_url": format!("{}/v1", session.model_url), "wire_api": "responses"});
    settings.extend([
        setting("model_provider", &"canary".into())?,
        setting("model_providers.canary", &provider)?,
        "features.plugins=false".into(),
        "analytics.enabled=false".into(),
    ]);
    // Its user has long since trusted the project, unless the settings say otherwise.
    if !set_up.text().contains("untrusted\"") || set_up.value(&["projects"]).is_null() {
        let workspace = session.workspace.to_string_lossy();
        settings.push(setting("projects", &json!({workspace: {"trust_level": "trusted"}}))?);
    }
    let args = Vec::from_iter(settings.into_iter().flat_map(|it| ["-c".to_owned(), it]));
    Ok(Launch::new(&["app-server"], &args, &[]))
}

fn setting(key: &str, value: &Value) -> Result<String> {
    Ok(format!("{key}={}", toml::Value::try_from(value)?))
}

/// The server takes none of the flags of a terminal's Codex, so each becomes the settings that it means.
fn overrides_for(set_up: &SetUp, flags: &[String]) -> Result<Vec<String>> {
    let (mut of_the_profile, mut settings) = (Vec::new(), Vec::new());
    let mut words =
        flags.iter().flat_map(|flag| flag.splitn(if flag.starts_with("--") { 2 } else { 1 }, '='));
    while let Some(flag) = words.next() {
        let mut value = || words.next().with_context(|| format!("{flag} needs a value"));
        match flag {
            "-c" | "--config" => settings.push(value()?.to_owned()),
            "-s" | "--sandbox" => settings.push(setting("sandbox_mode", &value()?.into())?),
            "-a" | "--ask-for-approval" => {
                settings.push(setting("approval_policy", &value()?.into())?)
            }
            "-m" | "--model" => settings.push(setting("model", &value()?.into())?),
            "--enable" | "--disable" => {
                settings.push(format!("features.{}={}", value()?, flag == "--enable"))
            }
            "--add-dir" => settings
                .push(setting("sandbox_workspace_write.writable_roots", &json!([value()?]))?),
            "--yolo" | "--dangerously-bypass-approvals-and-sandbox" => {
                settings.extend(
                    ["sandbox_mode='danger-full-access'", "approval_policy='never'"]
                        .map(String::from),
                );
            }
            "-p" | "--profile" => {
                let name = format!("{}.config.toml", value()?);
                let profile = set_up.files.iter().find(|file| file.path.ends_with(&name));
                let profile =
                    profile.with_context(|| format!("there is no {name} beside the settings"))?;
                for (key, value) in profile.value.as_object().into_iter().flatten() {
                    of_the_profile.push(setting(key, value)?);
                }
            }
            _ => bail!("the canary cannot give Codex `{flag}`; write it as `-c KEY=VALUE`"),
        }
    }
    Ok([of_the_profile, settings].concat())
}

async fn converse(talk: &mut Talk, session: &Session<'_>) -> Result<()> {
    fn answer(talk: &mut Talk, _request: &Value) -> Value {
        let decision = if talk.is_approved() { "accept" } else { "decline" };
        // A question about a command has a decision, and one about an MCP tool an action.
        json!({"decision": decision, "action": decision, "content": {}})
    }
    talk.request(
        answer,
        "initialize",
        json!({"clientInfo": {"name": "fleet-canary", "version": "1"}}),
    )
    .await?;
    talk.send(json!({"method": "initialized"})).await?;
    let place = json!({"cwd": session.workspace, "ephemeral": true});
    let thread = talk.request(answer, "thread/start", place).await?["thread"]["id"].clone();
    while (talk.has_more_to_do)() {
        let turn = json!({"threadId": thread, "input": [{"type": "text", "text": TASK}]});
        talk.request(answer, "turn/start", turn).await?;
        talk.serve_until(answer, |message| message["method"] == "turn/completed").await?;
    }
    Ok(())
}
