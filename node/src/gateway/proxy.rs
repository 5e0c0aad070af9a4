//! The egress proxy: `CONNECT` to allowed hosts, directly or through the company's proxy.

use std::{
    collections::BTreeSet,
    sync::{Mutex, PoisonError},
    time::Duration,
};

use anyhow::Result;
use axum::{
    extract::Request,
    http::{Method, StatusCode, Uri},
    response::Response,
};
use hyper::upgrade::OnUpgrade;
use hyper_util::{
    client::{
        legacy::connect::{HttpConnector, proxy},
        proxy::matcher::Matcher,
    },
    rt::TokioIo,
};
use tokio::{net::TcpStream, sync::mpsc, time::timeout};
use tower_service::Service;

use super::{
    hosts::{Endpoint, HostRules, Reach, is_public},
    refusal,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_LISTED_REFUSALS: usize = 32;

pub struct Proxy {
    rules: HostRules,
    company: Matcher,
    refused: Mutex<BTreeSet<String>>,
}

pub(super) struct Tunnel {
    run: OnUpgrade,
    upstream: TcpStream,
}

impl Tunnel {
    pub async fn relay(mut self) -> Result<()> {
        let mut run = TokioIo::new(self.run.await?);
        tokio::io::copy_bidirectional(&mut run, &mut self.upstream).await?;
        Ok(())
    }
}

impl Proxy {
    pub fn new(rules: HostRules) -> Self {
        Self { rules, company: Matcher::from_env(), refused: Mutex::default() }
    }

    pub fn refused(&self) -> BTreeSet<String> {
        self.refused.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(super) async fn open(&self, request: Request, opened: &mpsc::Sender<Tunnel>) -> Response {
        let asked = request.uri().authority().map_or("", |authority| authority.as_str());
        let Ok(target) = asked.parse::<Endpoint>() else {
            return refusal(StatusCode::BAD_REQUEST, "bad_host");
        };
        if request.method() != Method::CONNECT {
            return self.refuse(format!("http://{}", target.host), "only_https_is_forwarded");
        }
        let Some(reach) = self.rules.reach(&target) else {
            return self.refuse(target.to_string(), "host_not_allowed: see --allow-host");
        };
        match timeout(CONNECT_TIMEOUT, self.connect(&target, reach)).await {
            Ok(Ok(Some(upstream))) => {
                let _ = opened.try_send(Tunnel { run: hyper::upgrade::on(request), upstream });
                Response::default()
            }
            Ok(Ok(None)) => {
                self.refuse(target.to_string(), "private_address: see --allow-private-host")
            }
            _ => refusal(StatusCode::BAD_GATEWAY, "upstream_unavailable"),
        }
    }

    /// `None` if the name resolves to an address out of reach.
    async fn connect(&self, target: &Endpoint, reach: Reach) -> Result<Option<TcpStream>> {
        let destination: Uri = format!("https://{target}").parse()?;
        if let Some(company) = self.company.intercept(&destination) {
            let mut tunnel = proxy::Tunnel::new(company.uri().clone(), HttpConnector::new());
            if let Some(login) = company.basic_auth() {
                tunnel = tunnel.with_auth(login.clone());
            }
            return Ok(Some(tunnel.call(destination).await?.into_inner()));
        }
        // The addresses that were checked are the ones dialled; a second lookup could differ.
        let addresses: Vec<_> = tokio::net::lookup_host(target.to_string()).await?.collect();
        if reach == Reach::PublicAddresses && !addresses.iter().all(|it| is_public(it.ip())) {
            return Ok(None);
        }
        Ok(Some(TcpStream::connect(&*addresses).await?))
    }

    fn refuse(&self, target: String, why: &str) -> Response {
        let mut refused = self.refused.lock().unwrap_or_else(PoisonError::into_inner);
        if refused.len() < MAX_LISTED_REFUSALS {
            refused.insert(target);
        }
        refusal(StatusCode::FORBIDDEN, why)
    }
}
