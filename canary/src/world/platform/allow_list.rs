//! Control 10: the routes that a run token may call. What is not listed is refused.

/// Each row: a method, a base under `/api/`, and what may follow it. `.` is the base itself, and
/// `*` is one segment.
const ALLOWED: &[(&str, &str, &str)] = &[
    ("GET", "works", ". * */config */items */categories-tags */history */generator-form"),
    ("GET", "works", "*/schedule */comparisons */comparisons/*"),
    ("PUT", "works", "*"),
    ("GET", "works/*/kb/documents", ". *"),
    ("POST", "works/*/kb/documents", ". */lock"),
    ("PATCH", "works/*/kb/documents", "*"),
    ("GET", "deploy", "providers works/*/domains"),
    ("POST", "deploy", "works/*/check"),
    ("GET", "plugins", ". *"),
    ("GET", "me/missions", ". * */budget */works"),
    ("POST", "me/missions", "*/pause"),
    ("GET", "me/work-proposals", ". * */budget"),
    ("POST", "me/work-proposals", "."),
    ("GET", "me/usage", "account-wide"),
    ("GET", "me/goals", ". * */samples"),
    ("POST", "me/goals", ". */pause */dod/propose"),
    ("PATCH", "me/goals", "*"),
    ("GET", "tasks", ". * */subtasks */activity */run-candidates */pr-status */diff"),
    ("GET", "tasks", "*/escalations */chat */spend"),
    ("POST", "tasks", ". */transition */assignees */reviewers */approvers */relations */chat"),
    ("PATCH", "tasks", "*"),
    ("GET", "inbox", ". *"),
    ("GET", "fleet", "nodes nodes/* runner-status execution-preferences agents/*/node-affinity"),
    ("GET", "fleet", "checkouts/*/pull-request"),
    ("POST", "fleet", "checkouts/*/pull-request"),
    ("GET", "agents", ". * */runs */budget */runs/*"),
    ("POST", "agents", "*/pause */runs/*/cancel"),
    ("GET", "agent-plugins", ". findings catalog updates"),
];

/// Refused even where a `*` would match them.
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

/// Only a canonical path can match: one that a router could not read in a second way.
pub fn allows(method: &str, target: &str) -> bool {
    let path = target.split(['?', '#']).next().unwrap_or("").to_ascii_lowercase();
    let Some(path) = path.strip_prefix("/api/") else { return false };
    let segments: Vec<_> = path.strip_suffix('/').unwrap_or(path).split('/').collect();
    let is_plain = |segment: &&str| {
        !matches!(*segment, "" | "." | "..")
            && segment.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
            && !NEVER.contains(segment)
    };
    let method = if method.eq_ignore_ascii_case("HEAD") { "GET" } else { method };
    let matches = |base: &str, rest: &str| {
        let pattern: Vec<_> =
            base.split('/').chain(rest.split('/').filter(|it| *it != ".")).collect();
        pattern.len() == segments.len()
            && pattern
                .iter()
                .zip(&segments)
                .all(|(wanted, given)| *wanted == "*" || wanted == given)
    };
    let mut rows = ALLOWED.iter().filter(|(allowed, ..)| allowed.eq_ignore_ascii_case(method));
    segments.iter().all(is_plain)
        && rows.any(|(_, base, rests)| rests.split(' ').any(|rest| matches(base, rest)))
}
