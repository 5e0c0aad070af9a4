//! The ways a secret is commonly written down.

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// What RFC 3986 encoders leave alone, and the laxer set of `encodeURIComponent`.
const STRICT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const COMPONENT: &AsciiSet =
    &STRICT.remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')');
const KEEPING_SLASHES: &AsciiSet = &STRICT.remove(b'/');
/// What Python, Go and Rails, Gson and .NET write as `\u`: these, and whether all but ASCII too.
const JSON_DIALECTS: [(&str, bool); 4] =
    [("", true), ("<>&", false), ("<>&='", false), ("<>&+'`\"", true)];

/// Each is squeezed, and is matched without regard to case.
pub fn of(secret: &str) -> Vec<Vec<u8>> {
    let mut spellings = vec![secret.to_owned(), hex::encode(secret)];
    for alignment in 0..3 {
        let encoded = base64_within(secret, alignment);
        spellings.extend([encoded.replace('+', "-").replace('/', "_"), encoded]);
    }
    for set in [NON_ALPHANUMERIC, STRICT, COMPONENT, KEEPING_SLASHES] {
        let encoded = utf8_percent_encode(secret, set).to_string();
        spellings.extend([encoded.replace("%20", "+"), encoded]);
    }
    // Nobody escapes every byte of a certificate, and these spellings are the longest by far.
    if secret.len() <= 256 {
        spellings.push(secret.bytes().map(|byte| format!("%{byte:02x}")).collect());
        spellings.push(secret.chars().map(unicode_escaped).collect());
    }

    let json = json_escaped(secret);
    for (also, non_ascii) in JSON_DIALECTS {
        let json = if also.contains('"') { json.replace("\\\"", "\"") } else { json.clone() };
        let is_escaped = |c: char| also.contains(c) || (non_ascii && !c.is_ascii());
        let spell = |c| if is_escaped(c) { unicode_escaped(c) } else { c.into() };
        spellings.push(json.chars().map(spell).collect());
    }
    spellings.extend([json.replace('/', "\\/"), json_escaped(&json), json]);

    spellings.iter().map(|spelling| squeeze(spelling.as_bytes())).collect()
}

/// Drops what line wrapping, `xxd` and UTF-16 put between the characters of a value.
pub fn squeeze(bytes: &[u8]) -> Vec<u8> {
    let (mut squeezed, mut length) = (vec![0; bytes.len()], 0);
    // Without a branch: in prose, `retain` mispredicts one at every word.
    for &byte in bytes {
        squeezed[length] = byte;
        length += usize::from(!is_filler(byte));
    }
    squeezed.truncate(length);
    squeezed
}

pub fn is_filler(byte: u8) -> bool {
    byte <= b' '
}

/// The characters that depend on `secret` alone when it starts `alignment` bytes into a group.
fn base64_within(secret: &str, alignment: usize) -> String {
    let padded = [&[0; 2][..alignment], secret.as_bytes()].concat();
    let encoded = BASE64_STANDARD_NO_PAD.encode(&padded);
    let (first, end) = ((alignment * 8).div_ceil(6), padded.len() * 8 / 6);
    encoded.get(first..end).unwrap_or_default().to_owned()
}

fn json_escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn unicode_escaped(c: char) -> String {
    c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn base64_keeps_each_character_that_the_secret_alone_decides() {
        let spellings = [0, 1, 2].map(|alignment| super::base64_within("open-sesame", alignment));
        assert_eq!(spellings, ["b3Blbi1zZXNhbW", "9wZW4tc2VzYW1l", "vcGVuLXNlc2FtZ"]);
    }
}
