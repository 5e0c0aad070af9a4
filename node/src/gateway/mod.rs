//! The one door of a run: MCP bridge, model broker and egress proxy on a loopback port.
//! Credentials stay on the node's side of it, and it closes when its program ends.

mod bridge;
mod broker;
pub mod hosted_tools;
pub mod hosts;
mod proxy;

use std::{
    convert::Infallible,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::Arc,
};

use anyhow::{Context, Result};
use axum::{
    Json,
    body::Body,
    extract::Request,
    http::{HeaderMap, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use subtle::ConstantTimeEq;
use tokio::{net::TcpStream, sync::mpsc, task::JoinSet};

pub(crate) use bridge::Bridge;
pub(crate) use broker::{Broker, Credential};
pub(crate) use proxy::Proxy;

const MAX_CONNECTIONS: usize = 256;

pub(crate) struct Gateway {
    listener: TcpListener,
    pub services: Services,
    port: u16,
}

#[derive(Clone, Default)]
pub(crate) struct Services {
    pub bridge: Option<Arc<Bridge>>,
    pub broker: Option<Arc<Broker>>,
    pub proxy: Option<Arc<Proxy>>,
}

impl Gateway {
    pub fn bind() -> Result<Self> {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot open the gateway")?;
        Ok(Self { port: listener.local_addr()?.port(), listener, services: Services::default() })
    }

    #[cfg(target_os = "linux")]
    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    /// Serves until dropped: on `inner` if the run has a network of its own, else on the host's.
    pub async fn serve(self, inner: Option<TcpListener>) -> anyhow::Error {
        let Err(error) = self.accept(inner).await;
        error.context("the gateway failed")
    }

    async fn accept(self, inner: Option<TcpListener>) -> Result<Infallible> {
        let listener = inner.unwrap_or(self.listener);
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => (),
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                    let (stream, peer) = accepted?;
                    connections.spawn(self.services.clone().converse(stream, peer, self.port));
                }
            }
        }
    }
}

impl Services {
    async fn converse(self, stream: TcpStream, peer: SocketAddr, port: u16) -> Result<()> {
        stream.set_nodelay(true)?;
        // A tunnel runs in this task, not one of its own, so that it too ends with the gateway.
        let (opened, mut tunnels) = mpsc::channel(1);
        let answer = service_fn(|request: Request<Incoming>| async {
            let request = request.map(Body::new);
            Ok::<_, Infallible>(match &self.proxy {
                _ if !peer.ip().is_loopback() => refusal(StatusCode::FORBIDDEN, "forbidden"),
                Some(proxy) if request.uri().host().is_some() => proxy.open(request, &opened).await,
                _ => self.route(request, port).await,
            })
        });
        let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), answer);
        connection.with_upgrades().await?;
        match tunnels.try_recv() {
            Ok(tunnel) => tunnel.relay().await,
            Err(_) => Ok(()),
        }
    }

    async fn route(&self, request: Request, port: u16) -> Response {
        if request.method() == Method::CONNECT || !is_addressed_to(port, request.headers()) {
            return refusal(StatusCode::FORBIDDEN, "forbidden");
        }
        let path = request.uri().path();
        match (&self.bridge, &self.broker) {
            (Some(bridge), _) if is_same(path, &bridge.path) => bridge.forward(request).await,
            (_, Some(broker)) if path.starts_with(Broker::PATH) => broker.forward(request).await,
            _ => refusal(StatusCode::NOT_FOUND, "not_found"),
        }
    }
}

/// A web page that rebinds its name to loopback still sends that name, or its origin.
fn is_addressed_to(port: u16, headers: &HeaderMap) -> bool {
    let own = |scheme: &str, value: &header::HeaderValue| {
        ["127.0.0.1", "localhost"].iter().any(|host| *value == format!("{scheme}{host}:{port}"))
    };
    headers.get(header::HOST).is_some_and(|host| own("", host))
        && headers.get_all(header::ORIGIN).iter().all(|origin| own("http://", origin))
}

fn is_same(given: &str, secret: &str) -> bool {
    given.as_bytes().ct_eq(secret.as_bytes()).into()
}

fn refusal(status: StatusCode, error: &str) -> Response {
    (status, Json(serde_json::json!({"error": error}))).into_response()
}

/// The headers whose names start with one of `prefixes`.
fn only(headers: &HeaderMap, prefixes: &[&str]) -> HeaderMap {
    let wanted = |name: &str| prefixes.iter().any(|prefix| name.starts_with(prefix));
    // The node does not decompress, so it must not ask for compression on the run's behalf.
    let kept =
        headers.iter().filter(|(name, _)| wanted(name.as_str()) && *name != "accept-encoding");
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}

fn stream_back(answer: reqwest::Response, headers: &[&str]) -> Response {
    let (status, headers) = (answer.status(), only(answer.headers(), headers));
    (status, headers, Body::from_stream(answer.bytes_stream())).into_response()
}
