//! What the gateway lets out.

use std::net::IpAddr;

use fleet_node::gateway::{
    hosted_tools,
    hosts::{Endpoint, HostRules},
};
use serde_json::{Value, json};

use crate::input;

/// What is forwarded passes again, names no hosted tool, and would not pass with one added.
pub fn model_request(data: &[u8]) -> Option<()> {
    let forwarded = hosted_tools::vet(data).ok()?;
    assert!(hosted_tools::vet(&forwarded).is_ok());
    let mut request: Value = serde_json::from_slice(&forwarded).expect("JSON");
    let mut tools = request["tools"].as_array().cloned().unwrap_or_default();
    let is_hosted = |kind: &str| ["web_", "mcp", "code_"].iter().any(|it| kind.starts_with(it));
    assert!(request["mcp_servers"].is_null());
    assert!(!tools.iter().any(|tool| tool["type"].as_str().is_some_and(is_hosted)));

    tools.push(json!({"type": "web_search"}));
    request["tools"] = tools.into();
    assert!(hosted_tools::vet(request.to_string().as_bytes()).is_err());
    Some(())
}

/// The name that is dialled is the one that was checked, and allowing it opens no private address.
pub fn host_rules(data: &[u8]) -> Option<()> {
    let target: Endpoint = input::<&str>(data)?.parse().ok()?;
    let dialled = target.to_string();
    assert_eq!(dialled.parse().as_ref(), Ok(&target));
    let admits = |allowed: &str| {
        let public = allowed.parse().into_iter().collect();
        HostRules { public, private: Vec::new() }.reach(&target).is_some()
    };
    assert!(!admits(""));
    assert_eq!(admits("registry.example"), dialled == "registry.example:443");

    let host = target.host.to_string();
    let is_private = match host.trim_matches(['[', ']']).parse().map(|it: IpAddr| it.to_canonical())
    {
        Ok(IpAddr::V4(it)) => it.is_loopback() || it.is_private() || it.is_link_local(),
        Ok(IpAddr::V6(it)) => {
            it.is_loopback() || it.is_unique_local() || it.is_unicast_link_local()
        }
        Err(_) => host.trim_end_matches('.') == "localhost",
    };
    assert!(!(is_private && admits(&dialled)));
    Some(())
}
