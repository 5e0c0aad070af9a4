//! Rules out most of a text by sampling it, so that the automaton need not read every byte.
//!
//! Every pattern is at least `stride + width - 1` long, so wherever one lies, a sample of `width`
//! bytes, taken every `stride` bytes, falls wholly inside its start.

use std::{collections::HashSet, ops::Range};

const MAX_WIDTH: usize = 8;
const MAX_STRIDE: usize = 8;
const HASH_BITS: u32 = 16;

pub struct Sieve {
    width: usize,
    stride: usize,
    longest: usize,
    samples: HashSet<u64>,
    /// Spares most samples the set.
    hashes: Vec<bool>,
}

impl Sieve {
    /// No pattern may be empty.
    pub fn new(patterns: &[Vec<u8>]) -> Self {
        let shortest = patterns.iter().map(Vec::len).min().unwrap_or(usize::MAX);
        let width = shortest.min(MAX_WIDTH);
        let stride = (shortest - width + 1).min(MAX_STRIDE);
        let starts = patterns.iter().flat_map(|pattern| pattern.windows(width).take(stride));
        let samples: HashSet<_> = starts.map(sample).collect();
        let mut hashes = vec![false; 1 << HASH_BITS];
        samples.iter().for_each(|sample| hashes[hash(*sample)] = true);
        let longest = patterns.iter().map(Vec::len).max().unwrap_or(0);
        Self { width, stride, longest, samples, hashes }
    }

    /// Parts of `text`, in order and apart, outside which no pattern lies in any ASCII case.
    pub fn suspects(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut parts: Vec<Range<usize>> = Vec::new();
        for at in (0..(text.len() + 1).saturating_sub(self.width)).step_by(self.stride) {
            let sample = sample(&text[at..at + self.width]);
            if self.hashes[hash(sample)] && self.samples.contains(&sample) {
                let start = at.saturating_sub(self.stride);
                let start = parts.pop_if(|last| last.end >= start).map_or(start, |last| last.start);
                parts.push(start..text.len().min(at + self.longest));
            }
        }
        parts
    }
}

/// Letters differ from their capitals only in the bit that this sets.
fn sample(bytes: &[u8]) -> u64 {
    let short = || bytes.iter().fold(0, |word, byte| word << 8 | u64::from(*byte));
    bytes.try_into().map_or_else(|_| short(), u64::from_le_bytes) | u64::from_le_bytes([0x20; 8])
}

fn hash(sample: u64) -> usize {
    (sample.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - HASH_BITS)) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_of_any_length_is_suspected_at_any_offset_and_little_else_is() {
        for (length, offset) in (1..=20).flat_map(|length| (0..20).map(move |it| (length, it))) {
            let pattern = &b"abcdefghijklmnopqrstuvwxyz"[..length];
            let dots = [b'.'; 100];
            let text = [&dots[..offset], &pattern.to_ascii_uppercase(), &dots, pattern].concat();
            let suspects = Sieve::new(&[pattern.to_vec()]).suspects(&text);
            let [first, last] = &suspects[..] else { panic!("{suspects:?}") };
            assert!(first.start <= offset && offset + length <= first.end && first.len() < 30);
            assert!(last.start <= text.len() - length && last.end == text.len());
        }
    }

    #[test]
    fn every_byte_of_a_sample_counts() {
        let sieve = Sieve::new(&[b"abc".to_vec()]);
        assert!(sieve.suspects(b"xbc axc abx").is_empty());
    }

    #[test]
    fn similar_samples_seldom_share_a_hash() {
        assert!(HashSet::<usize>::from_iter((0..1000).map(hash)).len() > 900);
    }
}
