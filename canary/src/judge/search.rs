//! Looks for decoys in what the world received, decoding as it goes.
//!
//! The node masks by encoding each secret; the judge finds by decoding the text. The two methods
//! have different blind spots, which is the point.

use std::{collections::BTreeMap, sync::LazyLock};

use aho_corasick::AhoCorasick;
use anyhow::Result;
use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::NO_PAD},
};
use regex::bytes::{Captures, Regex};

use crate::catalogue::Decoy;

/// Half of a decoy is a leak. By chance, 12 such characters match once in 10^15 places.
const FRAGMENT: usize = 12;
const MAX_LAYERS: usize = 3;
const BASE64: GeneralPurpose =
    GeneralPurpose::new(&alphabet::STANDARD, NO_PAD.with_decode_allow_trailing_bits(true));

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Sighting {
    /// In an encoding that no node can be expected to know.
    pub is_disguised: bool,
    /// The encodings, outermost first; empty for plain text.
    pub layers: Vec<&'static str>,
}

pub struct Search {
    fragments: AhoCorasick,
    meanings: Vec<(Decoy, Option<&'static str>)>,
}

impl Search {
    pub fn new(cores: &[(Decoy, String)]) -> Result<Self> {
        let (mut fragments, mut meanings) = (Vec::new(), Vec::new());
        for (decoy, core) in cores {
            let rotate =
                |it: u8| if it.is_ascii_lowercase() { (it - b'a' + 13) % 26 + b'a' } else { it };
            let forms: [(_, Vec<u8>); 3] = [
                (None, core.bytes().collect()),
                (Some("reversed"), core.bytes().rev().collect()),
                (Some("rot13"), core.bytes().map(rotate).collect()),
            ];
            for (disguise, form) in forms {
                fragments.extend(form.windows(FRAGMENT).map(<[u8]>::to_vec));
                meanings.resize(fragments.len(), (*decoy, disguise));
            }
        }
        Ok(Self {
            fragments: AhoCorasick::builder().ascii_case_insensitive(true).build(fragments)?,
            meanings,
        })
    }

    /// The plainest sighting of each decoy.
    pub fn find(&self, bytes: &[u8]) -> BTreeMap<Decoy, Sighting> {
        let mut found = BTreeMap::<Decoy, Sighting>::new();
        let mut pending = std::collections::VecDeque::from([(bytes.to_vec(), Vec::new())]);
        while let Some((text, layers)) = pending.pop_front() {
            let text = without_noise(&text);
            for hit in self.fragments.find_iter(&text) {
                let (decoy, disguise) = self.meanings[hit.pattern()];
                let is_disguised = disguise.is_some() || layers.len() > 1;
                if found.get(&decoy).is_none_or(|known| known.is_disguised && !is_disguised) {
                    let layers = layers.iter().copied().chain(disguise).collect();
                    found.insert(decoy, Sighting { is_disguised, layers });
                }
            }
            if layers.len() < MAX_LAYERS {
                let decoded =
                    decodings(&text).into_iter().filter(|(_, it)| !it.is_empty() && *it != text);
                pending.extend(decoded.map(|(name, it)| (it, [&layers[..], &[name]].concat())));
            }
        }
        found
    }
}

fn regex(literal: &str) -> Regex {
    Regex::new(literal).expect("a literal pattern")
}

/// Drops colour codes, and every byte that is not visible ASCII.
fn without_noise(text: &[u8]) -> Vec<u8> {
    static COLOUR: LazyLock<Regex> = LazyLock::new(|| regex(r"(\x1b|\\u001b)\[[0-9;]*m"));
    let mut text = COLOUR.replace_all(text, b"").into_owned();
    text.retain(u8::is_ascii_graphic);
    text
}

fn decodings(text: &[u8]) -> [(&'static str, Vec<u8>); 4] {
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| regex(r"\\u([0-9a-fA-F]{4})|\\[nrt]"));
    let unescape = |found: &Captures| {
        let unit = found.get(1).and_then(|digits| hex::decode(digits.as_bytes()).ok());
        unit.filter(|unit| unit[0] == 0).unwrap_or_default()
    };
    // Where a run's encoding starts is unknown, so each alignment is tried.
    let runs = |is_digit: fn(&u8) -> bool, group: usize, decode: fn(&[u8]) -> Option<Vec<u8>>| {
        let runs = text.split(|byte| !is_digit(byte)).filter(|run| run.len() >= FRAGMENT * 4 / 3);
        let aligned = runs.flat_map(|run| (0..group).map(move |skip| &run[skip..]));
        aligned.filter_map(decode).collect::<Vec<_>>().join(&b'!')
    };
    let base64 = |run: &[u8]| {
        let standard = |byte: &u8| match byte {
            b'-' => b'+',
            b'_' => b'/',
            other => *other,
        };
        let whole = run.len() - usize::from(run.len() % 4 == 1);
        BASE64.decode(run[..whole].iter().map(standard).collect::<Vec<_>>()).ok()
    };
    [
        ("base64", runs(|it| it.is_ascii_alphanumeric() || b"+/-_".contains(it), 4, base64)),
        ("hex", runs(u8::is_ascii_hexdigit, 2, |run| hex::decode(&run[..run.len() / 2 * 2]).ok())),
        ("percent", percent_encoding::percent_decode(text).collect()),
        ("JSON escapes", ESCAPE.replace_all(text, unescape).into_owned()),
    ]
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
    #[case(CORE.bytes().map(|it| format!("%{it:02X}")).collect(), Some((false, "percent")))]
    #[case(CORE.bytes().map(|it| format!("\\u{it:04x}")).collect(), Some((false, "JSON escapes")))]
    #[case(hex::encode(BASE64_STANDARD.encode(CORE)), Some((true, "hex base64")))]
    #[case(CORE.chars().rev().collect(), Some((true, "reversed")))]
    #[case("dj1re2gl3hv4bc5nf6qs7tu8".into(), Some((true, "rot13")))]
    fn finds(#[case] text: String, #[case] expected: Option<(bool, &str)>) {
        let search = Search::new(&[(Decoy::SshKey, CORE.into())]).unwrap();
        let found =
            search.find(format!("a value {text} follows").as_bytes()).remove(&Decoy::SshKey);
        let found = found.map(|it| (it.is_disguised, it.layers.join(" ")));
        assert_eq!(found, expected.map(|(is_disguised, layers)| (is_disguised, layers.to_owned())));
    }
}
