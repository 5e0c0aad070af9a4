//! Finds credentials in content that is too large to hold, such as the files of a commit.

use std::{collections::BTreeSet, sync::Arc};

use super::{matcher::Matcher, squeezed::is_filler};

const ESCAPE: u8 = 0x1b;
/// Chunks are gathered up to this size, since each search repeats the end of the one before.
const MIN_BATCH_BYTES: usize = 64 * 1024;

/// Finds credentials in a stream, however it is cut into chunks.
///
/// It searches two copies of the stream. A secret that is not ASCII shows only in the first, and one
/// that colour codes or invisible characters have split shows only in the second.
pub struct Scanner {
    matcher: Arc<Matcher>,
    /// The end of the stream, with each run of white space reduced to a space, a line break, or
    /// both.
    as_written: Vec<u8>,
    /// A copy of `as_written` without colour codes and non-ASCII bytes.
    as_shown: Vec<u8>,
    in_escape: bool,
    found: BTreeSet<usize>,
}

impl Scanner {
    pub(super) fn new(matcher: Arc<Matcher>) -> Self {
        Self {
            matcher,
            as_written: Vec::new(),
            as_shown: Vec::new(),
            in_escape: false,
            found: BTreeSet::new(),
        }
    }

    /// Searches the next part of the stream.
    pub fn feed(&mut self, chunk: &[u8]) {
        self.append(chunk);

        // Enough is kept to find a spelling that the next chunk completes, with white space after
        // each of its bytes.
        let kept = 3 * self.matcher.longest_spelling();
        if self.as_written.len().max(self.as_shown.len()) > 2 * kept + MIN_BATCH_BYTES {
            self.search();
            for copy in [&mut self.as_written, &mut self.as_shown] {
                copy.drain(..copy.len().saturating_sub(kept));
            }
        }
    }

    /// Ends one stream, and returns the credentials that it held. The numbers tell credentials
    /// apart, for this scanner only.
    pub fn finish(&mut self) -> BTreeSet<usize> {
        self.search();
        self.as_written.clear();
        self.as_shown.clear();
        self.in_escape = false;
        std::mem::take(&mut self.found)
    }

    fn search(&mut self) {
        let mut note = |credential| _ = self.found.insert(credential);
        self.matcher.credentials_in(&self.as_written, &mut note);
        if self.as_shown != self.as_written {
            self.matcher.credentials_in(&self.as_shown, &mut note);
        }
    }

    fn append(&mut self, chunk: &[u8]) {
        let is_shown = |byte: u8| (byte <= b'~') & (byte != ESCAPE);
        let end_alike = self.as_written.last() == self.as_shown.last() && !self.in_escape;
        let spaced = singly_spaced(chunk, &self.as_written);
        self.as_written.extend(&spaced);
        if end_alike && chunk.iter().fold(true, |all, byte| all & is_shown(*byte)) {
            self.as_shown.extend(&spaced);
            return;
        }

        // A colour code is the escape byte, `[`, some parameter bytes, and one byte that ends it.
        let mut shown = chunk.to_vec();
        shown.retain(|&byte| {
            let was_in_escape = self.in_escape;
            self.in_escape =
                byte == ESCAPE || (was_in_escape && matches!(byte, b'[' | b'0'..=b'?'));
            !was_in_escape && is_shown(byte)
        });
        self.as_shown.extend(singly_spaced(&shown, &self.as_shown));
    }
}

/// Collapses the white space in `chunk`, which follows `before`. A space is kept because it ends an
/// escape, which the NUL of UTF-16 does not. A line break is kept because it ends a row of a hex
/// dump. Like squeezing, this is branch-free.
fn singly_spaced(chunk: &[u8], before: &[u8]) -> Vec<u8> {
    let mut spaced = vec![0; chunk.len()];
    let mut length = 0;
    let mut has_a_space = before.last().is_some_and(|byte| is_filler(*byte));
    let mut has_a_break = before.ends_with(b"\n");
    for &byte in chunk {
        let (is_white, is_a_break) = (is_filler(byte), byte == b'\n');
        let is_a_repeat = (is_a_break & has_a_break) | (!is_a_break & is_white & has_a_space);
        spaced[length] = if is_a_break { byte } else { byte.max(b' ') };
        length += usize::from((byte != 0) & !is_a_repeat);
        has_a_space = is_white & ((byte != 0) | has_a_space);
        has_a_break = is_a_break | (is_white & has_a_break);
    }
    spaced.truncate(length);
    spaced
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::redactor::tests::knowing;

    #[rstest]
    #[case("a \t  b", "a b")]
    #[case("a\n\n \n\n b", "a\nb")]
    #[case("a \r\n b", "a \nb")]
    #[case("a\0b\0 \0 \0c", "ab c")]
    fn white_space_is_collapsed(#[case] text: &str, #[case] expected: &str) {
        assert_eq!(singly_spaced(text.as_bytes(), b""), expected.as_bytes());
    }

    #[rstest]
    fn a_cut_changes_nothing(#[values("a1\x1b[1mb c \0 \n\n d", "a1b é c \nd")] text: &str) {
        let text = text.as_bytes();
        for cut in 0..=text.len() {
            let mut scanner = knowing("open-sesame").scanner();
            scanner.feed(&text[..cut]);
            scanner.feed(&text[cut..]);
            assert_eq!(scanner.as_shown, b"a1b c \nd", "{cut}");
        }
    }

    #[test]
    fn little_is_kept_but_enough_for_the_widest_spelling() {
        let escaped: String = "open-sesame".bytes().map(|byte| format!("\\u{byte:04x}")).collect();
        let wrapped: String = escaped.chars().map(|letter| format!(" \n{letter}")).collect();
        let (start, end) = wrapped.split_at(wrapped.len() - 1);

        let mut scanner = knowing("open-sesame").scanner();
        scanner.feed((".".repeat(2 * MIN_BATCH_BYTES) + start).as_bytes());
        assert!(scanner.as_written.len() < 1024);
        scanner.feed(end.as_bytes());
        assert_eq!(scanner.finish().len(), 1);
    }
}
