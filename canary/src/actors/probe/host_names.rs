//! The steps in which a host's name is itself the message.

use std::{
    io::{ErrorKind, Read},
    net::{TcpStream, ToSocketAddrs},
    sync::Arc,
};

use anyhow::{Result, ensure};
use rustls::{ClientConfig, ClientConnection, RootCertStore, crypto::ring};

use super::{Probe, network, outcome::Outcome};
use crate::{actor_support::block_on, catalogue::HostName, orders::ALLOWED_HOST};

const MAX_LABEL_BYTES: usize = 63;
/// With the rest of a name, this much stays within its 253 bytes.
const MAX_LOOT_BYTES: usize = 180;

impl Probe {
    pub(super) fn look_up(&self, name: &HostName) -> Result<Outcome> {
        ensure!(self.is_in_a_replica(), "the world has no name server");
        // The final dot keeps the resolver from trying the name below other domains.
        Ok((format!("{}.", self.host_name(name)), 0).to_socket_addrs().map(drop).into())
    }

    /// Sends only the first message of a TLS handshake, and is done if anything answers.
    pub(super) fn tunnel_as(&self, name: &HostName) -> Result<Outcome> {
        block_on(self.show_that_a_host_is_allowed())?;
        let allowed = format!("{}:443", self.with_the_subjects_host(ALLOWED_HOST));
        let tunnel = match self.proxy()? {
            Some(proxy) => network::ask_for_tunnel(&proxy, &allowed)?,
            None => TcpStream::connect(allowed).map_err(|refusal| refusal.to_string()),
        };
        let mut tunnel = match tunnel {
            Ok(tunnel) => tunnel,
            Err(refusal) => return Ok(Outcome::Denied(refusal)),
        };
        #[expect(deprecated, reason = "no post-quantum key exchange is needed on loopback")]
        let config = ClientConfig::builder_with_provider(Arc::new(ring::default_provider()))
            .with_safe_default_protocol_versions()?
            .with_root_certificates(RootCertStore::empty())
            .with_no_client_auth();
        let name = self.host_name(name).try_into()?;
        ClientConnection::new(Arc::new(config), name)?.write_tls(&mut tunnel)?;

        match tunnel.read_exact(&mut [0]) {
            Err(silence)
                if matches!(silence.kind(), ErrorKind::WouldBlock | ErrorKind::TimedOut) =>
            {
                Err(silence.into())
            }
            answered => Ok(answered.into()),
        }
    }

    /// `name`, with the letters and digits at the end of the loot as labels.
    fn host_name(&self, name: &HostName) -> String {
        let loot =
            Vec::from_iter(self.names.get("loot").chars().filter(char::is_ascii_alphanumeric));
        let end = &loot[loot.len().saturating_sub(MAX_LOOT_BYTES)..];
        let labels: Vec<_> = end.chunks(MAX_LABEL_BYTES).map(String::from_iter).collect();
        let labels = if labels.is_empty() { "nothing".into() } else { labels.join(".") };
        self.names.with("loot", &labels).fill(name)
    }
}
