//! What a name says of its value. A word that is missing from a list here makes a setting look like
//! a credential, and never the reverse, unless the value is plain under any unknown name too.

use std::sync::LazyLock;

use regex::Regex;

/// At the end of a name, these describe a thing, even a secret one: `TOKEN_TTL`, `API_KEY_HEADER`.
const ATTRIBUTES: &str = "URL URI ENDPOINT LINK ROUTE PORT PATH FILE FILENAME DIR DIRECTORY FOLDER \
    HEADER NAME FIELD PARAM CLAIM PREFIX TYPE ALG ALGO ALGORITHM CIPHER METHOD MECHANISM MODE \
    SCHEME STRATEGY PROVIDER DRIVER BACKEND ENGINE FORMAT ENCODING TTL TIMEOUT EXPIRY EXPIRE \
    EXPIRATION IN LIFETIME VALIDITY AGE INTERVAL PERIOD DURATION WINDOW DELAY  MS SECS SECOND MINUTE \
    HOUR DAY LENGTH SIZE BYTE LIMIT COUNT ROUND ITERATION ATTEMPT RETRY ENABLED REQUIRED POLICY \
    ISSUER AUDIENCE SCOPE REALM REGION DOMAIN ORIGIN TABLE BUCKET NAMESPACE LOCATION CLASS MODEL \
    LEVEL VERSION CRON SCHEDULE  SAMESITE  BUDGET CAPACITY MARGIN LEEWAY GRANT FLOW HELPER \
    VALIDATOR ENCODER HASHER SEPARATOR REGEX PATTERN SUBJECT ADDR STRENGTH EXP AUD COST";
/// At the end of a name with no secret's word in it, these name a setting.
const SUBJECTS: &str = "HOST HOSTNAME SERVER ADDR ADDRESS IP CIDR BIND  LISTEN NODE \
    NETWORK INTERFACE ZONE CLUSTER INSTANCE SERVICE PROJECT ORG ORGANIZATION TEAM TENANT GROUP \
    REPO REPOSITORY REGISTRY BRANCH IMAGE TAG RELEASE ENV ENVIRONMENT STAGE PROFILE ACTIVE TARGET \
    PLATFORM ARCH TOOLCHAIN RUNTIME DB DATABASE SCHEMA CATALOG COLLECTION INDEX QUEUE TOPIC \
    EXCHANGE CHANNEL STREAM SOURCE CONNECTION TRANSPORT PROTOCOL ADAPTER DIALECT CHARSET COLLATION \
    SSLMODE CACHE STORAGE  DISK HOME BASE DN MODULE PACKAGE PLUGIN  EXTENSION TITLE \
    DESCRIPTION TAGLINE SUBJECT LABEL SLUG TEMPLATE THEME LAYOUT COLOR COLOUR FONT LOGO LOCALE \
    LANG LANGUAGE ALL TZ TIMEZONE COUNTRY CURRENCY EMAIL FROM SENDER TO RECIPIENT AGENT LOG DEBUG \
    OUTPUT EXPORTER SAMPLER ATTRIBUTE PATTERN REGEX GLOB FILTER RANGE SUFFIX FEATURE RATE RATIO \
    THRESHOLD CAPACITY WORKER THREAD CONCURRENCY MAX MIN MEMORY MB UID GID UMASK DATE TIME YEAR \
    ALLOWLIST WHITELIST EDITOR BROWSER SHELL PYTHONPATH CLASSPATH ROLE EVENT ATTR ORDER \
    MANAGER POOL SET CONTAINER LATITUDE LONGITUDE LAT  LONG STORE ID SUBNET EXECUTOR MESSAGE STYLE SCHEDULER";
/// The same, but `user:password` is as likely under these as any other text with a colon.
const ACCOUNTS: &str = "USER USERNAME OWNER BROKER PROXY OPT OPTION ARG FLAG CFLAG CXXFLAG LDFLAG GOFLAG \
    RUSTFLAG MAKEFLAG COMMAND CMD";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// `DB_PASS`, `API_KEY`: a person may have chosen the value, so it can look like anything.
    Secret,
    Unknown,
    /// `DB_USER`, `JAVA_OPTS`
    Account,
    /// `LOG_LEVEL`, `TOKEN_URL`
    Setting,
    /// `TENANT_ID`, `PUBLIC_KEY`: the value looks generated, and is shown to anybody.
    Identifier,
}

impl Role {
    pub fn of(name: &str) -> Self {
        static IDENTIFIER: LazyLock<Regex> = pattern!(
            "_(?:IDS?|ACCOUNT_SID|SHA|COMMIT|REVISION|DIGEST|ARN|(?:PUBLIC|PUBLISHABLE|SITE)_?KEY)_$"
        );
        // Whoever has the id of one of these has the thing.
        static BEARER: LazyLock<Regex> =
            pattern!("PASS|SECRET|TOKEN|ACCESS|SESSION|HOOK|COOKIE|(?:KEY|APP|AUTH)_ID");

        // A model's tokens, the keys of a table, and the codes of a standard.
        static NO_SECRET: LazyLock<Regex> = pattern!(
            "_(?:(?:MAX|MIN)_(?:[A-Z]+_)?TOKENS|(?:CACHE|SORT|SHARD|PARTITION|ROUTING|PROJECT|FLAG)_KEY",
            "|(?:COUNTRY|CURRENCY|LANGUAGE|STATUS)_CODE|SAME_SITE)_$",
        );

        let words = words_of(name);
        let last = words.trim_end_matches('_').rsplit('_').next().unwrap_or_default();
        // As in `PGPORT` and `DBNAME`.
        let last = last
            .strip_prefix("PG")
            .or(last.strip_prefix("DB"))
            .filter(|it| it.len() > 2)
            .unwrap_or(last);
        let forms = [last, last.trim_end_matches('S'), &last.replace("IES", "Y")];
        let ends_with = |list: &str| list.split(' ').any(|word| forms.contains(&word));

        if IDENTIFIER.is_match(&words) && !BEARER.is_match(&words) {
            Self::Identifier
        } else if ends_with(ATTRIBUTES) || NO_SECRET.is_match(&words) {
            Self::Setting
        } else if mentions_a_secret(name) {
            Self::Secret
        } else if ends_with(SUBJECTS) {
            Self::Setting
        } else if ends_with(ACCOUNTS) {
            Self::Account
        } else {
            Self::Unknown
        }
    }
}

/// Whether any word of `text` is one for a secret.
pub fn mentions_a_secret(text: &str) -> bool {
    static SECRET: LazyLock<Regex> = pattern!(
        "PASS|PWD?_|SECRET|TOKEN|KEYS?_|CRED|AUTHORIZATION|PRIVATE|MNEMONIC|PHRASE|LICEN[CS]E",
        "|_(?:P|PSWD|SEC|PIN|PSK|PAT|SALT|PEPPER|SEED|OTP|TOTP|SIG|SIGNATURE|HMAC|BEARER|BASIC|UNLOCK",
        "|RECOVERY|ANSWER|COMMUNITY|CVV)_|(?:AUTH|CODES?|JWT|COOKIE|LOGINS?)_$",
    );
    SECRET.is_match(&words_of(text))
}

/// `db.adminPassword2` becomes `_DB_ADMIN_PASSWORD_`.
fn words_of(name: &str) -> String {
    static WORD: LazyLock<Regex> = pattern!("[A-Z]+[a-z]*|[a-z]+");
    let words: Vec<&str> = WORD.find_iter(name).map(|word| word.as_str()).collect();
    format!("_{}_", words.join("_")).to_ascii_uppercase()
}
