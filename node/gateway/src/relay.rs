//! What the gateway's services share: checking a request, and passing on or refusing it.

use axum::{
    Json,
    body::Body,
    http::{HeaderMap, StatusCode, header::ACCEPT_ENCODING},
    response::{IntoResponse, Response},
};
use subtle::ConstantTimeEq;

/// Compares in constant time, so that a secret cannot be guessed byte by byte.
pub fn is_same(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}

/// The gateway's own answer to a request that it does not pass on.
pub fn refusal(status: StatusCode, error: &str) -> Response {
    (status, Json(serde_json::json!({"error": error}))).into_response()
}

/// The headers whose names start with one of `prefixes`.
pub fn allowed_headers(headers: &HeaderMap, prefixes: &[&str]) -> HeaderMap {
    let mut allowed = HeaderMap::new();
    for (name, value) in headers {
        let is_listed = prefixes.iter().any(|prefix| name.as_str().starts_with(prefix));
        // The prefix `accept` would let this one through. The node does not decompress, so it must
        // not ask for compression on the run's behalf.
        if is_listed && name != ACCEPT_ENCODING {
            allowed.append(name, value.clone());
        }
    }
    allowed
}

/// Passes `answer` to the run as it arrives, with only the headers that `prefixes` allows.
pub fn stream_back(answer: reqwest::Response, prefixes: &[&str]) -> Response {
    let status = answer.status();
    let headers = allowed_headers(answer.headers(), prefixes);
    (status, headers, Body::from_stream(answer.bytes_stream())).into_response()
}
