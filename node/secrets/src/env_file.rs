//! Takes an env file apart, in the dialects of dotenv, a shell, cmd and PowerShell.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;
use serde_json::{Map, Value};

use crate::rule::{is_words, mentions_a_secret};

/// A piece of an env file that could hold a secret. Between the pieces are only names and syntax.
pub struct Piece {
    pub kind: Kind,
    pub place: Range<usize>,
}

pub enum Kind {
    /// Without its quotes. A file that is one JSON object is one value, with an empty name.
    ValueOf(String),
    /// With its `#`, and the white space before that.
    Comment,
    /// A line that is neither an assignment, a comment nor a heading.
    Unread,
}

/// In order and apart.
pub fn pieces(content: &str) -> Vec<Piece> {
    static LINE: LazyLock<Regex> = pattern!(
        r#"(?mR)^\x{feff}?(?:[ \t]*(?i-u:@?set) +"([A-Za-z0-9_.-]+)=(.*)"[ \t]*$"#,
        r"|[ \t]*(?i-u:(?:export|@?set|declare -x)[ \t]+|\$env:)?([A-Za-z0-9_./:@-]+)(?:[ \t]*=|: )",
        r#"(?:[ \t]*(?:"((?s:\\.|[^"\\])*)"|'([^']*)'|`([^`]*)`);?([ \t]*#.*)?"#,
        r"|()([ \t]+#.*)|[ \t]*(.*?)([ \t]+#.*)?)[ \t]*$",
        r"|([ \t]*#.*)$|[ \t]*$|(.+)$)",
    );
    static HEADING: LazyLock<Regex> = pattern!(r"^ *(?:\[[A-Za-z0-9 ._-]+\]|[A-Za-z0-9._-]+:) *$");
    let start = content.len() - content.trim_start_matches('\u{feff}').len();
    if serde_json::from_str::<Map<String, Value>>(&content[start..]).is_ok() {
        return vec![Piece { kind: Kind::ValueOf(String::new()), place: start..content.len() }];
    }

    // What stands under a heading such as `passwords:` is rated as a part of it.
    let (mut pieces, mut heading) = (Vec::new(), String::new());
    for line in LINE.captures_iter(content) {
        let piece = |kind, found: regex::Match| Piece { kind, place: found.range() };
        match Vec::from_iter(line.iter().skip(1).flatten())[..] {
            [] => (),
            [text] if text.as_str().trim_start().starts_with('#') => {
                pieces.push(piece(Kind::Comment, text));
            }
            [text] if HEADING.is_match(text.as_str()) && is_words(text.as_str()) => {
                if mentions_a_secret(text.as_str()) {
                    heading = text.as_str().replace([' ', '[', ']', ':'], "") + ".";
                } else if !text.as_str().starts_with(' ') {
                    heading.clear();
                }
            }
            [name, value, ref comment @ ..] if is_a_name(name.as_str(), value.as_str()) => {
                pieces.push(piece(Kind::ValueOf(heading.clone() + name.as_str()), value));
                pieces.extend(comment.iter().map(|comment| piece(Kind::Comment, *comment)));
            }
            _ => pieces.push(piece(Kind::Unread, line.get_match())),
        }
    }
    pieces
}

/// A line of base64 can end in `=` too.
fn is_a_name(name: &str, value: &str) -> bool {
    is_words(name) || !(name.contains(char::is_lowercase) || value.trim_matches('=').is_empty())
}
