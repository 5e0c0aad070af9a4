//! `egress`: the proxy. It opens `CONNECT` tunnels to allowed hosts, directly or through a
//! corporate proxy, and remembers what it refused.

use std::{collections::BTreeMap, io, sync::Arc, time::Duration};

use axum::{
    extract::Request,
    http::{Method, StatusCode, Uri},
    response::Response,
};
use hyper::upgrade::OnUpgrade;
use hyper_util::client::{
    legacy::connect::{HttpConnector, proxy},
    proxy::matcher::{Intercept, Matcher},
};
use tokio::{net::TcpStream, sync::mpsc, time::timeout};
use tower_service::Service;

use super::{
    BoundHost,
    allow_list::{AllowList, Reach},
    hosts::{Endpoint, is_public},
    refusals::{HostRefusal, Refusals},
    relay::refusal,
    tunnel::Tunnel,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);

/// A confined program's only way to another host.
pub struct Proxy {
    rules: AllowList,
    bound: Vec<Arc<BoundHost>>,

    /// Which destinations go through which proxy, by the owner's proxy variables.
    upstream_proxy: Matcher,
    refusals: Arc<Refusals>,
}

/// A `CONNECT` that was granted.
pub(super) enum Opened {
    Tunnel(Tunnel),
    /// The gateway answers in the host's place.
    Bound(Arc<BoundHost>, OnUpgrade),
}

enum Dialled {
    Connected(TcpStream),
    /// The name resolves to an address that the rules do not allow for it.
    OutOfReach,
}

impl Proxy {
    /// A `bound` host needs no rule, and may have any address.
    pub fn new(rules: AllowList, bound: Vec<BoundHost>) -> Self {
        let bound = bound.into_iter().map(Arc::new).collect();
        Self { rules, bound, upstream_proxy: Matcher::from_env(), refusals: Arc::default() }
    }

    /// The hosts at which a stand-in becomes real.
    pub fn bound_hosts(&self) -> impl Iterator<Item = &Endpoint> {
        self.bound.iter().map(|bound| bound.endpoint())
    }

    /// The first few endpoints that were refused. The run chose these texts, so they may hold
    /// secrets.
    pub fn refused(&self) -> BTreeMap<String, HostRefusal> {
        self.refusals.locked().clone()
    }

    /// Answers `request` and, if it is allowed, sends its tunnel to `opened`.
    pub(super) async fn open(&self, request: Request, opened: &mpsc::Sender<Opened>) -> Response {
        let asked = request.uri().authority().map_or("", |authority| authority.as_str());
        let Ok(target) = asked.parse::<Endpoint>() else {
            return refusal(StatusCode::BAD_REQUEST, "bad_host");
        };
        let bound = self.bound.iter().find(|bound| *bound.endpoint() == target);
        if let Some(bound) = bound.filter(|_| request.method() == Method::CONNECT) {
            let _ = opened.try_send(Opened::Bound(bound.clone(), hyper::upgrade::on(request)));
            return Response::default();
        }
        if let Some(bound) =
            bound.filter(|_| target.is_this_machine() && request.uri().port().is_some())
        {
            return bound.forward("http", request).await;
        }
        if request.method() != Method::CONNECT {
            return self.refuse(format!("http://{}", target.host), HostRefusal::PlainHttp);
        }
        let Some(reach) = self.rules.reach(&target) else {
            let why = if target.looks_public() {
                HostRefusal::NotAllowed
            } else {
                HostRefusal::PrivateAddress
            };
            return self.refuse(target.to_string(), why);
        };

        match timeout(CONNECT_TIMEOUT, self.dial(&target, reach)).await {
            Ok(Ok(Dialled::Connected(upstream))) => {
                let (host, refusals) = (target.host.to_string(), self.refusals.clone());
                let run = hyper::upgrade::on(request);
                let _ = opened.try_send(Opened::Tunnel(Tunnel { run, upstream, host, refusals }));
                Response::default()
            }
            Ok(Ok(Dialled::OutOfReach)) => {
                self.refuse(target.to_string(), HostRefusal::PrivateAddress)
            }
            Ok(Err(_)) | Err(_) => refusal(StatusCode::BAD_GATEWAY, "upstream_unavailable"),
        }
    }

    async fn dial(&self, target: &Endpoint, reach: Reach) -> io::Result<Dialled> {
        let destination: Uri = format!("https://{target}").parse().map_err(io::Error::other)?;
        if let Some(upstream_proxy) = self.upstream_proxy.intercept(&destination) {
            return Ok(Dialled::Connected(dial_through(&upstream_proxy, destination).await?));
        }

        // The addresses that were checked are the ones dialled; a second lookup could differ.
        let addresses: Vec<_> = tokio::net::lookup_host(target.to_string()).await?.collect();
        let are_all_public = addresses.iter().all(|address| is_public(address.ip()));
        if reach == Reach::PublicAddresses && !are_all_public {
            return Ok(Dialled::OutOfReach);
        }
        Ok(Dialled::Connected(TcpStream::connect(&*addresses).await?))
    }

    fn refuse(&self, target: String, why: HostRefusal) -> Response {
        self.refusals.note(target, why);
        refusal(StatusCode::FORBIDDEN, &why.to_string())
    }
}

async fn dial_through(upstream_proxy: &Intercept, destination: Uri) -> io::Result<TcpStream> {
    let mut tunnel = proxy::Tunnel::new(upstream_proxy.uri().clone(), HttpConnector::new());
    if let Some(login) = upstream_proxy.basic_auth() {
        tunnel = tunnel.with_auth(login.clone());
    }
    Ok(tunnel.call(destination).await.map_err(io::Error::other)?.into_inner())
}
