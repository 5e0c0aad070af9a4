//! The node's HTTP client.

use std::{env, fs, time::Duration};

use anyhow::{Context, Result, ensure};
use reqwest::{Certificate, Client, Response, redirect};
use url::{Host, Url};

/// A client that honours the owner's proxy and CA variables. It follows no redirect, because every
/// request the node makes carries a credential.
pub fn client() -> Result<Client> {
    let mut builder = Client::builder();
    // On Linux the library reads this variable itself. On Windows it asks only the system's store.
    if let Some(file) = env::var_os("SSL_CERT_FILE").filter(|it| cfg!(windows) && !it.is_empty()) {
        let bundle = fs::read(file).context("cannot read SSL_CERT_FILE")?;
        builder = builder.tls_certs_only(Certificate::from_pem_bundle(&bundle)?);
    }
    builder
        .user_agent(concat!("ever-works-node/", env!("CARGO_PKG_VERSION")))
        .redirect(redirect::Policy::none())
        .connect_timeout(Duration::from_secs(20))
        .build()
        .context("cannot set up HTTPS; check SSL_CERT_FILE and the proxy variables")
}

pub async fn read_body(mut response: Response, limit: usize) -> Result<Vec<u8>> {
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        ensure!(body.len() + chunk.len() <= limit, "the answer is over {limit} bytes");
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}

/// Whether a credential sent to `url` stays off the open wire.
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
