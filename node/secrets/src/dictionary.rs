//! Finds any of many patterns in a text, in little more memory than the patterns take.
//!
//! The patterns are sorted, so a binary search finds those that start at a given place. The
//! [`Sieve`] picks the few places that are worth one.

use std::ops::Range;

use super::sieve::Sieve;

pub struct Dictionary<Tag> {
    /// In the order of their patterns.
    entries: Vec<Entry<Tag>>,
    sieve: Sieve,
}

struct Entry<Tag> {
    pattern: Box<[u8]>,
    tag: Tag,
    /// The nearest earlier entry whose pattern this one starts with.
    prefix: Option<usize>,
}

impl<Tag: Copy + Ord> Dictionary<Tag> {
    /// No pattern may be empty.
    pub fn new(mut patterns: Vec<(Box<[u8]>, Tag)>) -> Self {
        patterns.sort_unstable();
        patterns.dedup();
        let sieve = Sieve::new(patterns.iter().map(|(pattern, _)| &**pattern));

        let mut dictionary = Self { entries: Vec::with_capacity(patterns.len()), sieve };
        for (pattern, tag) in patterns {
            let prefix = dictionary.longest_prefix(&pattern, dictionary.entries.len());
            dictionary.entries.push(Entry { pattern, tag, prefix });
        }
        dictionary
    }

    /// Every match, overlapping ones too, in the order of their starts.
    pub fn find<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = (Range<usize>, Tag)> + 'a {
        self.sieve.possible_starts(text).flat_map(move |start| {
            let rest = &text[start..];
            let not_after = self.entries.partition_point(|entry| *entry.pattern <= *rest);
            self.chain(self.longest_prefix(rest, not_after)).map(move |index| {
                let Entry { pattern, tag, .. } = &self.entries[index];
                (start..start + pattern.len(), *tag)
            })
        })
    }

    /// `not_after` entries sort no later than `text`. Any pattern that `text` starts with is a
    /// prefix of the last of them.
    fn longest_prefix(&self, text: &[u8], not_after: usize) -> Option<usize> {
        self.chain(not_after.checked_sub(1))
            .find(|index| text.starts_with(&self.entries[*index].pattern))
    }

    /// An entry, and then its prefixes from the longest to the shortest.
    fn chain(&self, first: Option<usize>) -> impl Iterator<Item = usize> {
        std::iter::successors(first, |index| self.entries[*index].prefix)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn it_finds_what_a_plain_search_finds(
            stem in "[ab]{0,18}", endings in vec("[ab]{1,4}", 0..8), gaps in vec("[ab]{0,5}", 0..9),
        ) {
            let patterns: Vec<_> = endings.iter().map(|ending| format!("{stem}{ending}")).collect();
            let text = gaps.join(&stem);
            let mut expected = BTreeSet::new();
            for (tag, pattern) in patterns.iter().enumerate() {
                let starts = (0..text.len()).filter(|at| text[*at..].starts_with(pattern));
                expected.extend(starts.map(|at| (at, at + pattern.len(), tag)));
            }

            let tagged = patterns.iter().map(|pattern| pattern.as_bytes().into()).zip(0..);
            let dictionary = Dictionary::new(tagged.collect());
            let found = dictionary.find(text.as_bytes()).map(|(at, tag)| (at.start, at.end, tag));
            prop_assert_eq!(found.collect::<BTreeSet<_>>(), expected);
        }
    }
}
