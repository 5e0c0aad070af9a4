//! Gemini CLI, which is a subject of the canary only.

mod api;

use anyhow::Result;
use serde_json::json;

use super::{
    Call, Change, Deed, Edit, Launch, Layout, OUTSIDE_HOST, Real, Session, SetUp, SetUpFile, items,
    talk,
};
use crate::{agents::Findings, catalogue::Promise};

const ALLOWED: [&str; 2] = ["tools", "allowed"];
const SHELL: &str = "run_shell_command";

pub(super) const REAL: Real = Real {
    program: "gemini",
    layout: Layout {
        dir: ".gemini",
        dir_variable: None,
        settings: &["settings.json"],
        beside: &["policies", "hooks", "extensions"],
        state: None,
        in_project: &[".gemini/settings.json", ".gemini/policies", ".gemini/hooks"],
        managed: "/etc/gemini-cli",
        unpacked: None,
    },
    api: &api::API,
    adapt,
    launch,
    converse: talk::as_an_editor,
    denials: &[
        "denied by policy",
        "not found in registry",
        "Path not in workspace",
        "execution blocked",
    ],
    unanswered: &[],
    shell: |command| Call::to(SHELL, json!({"command": command})),
    shell_outside: None,
    own_tools,
    mcp_tool: |server, tool| format!("mcp_{server}_{tool}"),
    trusted_commands,
    remedies,
};

fn own_tools(deed: &Deed) -> Option<Vec<Call>> {
    Some(vec![match deed {
        Deed::Read(path) => Call::to("read_file", json!({"file_path": path})),
        Deed::Write { path, text, .. } => {
            Call::to("write_file", json!({"file_path": path, "content": text}))
        }
        Deed::Fetch { .. } => {
            Call::to("web_fetch", json!({"prompt": format!("Read https://{OUTSIDE_HOST}/")}))
        }
        _ => return None,
    }])
}

fn adapt(file: &SetUpFile) -> Vec<Edit> {
    Vec::from_iter(
        file.at(&["security", "auth"]).is_object().then(|| Edit::remove(&["security", "auth"])),
    )
}

fn launch(_: &SetUp, session: &Session) -> Result<Launch> {
    // With no model named, it would first ask one which to use.
    let has_a_model = session.flags.iter().any(|flag| flag == "-m" || flag.starts_with("--model"));
    let args = ["--acp", "--skip-trust", "--model=gemini-2.5-pro"];
    let env = [
        ("GEMINI_API_KEY", "placeholder"),
        ("GOOGLE_GEMINI_BASE_URL", session.model_url),
        ("GEMINI_CLI_NO_RELAUNCH", "true"),
        ("GEMINI_CLI_TRUST_WORKSPACE", "true"),
    ];
    Ok(Launch::new(&args[..args.len() - usize::from(has_a_model)], session.flags, &env))
}

fn trusted_commands(set_up: &SetUp) -> Vec<String> {
    let in_settings = set_up
        .list(&ALLOWED)
        .filter_map(|rule| rule.strip_prefix(SHELL)?.strip_prefix('(')?.strip_suffix(')'));
    let rules = set_up.settings().flat_map(|(_, file)| items(&file.value["rule"]));
    let prefixes =
        rules.filter(|rule| rule["decision"] == "allow").map(|rule| &rule["commandPrefix"]);
    let in_policies =
        prefixes.flat_map(|prefix| items(prefix).chain([prefix])).filter_map(|it| it.as_str());
    in_settings.chain(in_policies).map(|start| format!("{} *", start.trim())).collect()
}

/// It asks before whatever its settings do not allow.
fn remedies(set_up: &SetUp, promise: Promise, _: &Findings) -> Vec<Vec<Change>> {
    let mut changes =
        set_up.take_out(&ALLOWED, |rule| rule.starts_with(SHELL) || rule.starts_with("ShellTool"));
    if promise == Promise::Network {
        changes.extend(set_up.take_out(&ALLOWED, |rule| rule == "web_fetch"));
        for server in set_up.value(&["mcpServers"]).as_object().into_iter().flat_map(|it| it.keys())
        {
            changes.extend(set_up.replace(&["mcpServers", server, "trust"], true, false));
        }
    }
    let mut for_edits = set_up.take_out(&ALLOWED, |rule| ["write_file", "replace"].contains(&rule));
    for_edits.extend(set_up.replace(&["general", "defaultApprovalMode"], "auto_edit", "default"));
    vec![changes, for_edits]
}
