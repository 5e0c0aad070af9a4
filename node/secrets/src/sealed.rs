//! Encrypts what a redactor knows, so that a scan can still be made after a crash.

use ring::{
    aead::{Aad, CHACHA20_POLY1305, LessSafeKey, NONCE_LEN, Nonce, UnboundKey},
    digest::{SHA256, digest},
    rand::{self, SystemRandom},
};

use crate::Redactor;

impl Redactor {
    /// A random nonce, and then its credentials, encrypted. `None` if the system has no randomness.
    pub fn seal(&self, key: &[u8]) -> Option<Vec<u8>> {
        let nonce: [u8; NONCE_LEN] = rand::generate(&SystemRandom::new()).ok()?.expose();
        let mut text = self.credentials().join("\0").into_bytes();
        let unique = Nonce::assume_unique_for_key(nonce);
        cipher(key)?.seal_in_place_append_tag(unique, Aad::empty(), &mut text).ok()?;
        Some([&nonce[..], &text].concat())
    }

    /// Learns what another has sealed. `None` if that was with another key, or is damaged.
    pub fn learn_sealed(&self, key: &[u8], mut sealed: Vec<u8>) -> Option<()> {
        let (nonce, text) = sealed.split_first_chunk_mut()?;
        let nonce = Nonce::assume_unique_for_key(*nonce);
        let text = cipher(key)?.open_in_place(nonce, Aad::empty(), text).ok()?;
        str::from_utf8(text).ok()?.split('\0').for_each(|credential| self.learn(credential));
        Some(())
    }
}

/// `key` also makes stand-ins, so this use gets a key of its own.
fn cipher(key: &[u8]) -> Option<LessSafeKey> {
    let derived = digest(&SHA256, &[b"sealed credentials", key].concat());
    UnboundKey::new(&CHACHA20_POLY1305, derived.as_ref()).ok().map(LessSafeKey::new)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_key_opens_it() {
        let (first, second) = (Redactor::default(), Redactor::default());
        first.learn("x9Fq2LmZ7pTt4Kd8");
        let sealed = first.seal(b"key").unwrap();
        assert_eq!(second.learn_sealed(b"other", sealed.clone()), None);
        assert_eq!(second.learn_sealed(b"key", sealed), Some(()));
        assert_eq!(second.credentials(), first.credentials());
    }
}
