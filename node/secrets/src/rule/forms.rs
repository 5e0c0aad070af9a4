//! The forms that a plain setting has. The less its name says, the fewer there are.

use std::sync::LazyLock;

use regex::Regex;

use super::names::{Role, mentions_a_secret};

/// A run of letters and digits up to this length may mix them freely, as `utf8mb4` does.
const MAX_CODE_BYTES: usize = 7;
/// More such runs than this make a licence key.
const MAX_CODES: usize = 2;
const MAX_WORD_BYTES: usize = 20;
const MIN_KEY_BYTES: usize = 16;

pub fn is_plain(role: Role, value: &str) -> bool {
    static REFERENCE: LazyLock<Regex> =
        pattern!(r"\$\{[A-Z][A-Z0-9_]*(?::?-)?\}|\$(?:PG[A-Z]+|[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+)");
    /// Nothing, a switch, a header's scheme, or a certificate: none can be a secret.
    static EMPTY_OF_SECRETS: LazyLock<Regex> = pattern!(
        r"(?-u)^(?:(?i:true|false|yes|no|on|off|null|[01]|bearer |basic )?",
        r"|(?:-----BEGIN (?:CERTIFICATE|PUBLIC KEY)-----[\w+/=\s\\]+-----END [A-Z ]+-----(?:\s|\\n)*)+)$",
    );
    /// An amount, a version, a host, an e-mail address, a path, a colour, or up to two words.
    static SELF_EVIDENT: LazyLock<Regex> = pattern!(
        r"(?-u)^(?:-?\d{1,3}(?:0*|(?:\.\d{1,3})+(?::\d+)?)|(?i:\d+ ?(?:ms|[smhd%]|[kmg]i?b?))|\*",
        r"|(?:[\w.+-]+@)?(?:[a-z0-9-]+\.)+(?:com|org|net|io|dev|local|internal|test|example)(?::\d+)?",
        r"|[a-z][a-z-]*:\d{4}|(?:\.{0,2}|~)(?:/[a-z0-9_.-]+)+/?|#[0-9a-fA-F]{3,6}|[a-z]{1,12}(?:[_-][a-z]{1,12})?)$",
    );
    static IDENTIFIER: LazyLock<Regex> =
        pattern!(r"(?-u)^(?:arn:[\w.:/-]+|(?:sha256:)?[\w./+,-]+=*)$");
    /// An address with a login, another dialect's comment, or what people add to a word to make a
    /// password of it. Java's `-Xmx512m` is none.
    static DOUBTFUL: LazyLock<Regex> = pattern!(
        "://|[:/][^ @]+@|@[^ ]+:|:[0-9]+:[A-Za-z]| ;| //",
        "|[A-WYZ][a-z]{2,}[^A-Za-z0-9 /]?[0-9]{2}|[A-Za-z0-9][!#$&?^~]+[A-Za-z0-9]|^[^ ]+[!#?]$|[@*][0-9]+$",
    );
    static LOGIN: LazyLock<Regex> = pattern!(r"(?:^|[ =,])[^- ][^ :]*:[^ 0-9]|(?:^| )-[apuw]");

    let value = &*REFERENCE.replace_all(value, "");
    // As in `--password sunshine`, or `Bearer sunshine`.
    let names_a_secret_inside = value.contains([' ', '=', ':']) && mentions_a_secret(value);
    let is_text = !DOUBTFUL.is_match(value) && !names_a_secret_inside && is_words(value);
    EMPTY_OF_SECRETS.is_match(value)
        || match role {
            Role::Secret => false,
            Role::Unknown => is_text && SELF_EVIDENT.is_match(value),
            Role::Account => is_text && !LOGIN.is_match(value),
            Role::Setting => is_text,
            Role::Identifier => IDENTIFIER.is_match(value) && secret_prefix(value).is_empty(),
        }
}

pub fn is_a_recovery_phrase(text: &str) -> bool {
    static TWELVE_WORDS: LazyLock<Regex> = pattern!(r#"(?:[A-Za-z][a-z]{2,7}[ ,._"'-]+){11}"#);
    TWELVE_WORDS.is_match(text)
}

/// Whether `text` is a few words and numbers, with any signs between them.
pub fn is_words(text: &str) -> bool {
    let runs = text.split(|letter: char| !letter.is_alphanumeric());
    let codes: Vec<&str> = runs.filter(|run| !is_a_word(run)).take(MAX_CODES + 1).collect();
    !is_a_recovery_phrase(text)
        && codes.len() <= MAX_CODES
        && codes.iter().all(|code| code.len() <= MAX_CODE_BYTES)
        && secret_prefix(text).is_empty()
}

/// A word, a number, or a few of them joined, as in `OrderServiceV2`. What a program generates
/// changes between small letters, capitals and digits more often, and has few vowels.
fn is_a_word(run: &str) -> bool {
    static PIECE: LazyLock<Regex> = pattern!("[A-Z]?[a-z]+|[A-Z]+|[0-9]+");
    let pieces: Vec<usize> = PIECE.find_iter(run).map(|piece| piece.len()).collect();
    let letters = run.matches(|letter: char| letter.is_ascii_alphabetic()).count();
    let vowels = run.matches(|letter| "aeiouyAEIOUY".contains(letter)).count();
    pieces.len() <= 2 + run.len() / 6
        && pieces.iter().all(|length| *length <= MAX_WORD_BYTES)
        && (letters <= MAX_CODE_BYTES || vowels * 5 >= letters)
}

/// The start by which a provider marks its secrets, and which its clients check. It may be empty.
pub fn secret_prefix(value: &str) -> &str {
    static PREFIX: LazyLock<Regex> = pattern!(
        r"^(?:sk-ant-[a-z]+[0-9]+-|sk-(?:proj|svcacct|or-v1)-|[sr]k_(?:live|test)_|AKIA|ASIA|AIza",
        r"|(?:sk|rk|whsec|gh[pousr]|github_pat|glpat|xox[abeprs]|xapp|npm|pypi|hf|shpat|dckr_pat)[_-]",
        r"|SG\.|hv[sb]\.|base64:|Bearer |Basic |eyJ)",
    );
    // `sk_SK` is a locale, and `npm-cache` a folder.
    let prefix = PREFIX.find(value).filter(|_| value.len() >= MIN_KEY_BYTES);
    prefix.map_or("", |prefix| prefix.as_str())
}
