//! The loopback server, which hands each request to the proxy, the broker or the bridge.

use std::{
    convert::Infallible,
    io,
    net::{Ipv4Addr, SocketAddr, TcpListener},
    sync::Arc,
};

use axum::{
    body::Body,
    extract::Request,
    http::{HeaderMap, HeaderValue, Method, StatusCode, header},
    response::Response,
};
use fleet_confine::LoopbackServer;
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpStream, sync::mpsc, task::JoinSet};

use crate::{
    Bridge, Broker, Error, Proxy, Result,
    proxy::Opened,
    relay::{is_same, refusal},
};

const MAX_CONNECTIONS: usize = 256;

/// The server for one program.
pub struct Gateway {
    listener: TcpListener,
    port: u16,
    pub services: Services,
}

/// What a gateway offers. A request for a service that is absent is refused.
#[derive(Clone, Default)]
pub struct Services {
    pub bridge: Option<Arc<Bridge>>,
    pub broker: Option<Arc<Broker>>,
    pub proxy: Option<Arc<Proxy>>,
}

impl Gateway {
    /// Takes a free port on loopback.
    pub fn bind(services: Services) -> Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(Error::NotOpened)?;
        let port = listener.local_addr().map_err(Error::NotOpened)?.port();
        Ok(Self { port, listener, services })
    }

    /// How the program reaches `path` on this gateway.
    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    async fn accept(self, listener: Option<TcpListener>) -> io::Result<Infallible> {
        let listener = listener.unwrap_or(self.listener);
        listener.set_nonblocking(true)?;
        let listener = tokio::net::TcpListener::from_std(listener)?;

        // Dropping this set ends every connection, so none outlives the program.
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                Some(_) = connections.join_next() => (),
                accepted = listener.accept(), if connections.len() < MAX_CONNECTIONS => {
                    let (stream, peer) = accepted?;
                    let services = self.services.clone();
                    connections.spawn(Connection { services, peer, port: self.port }.serve(stream));
                }
            }
        }
    }
}

impl LoopbackServer for Gateway {
    fn port(&self) -> u16 {
        self.port
    }

    async fn serve(self, listener: Option<TcpListener>) -> io::Error {
        let Err(error) = self.accept(listener).await;
        error
    }
}

/// One connection to the gateway.
struct Connection {
    services: Services,
    peer: SocketAddr,
    /// The gateway's own port.
    port: u16,
}

impl Connection {
    async fn serve(self, stream: TcpStream) -> io::Result<()> {
        stream.set_nodelay(true)?;

        // If the proxy opens a tunnel, it hands it back here. The tunnel then runs in this task,
        // and not in one of its own, so that it too ends with the gateway.
        let (opened, mut tunnels) = mpsc::channel(1);
        let answer = service_fn(|request: Request<Incoming>| async {
            Ok::<_, Infallible>(self.answer(request.map(Body::new), &opened).await)
        });
        http1::Builder::new()
            .serve_connection(TokioIo::new(stream), answer)
            .with_upgrades()
            .await
            .map_err(io::Error::other)?;

        match tunnels.try_recv() {
            Ok(Opened::Tunnel(tunnel)) => tunnel.relay().await,
            Ok(Opened::Bound(host, tunnel)) => host.serve(tunnel).await,
            Err(_) => Ok(()),
        }
    }

    async fn answer(&self, request: Request, opened: &mpsc::Sender<Opened>) -> Response {
        if !self.peer.ip().is_loopback() {
            return refusal(StatusCode::FORBIDDEN, "forbidden");
        }

        // Only a request to a proxy has a host in its first line.
        if let Some(proxy) = &self.services.proxy
            && request.uri().host().is_some()
            && (request.method() == Method::CONNECT || !self.is_addressed_here(request.headers()))
        {
            return proxy.open(request, opened).await;
        }

        if request.method() == Method::CONNECT || !self.is_addressed_here(request.headers()) {
            return refusal(StatusCode::FORBIDDEN, "forbidden");
        }
        let path = request.uri().path();
        match (&self.services.bridge, &self.services.broker) {
            (Some(bridge), _) if is_same(path, &bridge.path) => bridge.forward(request).await,
            (_, Some(broker)) if path.starts_with(Broker::PATH) => broker.forward(request).await,
            _ => refusal(StatusCode::NOT_FOUND, "not_found"),
        }
    }

    /// Blocks DNS rebinding from a page in the owner's browser. Such a page can make its own name
    /// resolve to loopback, but the browser still sends that name as `Host`, or as `Origin`.
    fn is_addressed_here(&self, headers: &HeaderMap) -> bool {
        let names_us = |scheme: &str, value: &HeaderValue| {
            let port = self.port;
            ["127.0.0.1", "localhost"].iter().any(|host| *value == format!("{scheme}{host}:{port}"))
        };
        headers.get(header::HOST).is_some_and(|host| names_us("", host))
            && headers.get_all(header::ORIGIN).iter().all(|origin| names_us("http://", origin))
    }
}
