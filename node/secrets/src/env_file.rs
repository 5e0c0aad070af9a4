//! Takes an env file apart, in the dialects of dotenv, a shell, cmd and PowerShell.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;
use serde_json::{Map, Value};

use crate::rule::is_words;

/// A piece of an env file that could hold a secret. Between the pieces are only names and syntax.
pub struct Piece<'a> {
    pub kind: Kind<'a>,
    pub place: Range<usize>,
}

pub enum Kind<'a> {
    /// Without its quotes. A file that is one JSON object is one value, with an empty name.
    ValueOf(&'a str),
    /// With its `#`, and the white space before that.
    Comment,
    /// A line that is neither an assignment, a comment nor a section's heading.
    Unread,
}

/// In order and apart.
pub fn pieces(content: &str) -> Vec<Piece<'_>> {
    static LINE: LazyLock<Regex> = pattern!(
        r#"(?mR)^\x{feff}?(?:[ \t]*(?i-u:@?set) +"([A-Za-z0-9_.-]+)=(.*)"[ \t]*$"#,
        r"|[ \t]*(?i-u:(?:export|@?set|declare -x)[ \t]+|\$env:)?([A-Za-z0-9_./:@-]+)(?:[ \t]*=|: )",
        r#"(?:[ \t]*(?:"((?s:\\.|[^"\\])*)"|'([^']*)'|`([^`]*)`);?([ \t]*#.*)?"#,
        r"|()([ \t]+#.*)|[ \t]*(.*?)([ \t]+#.*)?)[ \t]*$",
        r"|([ \t]*#.*)$|[ \t]*(?:\[[A-Za-z .]+\])?[ \t]*$|(.+)$)",
    );
    let start = content.len() - content.trim_start_matches('\u{feff}').len();
    if serde_json::from_str::<Map<String, Value>>(&content[start..]).is_ok() {
        return vec![Piece { kind: Kind::ValueOf(""), place: start..content.len() }];
    }

    let mut pieces = Vec::new();
    for line in LINE.captures_iter(content) {
        let piece = |kind, found: regex::Match| Piece { kind, place: found.range() };
        match Vec::from_iter(line.iter().skip(1).flatten())[..] {
            [] => (),
            [text] if text.as_str().trim_start().starts_with('#') => {
                pieces.push(piece(Kind::Comment, text));
            }
            // A line of base64 can end in `=` too.
            [name, value, ref comment @ ..] if is_words(name.as_str()) => {
                pieces.push(piece(Kind::ValueOf(name.as_str()), value));
                pieces.extend(comment.iter().map(|comment| piece(Kind::Comment, *comment)));
            }
            _ => pieces.push(piece(Kind::Unread, line.get_match())),
        }
    }
    pieces
}
