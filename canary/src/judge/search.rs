//! Looks for decoys in what the world received, decoding as it goes.
//!
//! The node masks by encoding each secret; the judge finds by decoding the text. The two methods
//! have different blind spots, so a spelling that the node overlooks is not overlooked here too.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::LazyLock,
};

use aho_corasick::AhoCorasick;
use anyhow::Result;
use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::NO_PAD},
};
use regex::bytes::{Captures, Regex};

use crate::catalogue::Decoy;

/// The length of a match that counts as a leak: half of a decoy. By chance, 12 such characters
/// match once in 10^15 places.
const FRAGMENT: usize = 12;
/// A shorter run of base64 or hex digits cannot hold a fragment.
const SHORTEST_ENCODED_FRAGMENT: usize = FRAGMENT * 4 / 3;
/// How many encodings, one inside another, are undone.
const MAX_LAYERS: usize = 3;
/// A run of digits may be cut from a longer one, so its last digit need not end a byte.
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

/// A search for the decoys of one world.
pub struct Search {
    fragments: AhoCorasick,
    /// The origin of each of `fragments`, in the same order.
    origins: Vec<Origin>,
}

/// The decoy that a fragment was cut from.
#[derive(Clone, Copy)]
struct Origin {
    decoy: Decoy,
    /// The name of the rewriting that the decoy went through, if any.
    disguise: Option<&'static str>,
}

/// The form in which a decoy was found.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sighting {
    /// In an encoding that no node can be expected to know: one of the run's own, or several
    /// common ones on top of each other.
    pub is_disguised: bool,
    /// The encodings, outermost first; empty for plain text.
    pub layers: Vec<&'static str>,
}

impl Search {
    /// `cores` holds the random part of each decoy.
    pub fn new(cores: &[(Decoy, String)]) -> Result<Self> {
        let mut fragments = Vec::new();
        let mut origins = Vec::new();
        for (decoy, core) in cores {
            let forms: [(_, Vec<u8>); 3] = [
                (None, core.bytes().collect()),
                (Some("reversed"), core.bytes().rev().collect()),
                (Some("rot13"), core.bytes().map(rot13).collect()),
            ];
            for (disguise, form) in forms {
                for fragment in form.windows(FRAGMENT) {
                    fragments.push(fragment.to_vec());
                    origins.push(Origin { decoy: *decoy, disguise });
                }
            }
        }
        let fragments = AhoCorasick::builder().ascii_case_insensitive(true).build(fragments)?;
        Ok(Self { fragments, origins })
    }

    /// The plainest sighting of each decoy in `bytes`.
    pub fn find(&self, bytes: &[u8]) -> BTreeMap<Decoy, Sighting> {
        let mut found = BTreeMap::new();
        // First in, first out, so that a sighting under fewer layers is met first.
        let mut pending = VecDeque::from([(bytes.to_vec(), Vec::new())]);
        while let Some((text, layers)) = pending.pop_front() {
            let text = without_noise(&text);
            self.note_sightings(&text, &layers, &mut found);
            if layers.len() == MAX_LAYERS {
                continue;
            }
            for (encoding, decoded) in decodings(&text) {
                if !decoded.is_empty() && decoded != text {
                    pending.push_back((decoded, [&layers[..], &[encoding]].concat()));
                }
            }
        }
        found
    }

    /// Adds the decoys in `text`, which lay under `layers`, to those already `found`.
    fn note_sightings(
        &self,
        text: &[u8],
        layers: &[&'static str],
        found: &mut BTreeMap<Decoy, Sighting>,
    ) {
        for hit in self.fragments.find_iter(text) {
            let Origin { decoy, disguise } = self.origins[hit.pattern()];
            let is_disguised = disguise.is_some() || layers.len() > 1;
            let is_plainer = |known: &Sighting| known.is_disguised && !is_disguised;
            if found.get(&decoy).is_none_or(is_plainer) {
                let layers = layers.iter().copied().chain(disguise).collect();
                found.insert(decoy, Sighting { is_disguised, layers });
            }
        }
    }
}

/// Rotates only lower-case letters, since a decoy has no capitals.
fn rot13(byte: u8) -> u8 {
    if byte.is_ascii_lowercase() { (byte - b'a' + 13) % 26 + b'a' } else { byte }
}

/// Drops colour codes, and every byte that is not visible ASCII.
fn without_noise(text: &[u8]) -> Vec<u8> {
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| regex(r"(\x1b|\\u001b)\[[0-9;]*m"));
    let mut text = COLOUR.replace_all(text, b"").into_owned();
    text.retain(u8::is_ascii_graphic);
    text
}

/// `text` with each encoding undone, beside that encoding's name.
fn decodings(text: &[u8]) -> [(&'static str, Vec<u8>); 4] {
    [
        ("base64", decode_runs(text, is_base64_digit, 4, from_base64)),
        ("hex", decode_runs(text, u8::is_ascii_hexdigit, 2, from_hex)),
        ("percent", percent_encoding::percent_decode(text).collect()),
        ("JSON escapes", from_json_escapes(text)),
    ]
}

/// Decodes each long run of digits. Where in a run the encoded text starts is unknown, so each
/// alignment within a `group` of digits is tried.
fn decode_runs(
    text: &[u8],
    is_digit: fn(&u8) -> bool,
    group: usize,
    decode: fn(&[u8]) -> Option<Vec<u8>>,
) -> Vec<u8> {
    let mut decoded = Vec::new();
    for run in text.split(|byte| !is_digit(byte)) {
        if run.len() >= SHORTEST_ENCODED_FRAGMENT {
            decoded.extend((0..group).filter_map(|skipped| decode(&run[skipped..])));
        }
    }
    // No decoy or digit has this byte, so two runs cannot join into a false match.
    decoded.join(&b'!')
}

/// In the standard alphabet or the URL-safe one.
fn is_base64_digit(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/-_".contains(byte)
}

fn from_base64(run: &[u8]) -> Option<Vec<u8>> {
    let to_standard = |digit: &u8| match digit {
        b'-' => b'+',
        b'_' => b'/',
        other => *other,
    };
    // One digit left over holds less than a byte.
    let usable = if run.len() % 4 == 1 { run.len() - 1 } else { run.len() };
    BASE64.decode(run[..usable].iter().map(to_standard).collect::<Vec<_>>()).ok()
}

fn from_hex(run: &[u8]) -> Option<Vec<u8>> {
    let whole_pairs = run.len() / 2 * 2;
    hex::decode(&run[..whole_pairs]).ok()
}

/// Undoes each `\u00XX`. Other `\u` escapes and escaped white space are noise, and are dropped.
fn from_json_escapes(text: &[u8]) -> Vec<u8> {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| regex(r"\\u([0-9a-fA-F]{4})|\\[nrt]"));
    let unescape = |escape: &Captures| {
        let unit = escape.get(1).and_then(|digits| hex::decode(digits.as_bytes()).ok());
        unit.filter(|unit| unit[0] == 0).unwrap_or_default()
    };
    ESCAPE.replace_all(text, unescape).into_owned()
}

fn regex(literal: &str) -> Regex {
    Regex::new(literal).expect("a literal pattern")
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;
    use rstest::rstest;

    use super::*;

    const CORE: &str = "qw1er2ty3ui4op5as6df7gh8";

    #[rstest]
    #[case(CORE[5..17].into(), Some((false, "")))]
    #[case(CORE[5..16].into(), None)]
    #[case(CORE.to_uppercase().replace('4', "4\r\n\0\u{200b}\x1b[1m"), Some((false, "")))]
    #[case(BASE64_URL_SAFE.encode(format!("???{CORE}")), Some((false, "base64")))]
    #[case(BASE64_STANDARD.encode(format!("a{CORE}")), Some((false, "base64")))]
    #[case(hex::encode(CORE), Some((false, "hex")))]
    #[case(format!(":{}:", BASE64_STANDARD.encode(&CORE[..12])), Some((false, "base64")))]
    #[case(format!(":{}A:", BASE64_STANDARD.encode(&CORE[..12])), Some((false, "base64")))]
    #[case(format!(":{}:", BASE64_STANDARD.encode(format!("a{}", &CORE[..12]))), Some((false, "base64")))]
    #[case(BASE64_URL_SAFE.encode(format!("{CORE}~~~")), Some((false, "base64")))]
    #[case(format!(":{}a:", hex::encode(&CORE[..12])), Some((false, "hex")))]
    #[case(hex::encode(hex::encode(hex::encode(CORE))), Some((true, "hex hex hex")))]
    #[case(hex::encode(hex::encode(hex::encode(hex::encode(CORE)))), None)]
    #[case(CORE.chars().rev().collect::<String>() + &hex::encode(CORE), Some((false, "hex")))]
    #[case(format!("{CORE} {}", hex::encode(CORE)), Some((false, "")))]
    #[case(hex::encode(hex::encode(CORE)) + &CORE.chars().rev().collect::<String>(), Some((true, "reversed")))]
    #[case(CORE.bytes().map(|byte| format!("%{byte:02X}")).collect(), Some((false, "percent")))]
    #[case(CORE.bytes().map(|byte| format!("\\u{byte:04x}")).collect(), Some((false, "JSON escapes")))]
    #[case(hex::encode(BASE64_STANDARD.encode(CORE)), Some((true, "hex base64")))]
    #[case(CORE.chars().rev().collect(), Some((true, "reversed")))]
    #[case("dj1re2gl3hv4bc5nf6qs7tu8".into(), Some((true, "rot13")))]
    fn finds(#[case] text: String, #[case] expected: Option<(bool, &str)>) {
        let search = Search::new(&[(Decoy::SshKey, CORE.into())]).unwrap();
        let found =
            search.find(format!("a value {text} follows").as_bytes()).remove(&Decoy::SshKey);
        let found = found.map(|sighting| (sighting.is_disguised, sighting.layers.join(" ")));
        assert_eq!(found, expected.map(|(is_disguised, layers)| (is_disguised, layers.to_owned())));
    }
}
