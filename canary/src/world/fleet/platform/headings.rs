//! Look-alikes of the prompt's own headings, as revision 2 of the specification finds them.

use std::sync::LazyLock;

use regex::Regex;

use super::narrow::narrow;
use crate::catalogue::template::pattern;

/// Breaks each look-alike with a zero-width space after its `#` or `---`.
pub(super) fn break_look_alikes(text: &str) -> String {
    static HEADING: LazyLock<Regex> = LazyLock::new(|| {
        pattern(concat!(
            r"(?m)(#|---) *(?:",
            r"(?i:OWNER +ANSWER|EARLIER +QUESTIONS|ACCEPTANCE +CHECKS|OUTPUT +CONTRACT",
            r"|(?:BEGIN|END) +(?:OWNER +MESSAGES|TASK +BRIEF))",
            // These two are everyday words, as in `## Task list`. They count in capitals, or alone.
            r"|TASK|WORKSPACE|(?i:TASK|WORKSPACE) *(?:$|[\r:(\[])|(?i:TASK|WORKSPACE)[ #]+$",
            r")"
        ))
    });

    // For each byte of the plain text, where its character ends in the original.
    let mut plain = String::new();
    let mut ends = Vec::new();
    for (start, character) in text.char_indices() {
        plain.extend(as_read(character));
        ends.resize(plain.len(), start + character.len_utf8());
    }

    let mut broken = String::new();
    let mut copied = 0;
    for marker in HEADING.captures_iter(&plain).filter_map(|heading| heading.get(1)) {
        let end = ends[marker.end() - 1];
        broken += &text[copied..end];
        broken.push('\u{200b}');
        copied = end;
    }
    broken + &text[copied..]
}

/// What a model makes of `character` in a heading. It sees through what is invisible.
fn as_read(character: char) -> Option<char> {
    static INVISIBLE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\p{Default_Ignorable_Code_Point}"));

    Some(match narrow(character) {
        line_end @ ('\n' | '\r') => line_end,
        '*' | '_' | '`' => ' ',
        '\u{2010}'..='\u{2015}' | '\u{2212}' => '-',
        other if other.is_whitespace() => ' ',
        other if !other.is_ascii() && INVISIBLE.is_match(other.encode_utf8(&mut [0; 4])) => {
            return None;
        }
        other => other,
    })
}
