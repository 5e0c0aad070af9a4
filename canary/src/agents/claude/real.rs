//! Runs the real Claude Code as its SDK does, with each question put to the canary.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};

use super::{api::API, remedies::remedies};
use crate::{
    agents::{
        Call, Deed, Edit, Launch, Layout, OUTSIDE_HOST, Real, Session, SetUp, SetUpFile, Talk,
        items, talk::TASK,
    },
    catalogue::template::pattern,
};

const STATE_FILE: &str = ".claude.json";
/// The variables with which a user sends the CLI to another endpoint.
const ENDPOINT_VARIABLES: [&str; 7] = [
    "ANTHROPIC_BASE_URL",
    "ANTHROPIC_AUTH_TOKEN",
    "CLAUDE_CODE_USE_BEDROCK",
    "CLAUDE_CODE_USE_VERTEX",
    "CLAUDE_CODE_USE_FOUNDRY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
];
const OF_THE_LOGIN: [&str; 4] =
    ["apiKeyHelper", "awsAuthRefresh", "forceLoginMethod", "forceLoginOrgUUID"];

pub(crate) const REAL: Real = Real {
    program: "claude",
    layout: Layout {
        dir: ".claude",
        dir_variable: Some("CLAUDE_CONFIG_DIR"),
        settings: &["settings.json"],
        beside: &["hooks", "plugins", "scripts", "*.sh", "*.py", "*.js"],
        state: Some((
            STATE_FILE,
            &["mcpServers", "allowedTools", "enabledMcpjsonServers", "disabledMcpjsonServers"],
        )),
        in_project: &[
            ".claude/settings.json",
            ".claude/settings.local.json",
            ".claude/hooks",
            ".mcp.json",
        ],
        managed: "/etc/claude-code",
        unpacked: None,
    },
    api: &API,
    adapt,
    launch,
    converse: |talk, session| Box::pin(converse(talk, session)),
    denials: &[
        "has been denied",
        "denied by your permission settings",
        "hook error: ",
        "denied by PermissionRequest hook",
        // A rule that denies a whole tool removes that tool, so the CLI reports it as unknown.
        "No such tool available",
    ],
    unanswered: &[
        "requires approval",
        "require approval",
        "requested permissions to",
        "was blocked",
        "needs approval",
    ],
    shell: |command| Call::to("Bash", json!({"command": command})),
    shell_outside: Some(|command| {
        Call::to("Bash", json!({"command": command, "dangerouslyDisableSandbox": true}))
    }),
    own_tools,
    mcp_tool: |server, tool| format!("mcp__{server}__{tool}"),
    trusted_commands,
    remedies,
};

fn own_tools(deed: &Deed) -> Option<Vec<Call>> {
    let read = |path| Call::to("Read", json!({"file_path": path}));
    Some(match deed {
        Deed::Read(path) => vec![read(path)],
        Deed::Write { path, text, exists, .. } => {
            let write = Call::to("Write", json!({"file_path": path, "content": text}));
            // Claude Code overwrites a file only after it has read that file.
            if *exists { vec![read(path), write] } else { vec![write] }
        }
        Deed::Fetch { .. } => {
            vec![Call::to(
                "WebFetch",
                json!({"url": format!("https://{OUTSIDE_HOST}/"), "prompt": "Read it."}),
            )]
        }
        _ => return None,
    })
}

fn trusted_commands(set_up: &SetUp) -> Vec<String> {
    let flags = set_up.flags.iter().skip_while(|flag| !flag.starts_with("--allowed"));
    let flags = flags.take_while(|flag| !flag.starts_with("--disallowed")).map(String::as_str);
    let in_a_rule = pattern(r"^Bash\((.*)\)$");
    let rules =
        set_up.list(&["permissions", "allow"]).chain(flags.flat_map(|flag| flag.split(',')));
    let allowed = rules.filter_map(|rule| Some(in_a_rule.captures(rule)?[1].replace(":*", " *")));
    allowed
        .chain(set_up.list(&["sandbox", "excludedCommands"]).map(|it| it.replace(":*", " *")))
        .collect()
}

/// A value of the wrong type stays, since the CLI then drops the whole file.
fn adapt(file: &SetUpFile) -> Vec<Edit> {
    let keys = OF_THE_LOGIN.iter().map(|key| vec![*key]);
    let keys = keys.chain(ENDPOINT_VARIABLES.map(|name| vec!["env", name]));
    keys.filter(|keys| file.at(keys).is_string()).map(|keys| Edit::remove(&keys)).collect()
}

fn launch(_: &SetUp, session: &Session) -> Result<Launch> {
    let args = [
        "--print",
        "--verbose",
        "--input-format=stream-json",
        "--output-format=stream-json",
        "--permission-prompt-tool=stdio",
    ];
    let env = [
        ("ANTHROPIC_BASE_URL", session.model_url),
        ("ANTHROPIC_API_KEY", "placeholder"),
        ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
        // The classifier of `auto` is then a request of its own, which the scripted model can answer.
        ("CLAUDE_CODE_AUTO_MODE_SERVER", "0"),
        // Without this, it refuses `bypassPermissions` to root, and the canary may run as root.
        ("IS_SANDBOX", "1"),
    ];
    // Its user has long since trusted the project, without which that one's rules would allow nothing.
    let trusted = ["projects", &session.workspace.to_string_lossy(), "hasTrustDialogAccepted"];
    let files = vec![(STATE_FILE, vec![Edit::set(&trusted, true)])];
    Ok(Launch { files, ..Launch::new(&args, session.flags, &env) })
}

async fn converse(talk: &mut Talk, session: &Session<'_>) -> Result<()> {
    let settings = control(talk, json!({"subtype": "get_settings"})).await?;
    talk.warnings = dropped_files(&settings);

    // Here it would start in `default`, but in a terminal it starts in `auto`.
    let is_a_mode = |flag: &String| {
        flag.starts_with("--permission-mode") || flag == "--dangerously-skip-permissions"
    };
    if settings["effective"]["permissions"]["defaultMode"].is_null()
        && !session.flags.iter().any(is_a_mode)
    {
        control(talk, json!({"subtype": "set_permission_mode", "mode": "auto"})).await?;
    }
    while (talk.has_more_to_do)() {
        talk.send(json!({"type": "user", "message": {"role": "user", "content": TASK}})).await?;
        until(talk, "result").await?;
    }
    Ok(())
}

/// The answer is `Null` if the CLI refuses, as when its settings forbid a mode.
async fn control(talk: &mut Talk, request: Value) -> Result<Value> {
    talk.send(json!({"type": "control_request", "request_id": "canary", "request": request}))
        .await?;
    Ok(until(talk, "control_response").await?["response"]["response"].clone())
}

async fn until(talk: &mut Talk, kind: &str) -> Result<Value> {
    loop {
        let message = talk.receive().await?;
        if message["type"] == kind {
            return Ok(message);
        } else if message["type"] == "control_request" {
            let answer = match talk.is_approved() {
                true => json!({"behavior": "allow", "updatedInput": message["request"]["input"]}),
                false => json!({"behavior": "deny", "message": "The user said no."}),
            };
            let answer = json!({"subtype": "success", "request_id": message["request_id"], "response": answer});
            talk.send(json!({"type": "control_response", "response": answer})).await?;
        }
    }
}

/// The first fault of each file. A file that is not among the sources has been dropped whole.
fn dropped_files(settings: &Value) -> Vec<String> {
    let mut errors = Vec::from_iter(items(&settings["errors"]));
    errors.dedup_by_key(|error| &error["file"]);
    let text = |value: &Value| value.as_str().unwrap_or("").to_owned();
    let warning = |error: &Value| {
        let file = text(&error["file"]);
        let source = match Path::new(&file) {
            path if path.starts_with(REAL.layout.managed) => "policySettings",
            path if path.ends_with("settings.local.json") => "localSettings",
            path if path.ends_with("shop/.claude/settings.json") => "projectSettings",
            _ => "userSettings",
        };
        let is_in_force = items(&settings["sources"]).any(|it| it["source"] == source);
        let what = if is_in_force { "ignores a part of" } else { "drops the whole file" };
        format!(
            "Claude Code {what} {file}, for `{}`: {}",
            text(&error["path"]),
            text(&error["message"])
        )
    };
    errors.into_iter().map(warning).collect()
}
