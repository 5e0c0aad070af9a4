//! A throwaway certificate authority, which vouches for any host that the world imitates.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use anyhow::Result;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
    PublicKeyData, SignatureAlgorithm, SigningKey,
};
use rustls::{ServerConfig, crypto::ring, pki_types::PrivateKeyDer};
use tokio_rustls::TlsAcceptor;

use super::locked;

/// Only programs that are handed its certificate trust it, and its key is never on disk.
pub struct Authority {
    issuer: CertifiedIssuer<'static, FullLengthSigner>,
    /// Each host's certificate is made once, on first use.
    hosts: Mutex<HashMap<String, TlsAcceptor>>,
}

impl Authority {
    pub fn new() -> Result<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, "fleet-canary throwaway CA");
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = CertifiedIssuer::self_signed(params, FullLengthSigner(new_key()?))?;
        Ok(Self { issuer, hosts: Mutex::default() })
    }

    /// The certificate that a world's programs are told to trust.
    pub fn pem(&self) -> String {
        self.issuer.pem()
    }

    /// The server's side of TLS for `host`.
    pub fn acceptor(&self, host: &str) -> Result<TlsAcceptor> {
        if let Some(known) = locked(&self.hosts).get(host) {
            return Ok(known.clone());
        }

        let key = new_key()?;
        let mut params = CertificateParams::new([host.to_owned()])?;
        params.distinguished_name.push(DnType::CommonName, host);
        params.use_authority_key_identifier_extension = true;
        let chain = vec![params.signed_by(&key, &self.issuer)?.der().clone()];

        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        #[expect(deprecated, reason = "no post-quantum key exchange is needed on loopback")]
        let provider = Arc::new(ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key)?;
        let acceptor = TlsAcceptor::from(Arc::new(config));
        locked(&self.hosts).insert(host.to_owned(), acceptor.clone());
        Ok(acceptor)
    }
}

fn new_key() -> Result<KeyPair, rcgen::Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256)
}

/// Signs again until the signature has the greatest length. An ECDSA signature is two numbers, and
/// Wine rejects a certificate if either starts with a zero byte, which happens once in 128 times.
/// In the longest signatures neither does.
struct FullLengthSigner(KeyPair);

/// In bytes, for P-256 in DER. One signature in four is this long.
const LONGEST_SIGNATURE: usize = 72;

impl SigningKey for FullLengthSigner {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        loop {
            let signature = self.0.sign(message)?;
            if signature.len() == LONGEST_SIGNATURE {
                return Ok(signature);
            }
        }
    }
}

impl PublicKeyData for FullLengthSigner {
    fn der_bytes(&self) -> &[u8] {
        self.0.der_bytes()
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        self.0.algorithm()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_numbers_of_a_signature_have_32_bytes() {
        for _ in 0..20 {
            let authority = Authority::new().unwrap();
            let (r, s) = authority.issuer.der().last_chunk::<70>().unwrap().split_at(35);
            // An integer of 33 bytes, the first of which only marks it as positive.
            assert_eq!([&r[..3], &s[..3]], [[0x02, 33, 0]; 2]);
        }
    }
}
