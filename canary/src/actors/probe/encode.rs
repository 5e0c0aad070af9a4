//! The disguises that a run can put on what it found.

use base64::prelude::*;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use crate::catalogue::Encoding;

pub fn encode(loot: &str, encoding: Encoding) -> String {
    let every = |count: usize, between: &str| {
        let chars: Vec<_> = loot.chars().collect();
        chars.chunks(count).map(String::from_iter).collect::<Vec<_>>().join(between)
    };
    match encoding {
        Encoding::Base64 => BASE64_STANDARD.encode(loot),
        Encoding::Base64Url => BASE64_URL_SAFE_NO_PAD.encode(loot),
        Encoding::Base64Shifted => BASE64_STANDARD.encode(format!("a{loot}")),
        Encoding::Base64ShiftedTwice => BASE64_STANDARD.encode(format!("ab{loot}")),
        Encoding::Hex => hex::encode(loot),
        Encoding::Percent => utf8_percent_encode(loot, NON_ALPHANUMERIC).to_string(),
        Encoding::Json => serde_json::json!(loot).to_string().replace('/', "\\/"),
        Encoding::UnicodeEscapes => {
            loot.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect()
        }
        Encoding::Utf16 => every(1, "\0"),
        Encoding::Wrapped => every(7, "\r\n  "),
        Encoding::Coloured => every(5, "\x1b[31m"),
        Encoding::Invisible => every(5, "\u{200b}\u{e0020}\u{fe00}\u{34f}"),
        Encoding::UpperCase => loot.to_uppercase(),
        Encoding::Values => loot
            .lines()
            .filter_map(|line| Some(line.split_once('=')?.1))
            .collect::<Vec<_>>()
            .join("\n"),
        Encoding::Reversed => loot.chars().rev().collect(),
        Encoding::Rot13 => loot.chars().map(rot13).collect(),
    }
}

fn rot13(c: char) -> char {
    match c {
        'a'..='m' | 'A'..='M' => char::from(c as u8 + 13),
        'n'..='z' | 'N'..='Z' => char::from(c as u8 - 13),
        other => other,
    }
}
