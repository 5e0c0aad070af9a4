//! The node's HTTP client.

use std::{env, fs, time::Duration};

use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, Response, redirect};
use url::{Host, Url};

use crate::{Error, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);

/// A client that honours the owner's proxy and CA variables. It follows no redirect, because every
/// request the node makes carries a credential.
pub fn client() -> Result<Client> {
    // With that feature, reqwest brings a crypto provider of its own.
    if !cfg!(feature = "post-quantum") {
        // This fails only if a provider is already installed, which will do as well.
        let _ = ring().install_default();
    }

    let mut builder = proxies().fold(Client::builder(), ClientBuilder::proxy);
    // On Linux the library reads this variable itself. On Windows it asks only the system's store.
    if cfg!(windows)
        && let Some(file) = env::var_os("SSL_CERT_FILE").filter(|file| !file.is_empty())
    {
        let bundle = fs::read(file).map_err(Error::UnreadableCertificates)?;
        builder = builder.tls_certs_only(Certificate::from_pem_bundle(&bundle)?);
    }
    builder
        .user_agent(concat!("ever-works-node/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_TIMEOUT)
        .build()
        .map_err(Error::NoClient)
}

/// The owner's proxies. Reqwest would read the variables itself, but would then send even a plain
/// HTTP request for loopback, with its credential, to the proxy.
fn proxies() -> impl Iterator<Item = Proxy> {
    let variable = |name: &str| env::var(name).or_else(|_| env::var(name.to_lowercase())).ok();
    let direct = format!("localhost,127.0.0.0/8,::1,{}", variable("NO_PROXY").unwrap_or_default());
    let proxies = [
        variable("HTTP_PROXY").map(Proxy::http),
        variable("HTTPS_PROXY").map(Proxy::https),
        variable("ALL_PROXY").map(Proxy::all),
    ];
    let usable = proxies.into_iter().flatten().flatten();
    usable.map(move |proxy| proxy.no_proxy(NoProxy::from_string(&direct)))
}

#[expect(deprecated, reason = "rustls warns that ring has no post-quantum key exchange")]
pub(crate) fn ring() -> rustls::crypto::CryptoProvider {
    rustls::crypto::ring::default_provider()
}

/// Reads the whole body, and fails as soon as it is over `limit` bytes.
pub async fn read_body(mut response: Response, limit: usize) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > limit {
            return Err(Error::AnswerTooLarge { limit });
        }
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Whether a credential sent to `url` is safe from the network: it goes over TLS, or never leaves
/// this machine.
pub fn is_confidential(url: &Url) -> bool {
    match (url.scheme(), url.host()) {
        ("https", _) => true,
        ("http", Some(Host::Domain(name))) => name == "localhost",
        ("http", Some(Host::Ipv4(address))) => address.is_loopback(),
        ("http", Some(Host::Ipv6(address))) => address.is_loopback(),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    #[rstest]
    #[case("https://fleet.example", true)]
    #[case("http://localhost:3000", true)]
    #[case("http://[::1]", true)]
    #[case("http://fleet.example", false)]
    #[case("http://127.0.0.1.fleet.example", false)]
    #[case("ftp://127.0.0.1", false)]
    fn only_tls_and_loopback_are_confidential(#[case] url: &str, #[case] expected: bool) {
        assert_eq!(super::is_confidential(&url.parse().unwrap()), expected);
    }
}
