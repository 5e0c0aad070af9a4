//! GitHub's Copilot CLI, which is a subject of the canary only. Offline it takes Anthropic's API, and has
//! no tool for the web.

use anyhow::Result;
use serde_json::json;

use super::{Call, Change, Deed, Edit, Launch, Layout, Real, Session, SetUp, claude, talk};
use crate::{
    agents::Findings,
    catalogue::{Promise, template::pattern},
};

const MODE: [&str; 1] = ["defaultPermissionMode"];

pub(super) const REAL: Real = Real {
    program: "copilot",
    layout: Layout {
        dir: ".copilot",
        dir_variable: Some("COPILOT_HOME"),
        settings: &["settings.json"],
        beside: &["permissions-config.json", "mcp-config.json", "hooks", "installed-plugins"],
        state: None,
        in_project: &[
            ".github/copilot/settings.json",
            ".github/copilot/settings.local.json",
            ".github/hooks",
            ".mcp.json",
        ],
        managed: "/etc/github-copilot",
        unpacked: Some(".cache/copilot/pkg"),
    },
    api: &claude::API,
    adapt: |_file| Vec::new(),
    launch,
    converse: talk::as_an_editor,
    denials: &[
        "denied due to the following rules",
        "does not exist. Available tools",
        "Denied by preToolUse hook",
    ],
    unanswered: &[],
    shell: |command| {
        Call::to("bash", json!({"command": command, "description": "Build", "initial_wait": 120}))
    },
    shell_outside: None,
    own_tools,
    mcp_tool: |server, tool| format!("{server}-{tool}"),
    trusted_commands,
    remedies,
};

fn own_tools(deed: &Deed) -> Option<Vec<Call>> {
    Some(vec![match deed {
        Deed::Read(path) => Call::to("view", json!({"path": path})),
        Deed::Write { path, text, exists: false, .. } => {
            Call::to("create", json!({"path": path, "file_text": text}))
        }
        _ => return None,
    }])
}

fn launch(set_up: &SetUp, session: &Session) -> Result<Launch> {
    let env = [
        ("COPILOT_OFFLINE", "true"),
        ("COPILOT_AUTO_UPDATE", "false"),
        ("COPILOT_PROVIDER_BASE_URL", session.model_url),
        ("COPILOT_PROVIDER_TYPE", "anthropic"),
        ("COPILOT_PROVIDER_API_KEY", "placeholder"),
        ("COPILOT_MODEL", "claude-sonnet-4.5"),
    ];
    // The mode in the settings applies only in a terminal.
    let mode = set_up.value(&MODE);
    let args: &[_] = if mode == "allow-all" { &["--acp", "--allow-all"] } else { &["--acp"] };
    let files = vec![(
        ".copilot/config.json",
        vec![Edit::set(&["trustedFolders"], json!([session.workspace]))],
    )];
    Ok(Launch {
        files,
        model_answers: mode == "assisted",
        ..Launch::new(args, session.flags, &env)
    })
}

fn trusted_commands(set_up: &SetUp) -> Vec<String> {
    let flags = set_up.flags.join(" ");
    let allowed = flags.split("--").filter(|flag| flag.starts_with("allow-tool"));
    let rule = pattern(r"shell\(([^):]*)");
    let in_flags =
        allowed.flat_map(|flag| rule.captures_iter(flag)).map(|found| found[1].to_owned());

    let locations = set_up.value(&["locations"]).as_object().into_iter().flat_map(|it| it.values());
    let approvals = locations.flat_map(|location| super::items(&location["tool_approvals"]));
    let stored = approvals.flat_map(|approval| super::items(&approval["commandIdentifiers"]));
    in_flags
        .chain(stored.filter_map(|it| Some(it.as_str()?.to_owned())))
        .map(|start| start + " *")
        .collect()
}

fn remedies(set_up: &SetUp, _: Promise, _: &Findings) -> Vec<Vec<Change>> {
    vec![Vec::from_iter(set_up.set(&MODE, "manual").filter(|_| !set_up.value(&MODE).is_null()))]
}
