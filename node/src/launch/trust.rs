//! Has a run's programs trust its own certificate authority, beside those that the owner's trust.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use base64::prelude::*;
use fleet_gateway::{Authority, http};
use rustls_native_certs::{load_certs_from_paths, load_native_certs};

use crate::owner::{ChildEnv, OwnerEnv};

/// Each names a file of certificates for some family of programs.
const BUNDLE_VARIABLES: [&str; 10] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "AWS_CA_BUNDLE",
    "DENO_CERT",
    // These overrule a file that npm's or pip's own settings name.
    "npm_config_cafile",
    "PIP_CERT",
];
const BUNDLE: &str = "bundle.pem";
const JAVA_STORE: &str = "bundle.jks";
const PEM_LINE_BYTES: usize = 48;

/// An authority, and the directory of the files that name it.
pub(super) struct Trust {
    pub authority: Authority,
    pub dir: PathBuf,
    /// What the gateway reaches the real hosts with.
    pub client: reqwest::Client,
}

impl Trust {
    pub fn establish(dir: PathBuf, owner: &OwnerEnv) -> Result<Self> {
        let authority = Authority::generate()?;
        let mut certificates = load_native_certs().certs;
        for file in BUNDLE_VARIABLES.iter().filter_map(|name| owner.get(name)) {
            certificates.extend(load_certs_from_paths(Some(Path::new(file)), None).certs);
        }
        certificates.push(authority.certificate().clone());

        let mut certificates: Vec<&[u8]> = certificates.iter().map(AsRef::as_ref).collect();
        certificates.sort_unstable();
        certificates.dedup();
        fs::write(dir.join(BUNDLE), certificates.iter().copied().map(pem).collect::<String>())?;
        fs::write(dir.join(JAVA_STORE), java_store(&certificates))?;
        Ok(Self { authority, dir, client: http::client()? })
    }

    pub fn point_to(&self, env: &mut ChildEnv) {
        for name in BUNDLE_VARIABLES {
            env.set(name, self.dir.join(BUNDLE).display());
        }
    }

    pub fn java_store(&self) -> PathBuf {
        self.dir.join(JAVA_STORE)
    }
}

fn pem(certificate: &[u8]) -> String {
    let lines = certificate.chunks(PEM_LINE_BYTES).map(|line| BASE64_STANDARD.encode(line) + "\n");
    format!("-----BEGIN CERTIFICATE-----\n{}-----END CERTIFICATE-----\n", String::from_iter(lines))
}

/// Java reads no PEM. This is its own format, JKS, less the final checksum, which Java reads only if
/// it is given a password.
fn java_store(certificates: &[&[u8]]) -> Vec<u8> {
    const MAGIC: u32 = 0xFEED_FEED;
    const VERSION: u32 = 2;
    const TRUSTED_CERTIFICATE: u32 = 2;
    const NO_DATE: [u8; 8] = [0; 8];
    let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();

    let mut store = [MAGIC, VERSION, certificates.len() as u32].map(u32::to_be_bytes).concat();
    for (number, certificate) in certificates.iter().enumerate() {
        store.extend(TRUSTED_CERTIFICATE.to_be_bytes());
        store.extend(text(&number.to_string()));
        store.extend(NO_DATE);
        store.extend(text("X.509"));
        store.extend((certificate.len() as u32).to_be_bytes());
        store.extend(*certificate);
    }
    store
}
