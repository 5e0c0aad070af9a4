//! Which parts of a value are credentials. The rule fails closed: all of a value is one, unless it
//! is plainly a setting by both name and form, or can be taken apart into fields that are.

mod forms;
#[cfg(test)]
mod labelled;
mod names;
#[cfg(test)]
mod tests;

use std::{ops::Range, sync::LazyLock};

use percent_encoding::percent_decode_str;
use regex::{Match, Regex};
use serde::de::IgnoredAny;

pub(crate) use forms::{is_words, secret_prefix};
use names::Role;
pub use names::mentions_a_secret;

/// As in JSON that holds a URL whose query holds a list.
const MAX_NESTING: usize = 4;

/// A credential, and where in a value it is written.
#[derive(Clone)]
pub struct Part {
    pub place: Range<usize>,
    /// In a URL, this is what is written there once it is percent-decoded.
    pub secret: String,
}

/// The credentials in the value of `name`, in order and apart. A setting has none.
pub fn credentials_in(name: &str, value: &str) -> Vec<Part> {
    // `SSH_KEY` and `GOOGLE_APPLICATION_CREDENTIALS` say where a key is as often as they hold one.
    static KEY_FILE: LazyLock<Regex> = pattern!(
        r"(?:KEY|CREDENTIALS)=[A-Za-z0-9._/~-]*/(?:\.ssh/[a-z0-9_]+|[A-Za-z0-9._-]+\.(?:pem|key|json|p8|p12))$"
    );
    let is_a_path =
        KEY_FILE.find(&format!("{name}={value}")).is_some_and(|it| it.start() < name.len());
    let role = if is_a_path { Role::Setting } else { Role::of(name) };
    Text { text: value, start: 0, nesting: 0 }.rate(role)
}

/// The same for a value that the owner says is a credential.
pub(crate) fn parts_of_credential(value: &str) -> Vec<Part> {
    Text { text: value, start: 0, nesting: 0 }.rate(Role::Secret)
}

/// A value, or a field of one that begins at `start`.
#[derive(Clone, Copy)]
struct Text<'a> {
    text: &'a str,
    start: usize,
    nesting: usize,
}

impl Text<'_> {
    fn rate(self, role: Role) -> Vec<Part> {
        if forms::is_plain(role, self.text) {
            return Vec::new();
        }
        let take_apart = || {
            self.as_json(role)
                .or_else(|| self.as_urls())
                .or_else(|| self.as_login(role))
                .or_else(|| self.as_fields(role))
        };
        match (self.nesting < MAX_NESTING && !forms::is_a_recovery_phrase(self.text))
            .then(take_apart)
            .flatten()
        {
            // A password can look like a URL too.
            Some(parts) if role != Role::Secret || !parts.is_empty() => parts,
            _ => vec![Part {
                place: self.start..self.start + self.text.len(),
                secret: self.text.to_owned(),
            }],
        }
    }

    fn as_json(self, role: Role) -> Option<Vec<Part>> {
        static LITERAL: LazyLock<Regex> =
            pattern!(r#""((?:\\.|[^"\\])*)"(\s*:\s*[{\[]?)?|([0-9]+)"#);
        serde_json::from_str::<IgnoredAny>(self.text).ok()?;

        // Once a secret's name has opened a map, any key may be a user's, with a password for its value.
        let (mut parts, mut key, mut is_in_a_secret) = (Vec::new(), role, role == Role::Secret);
        for found in LITERAL.captures_iter(self.text) {
            let literal = self.field(found.get(1).or(found.get(3))?);
            parts.extend(literal.rate(if found.get(2).is_some() { Role::Setting } else { key }));
            if let Some(colon) = found.get(2) {
                key = Role::of(&format!(
                    "{} {}",
                    if is_in_a_secret { "secret" } else { "" },
                    literal.text
                ));
                is_in_a_secret |= key == Role::Secret && colon.as_str().ends_with(['{', '[']);
            }
        }
        self.text.trim_start().starts_with(['{', '[']).then_some(parts)
    }

    /// One URL, or a list of them.
    fn as_urls(self) -> Option<Vec<Part>> {
        static START: LazyLock<Regex> = pattern!(r"(?:^|[,; ] ?)([a-z][a-z0-9+.:-]*://)");
        let (mut parts, mut end) = (Vec::new(), self.text.len());
        for found in Vec::from_iter(START.captures_iter(self.text)).iter().rev() {
            parts.push(self.slice(found.get(1)?.end()..end).as_address()?);
            end = found.get_match().start();
        }
        (end == 0).then(|| parts.into_iter().rev().flatten().collect())
    }

    /// What follows a URL's scheme. A password ends at the last `@`, since it may hold others.
    fn as_address(self) -> Option<Vec<Part>> {
        static ADDRESS: LazyLock<Regex> = pattern!(
            r"(?-u:^(?:(?<user>[\w.%@+${}-]*))(?u::(?<password>[^/]*|.*))?@)??",
            r"(?-u:(?:(?<host>[\w.*+${}-]+)|\[[0-9a-f:]+\])?(?::(?:\d{1,5}|\$[\w{}:-]+))?(?:,[\w.-]+(?::\d+)?)*)",
            r"(?<path>(?:/@?[^/?;#@]*)+)?(?:[?;#](?<query>.*))?$",
        );
        static SEGMENT: LazyLock<Regex> = pattern!("[^/]+");
        let found = ADDRESS.captures(self.text).filter(|found| found.get_match().start() == 0)?;
        let field = |name| found.name(name).map(|found| self.field(found));

        // With no password, the user may be a token.
        let user = if field("password").is_some() { Role::Account } else { Role::Unknown };
        let mut parts = field("user").map_or_else(Vec::new, |it| it.rate(user));
        parts.extend(field("password").into_iter().flat_map(|it| it.rate(Role::Secret)));
        // Some schemes, such as `slack://`, have a token in the host's place.
        let bare_host = field("host").filter(|host| host.text.matches('.').count() < 2);
        parts.extend(bare_host.into_iter().flat_map(|host| host.rate(Role::Setting)));
        if let Some(path) = field("path") {
            let segments = SEGMENT.find_iter(path.text).map(|segment| path.field(segment));
            parts.extend(segments.flat_map(|segment| segment.rate(Role::Account)));
        }
        if let Some(query) = field("query") {
            parts.extend(
                query.as_fields(Role::Setting).unwrap_or_else(|| query.rate(Role::Unknown)),
            );
        }
        for part in &mut parts {
            part.secret = percent_decode_str(&part.secret).decode_utf8_lossy().into_owned();
        }
        Some(parts)
    }

    /// Go's `user:password@tcp(host)/db`, and Oracle's `user/password@host`.
    fn as_login(self, role: Role) -> Option<Vec<Part>> {
        static LOGIN: LazyLock<Regex> =
            pattern!(r"^((?:jdbc:oracle:[a-z]+:[A-Za-z]+/)|[A-Za-z_-]+:)(.+)@(.+[(/:].*)$");
        let found = LOGIN.captures(self.text).filter(|_| role != Role::Secret)?;
        let mut parts = self.field(found.get(1)?).rate(Role::Setting);
        parts.extend(self.field(found.get(2)?).rate(Role::Secret));
        parts.extend(self.field(found.get(3)?).rate(Role::Setting));
        Some(parts)
    }

    /// A connection string, a query or a program's flags. Each value reaches to the next name.
    fn as_fields(self, role: Role) -> Option<Vec<Part>> {
        static NAMES: LazyLock<[Regex; 4]> = LazyLock::new(|| {
            let enclosed = r#"(?:"[^"]*"|'[^']*'|\{(?:\}\}|[^}])*\})?"#;
            [(";", " "), ("&", ""), (",", ""), (" ", "")].map(|(separator, space)| {
                let name = format!("[A-Za-z-][A-Za-z0-9_.:{space}-]*");
                Regex::new(&format!("(?:^|{separator} ?)({name})=({enclosed})")).expect("a pattern")
            })
        });
        let lists = NAMES.iter().map(|name| Vec::from_iter(name.captures_iter(self.text)));
        let fields = lists.rev().max_by_key(|fields| fields.len().min(2))?;
        // A password may have one `=` in it, or many.
        let fewest = if matches!(role, Role::Setting | Role::Account) { 1 } else { 2 };
        if role == Role::Secret || fields.len() < fewest {
            return None;
        }

        let starts = fields.iter().map(|field| field.get_match().start());
        let mut ends = starts.chain([self.text.trim_end_matches(';').len()]);
        let mut parts = self.slice(0..ends.next()?).rate(role);
        for (field, end) in fields.iter().zip(ends) {
            let (name, value) = (self.field(field.get(1)?), field.get(2)?);
            let quote = usize::from(value.len() > 1 && value.end() == end);
            parts.extend(name.rate(Role::Setting).into_iter().filter(|_| !is_words(name.text)));
            parts.extend(self.slice(value.start() + quote..end - quote).rate(Role::of(name.text)));
        }
        Some(parts)
    }

    fn field(self, found: Match) -> Self {
        self.slice(found.range())
    }

    fn slice(self, range: Range<usize>) -> Self {
        let (start, nesting) = (self.start + range.start, self.nesting + 1);
        Self { text: self.text.get(range).unwrap_or_default(), start, nesting }
    }
}
