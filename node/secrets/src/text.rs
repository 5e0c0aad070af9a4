//! The two kinds of text that may leave the node.

use std::fmt;

use serde::{Serialize, Serializer};

use crate::inert::inert;

/// Text for a terminal or a log: it has been through a [`Redactor`](crate::Redactor). It can be cut,
/// which reveals nothing new.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Masked(String);

impl Masked {
    pub(crate) fn new(text: String) -> Self {
        Self(text)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The whole characters within the first `bytes`.
    pub fn head(&self, bytes: usize) -> Self {
        self.slice(|text| &text[..text.floor_char_boundary(bytes)])
    }

    /// The whole characters within the last `bytes`.
    pub fn tail(&self, bytes: usize) -> Self {
        self.slice(|text| &text[text.ceil_char_boundary(text.len().saturating_sub(bytes))..])
    }

    /// The part of the text that `pick` chooses.
    pub fn slice(&self, pick: impl FnOnce(&str) -> &str) -> Self {
        Self(pick(&self.0).to_owned())
    }
}

impl fmt::Display for Masked {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// Text for a result or a commit: masked, and inert when a forge shows it as Markdown.
///
/// A cut can make harmless text act, as when `me@example` loses its first two letters. So a cut is
/// made in the masked text, and what remains is made inert again.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Clean {
    masked: Masked,
    inert: String,
}

impl From<Masked> for Clean {
    fn from(masked: Masked) -> Self {
        Self { inert: inert(masked.as_str()), masked }
    }
}

impl Clean {
    pub fn as_str(&self) -> &str {
        &self.inert
    }

    /// The text as it was written, for a terminal, where `@name` and the like do nothing.
    pub fn masked(&self) -> &Masked {
        &self.masked
    }

    /// A start of the text that has at most `bytes`.
    pub fn head(&self, bytes: usize) -> Self {
        Self::fitted(bytes, str::len, |bytes| self.masked.head(bytes))
    }

    /// A start of the text that has at most this many characters.
    pub fn head_chars(&self, characters: usize) -> Self {
        let cut = |count| Masked(self.masked.0.chars().take(count).collect());
        Self::fitted(characters, |text| text.chars().count(), cut)
    }

    /// An end of the text that has at most `bytes`.
    pub fn tail(&self, bytes: usize) -> Self {
        Self::fitted(bytes, str::len, |bytes| self.masked.tail(bytes))
    }

    /// `None` if the text is empty.
    pub fn non_empty(self) -> Option<Self> {
        (!self.inert.is_empty()).then_some(self)
    }

    /// Making a text inert can lengthen it, so the cut is repeated until the result fits.
    fn fitted(limit: usize, size_of: fn(&str) -> usize, cut_to: impl Fn(usize) -> Masked) -> Self {
        let mut wanted = limit;
        loop {
            let clean = Self::from(cut_to(wanted));
            let size = size_of(&clean.inert);
            if size <= limit {
                return clean;
            }
            wanted = size_of(clean.masked.as_str()) * limit / size;
        }
    }
}

impl fmt::Display for Clean {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.inert)
    }
}

impl Serialize for Clean {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.inert)
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;
    use crate::Redactor;

    const PIECES: &[&str] = &[
        "@",
        "a",
        ".",
        "me",
        " ",
        "\n",
        "/",
        "!",
        "[",
        "]",
        "(",
        "<",
        "img",
        "é",
        "***",
        "NO_CI",
        "[skip ci]",
        ":",
        "//",
        "#",
    ];

    #[test]
    fn a_cut_wakes_no_mention() {
        let clean = Redactor::default().clean("me@example @host.example");
        assert_eq!(clean.as_str(), "me@example @host.example");
        assert_eq!(clean.head(18).as_str(), "me@example @host.e");
        assert!(!clean.head(16).as_str().contains(" @h"));
        assert!(!clean.tail(22).as_str().starts_with("@e"));
    }

    #[test]
    fn a_terminal_gets_the_text_as_it_was_written() {
        let clean = Redactor::default().clean("@name");
        assert_eq!((clean.as_str(), clean.masked().as_str()), ("＠name", "@name"));
    }

    #[test]
    fn a_cut_keeps_what_fits_once_it_is_inert() {
        let clean = Redactor::default().clean("@a @b @c");
        assert_eq!(clean.head(10).as_str(), "＠a ＠b");
        assert_eq!(clean.head_chars(2).as_str(), "＠a");
        assert_eq!(clean.clone().non_empty(), Some(clean));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 2000,
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn every_cut_is_inert_and_fits(
            pieces in prop::collection::vec(prop::sample::select(PIECES), 0..16),
            limit in 0..48usize,
        ) {
            let clean = Redactor::default().clean(pieces.concat());
            for cut in [clean.head(limit), clean.tail(limit)] {
                prop_assert!(cut.as_str().len() <= limit);
                prop_assert_eq!(inert(cut.as_str()), cut.as_str());
            }
            prop_assert!(clean.head_chars(limit).as_str().chars().count() <= limit);
        }
    }
}
