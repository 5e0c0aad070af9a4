//! Control 14: the model broker. The CLI holds a placeholder; the real credential is added here,
//! for inference and nothing else.

use std::sync::atomic::{AtomicU32, Ordering};

use axum::{
    Json,
    body::to_bytes,
    extract::Request,
    http::{Method, StatusCode, header::AUTHORIZATION},
    response::{IntoResponse, Response},
};
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Semaphore;
use uuid::Uuid;

use super::{hosted_tools, is_same, only, stream_back};
use crate::{http, job::Provider, report::Redactor};

/// The providers' own limit.
const MAX_BODY_BYTES: usize = 32 * 1024 * 1024;
const MAX_ERROR_BYTES: usize = 1024 * 1024;
/// A real run makes a few hundred. The shell can use the placeholder too, and spend with it.
const MAX_REQUESTS: u32 = 5000;
const SENT: &[&str] = &[
    "content-type",
    "accept",
    "user-agent",
    "anthropic-",
    "x-app",
    "x-claude-code-",
    "x-stainless-",
    "openai-beta",
    "originator",
    "session-id",
    "thread-id",
    "x-codex-",
    "x-openai-",
];
const RETURNED: &[&str] = &[
    "content-type",
    "retry-after",
    "x-should-retry",
    "request-id",
    "x-request-id",
    "anthropic-ratelimit-",
    "x-ratelimit-",
    "x-codex-",
];

/// A provider credential from the node's environment.
pub struct Credential {
    pub provider: Provider,
    pub variable: &'static str,
    pub value: SecretString,
    pub base_url: String,
}

pub struct Broker {
    pub placeholder: String,
    pub credential: Credential,
    client: reqwest::Client,
    redactor: Redactor,
    requests: AtomicU32,
    /// Bounds the memory that request bodies take.
    reading: Semaphore,
}

impl Broker {
    pub const PATH: &str = "/model";

    pub fn new(client: reqwest::Client, credential: Credential, redactor: Redactor) -> Self {
        let placeholder = format!("placeholder-{}", Uuid::new_v4().simple());
        let reading = Semaphore::new(8);
        Self { placeholder, credential, client, redactor, requests: 0.into(), reading }
    }

    pub(super) async fn forward(&self, request: Request) -> Response {
        self.try_forward(request).await.unwrap_or_else(|(status, message)| {
            let error = serde_json::json!({"type": "invalid_request_error", "message": message});
            let retry = [("x-should-retry", status.is_server_error().to_string())];
            (status, retry, Json(serde_json::json!({"type": "error", "error": error})))
                .into_response()
        })
    }

    async fn try_forward(&self, request: Request) -> Result<Response, (StatusCode, &'static str)> {
        let (head, body) = request.into_parts();
        let mut offered = ["x-api-key", AUTHORIZATION.as_str()]
            .into_iter()
            .filter_map(|name| head.headers.get(name)?.to_str().ok());
        if !offered.any(|key| is_same(key.trim_start_matches("Bearer "), &self.placeholder)) {
            return Err((
                StatusCode::UNAUTHORIZED,
                "the node's broker needs this run's placeholder",
            ));
        }
        let asked = head.uri.path_and_query().and_then(|it| it.as_str().strip_prefix(Self::PATH));
        let route = asked
            .filter(|route| head.method == Method::POST && self.is_inference(route))
            .ok_or((StatusCode::NOT_FOUND, "the node's broker forwards inference only"))?;
        if self.requests.fetch_add(1, Ordering::Relaxed) >= MAX_REQUESTS {
            return Err((StatusCode::BAD_REQUEST, "this run has made 5000 model requests"));
        }

        let _turn = self.reading.acquire().await;
        let body = to_bytes(body, MAX_BODY_BYTES).await;
        let body = body.map_err(|_| (StatusCode::PAYLOAD_TOO_LARGE, "the body is over 32 MiB"))?;
        let body = hosted_tools::vet(&body).map_err(|why| (StatusCode::BAD_REQUEST, why))?;

        let Credential { variable, value, base_url, .. } = &self.credential;
        let upstream = self.client.post(format!("{}{route}", base_url.trim_end_matches('/')));
        let upstream = match *variable {
            "ANTHROPIC_API_KEY" => upstream.header("x-api-key", value.expose_secret()),
            _ => upstream.bearer_auth(value.expose_secret()),
        };
        let unreachable = (StatusCode::BAD_GATEWAY, "the node cannot reach the provider");
        let sent = upstream.headers(only(&head.headers, SENT)).body(body).send().await;
        let answer = sent.map_err(|_| unreachable)?;
        if answer.status().is_success() {
            return Ok(stream_back(answer, RETURNED));
        }
        // A refusal may quote the credential that it refuses.
        let (status, headers) = (answer.status(), only(answer.headers(), RETURNED));
        let text = http::read_body(answer, MAX_ERROR_BYTES).await.map_err(|_| unreachable)?;
        Ok((status, headers, self.redactor.clean(text).to_string()).into_response())
    }

    fn is_inference(&self, route: &str) -> bool {
        let path = route.strip_suffix("?beta=true").unwrap_or(route);
        match self.credential.provider {
            Provider::ClaudeCode => matches!(path, "/v1/messages" | "/v1/messages/count_tokens"),
            Provider::Codex => matches!(path, "/responses" | "/responses/compact"),
        }
    }
}
