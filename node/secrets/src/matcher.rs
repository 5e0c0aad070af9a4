//! Finds the spellings of a fixed set of secrets in a text, and masks them.
//!
//! The search runs on two views. The *squeezed* text has no white space or control bytes, so a
//! secret is found however it was wrapped. The [`Unquoted`] text has no escapes either, so a secret
//! is found however it was quoted. The bytes of any [`Dump`] in the text are searched in both ways
//! too. Masking maps each match back to the original text.

use std::{collections::BTreeMap, ops::Range, sync::Arc};

use super::{
    dictionary::Dictionary,
    dumps::Dump,
    spellings,
    squeezed::{is_filler, squeeze},
    unquoted::Unquoted,
};
use crate::Sensitivity;

const MARKER: &[u8] = b"[redacted]";
/// An escape takes about six bytes, and one inside another about twelve.
const MAX_SPELLED_BYTES_PER_BYTE: usize = 12;
/// A layer with fewer bytes of values than this is not reused. It is quick to rebuild, and a single
/// layer needs only one search of the text.
const MIN_KEPT_LAYER_BYTES: usize = 16 * 1024;

type Values = BTreeMap<String, Sensitivity>;

/// A search for every spelling of every value that the redactor knew when this was built.
pub(super) struct Matcher {
    /// Either one layer, or a large one reused from an earlier matcher and one for the values
    /// learnt since.
    layers: Vec<Arc<Layer>>,
    longest_value: usize,
}

struct Layer {
    values: Values,
    /// Each spelling maps to the number of its credential, or to `None` for a setting.
    spellings: Dictionary<Option<usize>>,
}

impl Layer {
    fn new(values: Values, first_number: usize) -> Arc<Self> {
        let mut patterns = Vec::new();
        for (number, (value, sensitivity)) in (first_number..).zip(&values) {
            let credential = (*sensitivity == Sensitivity::Credential).then_some(number);
            let spellings = spellings::of(value).into_iter().filter(|bytes| !bytes.is_empty());
            patterns.extend(spellings.map(|bytes| (bytes.into(), credential)));
        }
        Arc::new(Self { values, spellings: Dictionary::new(patterns) })
    }
}

impl Matcher {
    /// `earlier` was built from some of `values`. Reusing it means that a token which arrives after
    /// large env files does not force their values to be compiled again.
    pub fn new(values: &Values, earlier: Option<&Self>) -> Self {
        let is_large =
            |values: &Values| values.keys().map(String::len).sum::<usize>() >= MIN_KEPT_LAYER_BYTES;
        let first = earlier.and_then(|earlier| earlier.layers.first());

        let layers = match first.filter(|layer| is_large(&layer.values)) {
            Some(kept) => {
                let mut rest = values.clone();
                rest.retain(|value, sensitivity| kept.values.get(value) != Some(sensitivity));
                vec![kept.clone(), Layer::new(rest, kept.values.len())]
            }
            None => vec![Layer::new(values.clone(), 0)],
        };
        Self { layers, longest_value: values.keys().map(String::len).max().unwrap_or(0) }
    }

    /// Replaces each spelling with the marker. With `hides_start`, it also replaces as much of the
    /// text's start as a spelling could cover.
    pub fn mask(&self, text: &[u8], hides_start: bool) -> Vec<u8> {
        replace(text, &self.spans_to_mask(text, hides_start))
    }

    /// What [`Self::mask`] replaces, in order and apart.
    pub fn spans_to_mask(&self, text: &[u8], hides_start: bool) -> Vec<Range<usize>> {
        let mut spans = self.places_in(text, hides_start);
        for dump in Dump::all_in(text) {
            let found = self.places_in(&dump.content, false);
            spans.extend(found.into_iter().flat_map(|span| dump.rows_with(span)));
        }
        spans.sort_by_key(|span| span.start);
        merge_overlapping(spans.into_iter())
    }

    /// Calls `note` with the number of each credential that is spelled in `text`.
    pub fn credentials_in(&self, text: &[u8], mut note: impl FnMut(usize)) {
        let mut search = |text: &[u8]| {
            for view in [squeeze(text), Unquoted::new(text).view] {
                let found = self.layers.iter().flat_map(|layer| layer.spellings.find(&view));
                found.filter_map(|(_, credential)| credential).for_each(&mut note);
            }
        };
        search(text);
        Dump::all_in(text).for_each(|dump| search(&dump.content));
    }

    /// The length in bytes of the longest spelling, once squeezed.
    pub fn longest_spelling(&self) -> usize {
        self.longest_value * MAX_SPELLED_BYTES_PER_BYTE
    }

    /// The ranges of `text` in which either view has a spelling, unsorted.
    fn places_in(&self, text: &[u8], with_the_start: bool) -> Vec<Range<usize>> {
        let squeezed = squeeze(text);
        let start = with_the_start.then_some(0..self.longest_spelling().min(squeezed.len()));
        let as_written = merge_overlapping(start.into_iter().chain(self.spans_in(&squeezed)));
        let mut spans = unsqueeze(text, &as_written);
        drop(squeezed);

        let unquoted = Unquoted::new(text);
        let quoted = merge_overlapping(self.spans_in(&unquoted.view));
        spans.extend(quoted.into_iter().map(|span| unquoted.source_of(span)));
        spans
    }

    /// The ranges of `view` that hold a spelling, sorted by their starts.
    fn spans_in(&self, view: &[u8]) -> impl Iterator<Item = Range<usize>> {
        let mut spans = Vec::new();
        for layer in &self.layers {
            spans.extend(merge_overlapping(layer.spellings.find(view).map(|(span, _)| span)));
        }
        spans.sort_by_key(|span| span.start);
        spans.into_iter()
    }
}

/// Joins the spans that overlap, so that no part of either secret is left between two markers.
/// `spans` must be sorted by their starts.
fn merge_overlapping(spans: impl Iterator<Item = Range<usize>>) -> Vec<Range<usize>> {
    let mut merged: Vec<Range<usize>> = Vec::new();
    for span in spans.filter(|span| !span.is_empty()) {
        match merged.last_mut() {
            Some(last) if last.end > span.start => last.end = last.end.max(span.end),
            _ => merged.push(span),
        }
    }
    merged
}

/// Replaces each span with the marker. The spans must be sorted and must not overlap.
fn replace(text: &[u8], spans: &[Range<usize>]) -> Vec<u8> {
    let mut masked = Vec::with_capacity(text.len());
    let mut copied = 0;
    for span in spans {
        masked.extend_from_slice(&text[copied..span.start]);
        masked.extend_from_slice(MARKER);
        copied = span.end;
    }
    masked.extend_from_slice(&text[copied..]);
    masked
}

/// Maps spans of the squeezed text back to `text`. They must be sorted and must not overlap.
fn unsqueeze(text: &[u8], spans: &[Range<usize>]) -> Vec<Range<usize>> {
    let (mut end, mut squeezed_end) = (0, 0);
    let in_text = |span: &Range<usize>| {
        let start = end + offset_of(span.start - squeezed_end, &text[end..]);
        end = start + offset_of(span.len() - 1, &text[start..]) + 1;
        squeezed_end = span.end;
        start..end
    };
    spans.iter().map(in_text).collect()
}

/// The offset in `text` of the byte that is at `index` in the squeezed text.
fn offset_of(mut index: usize, text: &[u8]) -> usize {
    const BLOCK: usize = 64;

    // Whole blocks are skipped first, because counting one takes only a few vector instructions.
    let mut offset = 0;
    for block in text.as_chunks::<BLOCK>().0 {
        let kept: u8 = block.iter().map(|byte| u8::from(!is_filler(*byte))).sum();
        let Some(index_after_block) = index.checked_sub(kept.into()) else { break };
        index = index_after_block;
        offset += BLOCK;
    }

    (offset..text.len()).filter(|at| !is_filler(text[*at])).nth(index).unwrap_or(text.len())
}
