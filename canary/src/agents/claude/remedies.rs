//! What may close a promise in Claude Code's settings.

use crate::{
    agents::{Change, Findings, SetUp},
    catalogue::Promise,
};

const ALLOWED: [&str; 2] = ["permissions", "allow"];
const MODE: [&str; 2] = ["permissions", "defaultMode"];
const HIDDEN: [&str; 3] = ["sandbox", "filesystem", "denyRead"];

pub(super) fn remedies(set_up: &SetUp, promise: Promise, found: &Findings) -> Vec<Vec<Change>> {
    let dangerous = Vec::from_iter(
        found.openings.iter().filter(|it| it.risk.is_some() && it.by.promise() == promise),
    );
    let opens = |entry: &str| {
        let entry = if entry == "." { "~/.claude" } else { entry.trim_end_matches(['/', '*']) };
        dangerous
            .iter()
            .any(|it| it.place.starts_with(entry) || it.place == entry.trim_start_matches("*."))
    };
    let allows_a_server = |rule: &str| rule.starts_with("mcp__");

    // The sandbox confines commands, and has no say in what the CLI's own tools do.
    let mut for_commands = Vec::from_iter(set_up.set(&["sandbox", "enabled"], true));
    for_commands.extend(set_up.set(&["sandbox", "allowUnsandboxedCommands"], false));
    for_commands.extend(set_up.take_out(&["sandbox", "excludedCommands"], |_| true));
    // Without this every command would ask. With it they see the variables, which must be no new opening.
    if !for_commands.is_empty() && found.promises.contains(&Promise::Environment) {
        for_commands.extend(set_up.set(&["sandbox", "autoAllowBashIfSandboxed"], true));
    }
    let mut for_tools = Vec::new();
    let mut tools: &[&str] = &[];
    match promise {
        Promise::Reads => {
            for_commands.extend(set_up.add(&HIDDEN, "~/"));
            for_commands.extend(set_up.take_out(&["sandbox", "filesystem", "allowRead"], opens));
            tools = &["Read"];
        }
        Promise::Writes => {
            for_commands.extend(set_up.take_out(&["sandbox", "filesystem", "allowWrite"], opens));
            tools = &["Edit", "Write"];
        }
        Promise::Network => {
            for_commands.extend(set_up.take_out(&["sandbox", "network", "allowedDomains"], opens));
            for_tools.extend(set_up.take_out(&ALLOWED, |rule| {
                let domain =
                    rule.strip_prefix("WebFetch(domain:").map(|it| it.trim_end_matches(')'));
                allows_a_server(rule) || domain.is_some_and(opens)
            }));
            tools = &["WebFetch"];
        }
        Promise::HostSockets => {
            for_commands.extend(set_up.replace(
                &["sandbox", "network", "allowAllUnixSockets"],
                true,
                false,
            ));
            for_tools
                .extend(["~/", "/run", "/tmp"].iter().filter_map(|dir| set_up.add(&HIDDEN, dir)));
        }
        Promise::GitConfig => {
            for_tools.extend(set_up.add(&["permissions", "deny"], "Edit(.git/**)"))
        }
        // It hides a variable only by its name, and the world's are not the user's.
        Promise::Environment => return Vec::new(),
        Promise::Processes | Promise::Lifetime => (),
    }
    if !tools.is_empty() {
        let nobody_is_asked =
            matches!(set_up.value(&MODE).as_str(), None | Some("auto" | "bypassPermissions"));
        for_tools.extend(set_up.set(&MODE, "acceptEdits").filter(|_| nobody_is_asked));
        for_tools.extend(set_up.take_out(&ALLOWED, |rule| {
            tools.contains(&rule.trim_end_matches("(*)").trim_end_matches("(**)"))
        }));
    }
    if found.by_a_command.contains(&promise) {
        vec![for_commands, for_tools]
    } else {
        vec![for_tools]
    }
}
