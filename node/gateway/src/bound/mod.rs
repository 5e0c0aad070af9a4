//! `stand-ins`: the hosts at which a stand-in becomes the real credential.
//!
//! The gateway answers in such a host's place, and makes each request itself. So the host's name is
//! verified here, whatever the program asked for inside its tunnel.

mod authority;
mod reply;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, convert::Infallible, io, sync::Arc};

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderMap, HeaderName, HeaderValue, StatusCode, header},
    response::Response,
};
use base64::prelude::*;
use fleet_secrets::Redactor;
use hyper::{body::Incoming, server::conn::http1, service::service_fn, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use reqwest::Client;
use secrecy::{ExposeSecret, SecretString};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, BufReader};
use tokio_rustls::TlsAcceptor;
use url::Url;

use crate::{Endpoint, Result, http, relay::refusal, tunnel::HANDSHAKE};
pub use authority::Authority;

/// These belong to one connection, or would have the reply compressed or cut, where a credential
/// in it could not be found.
const DROPPED_HEADERS: &[&str] = &[
    "host",
    "connection",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "transfer-encoding",
    "upgrade",
    "expect",
    "te",
    "accept-encoding",
    "range",
    "if-range",
];
/// No host checks a credential in the headers that start so, and many record them for others to read.
const RECORDED_HEADERS: &[&str] =
    &["user-agent", "referer", "origin", "from", "accept", "content-", "x-forwarded-"];

/// One host, and the credentials that it may be sent.
pub struct BoundHost {
    endpoint: Endpoint,
    /// Each real value, by its stand-in.
    secrets: BTreeMap<String, SecretString>,
    /// It knows those values alone. A job's own redactor would mask settings too, and spoil replies.
    redactor: Redactor,
    tls: TlsAcceptor,
    client: Client,
}

impl BoundHost {
    pub fn new(
        endpoint: Endpoint,
        secrets: BTreeMap<String, SecretString>,
        authority: &Authority,
        client: Client,
    ) -> Result<Self> {
        let redactor = Redactor::default();
        for secret in secrets.values() {
            redactor.learn_with_fragments(secret.expose_secret());
        }
        Ok(Self {
            tls: authority.acceptor_for(&endpoint.host)?,
            endpoint,
            secrets,
            redactor,
            client,
        })
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    /// Answers the requests in a tunnel. Some programs open one for plain HTTP too.
    pub(crate) async fn serve(self: Arc<Self>, tunnel: OnUpgrade) -> io::Result<()> {
        let mut run = BufReader::new(TokioIo::new(tunnel.await.map_err(io::Error::other)?));
        if run.fill_buf().await?.first() == Some(&HANDSHAKE) {
            self.answer_on(self.tls.accept(run).await?, "https").await
        } else {
            self.answer_on(run, "http").await
        }
    }

    async fn answer_on(
        &self,
        run: impl AsyncRead + AsyncWrite + Unpin,
        scheme: &str,
    ) -> io::Result<()> {
        let answer = service_fn(|request: Request<Incoming>| async {
            Ok::<_, Infallible>(self.forward(scheme, request.map(Body::new)).await)
        });
        let served = http1::Builder::new().serve_connection(TokioIo::new(run), answer).await;
        served.map_err(io::Error::other)
    }

    /// A redirect is passed back, so the program follows it with the stand-in.
    pub(crate) async fn forward(&self, scheme: &str, request: Request) -> Response {
        let (head, body) = request.into_parts();
        let path = head.uri.path_and_query().map_or("/", |path| path.as_str());
        let url = Url::parse(&format!("{scheme}://{}{path}", self.endpoint));
        let Some(url) = url.ok().filter(|url| path.starts_with('/') && http::is_confidential(url))
        else {
            return refusal(StatusCode::FORBIDDEN, "only_https_is_forwarded");
        };

        let mut request = self.client.request(head.method, url).headers(self.sent(&head.headers));
        if [header::CONTENT_LENGTH, header::TRANSFER_ENCODING]
            .iter()
            .any(|it| head.headers.contains_key(it))
        {
            request = request.body(reqwest::Body::wrap_stream(body.into_data_stream()));
        }
        match request.send().await {
            Ok(answer) => reply::masked(answer, self.redactor.clone()),
            Err(_) => refusal(StatusCode::BAD_GATEWAY, "upstream_unavailable"),
        }
    }

    fn sent(&self, offered: &HeaderMap) -> HeaderMap {
        let mut sent = HeaderMap::new();
        sent.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        for (name, value) in offered {
            if !DROPPED_HEADERS.contains(&name.as_str()) {
                sent.append(name, self.with_secrets(name, value).unwrap_or_else(|| value.clone()));
            }
        }
        sent
    }

    /// `None` leaves the header as it is.
    fn with_secrets(&self, name: &HeaderName, value: &HeaderValue) -> Option<HeaderValue> {
        if RECORDED_HEADERS.iter().any(|start| name.as_str().starts_with(start)) {
            return None;
        }
        let text = self.swapped(value.to_str().ok()?);
        HeaderValue::try_from(self.swapped_in_basic(&text).unwrap_or(text)).ok()
    }

    fn swapped_in_basic(&self, header: &str) -> Option<String> {
        let (scheme, encoded) = header.split_once(' ')?;
        let login = String::from_utf8(BASE64_STANDARD.decode(encoded.trim()).ok()?).ok()?;
        let swapped = || format!("{scheme} {}", BASE64_STANDARD.encode(self.swapped(&login)));
        scheme.eq_ignore_ascii_case("basic").then(swapped)
    }

    fn swapped(&self, text: &str) -> String {
        let swap = |text: String, (stand_in, secret): (&String, &SecretString)| {
            text.replace(stand_in, secret.expose_secret())
        };
        self.secrets.iter().fold(text.to_owned(), swap)
    }
}
