//! `session-home`: the model broker. The CLI holds a placeholder; the real credential is added
//! here, for inference and nothing else.

use std::{
    collections::BTreeSet,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use axum::{
    Json,
    body::to_bytes,
    extract::Request,
    http::{HeaderMap, Method, StatusCode, header::AUTHORIZATION, request::Parts},
    response::{IntoResponse, Response},
};
use fleet_secrets::Redactor;
use reqwest::{Client, RequestBuilder};
use secrecy::{ExposeSecret, SecretString};
use serde::Deserialize;
use serde_json::json;
use tokio::{
    sync::{OnceCell, Semaphore},
    time::{Instant, sleep},
};
use uuid::Uuid;

use super::{
    known,
    relay::{allowed_headers, is_same, stream_back},
};
use crate::{http, refusals::MAX_LISTED, retry};

/// The providers' own limit on the size of a request.
const MAX_BODY_BYTES: usize = 32 * 1024 * 1024;
const MAX_NAME_BYTES: usize = 120;
const MAX_ERROR_BYTES: usize = 1024 * 1024;
/// The model's shell can use the placeholder too, and spend the owner's money with it. An honest
/// run makes a few hundred requests.
const MAX_REQUESTS: u32 = 5000;
/// Each request's body is held in memory, so their number bounds the memory that a run can take.
const MAX_REQUESTS_AT_ONCE: usize = 8;
/// How long to retry a rate-limited request. OpenAI counts its limits by the minute.
const RATE_LIMIT_PATIENCE: Duration = Duration::from_mins(1);
/// Codex gives up on a request that has been silent for five minutes.
const MAX_RETRY_AFTER: Duration = Duration::from_mins(4);
const SPENT_QUOTAS: [&str; 3] = ["insufficient_quota", "usage_limit_reached", "usage_not_included"];

const WHOAMI_URL: &str = "https://auth.openai.com/api/accounts/v1/user-auth-credential/whoami";
const WHOAMI_TIMEOUT: Duration = Duration::from_secs(30);
const API_KEY_HEADER: &str = "x-api-key";
/// Each holds a list of names, with commas between them.
const BETA_HEADERS: [&str; 3] = ["anthropic-beta", "openai-beta", "x-codex-beta-features"];
/// The prefixes of the headers that are forwarded to the provider. All other headers are dropped.
const SENT_HEADERS: &[&str] = &[
    "content-type",
    "accept",
    "user-agent",
    "anthropic-version",
    "anthropic-dangerous-direct-browser-access",
    "x-app",
    "x-claude-code-",
    "x-stainless-",
    "x-client-request-id",
    "originator",
    "session-id",
    "thread-id",
    "x-codex-",
    "x-openai-",
];
/// The prefixes of the headers that come back to the run.
const RETURNED_HEADERS: &[&str] = &[
    "content-type",
    "retry-after",
    "x-should-retry",
    "request-id",
    "x-request-id",
    "anthropic-ratelimit-",
    "x-ratelimit-",
    "x-reasoning-included",
    "openai-model",
    "x-codex-",
];

/// Lets one model step use the owner's credential without seeing it.
pub struct Broker {
    /// What the CLI is given as its key. It is worth nothing outside this gateway.
    pub placeholder: String,
    pub credential: Credential,
    /// Is told each time that the broker itself waits out a rate limit.
    pub on_wait: Box<dyn Fn(Duration) + Send + Sync>,
    client: Client,
    redactor: Redactor,
    requests: AtomicU32,
    turns: Semaphore,
    account: OnceCell<String>,
    withheld: Mutex<BTreeSet<String>>,
}

/// A provider credential from the node's environment, and what it may be used for.
pub struct Credential {
    /// The variable that it came from.
    pub variable: &'static str,
    pub value: SecretString,
    pub header: CredentialHeader,
    /// For [`CredentialHeader::BearerWithAccount`]. If it is not known, the provider is asked.
    pub account: Option<String>,
    pub base_url: String,
    /// The paths below `base_url` that run the model.
    pub inference_routes: &'static [&'static str],
}

/// How a provider expects to be sent a credential.
#[derive(Clone, Copy)]
pub enum CredentialHeader {
    /// `Authorization: Bearer VALUE`
    Bearer,
    /// `X-Api-Key: VALUE`
    ApiKey,
    /// As `Bearer`, with the ChatGPT account that the provider says the token is for.
    BearerWithAccount,
}

impl Broker {
    /// The gateway's path that stands for the provider's base URL.
    pub const PATH: &str = "/model";

    pub fn new(client: Client, credential: Credential, redactor: Redactor) -> Self {
        Self {
            placeholder: format!("placeholder-{}", Uuid::new_v4().simple()),
            account: OnceCell::new_with(credential.account.clone()),
            credential,
            client,
            redactor,
            on_wait: Box::new(|_| ()),
            withheld: Mutex::default(),
            requests: AtomicU32::new(0),
            turns: Semaphore::new(MAX_REQUESTS_AT_ONCE),
        }
    }

    /// The first few things that were kept from the provider. They are masked.
    pub fn withheld(&self) -> BTreeSet<String> {
        self.record().clone()
    }

    pub(super) async fn forward(&self, request: Request) -> Response {
        self.try_forward(request).await.unwrap_or_else(Refusal::into_response)
    }

    async fn try_forward(&self, request: Request) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        if !self.carries_placeholder(&head.headers) {
            return Err(Refusal::NoPlaceholder);
        }
        let route = self.inference_route(&head).ok_or(Refusal::NotInference)?;
        if self.requests.fetch_add(1, Ordering::Relaxed) >= MAX_REQUESTS {
            return Err(Refusal::TooManyRequests);
        }

        let _turn = self.turns.acquire().await;
        let body = to_bytes(body, MAX_BODY_BYTES).await.map_err(|_| Refusal::TooLarge)?;
        let vetted = known::vet(route, &body).inspect_err(|part| self.withhold(part.clone()));
        let known::Vetted { body, left_out } = vetted.map_err(Refusal::Unknown)?;
        left_out.iter().for_each(|path| self.withhold(format!("the field {path}")));

        let headers = self.known_headers(&head.headers);
        let request = self.request_with_credential(route).await?.headers(headers).body(body);
        // Claude Code waits out a rate limit itself. Codex ends its turn at the first.
        let answer = if route == "/responses" {
            self.send_patiently(&request).await
        } else {
            self.send(&request).await
        };
        Ok(answer.unwrap_or_else(|failure| *failure.response))
    }

    fn known_headers(&self, offered: &HeaderMap) -> HeaderMap {
        let mut headers = allowed_headers(offered, SENT_HEADERS);
        for name in BETA_HEADERS {
            let lists = offered.get_all(name).iter().filter_map(|list| list.to_str().ok());
            let betas =
                lists.flat_map(|list| list.split(',')).map(str::trim).filter(|it| !it.is_empty());
            let (known, unknown): (Vec<_>, Vec<_>) =
                betas.partition(|it| known::is_a_known_beta(it));
            unknown.iter().for_each(|beta| self.withhold(format!("the beta {beta}")));

            headers.remove(name);
            if let Some(list) = known.join(",").parse().ok().filter(|_| !known.is_empty()) {
                headers.insert(name, list);
            }
        }
        headers
    }

    fn withhold(&self, part: String) {
        let mut withheld = self.record();
        if withheld.len() < MAX_LISTED {
            withheld.insert(self.redactor.mask(part).head(MAX_NAME_BYTES).to_string());
        }
    }

    fn record(&self) -> MutexGuard<'_, BTreeSet<String>> {
        self.withheld.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// After a rate limit, waits for as long as the provider asks, or else for longer each time.
    async fn send_patiently(&self, request: &RequestBuilder) -> Result<Response, Failure> {
        let (started, mut pauses) = (Instant::now(), retry::pauses());
        loop {
            let failure = match self.send(request).await {
                Err(failure) if failure.is_a_rate_limit => failure,
                answer => return answer,
            };
            let own_pause = pauses.next().unwrap_or_default();
            let (pause, patience) = match retry::asked_for(failure.response.headers()) {
                Some(asked) => (asked.max(own_pause), MAX_RETRY_AFTER),
                None => (own_pause, RATE_LIMIT_PATIENCE),
            };
            if pause > patience.saturating_sub(started.elapsed()) {
                return Err(failure);
            }
            (self.on_wait)(pause);
            sleep(pause).await;
        }
    }

    async fn send(&self, request: &RequestBuilder) -> Result<Response, Failure> {
        let request = request.try_clone().ok_or(Refusal::Unreachable)?;
        let answer = request.send().await.map_err(|_| Refusal::Unreachable)?;
        if answer.status().is_success() {
            return Ok(stream_back(answer, RETURNED_HEADERS));
        }

        // A provider's error may quote the credential that it refuses, so it is not streamed back.
        let status = answer.status();
        let headers = allowed_headers(answer.headers(), RETURNED_HEADERS);
        let text =
            http::read_body(answer, MAX_ERROR_BYTES).await.map_err(|_| Refusal::Unreachable)?;
        let text = self.redactor.mask(text).to_string();
        // A provider also answers 429 when the quota is used up, which a retry cannot fix.
        let is_a_rate_limit = status == StatusCode::TOO_MANY_REQUESTS
            && !SPENT_QUOTAS.iter().any(|code| text.contains(code));
        Err(Failure {
            response: Box::new((status, headers, text).into_response()),
            is_a_rate_limit,
        })
    }

    fn carries_placeholder(&self, headers: &HeaderMap) -> bool {
        [API_KEY_HEADER, AUTHORIZATION.as_str()]
            .into_iter()
            .filter_map(|name| headers.get(name)?.to_str().ok())
            .any(|offered| is_same(offered.trim_start_matches("Bearer "), &self.placeholder))
    }

    /// The path and query to ask the provider for, if the request is one for inference.
    fn inference_route<'a>(&self, head: &'a Parts) -> Option<&'a str> {
        let route = head.uri.path_and_query()?.as_str().strip_prefix(Self::PATH)?;
        // This is the only query that a CLI sends, and so the only one allowed.
        let path = route.strip_suffix("?beta=true").unwrap_or(route);
        let is_inference =
            head.method == Method::POST && self.credential.inference_routes.contains(&path);
        is_inference.then_some(route)
    }

    async fn request_with_credential(&self, route: &str) -> Result<RequestBuilder, Refusal> {
        let Credential { value, header, base_url, .. } = &self.credential;
        let request = self.client.post(format!("{}{route}", base_url.trim_end_matches('/')));
        Ok(match header {
            CredentialHeader::Bearer => request.bearer_auth(value.expose_secret()),
            CredentialHeader::ApiKey => request.header(API_KEY_HEADER, value.expose_secret()),
            CredentialHeader::BearerWithAccount => {
                let account = self.account.get_or_try_init(|| self.ask_for_account()).await?;
                request.bearer_auth(value.expose_secret()).header("chatgpt-account-id", account)
            }
        })
    }

    async fn ask_for_account(&self) -> Result<String, Refusal> {
        #[derive(Deserialize)]
        struct Identity {
            chatgpt_account_id: String,
        }
        let request =
            self.client.get(WHOAMI_URL).bearer_auth(self.credential.value.expose_secret());
        let answer =
            request.timeout(WHOAMI_TIMEOUT).send().await.map_err(|_| Refusal::Unreachable)?;
        if retry::is_passing(answer.status()) {
            return Err(Refusal::Unreachable);
        }
        let body =
            http::read_body(answer, MAX_ERROR_BYTES).await.map_err(|_| Refusal::Unreachable)?;
        let identity: Identity = serde_json::from_slice(&body).map_err(|_| Refusal::NoAccount)?;
        Ok(identity.chatgpt_account_id)
    }
}

/// A failed request's answer, which the run gets unless the request is retried.
struct Failure {
    response: Box<Response>,
    is_a_rate_limit: bool,
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        Self { response: Box::new(refusal.into_response()), is_a_rate_limit: false }
    }
}

/// Why the broker answers a request itself.
enum Refusal {
    NoPlaceholder,
    NotInference,
    TooManyRequests,
    TooLarge,
    /// It has this part, which the broker does not know to be safe.
    Unknown(String),
    NoAccount,
    Unreachable,
}

impl IntoResponse for Refusal {
    /// Formats the refusal like a provider's own errors, so that the CLI shows the message.
    fn into_response(self) -> Response {
        let unknown;
        let (status, message) = match self {
            Self::NoPlaceholder => {
                (StatusCode::UNAUTHORIZED, "the node's broker needs this run's placeholder")
            }
            Self::NotInference => {
                (StatusCode::NOT_FOUND, "the node's broker forwards inference only")
            }
            Self::TooManyRequests => {
                (StatusCode::BAD_REQUEST, "this run has made 5000 model requests")
            }
            Self::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "the body is over 32 MiB"),
            Self::Unknown(part) => {
                unknown = format!("the node's broker does not forward {part}");
                (StatusCode::BAD_REQUEST, unknown.as_str())
            }
            Self::NoAccount => {
                (StatusCode::BAD_REQUEST, "the provider does not know CODEX_ACCESS_TOKEN")
            }
            Self::Unreachable => (StatusCode::BAD_GATEWAY, "the node cannot reach the provider"),
        };
        let headers = [("x-should-retry", status.is_server_error().to_string())];
        let error = json!({"type": "invalid_request_error", "message": message});
        (status, headers, Json(json!({"type": "error", "error": error}))).into_response()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use axum::{Router, body::Body};
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("/responses", "rate_limit_exceeded", "", 200)]
    #[case("/responses", "rate_limit_exceeded", "1", 200)]
    #[case("/responses", "rate_limit_exceeded", "3600", 429)]
    #[case("/responses", "insufficient_quota", "", 429)]
    #[case("/v1/messages", "rate_limit_error", "", 429)]
    #[tokio::test]
    async fn a_rate_limit_is_waited_out_for_the_cli_that_would_not(
        #[case] route: &str,
        #[case] code: &'static str,
        #[case] wait: &'static str,
        #[case] expected: u16,
    ) {
        let calls = Arc::new(AtomicU32::new(0));
        let limits_once = async move || match calls.fetch_add(1, Ordering::Relaxed) {
            0 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", wait)], code),
            _ => (StatusCode::OK, [("retry-after", "")], ""),
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let credential = Credential {
            variable: "KEY",
            value: "made-up".into(),
            header: CredentialHeader::Bearer,
            account: None,
            base_url: format!("http://{}", listener.local_addr().unwrap()),
            inference_routes: &["/responses", "/v1/messages"],
        };
        tokio::spawn(axum::serve(listener, Router::new().fallback(limits_once)).into_future());

        let broker = Broker::new(http::client().unwrap(), credential, Redactor::default());
        let request = Request::post(format!("{}{route}", Broker::PATH))
            .header(API_KEY_HEADER, &broker.placeholder)
            .body(Body::from("{}"));
        assert_eq!(broker.forward(request.unwrap()).await.status(), expected);
    }
}
