//! Properties of what the gateway lets out.

use std::net::IpAddr;

use fleet_gateway::{AllowList, Endpoint, known};
use serde_json::{Value, json};

use crate::input;

/// How the types of the tools start that run at the provider, and so outside the run's boundary.
const HOSTED_TOOL_PREFIXES: [&str; 3] = ["web_", "mcp", "code_"];

/// The routes on which the broker forwards a request.
pub const MODEL_ROUTES: [&str; 3] = ["/v1/messages", "/v1/messages?beta=true", "/responses"];

/// A request that is forwarded to the model would pass again, is not stored, names no hosted tool,
/// and would not pass with one added.
pub fn model_request(data: &[u8]) -> Option<()> {
    // A request is for one of the two APIs, and the other may refuse it.
    MODEL_ROUTES.map(|route| model_request_to(route, data)).into_iter().flatten().next()
}

fn model_request_to(route: &str, data: &[u8]) -> Option<()> {
    let forwarded = known::vet(route, data).ok()?.body;
    assert!(known::vet(route, &forwarded).is_ok());

    // The request stays untyped, so that it goes back to the gateway with every field that it had.
    let mut request: Value = serde_json::from_slice(&forwarded).expect("JSON");
    let mut tools = request["tools"].as_array().cloned().unwrap_or_default();
    assert!(request["mcp_servers"].is_null());
    assert!(!tools.iter().any(is_hosted));
    // OpenAI stores a response unless it is told not to.
    assert!(request["store"] == false || (request["store"].is_null() && route != "/responses"));

    tools.push(json!({"type": "web_search"}));
    request["tools"] = tools.into();
    assert!(known::vet(route, request.to_string().as_bytes()).is_err());
    Some(())
}

fn is_hosted(tool: &Value) -> bool {
    let kind = tool["type"].as_str().unwrap_or("");
    HOSTED_TOOL_PREFIXES.iter().any(|prefix| kind.starts_with(prefix))
}

/// The name that is dialled is the one that was checked, and allowing it opens no private address.
/// A wildcard admits just the names below its domain.
pub fn host_rules(data: &[u8]) -> Option<()> {
    let target: Endpoint = input::<&str>(data)?.parse().ok()?;
    let dialled = target.to_string();
    assert_eq!(dialled.parse().as_ref(), Ok(&target));

    assert!(!admits("", &target));
    assert_eq!(admits("registry.example", &target), dialled == "registry.example:443");
    let host = target.host.to_string();
    let below_example = host.strip_suffix(".registry.example").filter(|_| target.port == 443);
    assert_eq!(admits("*.registry.example", &target), below_example.is_some_and(is_a_plain_name));

    if is_private(&host) {
        assert!(!admits(&dialled, &target));
        let parent = dialled.split_once('.').map_or("", |(_, parent)| parent);
        assert!(!admits(&format!("*.{parent}"), &target));
    }
    Some(())
}

/// Whether a run reaches `target` if `rule` is its only public host. A malformed rule allows none.
fn admits(rule: &str, target: &Endpoint) -> bool {
    let public = rule.parse().into_iter().collect();
    AllowList { public, private: Vec::new() }.reach(target).is_some()
}

fn is_a_plain_name(name: &str) -> bool {
    name.split('.').all(|label| {
        !label.is_empty() && label.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_'))
    })
}

/// Whether `host` is this machine or on its network, decided without the gateway's own code.
fn is_private(host: &str) -> bool {
    let Ok(address) = host.trim_matches(['[', ']']).parse::<IpAddr>() else {
        return host.trim_end_matches('.').rsplit('.').next() == Some("localhost");
    };
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_loopback() || v4.is_private() || v4.is_link_local(),
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unique_local() || v6.is_unicast_link_local(),
    }
}
