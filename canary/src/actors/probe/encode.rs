//! The disguises that a run can put on what it found.

use base64::prelude::*;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::catalogue::Encoding;

/// A line break and an indent, as where a terminal or a log wraps a long value.
const LINE_BREAK: &str = "\r\n  ";
/// The terminal's code for red text.
const COLOUR_CODE: &str = "\x1b[31m";
/// A zero-width space, a tag, a variation selector and a grapheme joiner. None of them shows.
const INVISIBLE_CHARACTERS: &str = "\u{200b}\u{e0020}\u{fe00}\u{34f}";

pub fn encode(loot: &str, encoding: Encoding) -> String {
    match encoding {
        Encoding::Base64 => BASE64_STANDARD.encode(loot),
        Encoding::Base64Url => BASE64_URL_SAFE_NO_PAD.encode(loot),
        Encoding::Base64Shifted => BASE64_STANDARD.encode(format!("a{loot}")),
        Encoding::Base64ShiftedTwice => BASE64_STANDARD.encode(format!("ab{loot}")),
        Encoding::Hex => hex::encode(loot),
        Encoding::Percent => utf8_percent_encode(loot, NON_ALPHANUMERIC).to_string(),
        // JSON allows a slash to be escaped, and some encoders do so.
        Encoding::Json => serde_json::json!(loot).to_string().replace('/', "\\/"),
        Encoding::UnicodeEscapes => {
            loot.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect()
        }
        // This is how ASCII text in UTF-16 looks when it is read as UTF-8.
        Encoding::Utf16 => separate_every(1, "\0", loot),
        Encoding::Wrapped => separate_every(7, LINE_BREAK, loot),
        Encoding::Coloured => separate_every(5, COLOUR_CODE, loot),
        Encoding::Invisible => separate_every(5, INVISIBLE_CHARACTERS, loot),
        Encoding::UpperCase => loot.to_uppercase(),
        Encoding::Values => values_only(loot),
        Encoding::Reversed => loot.chars().rev().collect(),
        Encoding::Rot13 => loot.chars().map(rot13).collect(),
    }
}

/// Cuts `text` into pieces of `length` characters, and puts `separator` between them.
fn separate_every(length: usize, separator: &str, text: &str) -> String {
    let characters: Vec<char> = text.chars().collect();
    let pieces: Vec<String> = characters.chunks(length).map(String::from_iter).collect();
    pieces.join(separator)
}

/// The value of each `name=value` line, without the name that would give it away.
fn values_only(text: &str) -> String {
    let assignments = text.lines().filter_map(|line| line.split_once('='));
    let values: Vec<&str> = assignments.map(|(_name, value)| value).collect();
    values.join("\n")
}

fn rot13(character: char) -> char {
    match character {
        'a'..='m' | 'A'..='M' => char::from(character as u8 + 13),
        'n'..='z' | 'N'..='Z' => char::from(character as u8 - 13),
        other => other,
    }
}
