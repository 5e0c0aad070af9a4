//! `route-allowlist`: the routes that a run token may call. What is not listed is refused.

// Each route is below `/api/`, and `*` stands for one segment.
const GET: &[&str] = &[
    "works",
    "works/*",
    "works/*/config",
    "works/*/items",
    "works/*/categories-tags",
    "works/*/history",
    "works/*/generator-form",
    "works/*/schedule",
    "works/*/comparisons",
    "works/*/comparisons/*",
    "works/*/kb/documents",
    "works/*/kb/documents/*",
    "deploy/providers",
    "deploy/works/*/domains",
    "plugins",
    "plugins/*",
    "me/missions",
    "me/missions/*",
    "me/missions/*/budget",
    "me/missions/*/works",
    "me/work-proposals",
    "me/work-proposals/*",
    "me/work-proposals/*/budget",
    "me/usage/account-wide",
    "me/goals",
    "me/goals/*",
    "me/goals/*/samples",
    "tasks",
    "tasks/*",
    "tasks/*/subtasks",
    "tasks/*/activity",
    "tasks/*/run-candidates",
    "tasks/*/pr-status",
    "tasks/*/diff",
    "tasks/*/escalations",
    "tasks/*/chat",
    "tasks/*/spend",
    "inbox",
    "inbox/*",
    "fleet/nodes",
    "fleet/nodes/*",
    "fleet/runner-status",
    "fleet/execution-preferences",
    "fleet/agents/*/node-affinity",
    "fleet/checkouts/*/pull-request",
    "agents",
    "agents/*",
    "agents/*/runs",
    "agents/*/budget",
    "agents/*/runs/*",
    "agent-plugins",
    "agent-plugins/findings",
    "agent-plugins/catalog",
    "agent-plugins/updates",
];
const PUT: &[&str] = &["works/*"];
const POST: &[&str] = &[
    "works/*/kb/documents",
    "works/*/kb/documents/*/lock",
    "deploy/works/*/check",
    "me/missions/*/pause",
    "me/work-proposals",
    "me/goals",
    "me/goals/*/pause",
    "me/goals/*/dod/propose",
    "tasks",
    "tasks/*/transition",
    "tasks/*/assignees",
    "tasks/*/reviewers",
    "tasks/*/approvers",
    "tasks/*/relations",
    "tasks/*/chat",
    "fleet/checkouts/*/pull-request",
    "agents/*/pause",
    "agents/*/runs/*/cancel",
];
const PATCH: &[&str] = &["works/*/kb/documents/*", "me/goals/*", "tasks/*"];

/// Segments that are refused even where a `*` would match them.
const NEVER: &[&str] = &[
    "terminal",
    "mcp-servers",
    "repos",
    "collaborators",
    "composio",
    "computer",
    "members",
    "invitations",
    "drain",
];

/// Whether a run token may call `target`, a path with or without a query, by `method`. A document's
/// path comes as one segment, so there alone a read may have `%2F`.
pub fn allows(method: &str, target: &str) -> bool {
    let routes = match method.to_ascii_uppercase().as_str() {
        "GET" | "HEAD" => GET,
        "POST" => POST,
        "PUT" => PUT,
        "PATCH" => PATCH,
        _ => return false,
    };
    let path = target.split(['?', '#']).next().unwrap_or("").to_ascii_lowercase();
    let Some(path) = path.strip_prefix("/api/") else { return false };
    let segments: Vec<_> = path.strip_suffix('/').unwrap_or(path).split('/').collect();

    let is_harmless = |segment: &&str| is_canonical(segment) && !NEVER.contains(segment);
    let all_are_harmless = match segments[..] {
        ["works", work, "kb", "documents", document]
            if routes == GET && document.contains("%2f") =>
        {
            is_harmless(&work) && document.split("%2f").all(is_canonical)
        }
        _ => segments.iter().all(is_harmless),
    };
    all_are_harmless && routes.iter().any(|route| matches(route, &segments))
}

/// Whether a router can read `segment` in one way only. An escape, a parameter or a dot segment
/// could lead it to another route than the one that was checked.
fn is_canonical(segment: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    !matches!(segment, "" | "." | "..") && segment.bytes().all(is_plain)
}

fn matches(route: &str, segments: &[&str]) -> bool {
    route.split('/').count() == segments.len()
        && route.split('/').zip(segments).all(|(wanted, given)| wanted == "*" || wanted == *given)
}
