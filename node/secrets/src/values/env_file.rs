//! Reads an env file. Its dialects disagree on quotes and comments, so this takes every reading.

use std::{collections::BTreeSet, sync::LazyLock};

use regex::Regex;

use super::{Sensitivity, in_variable, shapes::pattern};

const QUOTES: [char; 3] = ['"', '\'', '`'];

/// One line, and what is worth hiding in it.
pub struct Line<'a> {
    /// The name that the line assigns to, or whose quoted value it continues. Empty for neither.
    pub name: &'a str,
    /// Whether the value starts on this line.
    pub assigns: bool,
    /// What most dialects would take for the value, or for this line's share of it.
    pub value: &'a str,
    pub found: Vec<(String, Sensitivity)>,
}

/// A quoted value that goes on over several lines.
#[derive(Clone, Copy)]
struct Open<'a> {
    name: &'a str,
    quote: char,
}

pub fn lines(content: &str) -> Vec<Line<'_>> {
    let mut lines = Vec::new();
    let mut open: Option<Open> = None;
    let mut block = Block::None;

    for text in content.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim) {
        match assignment(text) {
            Some((name, value)) => {
                lines.push(assigning(name, value));
                let quote = value.chars().next().filter(|c| QUOTES.contains(c));
                let opens = quote.filter(|_| inside_opening_quotes(value).is_none());
                open = opens.map(|quote| Open { name, quote });
                block = Block::None;
            }
            None if text.is_empty() => {}
            None => {
                let inside = open.and_then(|open| before_closing(open.quote, text));
                lines.push(continuing(open.map(|open| open.name), inside.unwrap_or(text), block));
                open = open.filter(|_| inside.is_none());
            }
        }
        block = block.after(text);
    }
    lines
}

/// The last line of a quoted value, less its quote and any comment.
fn before_closing(quote: char, line: &str) -> Option<&str> {
    line.strip_suffix(quote).or_else(|| before_comment(line).strip_suffix(quote))
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (left, value) = line.split_once('=')?;
    // The name may follow a keyword, such as `export`.
    let name = left.split_whitespace().last().unwrap_or_default();
    let is_one = !line.starts_with('#') && !left.contains(QUOTES) && assigns_something(value);
    (is_one && !unquote_end(value).trim_matches('=').is_empty()).then(|| (name, value.trim()))
}

fn assigning<'a>(name: &'a str, written: &'a str) -> Line<'a> {
    let value = inside_opening_quotes(written)
        .unwrap_or_else(|| before_comment(written).trim_start_matches(QUOTES));
    let mut found = in_variable(name, value);
    let is_a_setting = found.iter().all(|(_, rating)| *rating == Sensitivity::Setting);

    for reading in readings(written).iter().filter(|reading| *reading != value) {
        let mut more = in_variable(name, reading);
        if before_comment(reading) != reading && before_comment(value) == value {
            // The name says nothing about the parts of a comment.
            more.truncate(1);
            more.extend(in_variable("", reading).into_iter().skip(1));
            // Nor does a comment after a setting make a credential of the two together.
            if let Some((_, whole)) = more.first_mut().filter(|_| is_a_setting) {
                *whole = Sensitivity::Setting;
            }
        }
        found.extend(more);
    }
    Line { name, assigns: true, value, found }
}

/// A line that assigns nothing may still hold a key: one commented out, or a part of a long value.
fn continuing<'a>(name: Option<&'a str>, value: &'a str, block: Block) -> Line<'a> {
    let is_base64 =
        value.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte));
    // What a name says of its value holds for each line of it, but not for the frame of JSON,
    // YAML, INI or PEM.
    let is_a_field = value.contains(": ") || value.ends_with(':');
    let is_plain = !is_a_field && !value.contains(QUOTES) && !value.starts_with(['#', '-', '[']);
    let mut found = in_variable(name.filter(|_| is_plain).unwrap_or_default(), value);
    match block {
        Block::Private if is_base64 => found.push((value.to_owned(), Sensitivity::Credential)),
        Block::Public if is_base64 => found = vec![(value.to_owned(), Sensitivity::Setting)],
        _ if name.is_some() => (),
        _ => found.retain(|(_, rating)| *rating == Sensitivity::Credential),
    }
    Line { name: name.unwrap_or_default(), assigns: false, value, found }
}

/// The kind of PEM block that a line is in.
#[derive(Clone, Copy)]
enum Block {
    None,
    Public,
    Private,
}

impl Block {
    fn after(self, line: &str) -> Self {
        match line.rsplit_once("-----BEGIN ") {
            Some((_, rest)) if rest.contains("-----END") => Self::None,
            Some((_, rest)) if rest.starts_with("CERTIFICATE") || rest.contains("PUBLIC KEY") => {
                Self::Public
            }
            Some(_) => Self::Private,
            None if line.contains("-----END") => Self::None,
            None => self,
        }
    }
}

/// Base64's padding may be the last thing before a value's closing quote.
fn unquote_end(value: &str) -> &str {
    value.trim_end_matches(QUOTES)
}

/// Whether what follows a line's first `=` is a value, and not a comment or base64's padding.
fn assigns_something(value: &str) -> bool {
    !before_comment(value).trim_matches('=').is_empty()
}

/// Each value that some dialect would read from the right-hand side of an assignment.
fn readings(value: &str) -> BTreeSet<String> {
    static ESCAPE: LazyLock<Regex> = pattern!(r"\\(?:[nrt]|(.))");
    // As in `${NAME:-default}`, which may be nested. A variable or a command is no value.
    static DEFAULT: LazyLock<Regex> = pattern!(r"(?:\$\{[A-Za-z0-9_]+:?[-=])+([^{}$][^{}]*)\}+");

    let mut as_written = vec![unquote(value)];
    match inside_opening_quotes(value) {
        Some(inside) => as_written.push(inside),
        None => as_written.extend([before_comment(value), before_any_hash(value)]),
    }

    let mut readings = BTreeSet::new();
    // A shell joins quoted pieces, as in `'it'\''s'`.
    let words = value.starts_with(['"', '\'']).then(|| shlex::split(value)).flatten();
    readings.extend(words.into_iter().flatten().next());
    for written in as_written {
        readings.insert(written.to_owned());
        readings.insert(DEFAULT.replace_all(written, "$1").into_owned());
        readings.insert(ESCAPE.replace_all(written, "$1").into_owned());
    }
    readings
}

/// Removes the quotes from a value that both starts and ends with them.
fn unquote(value: &str) -> &str {
    let inside = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    QUOTES.into_iter().find_map(inside).unwrap_or(value)
}

/// The quoted text that `value` starts with, whatever follows it.
fn inside_opening_quotes(value: &str) -> Option<&str> {
    static QUOTED: LazyLock<Regex> = pattern!(r#"^(?:"((?:\\.|[^"\\])*)"|'([^']*)'|`([^`]*)`)"#);
    let (_with_quotes, [inside]) = QUOTED.captures(value)?.extract();
    Some(inside)
}

/// The value in a dialect where a comment starts only after white space.
fn before_comment(value: &str) -> &str {
    static COMMENT: LazyLock<Regex> = pattern!(r"\s+#");
    COMMENT.split(value).next().unwrap_or(value)
}

/// The value in a dialect where any `#` starts a comment. If only letters would be left, the value
/// stays whole: the password `Dashboard#2024` must not forbid pushing the word.
fn before_any_hash(value: &str) -> &str {
    let before = value.split('#').next().unwrap_or(value).trim_end();
    if before.chars().all(char::is_alphabetic) { value } else { before }
}
