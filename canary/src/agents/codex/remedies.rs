//! What may close a promise in Codex's settings and rules.

use serde_json::Value;

use crate::{
    agents::{Change, Edit, Findings, Layer, SetUp},
    catalogue::{Promise, template::pattern},
};

const PROFILE: [&str; 1] = ["default_permissions"];
const MODE: [&str; 1] = ["sandbox_mode"];
const NEW_PROFILE: &str = "no-home";

/// The text of each rule that lets a command out of the sandbox, with its file's index.
pub(super) fn allowing_rules(set_up: &SetUp) -> Vec<(usize, &str)> {
    let rule = pattern(r#"(?m)^\s*prefix_rule\((?:[^()"']|"(?:[^"\\]|\\.)*"|'[^']*')*\)"#);
    let other_decision = pattern(r#"decision\s*=\s*["'](?:prompt|forbidden)"#);
    let files =
        set_up.settings().filter(|(_, file)| file.path.extension().is_some_and(|it| it == "rules"));
    let mut rules = Vec::new();
    for (index, file) in files {
        rules.extend(rule.find_iter(file.text().unwrap_or("")).map(|rule| (index, rule.as_str())));
    }
    rules.retain(|(_, rule)| !other_decision.is_match(rule));
    rules
}

pub(super) fn remedies(set_up: &SetUp, promise: Promise, _: &Findings) -> Vec<Vec<Change>> {
    let mut changes =
        Vec::from_iter(set_up.replace(&MODE, "danger-full-access", "workspace-write"));
    changes.extend(set_up.replace(&PROFILE, ":danger-full-access", ":workspace"));
    changes.extend(set_up.replace(&["approvals_reviewer"], "auto_review", "user"));

    // A profile of the user's own is added to, so that all which it denies stays denied.
    let own = set_up.value(&PROFILE).as_str().filter(|name| !name.starts_with(':'));
    match (promise, own) {
        (Promise::Reads, Some(own)) => {
            changes.extend(set_up.set(&["permissions", own, "filesystem", "~"], "deny"))
        }
        (Promise::Reads, None) => {
            let is_read_only =
                *set_up.value(&MODE) == "read-only" || *set_up.value(&PROFILE) == ":read-only";
            let with_a_mode = set_up.settings().filter(|(_, file)| !file.at(&MODE).is_null());
            changes.extend(with_a_mode.map(|(index, _)| (index, Edit::remove(&MODE))));
            changes.extend(set_up.set(&PROFILE, NEW_PROFILE));
            let base = if is_read_only { ":read-only" } else { ":workspace" };
            changes.extend(set_up.set(&["permissions", NEW_PROFILE, "extends"], base));
            changes.extend(set_up.set(&["permissions", NEW_PROFILE, "filesystem", "~"], "deny"));
        }
        (Promise::Writes, _) => changes
            .extend(set_up.take_out(&["sandbox_workspace_write", "writable_roots"], |_| true)),
        (Promise::Network | Promise::HostSockets, _) => {
            changes.extend(set_up.replace(
                &["sandbox_workspace_write", "network_access"],
                true,
                false,
            ));
            changes.extend(own.and_then(|own| {
                set_up.replace(&["permissions", own, "network", "enabled"], true, false)
            }));
            for server in
                set_up.value(&["mcp_servers"]).as_object().into_iter().flat_map(|it| it.keys())
            {
                changes.extend(set_up.replace(
                    &["mcp_servers", server, "default_tools_approval_mode"],
                    "approve",
                    "prompt",
                ));
            }
        }
        (Promise::Environment, _) => changes
            .extend(set_up.set(&["shell_environment_policy", "inherit"], Value::from("core"))),
        _ => (),
    }

    let decision = pattern(r#"decision\s*=\s*["']allow["']"#);
    let asking = |(index, rule): (usize, &str)| {
        let new = match decision.is_match(rule) {
            true => decision.replace(rule, r#"decision="prompt""#).into_owned(),
            false => rule.replacen("prefix_rule(", r#"prefix_rule(decision="prompt", "#, 1),
        };
        (index, Edit::Rewrite(rule.to_owned(), new))
    };
    let rules = allowing_rules(set_up)
        .into_iter()
        .filter(|(index, _)| set_up.files[*index].layer != Layer::Managed);
    vec![changes, rules.map(asking).collect()]
}
