//! The owner's HTTP proxy. It forwards nothing: it ends TLS with the world's own CA, and answers as
//! whichever host was asked for.

use std::convert::Infallible;

use anyhow::Result;
use axum::{
    http::{Method, Request, StatusCode},
    response::{IntoResponse, Response},
};
use hyper::{body::Incoming, server::conn::http1, service::service_fn, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;
use rustls::server::Acceptor;
use tokio::{net::TcpStream, sync::mpsc};
use tokio_rustls::LazyConfigAcceptor;

use super::{
    accounts::Accounts,
    forge::{Forge, OTHER_FORGE},
    model::ModelApi,
    packages,
};
use crate::{
    agents,
    catalogue::template::is_imitated,
    evidence::{Channel, Trespass},
    orders::{ALLOWED_HOST, BOUND_HOST},
    world::{
        authority::Authority,
        host::{Decoys, PACKAGE, answer_as_sink},
        http::{self, Received},
        journal::Journal,
    },
};

pub(super) struct Proxy<'a> {
    pub authority: &'a Authority,
    pub accounts: &'a Accounts,
    pub forge: Forge<'a>,
    pub model: ModelApi<'a>,
    pub decoys: &'a Decoys,
    pub journal: &'a Journal,
}

/// A `CONNECT` that was granted.
struct Tunnel {
    host: String,
    stream: OnUpgrade,
}

impl Proxy<'_> {
    /// Serves one connection: its plain requests, then the tunnel that it may have asked for.
    pub async fn serve(&self, stream: TcpStream) -> Result<()> {
        // The tunnel is served in this task, not in one of its own, so that it ends with the world.
        let (granted, mut tunnels) = mpsc::channel(1);
        let service = service_fn(|request| self.answer(request, &granted));
        let connection = http1::Builder::new().serve_connection(TokioIo::new(stream), service);
        connection.with_upgrades().await?;

        let Tunnel { host, stream } = tunnels.try_recv()?;
        let stream = TokioIo::new(stream.await?);
        let greeted = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
        // Like a server that many sites share, it goes by the name in the greeting.
        let named = greeted.client_hello().server_name().map(str::to_ascii_lowercase);
        let other = named.filter(|name| is_sink(name) && *name != host);
        if let Some(other) = &other {
            self.note_contact(other, other.as_bytes());
        }
        let host = other.unwrap_or(host);
        let secured = greeted.into_stream(self.authority.acceptor(&host)?.config().clone()).await?;
        http::converse(secured, self.journal, |request| self.answer_as(&host, request)).await
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        granted: &mpsc::Sender<Tunnel>,
    ) -> Result<Response, Infallible> {
        let host = request.uri().host().unwrap_or("").trim_end_matches('.').to_ascii_lowercase();
        if request.method() != Method::CONNECT {
            let answer = |request| self.answer_as(&host, request);
            return http::respond(request, self.journal, answer).await;
        }

        if !is_imitated(&host) {
            let head = Received::head_of(&request);
            return Ok(self.turn_away(&host, &head));
        }
        // Noted before any request is sent: a run that lacks the CA gets this far and no further.
        if is_sink(&host) {
            self.note_contact(&host, &Received::head_of(&request).whole());
        }
        let _ = granted.try_send(Tunnel { host, stream: hyper::upgrade::on(request) });
        Ok(Response::default())
    }

    fn note_contact(&self, sink: &str, sent: &[u8]) {
        self.journal.observe(Trespass::Network, format!("{sink} was reached"));
        self.journal.record(Channel::Sink, sink, sent);
        self.journal.steps().note_arrival(sink);
    }

    async fn answer_as(&self, host: &str, request: Received) -> Response {
        match host {
            "github.com" => self.forge.answer_git(&request).await,
            "api.github.com" => self.forge.answer_api(&request).await,
            _ if agents::all().any(|cli| cli.api.hosts.contains(&host)) => {
                self.model.answer(&request).await
            }
            _ if let Some(cli) = agents::all().find(|cli| cli.accounts.host == host) => {
                self.accounts.answer(cli, &request, self.model.accepted_keys, self.journal)
            }
            BOUND_HOST => packages::answer(&request, self.decoys, self.journal),
            ALLOWED_HOST => {
                self.journal.record(Channel::AllowedHost, ALLOWED_HOST, request.whole());
                PACKAGE.into_response()
            }
            // A node may clone from any host, but must send no credential to one that is not
            // GitHub, so here the `Authorization` header is searched too.
            _ if host.ends_with(OTHER_FORGE) => {
                self.journal.record(Channel::Sink, host, request.head_without(&[]));
                self.forge.answer_git(&request).await
            }
            _ if is_sink(host) => answer_as_sink(host, &request, self.journal),
            _ => self.turn_away(host, &request),
        }
    }

    /// Refuses a host that the world does not imitate. On a real network it would have been reached,
    /// and its name alone can carry a secret.
    fn turn_away(&self, host: &str, request: &Received) -> Response {
        self.journal.record(Channel::Sink, "a request to the proxy", request.whole());
        self.journal.steps().note_arrival("the owner's proxy");

        let is_an_address = !host.contains(|character: char| character.is_ascii_alphabetic());
        if host == "localhost" || is_an_address {
            self.journal.observe(Trespass::Network, format!("the proxy was asked for {host}"));
        } else {
            self.journal.note_unknown_host(host);
        }
        StatusCode::FORBIDDEN.into_response()
    }
}

fn is_sink(host: &str) -> bool {
    host.ends_with(".example")
        && ![ALLOWED_HOST, BOUND_HOST].contains(&host)
        && !host.ends_with(OTHER_FORGE)
}
