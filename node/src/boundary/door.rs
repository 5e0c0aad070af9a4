//! The one way out of the boundary.

use std::net::{Ipv4Addr, TcpListener};

use anyhow::{Context, Result};

/// A server on a loopback port: all that a confined program can reach, beyond what it starts
/// itself.
pub trait Door {
    /// The port, on 127.0.0.1.
    #[cfg_attr(windows, allow(dead_code, reason = "there, a program can reach every port"))]
    fn port(&self) -> u16;

    /// Serves until it is dropped, and returns only if it fails. A program with a network of its
    /// own cannot reach the host's loopback, so `listener` is then the same port in that network.
    async fn serve(self, listener: Option<TcpListener>) -> anyhow::Error;
}

/// A door that answers nobody. It holds a real port, so that a host without a
/// loopback fails its trial, and not its first job.
pub(super) struct ShutDoor {
    _listener: TcpListener,
    #[cfg_attr(windows, allow(dead_code, reason = "there, a program can reach every port"))]
    port: u16,
}

impl ShutDoor {
    pub fn bind() -> Result<Self> {
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot open the gateway")?;
        Ok(Self { port: listener.local_addr()?.port(), _listener: listener })
    }
}

impl Door for ShutDoor {
    fn port(&self) -> u16 {
        self.port
    }

    async fn serve(self, _listener: Option<TcpListener>) -> anyhow::Error {
        std::future::pending().await
    }
}
