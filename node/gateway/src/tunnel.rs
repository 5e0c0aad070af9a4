//! `egress`: an open tunnel, which must lead to the host that it was opened for.
//!
//! Many sites can share one address, and the server picks one by the name (SNI) in the TLS
//! ClientHello. So that name must be the allowed one too.

use std::sync::Arc;

use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use rustls::server::Acceptor;
use tokio::{
    io::{self, AsyncRead, AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::refusals::{HostRefusal, Refusals};

/// The first byte of a TLS handshake.
pub(super) const HANDSHAKE: u8 = 22;
const READ_BYTES: usize = 2048;

/// The two ends of an allowed `CONNECT`. The run's end is ready once its answer has been sent.
pub(super) struct Tunnel {
    pub run: OnUpgrade,
    pub upstream: TcpStream,
    pub host: String,
    pub refusals: Arc<Refusals>,
}

impl Tunnel {
    /// Copies bytes both ways until both ends have closed.
    pub async fn relay(self) -> io::Result<()> {
        let (mut from_run, mut to_run) =
            io::split(TokioIo::new(self.run.await.map_err(io::Error::other)?));
        let (mut from_host, mut to_host) = self.upstream.into_split();
        let outward = async {
            let (opening, name) = read_opening(&mut from_run).await?;
            if let Some(other) = name.filter(|name| !is_same_host(name, &self.host)) {
                self.refusals.note(other, HostRefusal::NotAllowed);
                return Err(io::Error::other("the TLS name is not the tunnel's host"));
            }
            to_host.write_all(&opening).await?;
            io::copy(&mut from_run, &mut to_host).await?;
            to_host.shutdown().await
        };
        // In some protocols the server speaks first.
        let inward = async {
            io::copy(&mut from_host, &mut to_run).await?;
            to_run.shutdown().await
        };
        tokio::try_join!(outward, inward).map(drop)
    }
}

/// The run's first bytes and, if they are a TLS ClientHello with a server name, that name.
async fn read_opening(run: &mut (impl AsyncRead + Unpin)) -> io::Result<(Vec<u8>, Option<String>)> {
    let (mut opening, mut greeting) = (Vec::new(), Acceptor::default());
    loop {
        let mut buffer = [0; READ_BYTES];
        let length = run.read(&mut buffer).await?;
        let mut piece = &buffer[..length];
        opening.extend_from_slice(piece);
        if opening.first() != Some(&HANDSHAKE) {
            return Ok((opening, None));
        }

        if length == 0 {
            return Err(io::Error::other("the TLS greeting was cut short"));
        }
        // The loop is bounded, because the parser refuses a ClientHello of over 64 KiB.
        while !piece.is_empty() {
            greeting.read_tls(&mut piece)?;
        }
        if let Some(whole) = greeting.accept().map_err(|(error, _)| io::Error::other(error))? {
            return Ok((opening, whole.client_hello().server_name().map(str::to_owned)));
        }
    }
}

fn is_same_host(one: &str, other: &str) -> bool {
    one.trim_end_matches('.').eq_ignore_ascii_case(other.trim_end_matches('.'))
}
