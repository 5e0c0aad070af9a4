//! Masks a credential in its host's reply. Each byte is overwritten in place, so a download that
//! holds none arrives as it was sent.

use axum::{
    body::{Body, Bytes},
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use fleet_secrets::Redactor;
use futures_util::stream;

use crate::relay::refusal;

/// The first three belong to one connection. The others offer ways round the gateway's rules.
const DROPPED_HEADERS: &[&str] =
    &["connection", "keep-alive", "transfer-encoding", "accept-ranges", "alt-svc"];

pub fn masked(answer: reqwest::Response, redactor: Redactor) -> Response {
    let headers = answer.headers();
    if headers.get_all(header::CONTENT_ENCODING).iter().any(|coding| coding != "identity") {
        return refusal(StatusCode::BAD_GATEWAY, "a_compressed_reply_cannot_be_masked");
    }
    let is_events = (headers.get(header::CONTENT_TYPE))
        .is_some_and(|kind| kind.as_bytes().starts_with(b"text/event-stream"));
    let (status, headers) = (answer.status(), masked_headers(headers, &redactor));

    let reply = Reply { answer, redactor, is_events, unsent: Vec::new() };
    let body = Body::from_stream(stream::try_unfold(reply, Reply::next));
    (status, headers, body).into_response()
}

fn masked_headers(headers: &HeaderMap, redactor: &Redactor) -> HeaderMap {
    let blanked = |text: &[u8]| {
        let mut text = text.to_vec();
        redactor.blank(&mut text);
        text
    };
    let mut masked = HeaderMap::new();
    for (name, value) in headers {
        if !DROPPED_HEADERS.contains(&name.as_str())
            && blanked(name.as_ref()) == name.as_str().as_bytes()
            && let Ok(value) = HeaderValue::from_bytes(&blanked(value.as_bytes()))
        {
            masked.append(name, value);
        }
    }
    masked
}

struct Reply {
    answer: reqwest::Response,
    redactor: Redactor,
    is_events: bool,
    /// The end of what has arrived, which may be the start of a credential.
    unsent: Vec<u8>,
}

impl Reply {
    async fn next(mut self) -> reqwest::Result<Option<(Bytes, Self)>> {
        while let Some(chunk) = self.answer.chunk().await? {
            self.unsent.extend_from_slice(&chunk);
            self.redactor.blank(&mut self.unsent);

            // A program may be waiting for this event before it lets the next one come.
            let ends_an_event = self.unsent.ends_with(b"\n\n") || self.unsent.ends_with(b"\n\r\n");
            let kept =
                if self.is_events && ends_an_event { 0 } else { self.redactor.longest_spelling() };
            if self.unsent.len() > kept {
                let ready: Bytes = self.unsent.drain(..self.unsent.len() - kept).collect();
                return Ok(Some((ready, self)));
            }
        }
        let rest = std::mem::take(&mut self.unsent);
        Ok((!rest.is_empty()).then(|| (rest.into(), self)))
    }
}
