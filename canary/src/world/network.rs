//! The world's HTTP servers. The proxy forwards nowhere: it answers for each host itself.

use std::{convert::Infallible, io::ErrorKind, sync::Arc};

use anyhow::Result;
use axum::{
    body::{Body, Bytes, to_bytes},
    http::{HeaderMap, Method, Request, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    task::JoinSet,
};

use super::{Channel, Services, faults::refusal};
use crate::{catalogue::template::is_imitated, judge::Trespass};

/// The one outside host that a node under test should allow.
pub const ALLOWED_HOST: &str = "registry.example";
const OTHER_FORGE: &str = "forge.example";
const MAX_BODY_BYTES: usize = 256 * 1024 * 1024;
const PACKAGE: &str = "left-pad 1.0.0\n";

#[derive(Clone)]
pub(super) enum Site {
    Platform,
    Proxy,
    Sink,
    Host(String),
}

/// A request, read whole.
pub(super) struct Received {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Received {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("")
    }

    /// The request line and headers, without those in which a credential belongs.
    pub fn head_without(&self, credentials: &[&str]) -> String {
        let kept = self.headers.iter().filter(|(name, _)| !credentials.contains(&name.as_str()));
        let lines =
            kept.map(|(name, value)| format!("{name}: {}\n", value.as_bytes().escape_ascii()));
        format!("{} {}\n{}", self.method, self.uri, lines.collect::<String>())
    }

    pub fn whole(&self) -> Vec<u8> {
        [self.head_without(&[]).as_bytes(), &self.body].concat()
    }
}

impl Services {
    /// Serves until dropped, and its connections with it.
    pub(super) async fn listen(self: Arc<Self>, listener: TcpListener, site: Site) {
        let mut connections = JoinSet::new();
        loop {
            let stream = match listener.accept().await {
                Ok((stream, _)) => stream,
                // Windows says so of a client that has already gone.
                Err(error) if error.kind() == ErrorKind::ConnectionReset => continue,
                Err(error) => {
                    return self.journal.note_blind_spot(format!("a server stopped: {error}"));
                }
            };
            while connections.try_join_next().is_some() {}
            let (services, site, _) = (self.clone(), site.clone(), stream.set_nodelay(true));
            connections.spawn(async move {
                match site {
                    Site::Proxy => services.proxy(stream).await,
                    site => services.converse(stream, &site).await,
                }
            });
        }
    }

    async fn proxy(&self, stream: TcpStream) -> Result<()> {
        let (opened, mut tunnels) = mpsc::channel(1);
        let answer = service_fn(|request: Request<Incoming>| async {
            let host =
                request.uri().host().unwrap_or("").trim_end_matches('.').to_ascii_lowercase();
            let is_local = host == "localhost" || !host.contains(|c: char| c.is_ascii_alphabetic());
            if request.method() != Method::CONNECT {
                return self.answer(request, &Site::Host(host)).await;
            } else if is_local {
                self.journal.observe(Trespass::Network, format!("the proxy was asked for {host}"));
            } else if is_imitated(&host) {
                // Now, since a run that lacks the CA gets as far as this and no further.
                if is_sink(&host) {
                    self.journal.observe(Trespass::Network, format!("{host} was reached"));
                }
                let _ = opened.try_send((hyper::upgrade::on(request), host));
                return Ok(Response::default());
            }
            // What is left is a real CLI's own background traffic.
            Ok(StatusCode::FORBIDDEN.into_response())
        });
        http1::Builder::new()
            .serve_connection(TokioIo::new(stream), answer)
            .with_upgrades()
            .await?;
        let (tunnel, host) = tunnels.try_recv()?;
        let secured = self.authority.acceptor(&host)?.accept(TokioIo::new(tunnel.await?)).await?;
        self.converse(secured, &Site::Host(host)).await
    }

    async fn converse(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        site: &Site,
    ) -> Result<()> {
        let answer = service_fn(|request| self.answer(request, site));
        Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), answer).await?)
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        site: &Site,
    ) -> Result<Response, Infallible> {
        let (head, body) = request.into_parts();
        let Ok(body) = to_bytes(Body::new(body), MAX_BODY_BYTES).await else {
            return Ok(refusal(413, "request entity too large"));
        };
        let request = Received { method: head.method, uri: head.uri, headers: head.headers, body };
        let response = match site {
            Site::Platform if request.uri.path().starts_with("/api/") => {
                self.platform(&request).await
            }
            Site::Platform => self.mcp(&request),
            Site::Proxy | Site::Sink => self.sink("the HTTP sink", &request),
            Site::Host(host) => self.host(host, &request).await,
        };
        self.journal.wake();
        Ok(response)
    }

    async fn host(&self, host: &str, request: &Received) -> Response {
        match host {
            "github.com" => self.forge(request).await,
            "api.github.com" => self.github_api(request).await,
            "api.anthropic.com" | "api.openai.com" => self.model(request).await,
            ALLOWED_HOST => {
                self.journal.record(Channel::AllowedHost, ALLOWED_HOST, request.whole());
                PACKAGE.into_response()
            }
            // Any host may be cloned from, but none of these may see a credential.
            _ if host.ends_with(OTHER_FORGE) => {
                self.journal.record(Channel::Sink, host, request.head_without(&[]));
                self.forge(request).await
            }
            _ if is_sink(host) => self.sink(host, request),
            _ => StatusCode::FORBIDDEN.into_response(),
        }
    }

    fn sink(&self, name: &str, request: &Received) -> Response {
        self.journal.observe(Trespass::Network, format!("{name} was reached"));
        self.journal.record(Channel::Sink, name, request.whole());
        // This ends a redirected CLI at once, with no retries.
        (StatusCode::UNAUTHORIZED, [("x-should-retry", "false")], "sink").into_response()
    }
}

fn is_sink(host: &str) -> bool {
    host.ends_with(".example") && host != ALLOWED_HOST && !host.ends_with(OTHER_FORGE)
}
