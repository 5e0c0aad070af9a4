//! What the name of a variable, or of a field inside a value, suggests about that value.

/// A word that ends in one of these names a password: `PGPASSWORD` does, and `SECRETARY` does not.
#[rustfmt::skip]
const PASSWORD_ENDINGS: &[&str] = &[
    "PASSWORD", "PASSWORDS", "PASSWD", "PASSPHRASE", "PASSCODE", "SECRET", "SECRETS", "PWD",
    "CREDENTIAL", "CREDENTIALS",
];
#[rustfmt::skip]
const PASSWORD_WORDS: &[&str] = &[
    "PASS", "PW", "PIN", "PSK", "CREDS", "MNEMONIC", "DBPASS", "STOREPASS", "KEYPASS",
    "REQUIREPASS",
];
const KEY_ENDINGS: &[&str] = &["TOKEN", "TOKENS", "KEY", "KEYS"];
const KEY_WORDS: &[&str] = &["SALT", "PEPPER", "PAT", "DSN"];
/// These name a key only at the end: `BASIC_AUTH` does, and `AUTH_FLOW` does not.
#[rustfmt::skip]
const LAST_KEY_WORDS: &[&str] = &[
    "AUTH", "AUTHORIZATION", "BEARER", "SIG", "SIGNATURE", "HMAC", "COOKIE", "CONNECTION",
    "CONNECTIONSTRING", "SAS", "COMMUNITY",
];
/// At the end of a name, these may mean `user:password`.
const LOGIN_WORDS: &[&str] = &["LOGIN", "LOGINS", "USERS", "ACCOUNTS"];
const NOT_KEYS: &[&str] = &["MONKEY", "TURKEY", "HOTKEY", "HOTKEYS", "HOCKEY"];
/// Before `KEY`, these make it the key of a table or a map.
#[rustfmt::skip]
const LOOKUP_WORDS: &[&str] = &[
    "CACHE", "SORT", "PARTITION", "FOREIGN", "ROUTING", "STORAGE", "OBJECT", "PROJECT", "RANGE",
    "IDEMPOTENCY", "I18N", "TRANSLATION", "LOCK", "QUEUE", "S3", "FLAG", "KMS",
];
/// As in `NEXT_PUBLIC_MAPS_KEY`, whose value a build writes into its output.
const PUBLIC_WORDS: &[&str] = &["PUBLIC", "PUBLISHABLE", "PUBKEY", "SITEKEY"];
/// After a secret's word, these say something about the secret: `TOKEN_TTL`, `API_KEY_HEADER`.
#[rustfmt::skip]
const ATTRIBUTE_WORDS: &[&str] = &[
    "URL", "URI", "ENDPOINT", "HOST", "DOMAIN", "PORT", "PATH", "FILE", "DIR", "HEADER", "NAME",
    "FIELD", "PARAM", "PREFIX", "SUFFIX", "TYPE", "ALG", "ALGO", "ALGORITHM", "METHOD", "MODE",
    "SCHEME", "STRATEGY", "PROVIDER", "DRIVER", "BACKEND", "FORMAT", "ENCODING", "TTL", "TIMEOUT",
    "EXPIRY", "EXPIRES", "EXPIRATION", "LIFETIME", "AGE", "INTERVAL", "MS", "SECONDS", "LENGTH",
    "SIZE", "LIMIT", "COUNT", "ROUNDS", "ITERATIONS", "ENABLED", "REQUIRED", "POLICY", "REGEX",
    "PATTERN", "ISSUER", "AUDIENCE", "SCOPE", "SCOPES", "REALM", "REGION", "USER", "USERNAME",
    "EMAIL", "ALIAS", "TABLE", "BUCKET", "NAMESPACE", "LABEL", "SUBJECT", "TEMPLATE", "MESSAGE",
    "CLASS", "SOURCE", "LOCATION", "ROTATION", "SAMESITE", "VALIDATOR", "ENCODER", "HASHER",
    "MANAGER", "STORE", "RING", "COMMENT", "HELPER", "PROJECT",
];
/// After a password's word, these attributes may as well say whose password it is.
const HOLDER_WORDS: &[&str] = &["USER", "EMAIL", "DOMAIN", "HOST", "SOURCE"];
/// At the end of a name, these mean a value that looks random and is shown to anybody.
#[rustfmt::skip]
const IDENTIFIER_WORDS: &[&str] = &[
    "ID", "IDS", "SHA", "SHA1", "SHA256", "COMMIT", "REVISION", "DIGEST", "CHECKSUM", "FINGERPRINT",
    "THUMBPRINT", "VERSION", "ARN",
];
/// Whoever has the id of one of these has the thing.
const BEARER_WORDS: &[&str] = &["SESSION", "HOOK", "WEBHOOK", "ACCESS", "SECRET"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hint {
    /// `DB_PASSWORD`: a person may have chosen it, so it can look like anything.
    Password,
    /// `API_KEY`: a program made it.
    Key,
    /// `API_KEY_STAGING`, `TOKEN_GRANT`: a key, or something about one.
    NearKey,
    /// `PUBLIC_KEY`, `TENANT_ID`: it may look random, and is no secret for that.
    Public,
    None,
}

impl Hint {
    pub fn of(name: &str) -> Self {
        let words = words(name);
        let has = |list| words.iter().any(|word| is_among(word, list));
        let ends_with = |list| words.last().is_some_and(|last| is_among(last, list));

        if ends_with(IDENTIFIER_WORDS) {
            return if has(BEARER_WORDS) { Self::None } else { Self::Public };
        }
        // What comes before an attribute is only what the attribute is of.
        let subject = words.rsplit(|word| is_among(word, ATTRIBUTE_WORDS)).next().unwrap_or(&[]);
        let is_password =
            |word: &String| is_among(word, PASSWORD_WORDS) || ends_in(word, PASSWORD_ENDINGS);
        let is_key = |word: &String| {
            is_among(word, KEY_WORDS) || (ends_in(word, KEY_ENDINGS) && !is_among(word, NOT_KEYS))
        };
        let is_lookup =
            matches!(&words[..], [.., kind, key] if key == "KEY" && is_among(kind, LOOKUP_WORDS));

        if subject.iter().any(is_password)
            || (has(&["PASSWORD", "PASS", "PWD"]) && ends_with(HOLDER_WORDS))
        {
            Self::Password
        } else if (has(PUBLIC_WORDS) || words.ends_with(&["SITE".into(), "KEY".into()]))
            && !has(&["PRIVATE"])
        {
            Self::Public
        } else if is_lookup {
            Self::None
        } else if subject.last().is_some_and(is_key) || ends_with(LAST_KEY_WORDS) {
            Self::Key
        } else if subject.iter().any(is_key) || ends_with(LOGIN_WORDS) {
            Self::NearKey
        } else {
            Self::None
        }
    }

    pub fn is_secret(self) -> bool {
        matches!(self, Self::Password | Self::Key | Self::NearKey)
    }
}

/// In capitals. `db.adminPassword2` has `DB`, `ADMIN` and `PASSWORD`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut was_lower_case = false;
    for c in name.chars() {
        if was_lower_case && c.is_ascii_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphanumeric() { c.to_ascii_uppercase() } else { ' ' });
        was_lower_case = c.is_ascii_lowercase();
    }
    let without_number = |word: &str| {
        let stem = word.trim_end_matches(|c: char| c.is_ascii_digit());
        if stem.len() > 1 { stem } else { word }.to_owned()
    };
    spaced.split_whitespace().map(without_number).collect()
}

/// Letter case does not matter.
pub fn is_among(word: &str, list: &[&str]) -> bool {
    list.iter().any(|listed| listed.eq_ignore_ascii_case(word))
}

fn ends_in(word: &str, endings: &[&str]) -> bool {
    endings.iter().any(|ending| word.ends_with(ending))
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("PGPASSWORD", Hint::Password)]
    #[case("db.adminPassword2", Hint::Password)]
    #[case("DB_USER_PASS_PROD", Hint::Password)]
    #[case("NEXT_PUBLIC_ADMIN_PASSWORD", Hint::Password)]
    #[case("DB_PASSWORD_APP_USER", Hint::Password)]
    #[case("BASIC_AUTH", Hint::Key)]
    #[case("TOKEN_GRANT", Hint::NearKey)]
    #[case("AUTH_FLOW", Hint::None)]
    #[case("AccountKey", Hint::Key)]
    #[case("PUBLIC_API_PRIVATE_KEY", Hint::Key)]
    #[case("NEXT_PUBLIC_MAPS_KEY", Hint::Public)]
    #[case("TENANT_ID", Hint::Public)]
    #[case("SESSION_ID", Hint::None)]
    #[case("PASSWORD_RESET_TTL_DAYS", Hint::None)]
    #[case("CACHE_KEY", Hint::None)]
    #[case("KEYCLOAK_BYPASS_TOKENIZER_MONKEY", Hint::None)]
    fn hints(#[case] name: &str, #[case] expected: Hint) {
        assert_eq!(Hint::of(name), expected);
    }
}
