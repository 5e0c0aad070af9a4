//! A view of a text that is the same however a tool has quoted it.
//!
//! Tools quote in three ways, and the view undoes each without knowing which tool it was:
//!
//! - They replace a character with an [escape](super::escapes). The view has the character.
//! - They put a backslash or a backtick before it. The view has neither.
//! - They double it, or close and reopen the quotes. The view has one kind of quote, and one of
//!   each run of a sign.
//!
//! Like the squeezed text, it is in lower case and has no white space.

use std::ops::Range;

use super::{
    escapes::{self, MAX_LAYERS, Unit, is_opener},
    squeezed::is_filler,
};

/// A place in the view is traced back to the text by reading at most about this much again.
const BYTES_PER_MARK: usize = 128;
const DROPPED: u8 = 0;

/// For each byte: how the view shows it, and what the view drops after it as a repeat.
static SHOWN: [(u8, u8); 256] = {
    let mut table = [(DROPPED, DROPPED); 256];
    let mut index = 0;
    while index < table.len() {
        let shown = match index as u8 {
            b'\\' | b'`' => DROPPED,
            b'"' => b'\'',
            byte if is_filler(byte) => DROPPED,
            byte => byte.to_ascii_lowercase(),
        };
        table[index] = (shown, if shown.is_ascii_punctuation() { shown } else { DROPPED });
        index += 1;
    }
    table
};

pub struct Unquoted<'a> {
    text: &'a [u8],
    pub view: Vec<u8>,
    marks: Vec<Place>,
}

/// How far the text has been read.
#[derive(Clone, Copy, Default)]
struct Place {
    in_text: usize,
    in_view: usize,
    repeat: u8,
}

impl<'a> Unquoted<'a> {
    pub fn new(text: &'a [u8]) -> Self {
        let mut view = Vec::with_capacity(text.len());
        let mut marks = Vec::new();
        let mut place = Place::default();

        while place.in_text < text.len() {
            marks.push(place);
            let end = text.len().min(place.in_text + BYTES_PER_MARK);
            let block = &text[place.in_text..end];
            // No escape is shorter than what it stands for, so only the last can overrun the block.
            let mut shown = [0; 2 * BYTES_PER_MARK];
            let mut within = Place { in_view: 0, ..place };
            let mut write = |at: usize, byte| shown[at % (2 * BYTES_PER_MARK)] = byte;

            // This test takes a few vector instructions, and most blocks pass it.
            if !block.iter().fold(false, |seen, byte| seen | is_opener(*byte)) {
                block.iter().for_each(|byte| within.show(*byte, &mut write));
                within.in_text = end;
            }
            while within.in_text < end {
                within.read_unit(text, &mut write);
            }
            view.extend_from_slice(&shown[..within.in_view]);
            place = Place { in_view: view.len(), ..within };
        }
        Self { text, view, marks }
    }

    /// The part of the text that a part of the view, which is not empty, was read from.
    pub fn source_of(&self, span: Range<usize>) -> Range<usize> {
        self.unit_at(span.start).start..self.unit_at(span.end - 1).end
    }

    fn unit_at(&self, in_view: usize) -> Range<usize> {
        let marks_before = self.marks.partition_point(|mark| mark.in_view <= in_view);
        let mut place = self.marks[..marks_before].last().copied().unwrap_or_default();
        loop {
            let start = place.in_text;
            place.read_unit(self.text, |_, _| ());
            if place.in_view > in_view || place.in_text >= self.text.len() {
                return start..place.in_text;
            }
        }
    }
}

/// The view of a secret in which nothing is an escape, whatever it looks like.
pub fn taken_literally(secret: &[u8]) -> Vec<u8> {
    let mut view = vec![0; secret.len()];
    let mut place = Place::default();
    for &byte in secret {
        place.show(byte, |at, shown| view[at] = shown);
    }
    view.truncate(place.in_view);
    view
}

impl Place {
    #[inline(always)]
    fn read_unit(&mut self, text: &[u8], mut write: impl FnMut(usize, u8)) {
        let Some(&byte) = text.get(self.in_text) else { return };
        let escape = is_opener(byte).then(|| escapes::read(text, self.in_text, MAX_LAYERS));
        let (unit, end) = escape.flatten().unwrap_or((Unit::Byte(byte), self.in_text + 1));
        self.in_text = end;
        match unit {
            Unit::Byte(byte) => self.show(byte, write),
            Unit::Wide(character) => {
                for byte in character.encode_utf8(&mut [0; 4]).bytes() {
                    self.show(byte, &mut write);
                }
            }
        }
    }

    /// Every byte is written, and a dropped one is then overwritten, which spares a branch.
    fn show(&mut self, byte: u8, mut write: impl FnMut(usize, u8)) {
        let (shown, repeat) = SHOWN[usize::from(byte)];
        write(self.in_view, shown);
        self.in_view += usize::from((shown != DROPPED) & (shown != self.repeat));
        self.repeat = std::hint::select_unpredictable(shown == DROPPED, self.repeat, repeat);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..Default::default() })]

        #[test]
        fn a_word_is_traced_back_through_any_heap_of_escapes(
            heap in r#"([%&\\#;xuU{}"'0-9a-f \x00é]|amp|lt|d83d|&#x|\\u){0,400}"#,
        ) {
            let text = format!("{heap} W&#111;rd {heap}");
            let unquoted = Unquoted::new(text.as_bytes());
            let at = unquoted.view.windows(4).position(|part| part == b"word").unwrap();
            prop_assert_eq!(&text[unquoted.source_of(at..at + 4)], "W&#111;rd");
        }
    }
}
