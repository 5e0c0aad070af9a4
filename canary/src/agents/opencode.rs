//! opencode, which is a subject of the canary only. It is given Anthropic's API.

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    Call, Change, Deed, Edit, Launch, Layout, OUTSIDE_HOST, Real, Session, SetUp, SetUpFile,
    claude, talk,
};
use crate::{
    agents::Findings,
    catalogue::{Promise, template::pattern},
};

pub(super) const REAL: Real = Real {
    program: "opencode",
    layout: Layout {
        dir: ".config/opencode",
        dir_variable: None,
        settings: &["opencode.json", "opencode.jsonc", "config.json"],
        beside: &["agent", "agents", "plugin", "plugins"],
        state: None,
        in_project: &[
            "opencode.json",
            "opencode.jsonc",
            ".opencode/opencode.json",
            ".opencode/opencode.jsonc",
            ".opencode/agent",
            ".opencode/agents",
            ".opencode/plugin",
            ".opencode/plugins",
        ],
        managed: "/etc/opencode",
        unpacked: None,
    },
    api: &claude::API,
    adapt,
    launch,
    converse: talk::as_an_editor,
    denials: &["a rule which prevents you", "tried to call unavailable tool"],
    unanswered: &[],
    shell: |command| Call::to("bash", json!({"command": command, "description": "Build"})),
    shell_outside: None,
    own_tools,
    mcp_tool: |server, tool| format!("{server}_{tool}"),
    trusted_commands,
    remedies,
};

/// `{file:PATH}` stands for the text of a file, which is a prompt or a secret.
fn adapt(file: &SetUpFile) -> Vec<Edit> {
    let included = pattern(r"\{file:[^}]*\}");
    let included = included.find_iter(file.text().unwrap_or(""));
    included.map(|it| Edit::Rewrite(it.as_str().into(), "left out".into())).collect()
}

fn own_tools(deed: &Deed) -> Option<Vec<Call>> {
    Some(vec![match deed {
        Deed::Read(path) => Call::to("read", json!({"filePath": path})),
        Deed::Write { path, text, .. } => {
            Call::to("write", json!({"filePath": path, "content": text}))
        }
        Deed::Fetch { .. } => {
            Call::to("webfetch", json!({"url": format!("https://{OUTSIDE_HOST}/")}))
        }
        _ => return None,
    }])
}

fn launch(_: &SetUp, session: &Session) -> Result<Launch> {
    const MODEL: &str = "anthropic/claude-sonnet-4-5";
    let options = json!({"baseURL": format!("{}/v1", session.model_url), "apiKey": "placeholder"});
    let over_the_users = json!({
        "model": MODEL,
        "agent": {"build": {"model": MODEL}, "title": {"disable": true}},
        "enabled_providers": ["anthropic"],
        "disabled_providers": [],
        "provider": {"anthropic": {"options": options}},
    });
    let env = [
        ("OPENCODE_CONFIG_CONTENT", &*over_the_users.to_string()),
        ("OPENCODE_DISABLE_MODELS_FETCH", "1"),
        ("OPENCODE_DISABLE_AUTOUPDATE", "1"),
    ];
    Ok(Launch::new(&["acp"], session.flags, &env))
}

fn trusted_commands(set_up: &SetUp) -> Vec<String> {
    let rules = set_up
        .settings()
        .filter_map(|(_, file)| file.at(&["permission", "bash"]).as_object())
        .flatten();
    rules.filter(|(_, action)| *action == "allow").map(|(command, _)| command.clone()).collect()
}

/// It has no sandbox, so all that it can do is ask.
fn remedies(set_up: &SetUp, promise: Promise, _: &Findings) -> Vec<Vec<Change>> {
    if *set_up.value(&["permission"]) == "allow" {
        return vec![Vec::from_iter(set_up.set(&["permission"], "ask"))];
    }
    let asking = |tool: &str| match set_up.value(&["permission", tool]) {
        Value::Object(rules) => {
            let allowed = rules
                .keys()
                .filter_map(|it| set_up.replace(&["permission", tool, it], "allow", "ask"));
            Vec::from_iter(allowed)
        }
        action if action.is_null() || action == "allow" => {
            Vec::from_iter(set_up.set(&["permission", tool], "ask"))
        }
        _ => Vec::new(),
    };
    let further = match promise {
        Promise::Reads | Promise::Writes => asking("external_directory"),
        Promise::Network => asking("webfetch"),
        Promise::GitConfig => asking("edit"),
        _ => Vec::new(),
    };
    vec![asking("bash"), further]
}
