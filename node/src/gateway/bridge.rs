//! Control 9: the MCP bridge. The run holds a loopback URL; the token is added here.

use std::{
    convert::Infallible,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use anyhow::{Result, ensure};
use axum::{
    body::to_bytes,
    extract::Request,
    http::{Method, StatusCode},
    response::Response,
};
use jiff::Timestamp;
use secrecy::ExposeSecret;
use serde::Deserialize;
use tokio::sync::watch;
use uuid::Uuid;

use super::{only, refusal, stream_back};
use crate::{
    http,
    platform::{self, Platform, wire::McpCredential},
    report::Redactor,
};

const MAX_BODY_BYTES: usize = 4 * 1024 * 1024;
const RENEWAL_INTERVAL: Duration = Duration::from_secs(120);
const SENT: &[&str] = &["content-type", "accept", "mcp-session-id", "mcp-protocol-version"];
const RETURNED: &[&str] =
    &["content-type", "cache-control", "mcp-session-id", "mcp-protocol-version"];

pub struct Bridge {
    pub path: String,
    platform: Platform,
    job: Uuid,
    redactor: Redactor,
    credential: watch::Sender<Option<McpCredential>>,
    tool_calls: AtomicU64,
}

impl Bridge {
    pub async fn open(platform: Platform, job: Uuid, redactor: Redactor) -> Result<Self> {
        let nonce = Uuid::new_v4().simple().to_string();
        redactor.learn(&nonce);
        let (path, credential) = (format!("/mcp/{nonce}"), watch::Sender::new(None));
        let bridge = Self { path, platform, job, redactor, credential, tool_calls: 0.into() };
        bridge.mint().await?;
        Ok(bridge)
    }

    pub fn tool_calls(&self) -> u64 {
        self.tool_calls.load(Ordering::Relaxed)
    }

    /// Mints a new token well before the last one expires.
    pub async fn keep_renewed(&self) -> Infallible {
        loop {
            let expiry = self.credential.borrow().as_ref().and_then(|it| it.expires_at);
            let half_life = expiry.map_or(RENEWAL_INTERVAL, |expiry| {
                Duration::try_from(expiry.duration_since(Timestamp::now()) / 2).unwrap_or_default()
            });
            tokio::time::sleep(half_life.clamp(Duration::from_secs(2), RENEWAL_INTERVAL)).await;
            if let Err(error) = self.mint().await {
                tracing::warn!(error = %self.redactor.clean_error(&error), "cannot renew the MCP token");
                if let Some(platform::Error::Unauthorized) = error.downcast_ref() {
                    self.credential.send_replace(None);
                }
            }
        }
    }

    async fn mint(&self) -> Result<()> {
        let credential = self.platform.mcp_credential(self.job).await?;
        self.redactor.learn(credential.token.expose_secret());
        ensure!(http::is_confidential(&credential.server_url), "the MCP server is not on https");
        self.credential.send_replace(Some(credential));
        Ok(())
    }

    pub(super) async fn forward(&self, request: Request) -> Response {
        let (head, body) = request.into_parts();
        if ![Method::POST, Method::GET, Method::DELETE].contains(&head.method) {
            return refusal(StatusCode::METHOD_NOT_ALLOWED, "method_not_allowed");
        }
        let upstream = self.credential.borrow().as_ref().map(|credential| {
            let request = self.platform.client.request(head.method, credential.server_url.clone());
            request.header("x-ever-works-jwt", credential.token.expose_secret())
        });
        let Some(upstream) = upstream else {
            return refusal(StatusCode::UNAUTHORIZED, "no_credential");
        };
        let Ok(body) = to_bytes(body, MAX_BODY_BYTES).await else {
            return refusal(StatusCode::PAYLOAD_TOO_LARGE, "payload_too_large");
        };
        self.tool_calls.fetch_add(calls_a_tool(&body).into(), Ordering::Relaxed);
        match upstream.headers(only(&head.headers, SENT)).body(body).send().await {
            Ok(answer) => stream_back(answer, RETURNED),
            Err(_) => refusal(StatusCode::BAD_GATEWAY, "upstream_unavailable"),
        }
    }
}

fn calls_a_tool(body: &[u8]) -> bool {
    #[derive(Deserialize)]
    struct Message {
        method: Option<String>,
    }
    let batch = serde_json::from_slice::<Vec<Message>>(body);
    let messages = batch.or_else(|_| serde_json::from_slice(body).map(|one| vec![one]));
    messages.into_iter().flatten().any(|message| message.method.as_deref() == Some("tools/call"))
}
