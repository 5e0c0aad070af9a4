//! Takes a compound value apart: URLs, connection strings, JSON, headers, lists and PEM blocks.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use percent_encoding::percent_decode_str;
use regex::{Captures, Regex};
use serde_json::Value;

use super::{
    hint::{Hint, is_among},
    shapes::{is_address, is_words, looks_like_a_password, looks_random, pattern},
};

/// A field of a connection string is read no further than this.
const MAX_FIELD_BYTES: usize = 4096;

/// A part of a value, and what its place there suggests about it.
pub type Part = (String, Hint);

/// The parts of `value` that could be a secret by themselves. `hint` is that of the whole.
pub fn of(value: &str, hint: Hint) -> Vec<Part> {
    if let Some(json) = as_json(value) {
        let mut parts = Vec::new();
        add_strings(&json, hint, &mut parts);
        return parts;
    }
    let passwords = url_passwords(value).into_iter().chain(login_passwords(value, hint));
    let mut parts: Vec<_> = passwords.map(|password| (password, Hint::Password)).collect();
    parts.extend(fields(value));
    parts.extend(after_scheme(value));
    parts.extend(in_base64(value, hint));
    parts.extend(private_key_lines(value));
    parts.extend(if is_address(value) { tokens_in_url(value, hint) } else { items(value, hint) });
    parts.retain(|(part, _)| !part.is_empty() && part != value);
    parts
}

/// Whether `value` has a structure that says which of its parts are secret.
pub fn is_structured(value: &str) -> bool {
    is_address(value) || as_json(value).is_some() || is_list_of_fields(value)
}

/// Such as `Server=db;User Id=app` or `host=db port=5432`.
pub fn is_list_of_fields(value: &str) -> bool {
    static FIELDS: LazyLock<Regex> = pattern!(
        r"^(?:[a-z]+:)?[A-Za-z][A-Za-z _.-]+=[^;= ]+(?:[; ] ?[A-Za-z][A-Za-z _.-]+=[^;=]+)+;?$"
    );
    FIELDS.is_match(value)
}

/// The password of each `scheme://user:password@` in `value`, decoded and as written.
pub fn url_passwords(value: &str) -> Vec<String> {
    // The second form is a password with a slash that nobody escaped. A port comes before a path.
    static USERINFO: LazyLock<Regex> =
        pattern!(r"://[^/:@ ]*:(?:([^/ ]+)@|([0-9]*[^0-9/@ :\],;][^@ ,]*)@)");
    let written = USERINFO.captures_iter(value).map(|found| found.extract::<1>().1[0]);
    written.flat_map(|written| [percent_decoded(written), written.to_owned()]).collect()
}

/// The password in `user:password`, in Go's `user:password@tcp(host)` and in Oracle's
/// `user/password@host`.
fn login_passwords(value: &str, hint: Hint) -> Vec<String> {
    static WITH_HOST: LazyLock<Regex> = pattern!(
        r"^(?:jdbc:oracle:[a-z]+:[A-Za-z0-9_]+/([^ ]+)@|[A-Za-z0-9_.-]+:([^/ ][^ ]*)@(?:(?:tcp|unix)\(|/|",
        r"[A-Za-z0-9.-]+(?::[0-9]+)?(?:/|$)))",
    );
    static BARE: LazyLock<Regex> =
        pattern!(r"^(?:[A-Za-z0-9_.@+-]+:|[a-z][a-z0-9_]+/)([^/ ][^ ]*)$");
    static AFTER_FLAG: LazyLock<Regex> =
        pattern!(r"(?:^| )(?:-u|--user)[ =][A-Za-z0-9_.@+-]+:([^ ]+)");

    let password = |found: Captures| found.extract::<1>().1[0].to_owned();
    let with_host = WITH_HOST.captures(value).filter(|_| !value.contains("@sha256:"));
    if let Some(found) = with_host.or_else(|| AFTER_FLAG.captures(value)) {
        return vec![password(found)];
    }
    let bare = BARE.captures(value).filter(|_| !is_structured(value)).map(password);
    let Some(bare) = bare.filter(|bare| hint.is_secret() || looks_like_a_password(bare)) else {
        return Vec::new();
    };
    // More fields may follow, as in a password file. A word after a slash is a part of a path.
    let first_field = bare.split(':').next().unwrap_or_default().to_owned();
    let mut passwords = vec![first_field, bare];
    passwords.retain(|password| !is_words(password) || value.ends_with(&format!(":{password}")));
    passwords
}

/// The value of each `name=value`, `name: value` and `--name value` whose name is a secret's. In a
/// list of fields, which is not rated as a whole, it is that of every field.
fn fields(value: &str) -> Vec<Part> {
    static NAME: LazyLock<Regex> = pattern!(
        r#"--([A-Za-z][A-Za-z-]*) +|([A-Za-z_][A-Za-z0-9_.-]*)(?:["']? *= *>?|["'] *: *|: +)"#
    );
    let takes_all = is_list_of_fields(value);
    let mut parts = Vec::new();
    let mut taken_until = 0;
    for found in NAME.captures_iter(value) {
        let (hint, whole) = (Hint::of(found.extract::<1>().1[0]), found.get_match());
        if !(takes_all || hint.is_secret()) || whole.start() < taken_until {
            continue;
        }
        let (before, rest) = (&value[..whole.start()], &value[whole.end()..]);
        let rest = &rest[..rest.floor_char_boundary(MAX_FIELD_BYTES)];
        let field = field_value(before, rest);
        // As in the comment `Password: ask the team`.
        let is_prose = whole.as_str().ends_with(": ")
            && rest.starts_with(&field)
            && field.chars().all(char::is_alphabetic);
        if !is_prose {
            taken_until = whole.end() + field.len();
            parts.extend([(percent_decoded(&field), hint), (field, hint)]);
        }
    }
    parts
}

/// The value that `rest` starts with. What came `before` its name shows what will end it.
fn field_value(before: &str, rest: &str) -> String {
    static ENCLOSED: LazyLock<Regex> =
        pattern!(r#"^(?:"((?:""|\\.|[^"\\])*)"|'((?:''|\\.|[^'\\])*)'|\{((?:\}\}|[^}])*)\})"#);
    static NEXT_FIELD: LazyLock<Regex> = pattern!(r"[,;][A-Za-z][A-Za-z_.-]+=");

    if let Some(enclosed) = ENCLOSED.captures(rest) {
        let [inside] = enclosed.extract().1;
        let closer = enclosed[0].chars().last().map(String::from).unwrap_or_default();
        return inside.replace(&closer.repeat(2), &closer).replace(&format!("\\{closer}"), &closer);
    }
    let until = |ends: &[char]| rest.split(ends).next().unwrap_or(rest).trim();
    let is_first_of_several = !before.contains(['=', '-']) && rest.contains(';');
    if before.ends_with(['?', '&']) {
        until(&['&', ' '])
    } else if before.contains(';') || is_first_of_several {
        until(&[';'])
    } else {
        NEXT_FIELD.split(until(&[' ', '\n'])).next().unwrap_or(rest)
    }
    .to_owned()
}

/// What follows `Bearer` or `Basic` in a header.
fn after_scheme(value: &str) -> impl Iterator<Item = Part> {
    static SCHEME: LazyLock<Regex> = pattern!(
        r"(?:^|[:=] ?)(?i-u:bearer|basic|token|bot|apikey)(?: +|%20)([A-Za-z0-9._~+/=:|-]+)(?:$|[,;\x22'])"
    );
    SCHEME.captures_iter(value).map(|found| (found[1].to_owned(), Hint::Key))
}

/// The text that `value` is the base64 of.
fn in_base64(value: &str, hint: Hint) -> Option<Part> {
    let bytes = BASE64_STANDARD_NO_PAD.decode(value.trim_end_matches('=')).ok()?;
    let text = String::from_utf8(bytes).ok()?;
    let is_text = text.bytes().all(|byte| byte.is_ascii_graphic() || byte.is_ascii_whitespace());
    // Nobody encodes `user:password` but to log in with it.
    let is_login = hint == Hint::None && !text.contains(' ') && text.contains(':');
    is_text.then(|| (text.trim_end().to_owned(), if is_login { Hint::Key } else { hint }))
}

fn private_key_lines(value: &str) -> Vec<Part> {
    static BLOCK: LazyLock<Regex> =
        pattern!(r"-----BEGIN [A-Z0-9 ]*PRIVATE KEY[A-Z ]*-----((?s:.)*?)(?:-----END|$)");
    let bodies = BLOCK.captures_iter(value).map(|found| found.extract::<1>().1[0]);
    let lines = bodies.flat_map(|body| body.split("\\n")).flat_map(str::split_whitespace);
    lines.filter(|line| !line.contains([':', '-'])).map(|line| (line.into(), Hint::Key)).collect()
}

/// A key in the place of the user, or in the path or query of a webhook. A host name is none,
/// however random.
fn tokens_in_url(value: &str, hint: Hint) -> Vec<Part> {
    static AROUND_HOST: LazyLock<Regex> = pattern!(r"://(?:([^/@:]*)[^/@]*@)?[^/?;,]*([^,]*)");
    static LONE_USER: LazyLock<Regex> = pattern!(r"://([^/@:%]{8,})@");
    const HOOK_WORDS: &[&str] =
        &["hook", "hooks", "webhook", "webhooks", "webhookb2", "ping", "hc-ping", "trigger"];

    let is_hook = value.split(['/', '.']).any(|word| is_among(word, HOOK_WORDS));
    // Elsewhere, a UUID in a URL is that of a tenant or a document.
    let is_token = |piece: &&str| {
        let is_uuid = piece.contains('-') && uuid::Uuid::try_parse(piece).is_ok();
        looks_random(piece) && (!is_uuid || is_hook || hint.is_secret())
    };
    let places = AROUND_HOST.captures_iter(value).flat_map(|found| [found.get(1), found.get(2)]);
    let pieces =
        places.flatten().flat_map(|place| place.as_str().split(['/', '?', '&', '=', ';', '#']));
    let hint = if hint == Hint::Public { hint } else { Hint::Key };
    let lone_users = LONE_USER.captures_iter(value).map(|found| found.extract::<1>().1[0]);
    let tokens =
        pieces.filter(is_token).chain(lone_users.filter(|user| is_spelled_with_digits(user)));
    tokens.map(|piece| (piece.to_owned(), hint)).collect()
}

/// A user's name has digits at its end, if at all.
fn is_spelled_with_digits(text: &str) -> bool {
    text.as_bytes().windows(2).any(|pair| pair[0].is_ascii_digit() && pair[1].is_ascii_alphabetic())
}

/// The items of a list. A word is left out: a password may have a comma after one.
fn items(value: &str, hint: Hint) -> Vec<Part> {
    if is_structured(value) || value.contains("-----BEGIN") {
        return Vec::new();
    }
    let items = value.split([',', ';', '\n']).map(str::trim);
    let items = items.filter(|item| !item.chars().all(|c| c.is_alphabetic() || c == ' '));
    items.map(|item| (item.to_owned(), hint)).collect()
}

fn as_json(value: &str) -> Option<Value> {
    value.starts_with(['{', '[']).then(|| serde_json::from_str(value).ok())?
}

/// The parser limits how deep this goes.
fn add_strings(json: &Value, hint: Hint, parts: &mut Vec<Part>) {
    match json {
        Value::String(text) => parts.push((text.clone(), hint)),
        Value::Array(items) => items.iter().for_each(|item| add_strings(item, hint, parts)),
        Value::Object(fields) => {
            // In a map from user to password, no field says which is the secret: all are.
            let is_a_map = !fields.keys().any(|name| Hint::of(name) != Hint::None);
            for (name, field) in fields {
                add_strings(field, if is_a_map { hint } else { Hint::of(name) }, parts);
            }
        }
        _ => {}
    }
}

fn percent_decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
