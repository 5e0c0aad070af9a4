//! Tells a credential from a setting: by what the value is, with its name as a hint.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    Sensitivity,
    hint::Hint,
    parts,
    shapes::{
        is_harmless, is_number, is_plain_word, is_stand_in, is_words, looks_like_a_password,
        looks_random, pattern,
    },
};

/// As in base64 of JSON that holds a URL with a password.
const MAX_NESTING: usize = 4;
/// All the parts of a value together are at most this many times its size.
const PART_BYTES_PER_BYTE: usize = 8;
/// Every token of an algorithm starts with the same header, and this is how.
const JWT_HEADER_STARTS: [&str; 2] = ["eyJhbGciOi", "eyJ0eXAiOi"];

/// The value itself, and then each part that is as good as the whole to a thief.
pub fn rate(value: &str, hint: Hint) -> Vec<(String, Sensitivity)> {
    let mut search =
        Search { credentials: Vec::new(), bytes_left: value.len() * PART_BYTES_PER_BYTE };
    let is_or_holds_one = search.through(value, hint, MAX_NESTING);
    let rating = if is_or_holds_one { Sensitivity::Credential } else { Sensitivity::Setting };

    let mut found = vec![(value.to_owned(), rating)];
    found.extend(search.credentials.into_iter().map(|part| (part, Sensitivity::Credential)));
    // A URL's password and a random run are masked even where they stop no push.
    found.extend(parts::url_passwords(value).into_iter().map(|it| (it, Sensitivity::Setting)));
    found.extend(random_runs(value).map(|run| (run.to_owned(), Sensitivity::Setting)));
    found
}

/// A search for the credentials among the parts of one value.
struct Search {
    credentials: Vec<String>,
    bytes_left: usize,
}

impl Search {
    /// Whether `value` is a credential or holds one.
    fn through(&mut self, value: &str, hint: Hint, nesting: usize) -> bool {
        if value.is_empty() || is_stand_in(value) || is_harmless(value) || is_public_key(value) {
            return false;
        }
        let is_one = is_credential(value, hint);
        if is_one {
            let runs = random_runs(value).filter(|run| !is_jwt_header(run, value));
            self.credentials.extend(runs.map(String::from));
        }

        let mut holds_one = has_login_elsewhere(value);
        let mut parts = if nesting > 0 { parts::of(value, hint) } else { Vec::new() };
        parts.sort();
        parts.dedup();
        for (part, hint) in parts {
            // What is too tangled to take apart is in doubt, and so a credential.
            let Some(bytes_left) = self.bytes_left.checked_sub(part.len()) else { return true };
            self.bytes_left = bytes_left;
            if self.through(&part, hint, nesting - 1) {
                self.credentials.push(part);
                holds_one = true;
            }
        }
        is_one || holds_one
    }
}

/// Whether `value` is a credential as a whole, whatever its parts are.
fn is_credential(value: &str, hint: Hint) -> bool {
    // A generated password may have `=` and `;` in it.
    if parts::is_structured(value) && !(hint == Hint::Password && parts::is_list_of_fields(value)) {
        return false;
    }
    match hint {
        // A round number is an amount. Any other may be a PIN.
        _ if is_number(value) => {
            matches!(hint, Hint::Password | Hint::Key) && !value.ends_with("000")
        }
        Hint::Password => true,
        Hint::Key => !is_plain_word(value),
        Hint::NearKey => !is_words(value),
        Hint::Public => {
            has_secret_prefix(value) || (has_sign(value) && looks_like_a_password(value))
        }
        Hint::None => {
            has_secret_prefix(value) || looks_random(value) || looks_like_a_password(value)
        }
    }
}

/// A stock password is no secret by itself, but that it opens a certain server is one.
fn has_login_elsewhere(value: &str) -> bool {
    static LOGIN: LazyLock<Regex> =
        pattern!(r"://[^/:@ ]*:[A-Za-z]+@([A-Za-z0-9-]+\.[A-Za-z0-9.-]+)");
    LOGIN
        .captures_iter(value)
        .any(|found| !["127.0.0.1", "host.docker.internal"].contains(&&found[1]))
}

fn is_public_key(value: &str) -> bool {
    static PUBLIC: LazyLock<Regex> = pattern!(
        r"^(?:-----BEGIN (?:CERTIFICATE|[A-Z ]*PUBLIC KEY)|(?:ssh-(?:rsa|ed25519)|ecdsa-sha2-[a-z0-9]+) AAAA)"
    );
    PUBLIC.is_match(value) && !value.contains("PRIVATE KEY")
}

/// Many providers say in a key itself that it is the secret one of a pair.
fn has_secret_prefix(value: &str) -> bool {
    static PREFIX: LazyLock<Regex> =
        pattern!(r"^(?:sk|rk|whsec|secret|gh[pousr]|github_pat|glpat|xox[abp])[_.-]");
    PREFIX.is_match(value) && looks_random(value)
}

fn has_sign(value: &str) -> bool {
    !value.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

fn is_jwt_header(run: &str, value: &str) -> bool {
    JWT_HEADER_STARTS.iter().any(|start| run.starts_with(start))
        && value.split_once('.').is_some_and(|(header, _)| header.ends_with(run))
}

/// The words and the runs of letters and digits in `value` that look generated.
fn random_runs(value: &str) -> impl Iterator<Item = &str> {
    let words = split(value, |c| c.is_whitespace() || "\"',;&=?:@".contains(c));
    let alphanumeric_runs = split(value, |c| !c.is_ascii_alphanumeric());
    words.chain(alphanumeric_runs).filter(move |run| *run != value && looks_random(run))
}

/// Splits where `is_break` holds, and at each `\n` that is written as two characters.
fn split(value: &str, is_break: fn(char) -> bool) -> impl Iterator<Item = &str> {
    value.split("\\n").flat_map(move |line| line.split(is_break))
}
