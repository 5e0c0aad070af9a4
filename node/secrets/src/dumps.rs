//! Reads back what `xxd`, `od`, `hexdump` and `curl --trace` print. They cut a text into rows and put
//! an offset before each, so no spelling of a secret is there in one piece.

use std::{ops::Range, sync::LazyLock};

use regex::bytes::Regex;

const MAX_ROW_BYTES: usize = 256;
/// `od` can show the same bytes in another way, on further lines that start like this.
const CONTINUATION: &[u8] = b"\n       ";

/// How a row shows its bytes. Nothing in a dump says which it is, so each is tried.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// In hex, perhaps with a column of text after that.
    Hex,
    /// In hex, with each two bytes exchanged, as `od -x` and plain `hexdump` have them.
    HexWords,
    /// As they are, or with spaces between them.
    Characters,
}

struct Row {
    /// From after its offset to the end of its line, or to the next row, as in a JSON string.
    read: Range<usize>,
    /// From the same place to the end of its last line.
    shown: Range<usize>,
    /// How far it is to the next row's offset. If those are in octal, this is too much.
    most_bytes: usize,
}

struct Offset {
    /// Of its digits, and the colon or space after them.
    place: Range<usize>,
    value: usize,
}

/// What a text's rows hold, if all have one layout.
pub struct Dump {
    layout: Layout,
    pub content: Vec<u8>,
    /// For each row: where in `content` it ends, and where in the text it is.
    rows: Vec<(usize, Range<usize>)>,
}

impl Dump {
    /// One for each layout, or none if nothing in `text` starts like a row.
    pub fn all_in(text: &[u8]) -> impl Iterator<Item = Self> {
        let rows = rows_of(text);
        let layouts = [Layout::Hex, Layout::HexWords, Layout::Characters];
        let has_rows = !rows.is_empty();
        let layouts = layouts.into_iter().filter(move |_| has_rows);
        layouts.map(move |layout| Self::read(text, &rows, layout))
    }

    /// The rows that a part of the content, which is not empty, was read from. Characters within one
    /// row need none: they are in the text as they are.
    pub fn rows_with(&self, span: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let row_at = |place| self.rows.partition_point(|(end, _)| *end <= place);
        let rows = &self.rows[row_at(span.start)..=row_at(span.end - 1)];
        let is_in_plain_sight = self.layout == Layout::Characters && rows.len() == 1;
        rows.iter().filter(move |_| !is_in_plain_sight).map(|(_, shown)| shown.clone())
    }

    fn read(text: &[u8], rows: &[Row], layout: Layout) -> Self {
        let mut dump = Self { layout, content: Vec::new(), rows: Vec::new() };
        for row in rows {
            let cells = &text[row.read.clone()];
            let mut bytes = match layout {
                Layout::Characters => cells.to_vec(),
                Layout::Hex | Layout::HexWords => leading_hex(cells, row.most_bytes),
            };
            if layout == Layout::HexWords {
                bytes.chunks_mut(2).for_each(<[u8]>::reverse);
            }
            dump.content.extend(bytes);
            dump.rows.push((dump.content.len(), row.shown.clone()));
        }
        dump
    }
}

fn rows_of(text: &[u8]) -> Vec<Row> {
    let offsets = offsets_in(text);
    let rows = offsets.iter().enumerate().map(|(index, Offset { place, value })| {
        let next = offsets.get(index + 1);
        let limit = next.map_or(text.len(), |next| next.place.start);
        let line_end = end_of_line(text, place.end);

        let mut end = line_end;
        while end < place.end + MAX_ROW_BYTES
            && text[end..].starts_with(CONTINUATION)
            && end_of_line(text, end + 1) <= limit
        {
            end = end_of_line(text, end + 1);
        }
        Row {
            read: place.end..line_end.min(limit),
            shown: place.end..end,
            most_bytes: next.and_then(|next| next.value.checked_sub(*value)).unwrap_or(usize::MAX),
        }
    });
    rows.collect()
}

fn end_of_line(text: &[u8], start: usize) -> usize {
    start + text[start..].iter().take(MAX_ROW_BYTES).take_while(|byte| **byte != b'\n').count()
}

/// Rows have 16 bytes, or a multiple, so an offset ends in a zero.
fn offsets_in(text: &[u8]) -> Vec<Offset> {
    static ENDING: LazyLock<Regex> =
        LazyLock::new(|| Regex::new("0:? ").expect("a literal pattern"));

    let found = ENDING.find_iter(text).filter_map(|ending| Offset::ending_at(text, ending.range()));
    let mut offsets: Vec<_> = found.collect();
    // Something within a row may look like an offset too, but a shorter one.
    offsets.dedup_by(|later, earlier| {
        later.place.len() < earlier.place.len()
            && later.place.start < end_of_line(text, earlier.place.end)
    });
    offsets
}

impl Offset {
    const MAX_DIGITS: usize = 8;

    fn ending_at(text: &[u8], ending: Range<usize>) -> Option<Self> {
        let up_to_the_zero = &text[..=ending.start];
        let backwards = up_to_the_zero.iter().rev().take(Self::MAX_DIGITS + 1);
        let count = backwards.take_while(|byte| byte.is_ascii_hexdigit()).count();
        let start = up_to_the_zero.len() - count;
        let digits = str::from_utf8(&up_to_the_zero[start..]).ok()?;

        // With no colon after it, only its padding tells an offset from any other number.
        let has_a_colon = text[ending.clone()].contains(&b':');
        let is_one = if has_a_colon { count >= 4 } else { count >= 6 && digits.starts_with('0') };
        let value = usize::from_str_radix(digits, 16).ok()?;
        (is_one && count <= Self::MAX_DIGITS).then_some(Self { place: start..ending.end, value })
    }
}

/// The column of text may start with what looks like more digits, so `most_bytes` ends them.
fn leading_hex(row: &[u8], most_bytes: usize) -> Vec<u8> {
    let digits = row.iter().copied().filter(|byte| *byte != b' ');
    let mut digits: Vec<_> = digits.take_while(u8::is_ascii_hexdigit).collect();
    digits.truncate(2 * most_bytes.min(digits.len() / 2));
    hex::decode(digits).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};
    use rstest::rstest;

    use super::*;
    use crate::redactor::tests::knowing;

    const SECRET: &str = r#"Tq7&vex<Lm>4"dune"#;

    /// Each command, and what it printed of a text that has the secret across two rows.
    fn dumps() -> impl Iterator<Item = (&'static str, &'static str)> {
        let entries = include_str!("../tests/dumps.txt").split("$ ").skip(1);
        entries.map(|entry| entry.split_once('\n').unwrap())
    }

    fn is_found(secret: &str, text: &str) -> bool {
        let mut scanner = knowing(secret).scanner();
        scanner.feed(text.as_bytes());
        !scanner.finish().is_empty()
    }

    #[test]
    fn the_scan_finds_a_secret_in_each_dump_and_in_a_log_of_it() {
        assert_eq!(dumps().count(), 15);
        for (command, dump) in dumps() {
            let in_json = serde_json::to_string(dump).unwrap();
            let indented = dump.replace('\n', "\r\n    ");
            let in_a_log = dump.replace('\n', "\n2027-01-01T08:00:00Z > ");
            let is_one_line_a_row = !dump.contains("\n ");
            let texts = [dump, &indented, &in_a_log].into_iter();
            for text in texts.chain(is_one_line_a_row.then_some(&*in_json)) {
                assert!(is_found(SECRET, text), "{command}: {text}");
                assert!(!is_found("Tq7&vex<Lm>5", text), "{command}");
            }
        }
    }

    #[test]
    fn the_rows_that_hold_a_secret_are_masked_and_no_others() {
        for (command, dump) in dumps() {
            let masked = knowing(SECRET).mask(dump).to_string();
            let [before, between, after] = masked.split("[redacted]").collect::<Vec<_>>()[..]
            else {
                panic!("{command}: {masked}");
            };
            assert!(dump.starts_with(before) && dump.ends_with(after), "{command}: {masked}");
            assert!(is_an_offset(before.lines().last().unwrap()), "{command}: {masked}");
            assert!(is_an_offset(between.trim()), "{command}: {masked}");
            assert!(!after.starts_with("\n "), "{command}: {masked}");
        }
    }

    fn is_an_offset(text: &str) -> bool {
        usize::from_str_radix(text.trim_end_matches([':', ' ']), 16).is_ok()
    }

    #[test]
    fn an_offset_may_be_large_and_a_group_of_bytes_may_look_like_one() {
        assert!(is_found("open-sesame", "0ff0: key=open-\n1000: ses\n1040: ame"));
        let dump = "00000000: 6162630a 0a676870 5f5a7138 316d5877  abc..ghp_Zq81mXw\n\
                    00000010: 34547237                             4Tr7\n";
        assert!(is_found("ghp_Zq81mXw4Tr7", dump));
    }

    #[test]
    fn a_column_of_text_that_looks_like_hex_is_not_read_as_bytes() {
        let dump = "00000000: 6465 6164 2062 6565 6620 4b45 593d 3966  dead beef KEY=9f\n\
                    00000010: 3836 6430 3831 3838 3463 3764 3635 0a    86d081884c7d65.\n";
        assert!(is_found("9f86d081884c7d65", dump));
    }

    #[test]
    fn a_line_that_only_starts_like_a_row_keeps_its_other_words() {
        let line = |secret| format!("12:00:01.012340 sent {secret} twice");
        assert_eq!(knowing(SECRET).mask(line(SECRET)).as_str(), line("[redacted]"));
    }

    #[rstest]
    #[case("00000010: 61", Some(0..10))]
    #[case("at 0000020 61", Some(3..11))]
    #[case("80 apples", None)]
    #[case("123450 apples", None)]
    #[case("100000010: 61", None)]
    fn an_offset_is_padded_or_has_a_colon(#[case] text: &str, #[case] place: Option<Range<usize>>) {
        assert_eq!(offsets_in(text.as_bytes()).pop().map(|offset| offset.place), place);
    }

    #[test]
    fn indented_text_after_a_row_is_masked_only_as_far_as_a_row_can_reach() {
        let masked_before = |rest: &str| {
            knowing("open-sesame")
                .mask(format!("00000000: 6f70656e2d736573616d65{rest}"))
                .to_string()
        };
        let next_row = "\n        00000010: 6162";
        assert_eq!(masked_before(next_row), format!("00000000: [redacted]{next_row}"));
        assert!(masked_before(&"\n        words".repeat(50)).ends_with("words"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), cases: 64, ..Default::default() })]

        #[test]
        fn a_secret_is_found_wherever_the_rows_cut_it(
            secret in "[0-9a-f]{8,40}|[!-~ä]{8,40}", before in ".{0,40}", after in ".{0,40}",
        ) {
            let mut dump = String::new();
            for (index, row) in format!("{before}{secret}{after}").as_bytes().chunks(16).enumerate() {
                let shown = |byte: &u8| if byte.is_ascii_graphic() { char::from(*byte) } else { '.' };
                let column: String = row.iter().map(shown).collect();
                dump += &format!("{:08x}: {}  {column}\n", 16 * index, hex::encode(row));
            }
            prop_assert!(is_found(&secret, &dump));
            prop_assert!(knowing(&secret).mask(&dump).as_str().contains(": [redacted]\n"));
        }
    }
}
