//! Makes up the value that a program gets in place of a credential.

use std::sync::LazyLock;

use regex::Regex;
use ring::hmac;

use crate::rule::secret_prefix;

/// A credential's alphabet is the first of these that has all of its letters and digits.
const ALPHABETS: [&str; 9] = [
    "0123456789",
    "0123456789abcdef",
    "0123456789ABCDEF",
    "abcdefghijklmnopqrstuvwxyz",
    "ABCDEFGHIJKLMNOPQRSTUVWXYZ",
    "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567",
    "abcdefghijklmnopqrstuvwxyz0123456789",
    "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789",
    "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz",
];
const ALPHANUMERIC: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";

/// Gives one value one stand-in, for as long as the key and the task are the same.
///
/// A stand-in is a keyed hash of its credential. With no key, a program could test guesses at a weak
/// password against it.
pub struct StandIns(hmac::Key);

impl StandIns {
    pub fn new(key: &[u8], task: &str) -> Self {
        let key = hmac::Key::new(hmac::HMAC_SHA256, key);
        Self(hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&key, task.as_bytes()).as_ref()))
    }

    /// It has the length, the alphabet, the separators and the well-known prefix of `secret`.
    pub fn of(&self, secret: &str) -> String {
        // These are what a program parses. Any other sign is a part of the password, and is hidden.
        static FRAME: LazyLock<Regex> =
            pattern!(r"^0x|-----(?:BEGIN|END) [A-Z ]+-----|\\[nr]|[-_.:/+=,; \t\r\n]");

        let (prefix, rest) = secret.split_at(secret_prefix(secret).len());
        let hidden = FRAME.replace_all(rest, "");
        let mut letters = self.letters(secret, alphabet_of(&hidden));
        let mut made_up =
            |text: &str| -> String { letters.by_ref().take(text.chars().count()).collect() };
        if hidden.len() * 2 < rest.len() && !rest.contains("-----BEGIN") {
            return prefix.to_owned() + &made_up(rest);
        }

        let (mut stand_in, mut done) = (prefix.to_owned(), 0);
        for frame in FRAME.find_iter(rest) {
            stand_in += &made_up(&rest[done..frame.start()]);
            stand_in += frame.as_str();
            done = frame.end();
        }
        well_formed(stand_in + &made_up(&rest[done..]))
    }

    fn letters(&self, secret: &str, alphabet: &'static str) -> impl Iterator<Item = char> {
        let seed = hmac::sign(&self.0, secret.as_bytes());
        let seed = hmac::Key::new(hmac::HMAC_SHA256, seed.as_ref());
        let block = move |number: u64| hmac::sign(&seed, &number.to_be_bytes()).as_ref().to_vec();
        let letters = alphabet.as_bytes();
        (0..).flat_map(block).map(move |byte| letters[usize::from(byte) % letters.len()].into())
    }
}

fn alphabet_of(secret: &str) -> &'static str {
    let used = || secret.chars().filter(char::is_ascii_alphanumeric);
    let has_all = |alphabet: &&str| used().all(|letter| alphabet.contains(letter));
    ALPHABETS.into_iter().find(has_all).unwrap_or(ALPHANUMERIC)
}

/// JSON refuses a number that starts with 0, and a strict decoder base64 whose spare bits are set.
fn well_formed(mut stand_in: String) -> String {
    if stand_in.starts_with('0') && stand_in.bytes().all(|byte| byte.is_ascii_digit()) {
        stand_in.replace_range(..1, "1");
    }
    let body = stand_in.trim_end_matches('=');
    if body.len() < stand_in.len() && body.contains(|letter: char| letter.is_ascii_uppercase()) {
        let end = body.len();
        stand_in.replace_range(end - 1..end, "A");
    }
    stand_in
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;
    use proptest::{prelude::*, test_runner::RngSeed};
    use rstest::rstest;

    use super::*;

    fn stand_in(secret: &str) -> String {
        StandIns::new(b"key", "task").of(secret)
    }

    #[rstest]
    #[case("ghp_x9Fq2LmZ7pTt4Kd8x9Fq", "ghp_[A-Za-z0-9]{20}")]
    #[case("sk-ant-api03-x9Fq2LmZ7pTt4Kd8", "sk-ant-api03-[A-Za-z0-9]{16}")]
    #[case("AKIAQX7TT4KD6LMZ2FQA", "AKIA[A-Z2-7]{16}")]
    #[case("06a4e9b7-4a08-4f14-8377-e0c0db35d869", "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")]
    #[case("0x809d01498db00eb8", "0x[0-9a-f]{16}")]
    #[case("4821", "[1-9][0-9]{3}")]
    #[case("p@$$!#w0rd", "[a-z0-9]{10}")]
    #[case("-_.:/+=,", "[0-9]{8}")]
    #[case("1-2-3-4-", "([0-9]-){4}")]
    #[case("pässwörd", "[a-z]{8}")]
    #[case(
        r"-----BEGIN PRIVATE KEY-----\nx9Fq2LmZ\n-----END PRIVATE KEY-----",
        r"-----BEGIN PRIVATE KEY-----\\n[A-Za-z0-9]{8}\\n-----END PRIVATE KEY-----"
    )]
    fn a_stand_in_has_the_shape_of_its_credential(#[case] secret: &str, #[case] shape: &str) {
        let made_up = stand_in(secret);
        assert_ne!(made_up, secret);
        assert!(Regex::new(&format!("^{shape}$")).unwrap().is_match(&made_up), "{made_up}");
    }

    #[test]
    fn it_depends_on_the_key_the_task_and_the_value_alone() {
        let secret = "x9Fq2LmZ7pTt4Kd8";
        assert_eq!(stand_in(secret), stand_in(secret));
        assert_ne!(stand_in(secret), StandIns::new(b"other", "task").of(secret));
        assert_ne!(stand_in(secret), StandIns::new(b"key", "other").of(secret));
        assert_ne!(stand_in(secret)[..8], stand_in("x9Fq2LmZ7pTt4Kd9")[..8]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), cases: 64, ..Default::default() })]

        #[test]
        fn any_text_has_one_of_its_length(secret in ".{0,60}") {
            prop_assert_eq!(stand_in(&secret).chars().count(), secret.chars().count());
        }

        #[test]
        fn base64_stays_base64(key: [u8; 32]) {
            let decoded = BASE64_STANDARD.decode(stand_in(&BASE64_STANDARD.encode(key)));
            prop_assert_eq!(decoded.unwrap().len(), key.len());
        }
    }
}
