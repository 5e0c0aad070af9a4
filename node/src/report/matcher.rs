//! Finds the spellings of a fixed set of secrets: in a text, to mask them, and in a stream.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::Arc,
};

use aho_corasick::{AhoCorasick, AhoCorasickKind, Input, Match};

use super::{
    secrets::Sensitivity,
    sieve::Sieve,
    spellings::{self, is_filler, squeeze},
};

const MARKER: &[u8] = b"[redacted]";

pub(super) struct Matcher {
    sieve: Sieve,
    spellings: AhoCorasick,
    /// For each spelling: which credential it spells, or `None` for a setting.
    credentials: Vec<Option<usize>>,
}

impl Matcher {
    pub fn new(values: &BTreeMap<String, Sensitivity>) -> Self {
        let mut all = BTreeSet::new();
        for (index, (value, sensitivity)) in values.iter().enumerate() {
            let credential = (*sensitivity == Sensitivity::Credential).then_some(index);
            let spellings = spellings::of(value).into_iter().filter(|bytes| !bytes.is_empty());
            all.extend(spellings.map(|bytes| (bytes, credential)));
        }
        let (patterns, credentials): (Vec<_>, _) = all.into_iter().unzip();
        // The default for few patterns is a DFA, which takes 500 bytes for each of theirs.
        let kind = Some(AhoCorasickKind::ContiguousNFA);
        let spellings =
            AhoCorasick::builder().ascii_case_insensitive(true).kind(kind).build(&patterns);
        Self {
            sieve: Sieve::new(&patterns),
            spellings: spellings.expect("the size limits on secrets keep the automaton small"),
            credentials,
        }
    }

    /// Replaces each spelling with the marker and, if asked, as much of the start as one could be.
    pub fn mask(&self, text: &[u8], hides_start: bool) -> Vec<u8> {
        let squeezed = squeeze(text);
        let start = hides_start.then_some(0..self.spellings.max_pattern_len().min(squeezed.len()));
        let found = self.find(&squeezed).map(|found| found.range());
        let mut spans: Vec<Range<usize>> = Vec::new();
        for mut span in start.into_iter().chain(found).filter(|span| !span.is_empty()) {
            while let Some(last) = spans.pop_if(|last| last.end > span.start) {
                span = last.start.min(span.start)..last.end.max(span.end);
            }
            spans.push(span);
        }

        let (mut masked, mut rest, mut passed) = (Vec::with_capacity(text.len()), text, 0);
        for span in spans {
            let (before, from_span) = rest.split_at(offset_of(span.start - passed, rest));
            masked.extend_from_slice(before);
            masked.extend_from_slice(MARKER);
            (rest, passed) = (&from_span[offset_of(span.len() - 1, from_span) + 1..], span.end);
        }
        masked.extend_from_slice(rest);
        masked
    }

    /// Every match, overlapping ones too, in the order of their ends.
    fn find<'a>(&'a self, squeezed: &'a [u8]) -> impl Iterator<Item = Match> + 'a {
        let search = |part| self.spellings.find_overlapping_iter(Input::new(squeezed).range(part));
        self.sieve.suspects(squeezed).into_iter().flat_map(search)
    }
}

/// Where in `text` the byte is that has `index` once the text is squeezed.
fn offset_of(mut index: usize, text: &[u8]) -> usize {
    const BLOCK: usize = 64;
    let mut offset = 0;
    // Counting a block takes a few vector instructions.
    for block in text.as_chunks::<BLOCK>().0 {
        let kept: u8 = block.iter().map(|byte| u8::from(!is_filler(*byte))).sum();
        let Some(later) = index.checked_sub(kept.into()) else { break };
        (index, offset) = (later, offset + BLOCK);
    }
    (offset..text.len()).filter(|at| !is_filler(text[*at])).nth(index).unwrap_or(text.len())
}

/// Finds credentials in a stream, however it is cut into chunks.
pub struct Scanner {
    matcher: Arc<Matcher>,
    /// The end of the stream as it is, and without colour codes and all that is not ASCII.
    carried: [Vec<u8>; 2],
    in_escape: bool,
    found: BTreeSet<usize>,
}

impl Scanner {
    pub(super) fn new(matcher: Arc<Matcher>) -> Self {
        Self { matcher, carried: Default::default(), in_escape: false, found: BTreeSet::new() }
    }

    pub fn feed(&mut self, chunk: &[u8]) {
        let is_shown = |byte: &&u8| {
            let was_in_escape = self.in_escape;
            self.in_escape =
                **byte == 0x1b || (was_in_escape && matches!(byte, b'[' | b'0'..=b'?'));
            !was_in_escape && byte.is_ascii_graphic()
        };
        self.carried[1].extend(chunk.iter().filter(is_shown));
        self.carried[0].extend(squeeze(chunk));
        let views = if self.carried[0] == self.carried[1] { 1 } else { 2 };
        for view in &self.carried[..views] {
            let found = self.matcher.find(view);
            self.found.extend(found.filter_map(|found| self.matcher.credentials[found.pattern()]));
        }
        for view in &mut self.carried {
            view.drain(..view.len().saturating_sub(self.matcher.spellings.max_pattern_len()));
        }
    }

    /// Ends one stream. The numbers tell credentials apart, for this scanner only.
    pub fn finish(&mut self) -> BTreeSet<usize> {
        (self.carried, self.in_escape) = Default::default();
        std::mem::take(&mut self.found)
    }
}
