//! The one server outside the boundary that a confined program may connect to.

use std::{
    io,
    net::{Ipv4Addr, TcpListener},
};

use crate::{Error, Result};

/// A server on a loopback port. For the node's programs it is the gateway.
pub trait LoopbackServer {
    /// The port, on 127.0.0.1.
    fn port(&self) -> u16;

    /// Serves until the future is dropped, and returns only on failure. A program in a private
    /// network namespace cannot reach the host's loopback, so `listener` is then a socket bound to
    /// the same port inside that namespace.
    fn serve(self, listener: Option<TcpListener>) -> impl Future<Output = io::Error> + Send;
}

/// A server that never answers. It holds a real port, so that a host without a loopback fails its
/// trial run, and not its first job.
pub(crate) struct SilentServer {
    _listener: TcpListener,
    port: u16,
}

impl SilentServer {
    pub fn bind() -> Result<Self> {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map_err(Error::GatewayNotOpened)?;
        Ok(Self { port: listener.local_addr()?.port(), _listener: listener })
    }
}

impl LoopbackServer for SilentServer {
    fn port(&self) -> u16 {
        self.port
    }

    async fn serve(self, _listener: Option<TcpListener>) -> io::Error {
        std::future::pending().await
    }
}
