//! Rules out most of a text by sampling it, so that few places need a search.
//!
//! A sample of `width` bytes is taken every `stride` bytes. Every pattern is at least
//! `stride + width - 1` long, so wherever one lies, some sample falls wholly inside its start.

/// A sample must fit in a `u64`.
const MAX_WIDTH: usize = 8;
/// Each offset within a stride has one bit of a byte.
const MAX_STRIDE: usize = 8;
/// With this many hash slots for each known sample, collisions are rare.
const SLOTS_PER_SAMPLE: usize = 32;
const MIN_SLOTS: usize = 1 << 16;
const MAX_SLOTS: usize = 1 << 21;
/// Odd numbers with no pattern in their bits. Multiplying by one spreads similar samples far apart.
const HASH_MULTIPLIERS: [u64; 2] = [0x9e37_79b9_7f4a_7c15, 0xc2b2_ae3d_27d4_eb4f];

/// A filter that holds every sample that could be taken from the start of a pattern.
pub struct Sieve {
    width: usize,
    stride: usize,
    /// For each hash of a sample, a bit for each offset at which some pattern has such a sample.
    /// Each sample is entered under two hashes, so that a chance hit on one seldom counts.
    offsets: Vec<u8>,
}

impl Sieve {
    /// No pattern may be empty.
    pub fn new<'a>(patterns: impl ExactSizeIterator<Item = &'a [u8]> + Clone) -> Self {
        let shortest_pattern = patterns.clone().map(<[u8]>::len).min().unwrap_or(usize::MAX);
        let width = shortest_pattern.min(MAX_WIDTH);
        let stride = (shortest_pattern - width + 1).min(MAX_STRIDE);
        let slots = (patterns.len() * stride * SLOTS_PER_SAMPLE).clamp(MIN_SLOTS, MAX_SLOTS);

        let mut sieve = Self { width, stride, offsets: vec![0; slots.next_power_of_two()] };
        for pattern in patterns {
            for offset in 0..stride {
                for multiplier in HASH_MULTIPLIERS {
                    let slot = sieve.slot(sieve.sample(&pattern[offset..]), multiplier);
                    sieve.offsets[slot] |= 1 << offset;
                }
            }
        }
        sieve
    }

    /// The offsets in `text` at which a pattern may start, in order. No pattern starts anywhere
    /// else.
    pub fn possible_starts<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
        let next_hit = |(at, _): &(usize, u8)| self.first_hit(text, at + self.stride);
        std::iter::successors(self.first_hit(text, 0), next_hit).flat_map(|(at, offsets)| {
            let set = (0..self.stride).rev().filter(move |offset| offsets & (1 << offset) != 0);
            set.filter_map(move |offset| at.checked_sub(offset))
        })
    }

    /// The first known sample from `at` on, and the offsets at which patterns have it.
    fn first_hit(&self, text: &[u8], mut at: usize) -> Option<(usize, u8)> {
        let [first, second] = HASH_MULTIPLIERS;
        let offsets_of = |sample| match self.offsets[self.slot(sample, first)] {
            0 => 0,
            offsets => offsets & self.offsets[self.slot(sample, second)],
        };
        // All but the last few samples can be read as whole numbers, which is much faster.
        while let Some(eight) = text.get(at..at + MAX_WIDTH) {
            match offsets_of(self.sample(eight)) {
                0 => at += self.stride,
                offsets => return Some((at, offsets)),
            }
        }
        let last_few = (at..(text.len() + 1).saturating_sub(self.width)).step_by(self.stride);
        last_few.map(|at| (at, offsets_of(self.sample(&text[at..])))).find(|hit| hit.1 != 0)
    }

    /// The first `width` of `bytes` as one number.
    fn sample(&self, bytes: &[u8]) -> u64 {
        let eight = bytes.first_chunk().copied().unwrap_or_else(|| {
            let mut padded = [0; MAX_WIDTH];
            padded[..bytes.len()].copy_from_slice(bytes);
            padded
        });
        u64::from_le_bytes(eight) & u64::MAX >> ((MAX_WIDTH - self.width) * u8::BITS as usize)
    }

    fn slot(&self, sample: u64, multiplier: u64) -> usize {
        let hash = sample.wrapping_mul(multiplier) >> (u64::BITS - MAX_SLOTS.ilog2());
        hash as usize & (self.offsets.len() - 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn starts(pattern: &[u8], text: &[u8]) -> Vec<usize> {
        Sieve::new([pattern].into_iter()).possible_starts(text).collect()
    }

    #[test]
    fn a_pattern_of_any_length_is_suspected_at_any_offset_and_nothing_else_is() {
        let dots = [b'.'; 100];
        for length in 1..=20 {
            let pattern = &b"abcdefghijklmnopqrstuvwxyz"[..length];
            for offset in 0..20 {
                let text = [&dots[..offset], pattern, &dots, pattern].concat();
                assert_eq!(starts(pattern, &text), [offset, text.len() - length]);
            }
        }
    }

    #[test]
    fn every_byte_of_a_sample_counts() {
        assert!(starts(b"abc", b"xbc axc abx").is_empty());
    }
}
