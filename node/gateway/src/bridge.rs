//! `mcp-bridge`: the run holds a loopback URL for its tools, and their token is added here.

use std::sync::{
    Mutex, MutexGuard, PoisonError,
    atomic::{AtomicU64, Ordering},
};

use axum::{
    body::to_bytes,
    extract::Request,
    http::{Method, StatusCode},
    response::Response,
};
use fleet_secrets::Redactor;
use jiff::Timestamp;
use reqwest::{Client, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use url::Url;
use uuid::Uuid;

use super::relay::{allowed_headers, refusal, stream_back};
use crate::{Error, Result, http};

const MAX_BODY_BYTES: usize = 4 * 1024 * 1024;
const METHODS: [Method; 3] = [Method::POST, Method::GET, Method::DELETE];

const SENT_HEADERS: &[&str] = &[
    "content-type",
    "accept",
    "mcp-session-id",
    "mcp-protocol-version",
    "mcp-method",
    "mcp-name",
    "mcp-param-",
    "last-event-id",
];
const RETURNED_HEADERS: &[&str] =
    &["content-type", "cache-control", "mcp-session-id", "mcp-protocol-version"];

/// Forwards a run's MCP requests with whichever token it was last given.
pub struct Bridge {
    /// The only URL path that reaches the bridge. It is a secret, since other processes on the host
    /// can connect to the port.
    pub path: String,
    client: Client,
    redactor: Redactor,
    token: Mutex<Option<ToolToken>>,
    tool_calls: AtomicU64,
}

/// A token for an MCP server, and where that server is.
pub struct ToolToken {
    pub secret: SecretString,
    /// The request header in which that server expects it.
    pub header: &'static str,
    pub server_url: Url,
    pub expires_at: Option<Timestamp>,
}

impl Bridge {
    /// A bridge that refuses every request until it is given a token.
    pub fn new(client: Client, redactor: Redactor) -> Self {
        let nonce = Uuid::new_v4().simple().to_string();
        redactor.learn(&nonce);
        Self {
            path: format!("/mcp/{nonce}"),
            client,
            redactor,
            token: Mutex::new(None),
            tool_calls: AtomicU64::new(0),
        }
    }

    /// Uses `token` from now on. Fails if it would be sent unencrypted, and the earlier token then
    /// stays in use.
    pub fn hold(&self, token: ToolToken) -> Result<()> {
        self.redactor.learn(token.secret.expose_secret());
        if !http::is_confidential(&token.server_url) {
            return Err(Error::InsecureMcpServer);
        }
        *self.token() = Some(token);
        Ok(())
    }

    /// Refuses every request from now on, until it is given another token.
    pub fn forget_token(&self) {
        *self.token() = None;
    }

    /// `None` if there is no token, or its expiry is not known.
    pub fn token_expiry(&self) -> Option<Timestamp> {
        self.token().as_ref()?.expires_at
    }

    /// How many of the forwarded requests called a tool.
    pub fn tool_calls(&self) -> u64 {
        self.tool_calls.load(Ordering::Relaxed)
    }

    pub(super) async fn forward(&self, request: Request) -> Response {
        let (head, body) = request.into_parts();
        if !METHODS.contains(&head.method) {
            return refusal(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed");
        }
        let Some(upstream) = self.request_with_token(head.method) else {
            return refusal(StatusCode::UNAUTHORIZED, "no_credential");
        };
        let Ok(body) = to_bytes(body, MAX_BODY_BYTES).await else {
            return refusal(StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large");
        };

        if calls_a_tool(&body) {
            self.tool_calls.fetch_add(1, Ordering::Relaxed);
        }
        let upstream = upstream.headers(allowed_headers(&head.headers, SENT_HEADERS)).body(body);
        match upstream.send().await {
            Ok(answer) => stream_back(answer, RETURNED_HEADERS),
            Err(_) => refusal(StatusCode::BAD_GATEWAY, "upstream_unavailable"),
        }
    }

    /// `None` without a token that is still valid.
    fn request_with_token(&self, method: Method) -> Option<RequestBuilder> {
        let token = self.token();
        let ToolToken { secret, header, server_url, .. } = token
            .as_ref()
            .filter(|token| token.expires_at.is_none_or(|end| Timestamp::now() < end))?;
        let request = self.client.request(method, server_url.clone());
        Some(request.header(*header, secret.expose_secret()))
    }

    fn token(&self) -> MutexGuard<'_, Option<ToolToken>> {
        self.token.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// `body` is one JSON-RPC message, or a batch of them.
fn calls_a_tool(body: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Message {
        method: Option<String>,
    }

    let messages = serde_json::from_slice::<Vec<Message>>(body)
        .or_else(|_| serde_json::from_slice(body).map(|message| vec![message]))
        .unwrap_or_default();
    messages.iter().any(|message| message.method.as_deref() == Some("tools/call"))
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    #[rstest::rstest]
    #[case(60, true)]
    #[case(-1, false)]
    fn a_token_is_used_until_it_expires(#[case] seconds_left: i64, #[case] is_used: bool) {
        let bridge = Bridge::new(http::client().unwrap(), Redactor::default());
        let token = ToolToken {
            secret: "made-up".into(),
            header: "x-token",
            server_url: "https://tools.example/mcp".parse().unwrap(),
            expires_at: Some(Timestamp::now() + SignedDuration::from_secs(seconds_left)),
        };
        bridge.hold(token).unwrap();
        assert_eq!(bridge.request_with_token(Method::POST).is_some(), is_used);
    }
}
