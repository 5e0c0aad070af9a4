//! The ways a secret is commonly written down.

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode_byte, utf8_percent_encode};

use super::{
    squeezed::squeeze,
    unquoted::{Unquoted, taken_literally},
};

/// What an encoder escapes that follows RFC 3986.
pub const STRICT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
/// What JavaScript's `encodeURIComponent` escapes.
const COMPONENT: &AsciiSet =
    &STRICT.remove(b'!').remove(b'*').remove(b'\'').remove(b'(').remove(b')');
/// What an encoder of paths escapes.
const KEEPING_SLASHES: &AsciiSet = &STRICT.remove(b'/');

/// Escaping every byte gives by far the longest spellings, and nobody does it to a certificate.
const MAX_FULLY_ESCAPED_BYTES: usize = 256;

/// The [`Unquoted`] view can shorten a secret. Less than this would match ordinary text.
const MIN_UNQUOTED_BYTES: usize = 6;
const MAX_WORD_BYTES: usize = 12;

/// Quoting that adds what the [`Unquoted`] view cannot tell from the secret's own characters.
const REWRITINGS: &[(&str, &str)] = &[
    // A form's field.
    (" ", "+"),
    // Git and csh step out of the quotes for this one.
    ("!", r"'\!'"),
    // A CDATA section is closed and reopened, in one of three places.
    ("]]>", "]]]]><![CDATA[>"),
    ("]]>", "]]]><![CDATA[]>"),
    ("]]>", "]]>]]&gt;<![CDATA["),
];

const BASE64_GROUP_BYTES: usize = 3;
const BITS_PER_BYTE: usize = 8;
const BITS_PER_BASE64_CHARACTER: usize = 6;

/// The characters that a JSON library writes as `\uXXXX` although it need not.
struct JsonDialect {
    escaped: &'static str,
    escapes_non_ascii: bool,
}

const PYTHON: JsonDialect = JsonDialect { escaped: "", escapes_non_ascii: true };
const GO_AND_RAILS: JsonDialect = JsonDialect { escaped: "<>&", escapes_non_ascii: false };
const GSON: JsonDialect = JsonDialect { escaped: "<>&='", escapes_non_ascii: false };
const DOTNET: JsonDialect = JsonDialect { escaped: "<>&+'`\"", escapes_non_ascii: true };

/// Every spelling of `secret`, as the squeezed text or the [`Unquoted`] one would show it.
pub fn of(secret: &str) -> Vec<Vec<u8>> {
    let mut encoded = vec![hex::encode(secret)];
    for alignment in 0..BASE64_GROUP_BYTES {
        let standard = base64_within(secret, alignment);
        let url_safe = standard.replace('+', "-").replace('/', "_");
        encoded.extend([url_safe, standard]);
    }
    encoded.dedup();

    // Base64 has signs too, which a URL or JSON may escape.
    let mut spellings: Vec<_> =
        encoded.iter().map(|text| taken_literally(text.as_bytes())).collect();
    spellings.extend(unquoted(secret));
    spellings.retain(|spelling| spelling.len() >= MIN_UNQUOTED_BYTES);

    let as_written = encoded.into_iter().chain(escaped(secret)).chain([secret.to_owned()]);
    spellings.extend(as_written.map(|spelling| squeeze(spelling.as_bytes())));
    spellings.sort_unstable();
    spellings.dedup();
    spellings
}

/// What is left of `secret` in the [`Unquoted`] view, whichever tool quoted it.
fn unquoted(secret: &str) -> Vec<Vec<u8>> {
    let mut forms = vec![secret.as_bytes().to_vec()];
    for (plain, rewritten) in REWRITINGS.iter().filter(|(plain, _)| secret.contains(plain)) {
        forms.push(secret.replace(plain, rewritten).into());
    }
    if !secret.is_ascii() {
        // Python and JavaScript write `ä` as `\xe4`, which is also how others write one byte.
        let bytes = |c| u8::try_from(c).map_or_else(|_| String::from(c).into(), |byte| vec![byte]);
        forms.push(secret.chars().flat_map(bytes).collect());
    }

    // A part of the secret may look like an escape. Whether it still does depends on the quoting.
    let views = forms.iter().flat_map(|form| [Unquoted::new(form).view, taken_literally(form)]);
    // The secret `password\` must not forbid pushing the word.
    let is_a_word = |view: &[u8]| {
        view.len() <= MAX_WORD_BYTES
            && view.iter().all(u8::is_ascii_alphabetic)
            && *view != squeeze(secret.as_bytes())
    };
    views.filter(|view| !is_a_word(view)).collect()
}

/// The most common escaped forms, written out. The [`Unquoted`] view misses an escape that a line
/// break has cut in two, or that runs into the text beside it.
fn escaped(secret: &str) -> Vec<String> {
    let mut spellings = Vec::new();
    if secret.len() <= MAX_FULLY_ESCAPED_BYTES {
        spellings.push(secret.bytes().map(percent_encode_byte).collect());
        spellings.push(unicode_escaped(secret, |_| true));
    }
    if secret.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
        return spellings;
    }

    for escaped in [NON_ALPHANUMERIC, STRICT, COMPONENT, KEEPING_SLASHES] {
        let in_a_url = utf8_percent_encode(secret, escaped).to_string();
        let in_a_form = in_a_url.replace("%20", "+");
        spellings.extend([in_a_form, in_a_url]);
    }

    let json = json_escaped(secret);
    spellings.extend([PYTHON, GO_AND_RAILS, GSON, DOTNET].map(|dialect| dialect.respell(&json)));
    let with_escaped_slashes = json.replace('/', "\\/");
    let in_nested_json = json_escaped(&json);
    spellings.extend([with_escaped_slashes, in_nested_json, json]);
    spellings.dedup();
    spellings
}

/// The base64 of `secret` inside a longer text, where it starts `alignment` bytes into a group. The
/// characters at either end are left out if they also hold bits of the neighbouring bytes.
fn base64_within(secret: &str, alignment: usize) -> String {
    let padded = [&[0; BASE64_GROUP_BYTES][..alignment], secret.as_bytes()].concat();
    let encoded = BASE64_STANDARD_NO_PAD.encode(&padded);

    let start = (alignment * BITS_PER_BYTE).div_ceil(BITS_PER_BASE64_CHARACTER);
    let end = padded.len() * BITS_PER_BYTE / BITS_PER_BASE64_CHARACTER;
    encoded.get(start..end).unwrap_or_default().to_owned()
}

impl JsonDialect {
    /// `json` is the inside of a JSON string that escapes only what it must.
    fn respell(&self, json: &str) -> String {
        // A dialect that writes a quote as `\u0022` puts no backslash of its own before that.
        let json =
            if self.escaped.contains('"') { json.replace("\\\"", "\"") } else { json.to_owned() };
        unicode_escaped(&json, |c| self.escapes(c))
    }

    fn escapes(&self, c: char) -> bool {
        if c.is_ascii() {
            c.is_ascii_punctuation() && self.escaped.contains(c)
        } else {
            self.escapes_non_ascii
        }
    }
}

/// `text` as it stands between the quotes of a JSON string.
fn json_escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

fn unicode_escaped(text: &str, is_escaped: impl Fn(char) -> bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if !is_escaped(c) {
            escaped.push(c);
            continue;
        }
        for unit in c.encode_utf16(&mut [0; 2]) {
            let digit = |shift: u32| char::from_digit(u32::from(*unit) >> shift & 0xf, 16);
            escaped.push_str("\\u");
            escaped.extend([12, 8, 4, 0].into_iter().filter_map(digit));
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    #[test]
    fn base64_keeps_each_character_that_the_secret_alone_decides() {
        let spellings = [0, 1, 2].map(|alignment| super::base64_within("open-sesame", alignment));
        assert_eq!(spellings, ["b3Blbi1zZXNhbW", "9wZW4tc2VzYW1l", "vcGVuLXNlc2FtZ"]);
    }
}
