//! What a value looks like, whatever it is called.

use std::sync::LazyLock;

use regex::Regex;

use super::hint::is_among;

const MIN_RANDOM_RUN_BYTES: usize = 16;
/// A generated key changes between digits, capitals and small letters at least this often.
const BYTES_PER_CHANGE: usize = 4;
/// Hex of this length is a key or a hash, however its digits fall.
const MIN_HEX_KEY_BYTES: usize = 32;
/// No word has this many consonants in a row.
const UNSPEAKABLE_CONSONANTS: usize = 6;
const MAX_PASSWORD_BYTES: usize = 128;

/// The passwords that software comes with, and that its documentation and tests are full of.
#[rustfmt::skip]
const STOCK_PASSWORDS: &[&str] = &[
    "password", "passwd", "pass", "secret", "postgres", "postgresql", "mysql", "mariadb", "mongo",
    "mongodb", "redis", "rabbitmq", "guest", "admin", "administrator", "root", "user", "minioadmin",
    "keycloak", "wordpress", "localstack", "homestead", "elastic", "example", "default",
    "development", "testing", "test", "dev", "local", "database", "required", "optional",
    "undefined", "disabled", "unknown", "redacted",
];
/// A value of only words, one of them among these, stands in for a secret that is yet to be set.
#[rustfmt::skip]
const STAND_IN_WORDS: &[&str] = &[
    "your", "here", "changeme", "change", "changeit", "replace", "replaceme", "placeholder", "todo",
    "tbd", "dummy", "fake", "example", "sample", "insert", "unset",
];

/// A `LazyLock` of the pattern that its arguments make together.
macro_rules! pattern {
    ($($part:literal),+ $(,)?) => {
        std::sync::LazyLock::new(|| {
            regex::Regex::new(concat!($($part),+)).expect("a literal pattern")
        })
    };
}
pub(super) use pattern;

/// Whether `value` is of a kind that is no secret under any name. It may still hold one.
pub fn is_harmless(value: &str) -> bool {
    static KINDS: LazyLock<Regex> = pattern!(
        r"(?-u)^(?:",
        // A switch.
        r"(?i:true|false|yes|no|on|off|enabled|disabled|none|null)",
        // A decimal, a version or an IPv4 address; a date; a duration or a size.
        r"|[-v]?\d+(?:\.\d+)+(?::\d+)?|\d{4}-\d\d-\d\d(?:[T ][0-9:.+Z-]+)?|PT?(?:\d+[YMWDHS]T?)+",
        r"|(?i:\d+ ?(?:ms|[smhdwy]|(?:milli)?sec(?:ond)?s?|min(?:ute)?s?|hours?|days?|weeks?|",
        r"months?|years?|[kmgt]i?b|bytes) ?)+",
        // A header.
        r"|[Xx](?:-[A-Za-z]+)+|(?i:(?:proxy-)?authorization|[a-z]+-(?:csrf|xsrf)-token|api-key)",
        // An algorithm.
        r"|(?i:(?:aes|rsa|rsassa|ecdsa|ecdh|ecdhe|eddsa|ed25519|x25519|hmac|sha|pbkdf2|argon2(?:id|i|d)|",
        r"[bs]crypt|x?chacha20|blake[23][bs]?|scram|secp|prime|[hrep]s256|[hrep]s384|[hrep]s512|a128|a256)",
        r"(?:[-_/+]?(?:\d{1,4}|gcm|cbc|ctr|kw|oaep|pss|sha|hmac|with|rsa|ecdsa|aes|es|hs|poly|pkcs|padding|[prkv]1))*)",
        // A host.
        r"|(?:localhost|(?:[a-z0-9-]+\.)+(?:com|org|net|io|dev|app|cloud|co|ai|edu|gov|eu|uk|de|fr|",
        r"local|localhost|internal|svc|lan|test|example))(?::\d+)?|[a-z][a-z-]*(?:\.[a-z0-9-]+)+:\d{2,5}|(?:redis|postgres|mysql|db|vault):\d{4}",
        r")$",
    );
    KINDS.is_match(value) || is_path(value)
}

/// Base64 can start with a slash too, but it looks random.
fn is_path(value: &str) -> bool {
    static PATH: LazyLock<Regex> = pattern!(
        r"(?-u)^(?:(?:\.{1,2}|~|\$\{?\w+\}?)?(?:/[\w.@-]+){2,}/?|(?:\.{1,2}|~)/[\w.-]+/?|/[a-z._-]+/?",
        r"|[A-Za-z]:[\\/][\w. \\/-]+",
        r"|[\w./:-]+\.(?:pem|key|crt|cer|pub|p8|p12|pfx|jks|json|ya?ml|toml|txt|env|gpg|keystore|keytab))$",
    );
    PATH.is_match(value) && !looks_random(value)
}

/// Whether all of `value` is one or more addresses, which may have a secret in them.
pub fn is_address(value: &str) -> bool {
    static URL: LazyLock<Regex> = pattern!(r"^[A-Za-z][A-Za-z0-9+.:_-]*://[^ ]*$");
    URL.is_match(value) || value.starts_with("arn:") || value.starts_with("sqlite:")
}

pub fn is_number(value: &str) -> bool {
    value.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_')
}

/// Whether `value` is no secret although it stands where one belongs.
pub fn is_stand_in(value: &str) -> bool {
    static BLANK: LazyLock<Regex> = pattern!(
        r"^(?:\$\{[A-Za-z0-9_]+(?::?-)?\}|\$[A-Z]+(?:_[A-Z]+)+|\$?\{\{[ A-Za-z0-9_.]+\}\}|%[A-Z_]+%",
        r"|<[A-Za-z _-]+>|(?:[a-z]+[_-])*(?:[xX*.0_-]{4,})|-----(?:BEGIN|END) [A-Z0-9 ]+-----)$",
    );
    let mut words = value.split([' ', '-', '_', '.']);
    let is_prose = words.clone().all(|word| word.bytes().all(|byte| byte.is_ascii_alphabetic()));
    BLANK.is_match(value)
        || is_among(value, STOCK_PASSWORDS)
        || (is_prose && words.any(|word| is_among(word, STAND_IN_WORDS)))
}

/// One short word in lower case, as in `DB_CONNECTION=cockroach`.
pub fn is_plain_word(value: &str) -> bool {
    const MAX_BYTES: usize = 12;
    value.len() <= MAX_BYTES
        && value.bytes().all(|byte| byte.is_ascii_lowercase())
        && !is_unspeakable(value)
}

/// Such as `client_credentials` or `RoundRobin`.
pub fn is_words(value: &str) -> bool {
    let is_word = |word: &str| {
        let is_one_case = !word.contains(char::is_lowercase) || !word.contains(char::is_uppercase);
        word.bytes().all(|byte| byte.is_ascii_alphabetic())
            && (is_wordy(word) || (is_one_case && is_plain_word(&word.to_ascii_lowercase())))
    };
    value.split([' ', '-', '_', '.', ',', ':']).all(is_word)
}

/// Whether `value` is what a person or a password manager makes for a site that wants letters,
/// digits and signs.
pub fn looks_like_a_password(value: &str) -> bool {
    // Flags, patterns, formats, templates, lists, addresses and pinned versions have signs too.
    static STRUCTURED: LazyLock<Regex> = pattern!(
        r#"^(?:--?[A-Za-z]|[\^<>~=]=?[0-9\[(\\]|\[.*\]$|\{.*\}$|<.*>$|%[A-Za-z(].*%|#[0-9A-Fa-f]+$)"#,
        r"|://|\$\{|\{\{|\*\.|\.\*|/\*|^[A-Za-z0-9_.+-]+@[A-Za-z0-9.-]+\.[A-Za-z]{2,}(?:$|[,;:])",
        r"|[@>=~^]v?[0-9]+\.[0-9x]|@sha256:|^[A-Za-z_.-]+=[^=]*[&;,][A-Za-z_.-]+=|^[@#][a-z0-9/_-]+$",
    );
    let has = |is_wanted: fn(&u8) -> bool| value.as_bytes().iter().any(is_wanted);
    let has_digit = has(u8::is_ascii_digit);
    let has_both_cases = has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase);
    let signs = value.bytes().filter(|byte| b"!#$%&*?@^~<>".contains(byte)).count();

    if value.len() > MAX_PASSWORD_BYTES || value.contains(char::is_whitespace) {
        false
    } else if signs == 0 {
        let is_one_run = value.bytes().all(|byte| byte.is_ascii_alphanumeric());
        is_one_run && has_digit && has_both_cases && is_mixed(value, 2) && !is_wordy(value)
    } else {
        let is_varied =
            if has_digit { has(u8::is_ascii_alphabetic) } else { has_both_cases && signs > 1 };
        is_varied && !STRUCTURED.is_match(value)
    }
}

/// Whether `value` is a UUID, or holds a run of characters like those of a generated key.
pub fn looks_random(value: &str) -> bool {
    let mut runs = value.split(|c: char| !c.is_ascii_alphanumeric() && c != '+');
    uuid::Uuid::try_parse(value).is_ok() || runs.any(is_random_run) || is_broken_run(value)
}

/// Base64 whose few signs happen to cut it into short runs.
fn is_broken_run(value: &str) -> bool {
    const BYTES_PER_SIGN: usize = 8;
    let signs = value.trim_end_matches('=').matches(|c: char| !c.is_ascii_alphanumeric());
    value.len() >= MIN_RANDOM_RUN_BYTES
        && signs.clone().count() <= value.len() / BYTES_PER_SIGN
        && signs.into_iter().all(|sign| "+/-_".contains(sign))
        && value.contains(char::is_uppercase)
        && is_mixed(value, 2)
}

fn is_random_run(run: &str) -> bool {
    let is_hex = || run.len() >= MIN_HEX_KEY_BYTES && run.bytes().all(|b| b.is_ascii_hexdigit());
    run.len() >= MIN_RANDOM_RUN_BYTES
        && ((is_mixed(run, BYTES_PER_CHANGE) && !is_wordy(run))
            || (is_hex() && !is_number(run))
            || (is_unspeakable(run) && !is_wordy(run) && !is_stand_in(run)))
}

fn is_mixed(run: &str, bytes_per_change: usize) -> bool {
    let class = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
    let changes = run.as_bytes().windows(2).filter(|pair| class(pair[0]) != class(pair[1])).count();
    changes >= run.len() / bytes_per_change
}

/// Whether `run` is nearly all words in camel case, as `OrderServiceV2Client` is.
fn is_wordy(run: &str) -> bool {
    static WORD: LazyLock<Regex> = pattern!(r"(?:^[a-z]|[A-Z])[a-z]{2,}");
    let words = WORD.find_iter(run).map(|word| word.as_str());
    let speakable = words.filter(|word| word.contains(is_vowel) && !is_unspeakable(word));
    speakable.map(str::len).sum::<usize>() * 5 >= run.len() * 4
}

fn is_unspeakable(text: &str) -> bool {
    let mut consonants = text.split(|c: char| is_vowel(c) || !c.is_ascii_alphabetic());
    consonants.any(|run| run.len() >= UNSPEAKABLE_CONSONANTS)
}

fn is_vowel(c: char) -> bool {
    matches!(c.to_ascii_lowercase(), 'a' | 'e' | 'i' | 'o' | 'u' | 'y')
}
