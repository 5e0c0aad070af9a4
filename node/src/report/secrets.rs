//! Which parts of a variable or an env file are worth hiding, and how much.

use std::{collections::BTreeSet, sync::LazyLock};

use percent_encoding::percent_decode_str;
use regex::Regex;

/// Shorter values would match ordinary text.
pub const MIN_LENGTH: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sensitivity {
    /// Such as `NODE_ENV=production`: masked in reports, free to appear in code.
    Setting,
    /// Masked in reports, and never pushed.
    Credential,
}

pub fn is_secret_shaped(name: &str) -> bool {
    const WORDS: &str = "SECRET TOKEN KEY PASSWORD PASSWD CREDENTIAL DSN DATABASE_URL CONNECTION";
    let name = name.to_ascii_uppercase();
    WORDS.split(' ').any(|word| name.contains(word))
}

/// The password of each `scheme://user:password@` in `value`, as written and decoded.
pub fn url_passwords(value: &str) -> Vec<String> {
    static USERINFO: LazyLock<Regex> = LazyLock::new(|| pattern(r"://[^/:@ ]*:([^/ ]+)@"));
    let written = USERINFO.captures_iter(value).map(|found| found[1].to_owned());
    written.flat_map(|it| [percent_decode_str(&it).decode_utf8_lossy().into_owned(), it]).collect()
}

/// The same for one of the owner's settings, where a proxy's address may leave out the scheme.
pub fn setting_passwords(name: &str, value: &str) -> Vec<String> {
    let is_proxy = name.to_ascii_lowercase().ends_with("proxy");
    url_passwords(&format!("{}{value}", if is_proxy { "://" } else { "" }))
}

/// The value itself, and each part that is as good as the whole to a thief.
pub fn in_variable(name: &str, value: &str) -> Vec<(String, Sensitivity)> {
    let rate = |text: &str| {
        if is_credential(name, text) { Sensitivity::Credential } else { Sensitivity::Setting }
    };
    let mut found = vec![(value.to_owned(), rate(value))];
    for password in url_passwords(value) {
        // A development database's `postgres:postgres` must not forbid the word.
        let is_common = is_word(&password) || is_reference(&password);
        found.push((
            password,
            if is_common { Sensitivity::Setting } else { Sensitivity::Credential },
        ));
    }
    let split_at =
        |is_break: fn(char) -> bool| value.split("\\n").flat_map(move |it| it.split(is_break));
    let words = split_at(|c| c.is_whitespace() || "\"',;&=?:@".contains(c));
    let runs = split_at(|c| !c.is_ascii_alphanumeric());
    let random_parts = words.chain(runs).filter(|part| *part != value && looks_random(part));
    found.extend(random_parts.map(|part| (part.to_owned(), rate(part))));
    found
}

/// Dialects of env file disagree on quotes and comments, so this takes every reading. A line that
/// assigns nothing may still hold a key: a commented-out one, or the middle of a PEM block.
pub fn in_env_file(content: &str) -> Vec<(String, Sensitivity)> {
    let mut found = Vec::new();
    for line in content.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim) {
        match line.split_once('=') {
            Some((name, value)) if !line.starts_with('#') && assigns_something(value) => {
                let name = name.split_whitespace().last().unwrap_or_default();
                found.extend(readings(value.trim()).iter().flat_map(|it| in_variable(name, it)));
            }
            _ => {
                let parts = in_variable("", line).into_iter();
                found.extend(parts.filter(|(_, level)| *level == Sensitivity::Credential));
            }
        }
    }
    found
}

fn assigns_something(value: &str) -> bool {
    !before_comment(value).trim_matches('=').is_empty()
}

fn before_comment(value: &str) -> &str {
    static COMMENT: LazyLock<Regex> = LazyLock::new(|| pattern(r"\s+#"));
    COMMENT.split(value).next().unwrap_or(value)
}

fn readings(value: &str) -> BTreeSet<String> {
    static QUOTED: LazyLock<Regex> =
        LazyLock::new(|| pattern(r#"^(?:"((?:\\.|[^"\\])*)"|'([^']*)'|`([^`]*)`)"#));
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\\(?:[nrt]|(.))"));
    let cut_short = match QUOTED.captures(value).map(|found| found.extract()) {
        Some((_, [inside])) => [inside; 2],
        None => {
            // `Dashboard#2024` must not forbid the word.
            let before_hash = value.split('#').next().map(str::trim_end);
            let before_hash = before_hash.filter(|it| !it.chars().all(char::is_alphabetic));
            [before_comment(value), before_hash.unwrap_or(value)]
        }
    };
    let written = cut_short.into_iter().chain([unquote(value)]);
    written.flat_map(|it| [it.to_owned(), ESCAPE.replace_all(it, "$1").into_owned()]).collect()
}

fn pattern(literal: &str) -> Regex {
    Regex::new(literal).expect("a literal pattern")
}

fn unquote(value: &str) -> &str {
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    ['"', '\'', '`'].into_iter().find_map(inside).unwrap_or(value)
}

fn is_credential(name: &str, value: &str) -> bool {
    let upper = name.to_ascii_uppercase();
    let names_a_secret = is_secret_shaped(name)
        || upper.split('_').any(|word| matches!(word, "PASS" | "PWD" | "SALT" | "PASSPHRASE"));
    let is_armour = value.contains("-----BEGIN") && !value.contains("-----END");
    // Such as `NEXT_PUBLIC_MAPS_KEY`, which a build writes into its output.
    let is_public = upper.split('_').any(|word| matches!(word, "PUBLIC" | "PUBLISHABLE"));
    let passwords = url_passwords(value);
    let is_template = is_reference(value) || passwords.iter().any(|it| is_reference(it));
    let is_stand_in = is_word(value) || is_armour || is_template;
    let seems_secret = looks_random(value) || (names_a_secret && !is_stand_in);
    (seems_secret && !is_public) || passwords.iter().any(|it| !is_reference(it))
}

/// Names another variable, as a compose file in the repository may too.
fn is_reference(value: &str) -> bool {
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"^\$(?:\{[A-Za-z0-9_]+\}|[A-Z]+(?:_[A-Z]+)+)$"));
    REFERENCE.is_match(value)
}

/// A short lower-case word, as in `DB_CONNECTION=postgres` or `PASSWORD=changeme`.
fn is_word(value: &str) -> bool {
    value.len() <= 12 && value.bytes().all(|byte| byte.is_ascii_lowercase())
}

/// Holds a long run that mixes letters with digits, or changes case often, as generated keys do.
fn looks_random(value: &str) -> bool {
    let is_mixed = |run: &str| {
        let class = |byte: u8| (byte.is_ascii_digit(), byte.is_ascii_uppercase());
        let changes = run.as_bytes().windows(2).filter(|to| class(to[0]) != class(to[1])).count();
        run.len() >= 16 && changes >= run.len() / 4
    };
    let is_uuid = uuid::Uuid::try_parse(value).is_ok();
    is_uuid || value.split(|c: char| !c.is_ascii_alphanumeric() && c != '+').any(is_mixed)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::{Sensitivity::*, *};

    fn rating(file: &str, value: &str) -> Option<Sensitivity> {
        in_env_file(file).into_iter().filter(|(found, _)| found == value).map(|(_, is)| is).max()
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
    #[case("API_KEY=$OTHER_KEY", "$OTHER_KEY", Some(Setting))]
    #[case("API_KEY=$uperman1", "$uperman1", Some(Credential))]
    #[case("DSN=pg://app:${DB_PASS}@db", "${DB_PASS}", Some(Setting))]
    #[case("DSN=pg://app:${DB_PASS}@db", "pg://app:${DB_PASS}@db", Some(Setting))]
    #[case("# Copy this file first", "# Copy this file first", None)]
    fn rates(#[case] file: &str, #[case] value: &str, #[case] expected: Option<Sensitivity>) {
        assert_eq!(rating(file, value), expected);
    }
}
