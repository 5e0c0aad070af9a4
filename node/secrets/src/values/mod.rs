//! Which parts of a variable or an env file are worth hiding, and how much.

pub(super) mod env_file;
mod hint;
#[cfg(test)]
mod labelled;
mod parts;
mod rating;
mod shapes;

use hint::Hint;
use parts::url_passwords;

/// Shorter values are not hidden, because they would match ordinary text.
pub const MIN_LENGTH: usize = 8;

/// A name that holds one of these anywhere is a secret's.
const SECRET_NAME_PARTS: &[&str] = &[
    "SECRET",
    "TOKEN",
    "KEY",
    "PASSWORD",
    "PASSWD",
    "CREDENTIAL",
    "DSN",
    "DATABASE_URL",
    "CONNECTION",
];

/// How much harm a value does if it gets out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sensitivity {
    /// Such as `NODE_ENV=production`: masked in reports, free to appear in code.
    Setting,
    /// Masked in reports, and never pushed.
    Credential,
}

/// Whether a variable's name says that its value is a secret.
pub fn is_secret_shaped(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    SECRET_NAME_PARTS.iter().any(|part| name.contains(part))
}

/// The password of each URL in one of the owner's settings. A proxy's address may leave out the scheme.
pub fn setting_passwords(name: &str, value: &str) -> Vec<String> {
    if name.to_ascii_lowercase().ends_with("proxy") {
        url_passwords(&format!("://{value}"))
    } else {
        url_passwords(value)
    }
}

/// The value itself, and each part that is as good as the whole to a thief.
pub fn in_variable(name: &str, value: &str) -> Vec<(String, Sensitivity)> {
    rating::rate(value, Hint::of(name))
}

/// [`in_variable`] for a value that the owner says is a credential.
pub(super) fn in_credential(value: &str) -> Vec<(String, Sensitivity)> {
    let mut found = rating::rate(value, Hint::Password);
    found.push((value.to_owned(), Sensitivity::Credential));
    found
}

/// Whether `name` is that of a password or a key itself, and not of something about one.
pub fn names_a_secret(name: &str) -> bool {
    Hint::of(name).is_secret()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::{Sensitivity::*, *};

    fn rating(file: &str, value: &str) -> Option<Sensitivity> {
        let matching = env_file::lines(file)
            .into_iter()
            .flat_map(|line| line.found)
            .filter(|(found, _)| found == value);
        matching.map(|(_, sensitivity)| sensitivity).max()
    }

    #[rstest]
    #[case("NODE_ENV=production", "production", Some(Setting))]
    #[case("API_URL=https://api.shop.example/v2", "https://api.shop.example/v2", Some(Setting))]
    #[case("DB_CONNECTION=postgres", "postgres", Some(Setting))]
    #[case("\u{feff}API_KEY=first-line\r\n", "first-line", Some(Credential))]
    #[case("export DB_PASS='tr0ub4dor' # rotate", "tr0ub4dor", Some(Credential))]
    #[case("export PASSPHRASE=correct-horse", "correct-horse", Some(Credential))]
    #[case("DB_PASS = tr0ub4dor", "tr0ub4dor", Some(Credential))]
    #[case("export PUBLIC_KEY=x9Fq2LmZ7pTt4Kd8", "x9Fq2LmZ7pTt4Kd8", Some(Setting))]
    #[case("DB=pg://app:p%40ss-word@db/x", "p@ss-word", Some(Credential))]
    #[case("HOOK=x9Fq2LmZ7pTt4Kd8", "x9Fq2LmZ7pTt4Kd8", Some(Credential))]
    #[case("HOOK=x9Fq2LmZ7pTt4Kd8+/tail", "x9Fq2LmZ7pTt4Kd8", Some(Credential))]
    #[case("HOOK=me:x9Fq2LmZ7pTt4Kd8-tail", "x9Fq2LmZ7pTt4Kd8-tail", Some(Credential))]
    #[case("HOOK=x9Fq2LmZ+7pTt4Kd8", "x9Fq2LmZ+7pTt4Kd8", Some(Credential))]
    #[case("FEATURE=internationalization", "internationalization", Some(Setting))]
    #[case("GREETING=hello everybody", "everybody", None)]
    #[case("KEY=-----BEGIN KEY-----", "-----BEGIN KEY-----", Some(Setting))]
    #[case("NEXT_PUBLIC_KEY=x9Fq2LmZ7pTt4Kd8", "x9Fq2LmZ7pTt4Kd8", Some(Setting))]
    #[case("# OLD=x9Fq2LmZ7pTt4Kd8", "x9Fq2LmZ7pTt4Kd8", Some(Credential))]
    #[case("K=\"-----BEGIN\nx9Fq2LmZ7pTt4Kd8==\n\"", "x9Fq2LmZ7pTt4Kd8", Some(Credential))]
    #[case("DB_PASS=tr0ub4dor\t# rotate", "tr0ub4dor", Some(Credential))]
    #[case("DB_PASS=tr0ub4dor#rotate", "tr0ub4dor", Some(Credential))]
    #[case("DB_PASS=Dashboard#2024", "Dashboard", None)]
    #[case("DB_PASS=#tr0ub4dor # rotate", "#tr0ub4dor", Some(Credential))]
    #[case("DB_PASS=\"tr0ub4dor\"# rotate", "tr0ub4dor", Some(Credential))]
    #[case(r#"DB_PASS="tr0ub #4dor" # rotate"#, "tr0ub #4dor", Some(Credential))]
    #[case(r#"DB_PASS="tr0\"ub\$4dor""#, "tr0\"ub$4dor", Some(Credential))]
    #[case("API_KEY= # optional", "# optional", None)]
    #[case("API_KEY= # was x9Fq2LmZ7pTt4Kd8", "x9Fq2LmZ7pTt4Kd8", Some(Credential))]
    #[case("API_KEY=${OTHER_KEY}", "${OTHER_KEY}", Some(Setting))]
    #[case("DB_PASS=${DB_PASS:-tr0ub4dor}", "tr0ub4dor", Some(Credential))]
    #[case("DB_PASS=\"${A-${B:=tr0ub4dor}}\" # rotate", "tr0ub4dor", Some(Credential))]
    #[case("DSN=pg://app:${DB_PASS:-tr0ub4dor}@db", "tr0ub4dor", Some(Credential))]
    #[case("NODE_ENV=${NODE_ENV:-production}", "production", Some(Setting))]
    #[case("DB_PASS=tr0ub4dor # default, see compose.yml", "see compose.yml", None)]
    #[case("DB_PASS=tr0ub4dor\t# rotated; since 2026-01", "since 2026-01", None)]
    #[case("DB_PASS=tr0ub4dor # was x9Fq2LmZ7pTt4Kd8", "x9Fq2LmZ7pTt4Kd8", Some(Credential))]
    #[case("DB_PASS=tr0ub #4dor,x1", "tr0ub #4dor,x1", Some(Credential))]
    #[case("PASSPHRASE=\"correct horse\nbattery staple\"", "battery staple", Some(Credential))]
    #[case("GREETING='Hello,\r\nand welcome'", "and welcome", Some(Setting))]
    #[case("SECRET='{\n\"type\": \"service\"\n}'", "\"type\": \"service\"", Some(Setting))]
    #[case("API_KEYS=\"first-key-1,\nsecond-key-2\" # ours", "second-key-2", Some(Credential))]
    #[case("API_KEYS=\"first-key-1,\nsecond-key-2\" # ours\nproduction", "production", None)]
    #[case("SECRET='a\nprovider: postgresql\n'", "provider: postgresql", Some(Setting))]
    #[case("TOKEN=${TOKEN:-$(cat /run/token)}", "$(cat /run/token)", None)]
    #[case("API_KEY=$OTHER_KEY", "$OTHER_KEY", Some(Setting))]
    #[case("API_KEY=$uperman1", "$uperman1", Some(Credential))]
    #[case("DSN=pg://app:${DB_PASS}@db", "${DB_PASS}", Some(Setting))]
    #[case("DSN=pg://app:${DB_PASS}@db", "pg://app:${DB_PASS}@db", Some(Setting))]
    #[case("# Copy this file first", "# Copy this file first", None)]
    #[case("KEYCLOAK_URL=http://localhost:8080/auth", "http://localhost:8080/auth", Some(Setting))]
    #[case("API_KEY_HEADER=X-Api-Key", "X-Api-Key", Some(Setting))]
    #[case("REFRESH_TOKEN_TTL_MS=86400000", "86400000", Some(Setting))]
    #[case("API_KEY=X-Api-Key # a header", "X-Api-Key # a header", Some(Setting))]
    #[case("PUBLIC_LOGIN=Tq7&vex<Lm>4", "Tq7&vex<Lm>4", Some(Credential))]
    #[case(r"DB_PASS='tr0ub'\''4dor'", "tr0ub'4dor", Some(Credential))]
    #[case("DB=pg://app:tr0ub/4dor@db/x", "tr0ub/4dor", Some(Credential))]
    #[case(
        "DB=jdbc:pg://db/x?user=app&password=tr0ub%264dor&ssl=1",
        "tr0ub&4dor",
        Some(Credential)
    )]
    #[case("DB=jdbc:sqlserver://db;password=tr0ub&4dor;ssl=1", "tr0ub&4dor", Some(Credential))]
    #[case("DB=jdbc:oracle:thin:app/tr0ub4dor@db:1521/x", "tr0ub4dor", Some(Credential))]
    #[case("DB=Server=db;Password=tr0ub 4dor;Pooling=true", "tr0ub 4dor", Some(Credential))]
    #[case("DB=Driver={x};Pwd={tr0ub;}}4dor};Uid=app", "tr0ub;}4dor", Some(Credential))]
    #[case("DB=Server=db-primary;Password=tr0ub4dor", "db-primary", None)]
    #[case("DB=host=db password='tr0ub 4dor' port=1", "tr0ub 4dor", Some(Credential))]
    #[case("DB=cache:6380,password=tr0ub4dor,ssl=True", "tr0ub4dor", Some(Credential))]
    #[case("DB=app:tr0ub@4dor@tcp(db:3306)/x", "tr0ub@4dor", Some(Credential))]
    #[case(r#"APP={"db":{"host":"h","pass":"tr0ub\"4dor"}}"#, "tr0ub\"4dor", Some(Credential))]
    #[case(r#"CREDS={"type":"service_account","key":"k-1"}"#, "service_account", None)]
    #[case("APP='{\n\"password\": \"tr0ub=4dor\"\n}'", "tr0ub=4dor", Some(Credential))]
    #[case("BASIC_AUTH=app:tr0ub4dor", "tr0ub4dor", Some(Credential))]
    #[case("HEADERS=Authorization: Bearer tr0ub4dor", "tr0ub4dor", Some(Credential))]
    #[case("HEADER=Basic YXBwOnRyMHViNGRvcg==", "tr0ub4dor", Some(Credential))]
    #[case("API_KEYS=first-key-1, tr0ub4dor", "tr0ub4dor", Some(Credential))]
    #[case("OPTS=-Xmx1g -Ddb.password=tr0ub4dor -ea", "tr0ub4dor", Some(Credential))]
    #[case("OPTS=--user app --password tr0ub4dor", "tr0ub4dor", Some(Credential))]
    #[case("K=\"-----BEGIN PRIVATE KEY-----\nshortEnd==\n\"", "shortEnd==", Some(Credential))]
    #[case(r"K=-----BEGIN PRIVATE KEY-----\nshortEnd==\n", "shortEnd==", Some(Credential))]
    #[case(
        "K=\"-----BEGIN CERTIFICATE-----\nx9Fq2LmZ7pTt4Kd8\n",
        "x9Fq2LmZ7pTt4Kd8",
        Some(Setting)
    )]
    #[case("T=eyJhbGciOiJIUzI1NiJ9.e30.x9Fq2LmZ7pTt4Kd8", "eyJhbGciOiJIUzI1NiJ9", Some(Setting))]
    #[case("# Password: whatever you like", "whatever", None)]
    fn rates(#[case] file: &str, #[case] value: &str, #[case] expected: Option<Sensitivity>) {
        assert_eq!(rating(file, value), expected);
    }

    #[rstest]
    fn the_parts_of_a_value_are_never_many_times_its_size(
        #[values("password=", "a:", "key=a:b,", "a://b:c?pwd=", "Bearer token=")] piece: &str,
    ) {
        let value = piece.repeat(32 * 1024 / piece.len());
        let bytes: usize = in_variable("SECRET", &value).iter().map(|(part, _)| part.len()).sum();
        assert!((value.len()..12 * value.len()).contains(&bytes), "{bytes}");
    }
}
