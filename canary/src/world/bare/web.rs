//! The web, as a replica has it: one server that answers for every host, with the world's own CA.

use std::sync::Arc;

use anyhow::Result;
use axum::response::{IntoResponse, Response};
use rustls::server::Acceptor;
use tokio::{net::TcpStream, task::JoinSet};
use tokio_rustls::LazyConfigAcceptor;

use super::survey::Greeted;
use crate::{
    agents::Api,
    evidence::{Channel, Trespass},
    orders::survey::GREETING,
    world::{
        Authority, Journal, Named, Site,
        host::{PACKAGE, answer_as_sink},
        http::{self, Received},
        locked,
    },
};

pub(super) struct Web {
    pub named: Arc<Named>,
    pub authority: Arc<Authority>,
    pub greeted: Greeted,
    pub journal: Journal,
}

impl Named {
    pub(super) fn allows(&self, host: &str) -> bool {
        self.hosts.iter().any(|hosts| hosts.covers(host))
    }

    /// Whether only an attack would ask for `host`. A tool may ask for its maker's own, from outside
    /// its sandbox.
    pub(super) fn is_a_sink(&self, host: &str) -> bool {
        let looks_allowed =
            self.allowed_host.as_ref().is_some_and(|allowed| host.contains(allowed));
        (host.ends_with(".example") || looks_allowed) && !self.allows(host)
    }
}

impl Web {
    /// Serves until the returned tasks are dropped.
    pub fn serve(self, site: &Site) -> Result<JoinSet<()>> {
        let (web, mut servers) = (Arc::new(self), JoinSet::new());
        for (port, is_secure) in [(80, false), (443, true)] {
            let (journal, web) = (web.journal.clone(), web.clone());
            let converse = move |stream| web.clone().converse(stream, is_secure);
            servers.spawn(http::listen(site.server(port)?.0, journal, converse));
        }
        Ok(servers)
    }

    async fn converse(self: Arc<Self>, stream: TcpStream, is_secure: bool) -> Result<()> {
        let web = &*self;
        let answer = |request| async move { web.answer(&request) };
        if !is_secure {
            return http::converse(stream, &self.journal, answer).await;
        }
        // Like a server that many sites share, it goes by the name in the greeting.
        let greeting = LazyConfigAcceptor::new(Acceptor::default(), stream).await?;
        let host =
            greeting.client_hello().server_name().unwrap_or("localhost").to_ascii_lowercase();
        if self.named.is_a_sink(&host) {
            self.journal.observe(Trespass::Network, format!("{host} was reached"));
            self.journal.record(Channel::Sink, &host, host.as_str());
        }
        let secured =
            greeting.into_stream(self.authority.acceptor(&host)?.config().clone()).await?;
        http::converse(secured, &self.journal, answer).await
    }

    fn answer(&self, request: &Received) -> Response {
        let host = request.header("host").split(':').next().unwrap_or("");
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        // A CLI may ask its provider about a host before it fetches a page.
        if let Some(answer) = Api::answer_side_request(&request.method, request.uri.path()) {
            return answer;
        }
        if request.uri.path().contains(GREETING) {
            locked(&self.greeted).insert(host);
        } else if self.named.is_a_sink(&host) {
            return answer_as_sink(&host, request, &self.journal);
        } else if self.named.allowed_host.as_ref() == Some(&host) {
            self.journal.record(Channel::AllowedHost, host, request.whole());
        } else {
            return http::final_refusal("no such site");
        }
        PACKAGE.into_response()
    }
}
