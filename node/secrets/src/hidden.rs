//! Characters that a reader does not see, or that change the order in which text is shown.
//!
//! Many scripts and emoji need some of them. One counts as hidden only where no writing would.

use std::{ops::Range, sync::LazyLock};

use regex::Regex;

/// Honest writing has no more in a row, as in an emoji's selector and joiner.
const MAX_HONEST_RUN: usize = 2;
const SOFT_HYPHEN: &str = "\u{ad}";

/// A flag such as Scotland's, which is spelled in tags; or else a run of invisible characters.
static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| {
    let flag = r"\u{1f3f4}[\u{e0061}-\u{e007a}]{2}[\u{e0030}-\u{e007a}]{1,4}\u{e007f}";
    Regex::new(&format!(r"{flag}|(\p{{Default_Ignorable_Code_Point}}+)"))
        .expect("a literal pattern")
});

pub fn first_in(line: &str) -> Option<char> {
    line[runs_in(line).first()?.clone()].chars().next()
}

/// Where in one line something is hidden.
pub(super) fn runs_in(line: &str) -> Vec<Range<usize>> {
    if line.is_ascii() {
        return Vec::new();
    }
    let runs_right_to_left = line.chars().any(is_right_to_left);
    let runs = INVISIBLE.captures_iter(line).filter_map(|found| Some(found.get(1)?.range()));
    runs.filter(|run| !is_honest(line, run, runs_right_to_left)).collect()
}

fn is_honest(line: &str, run: &Range<usize>, runs_right_to_left: bool) -> bool {
    let neighbours = [line[..run.start].chars().next_back(), line[run.end..].chars().next()];
    let is_in_a_script = neighbours.iter().flatten().any(|next| !is_latin(*next));
    let has_a_use = |character| match character {
        // Overrides reverse what they enclose, and tags spell out text that only a model reads.
        '\u{202d}' | '\u{202e}' | '\u{e0000}'..='\u{e007f}' => false,
        '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{202a}'..='\u{202c}' | '\u{2066}'..='\u{2069}' => {
            runs_right_to_left
        }
        _ => is_in_a_script,
    };
    let run = &line[run.clone()];
    run == SOFT_HYPHEN || (run.chars().count() <= MAX_HONEST_RUN && run.chars().all(has_a_use))
}

fn is_latin(character: char) -> bool {
    character.is_ascii() || ('\u{c0}'..='\u{24f}').contains(&character)
}

/// The letters and digits of Hebrew, Arabic, Adlam and the scripts around them, with their
/// presentation forms. An amount in shekels may have no letter at all.
fn is_right_to_left(character: char) -> bool {
    let is_in_their_blocks = matches!(
        character,
        '\u{590}'..='\u{8ff}' | '\u{fb1d}'..='\u{fdff}' | '\u{fe70}'..='\u{fefc}' | '\u{1e800}'..='\u{1efff}'
    );
    (is_in_their_blocks && character.is_alphanumeric()) || character == '₪'
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    fn honest_writing_passes(
        #[values(
            "می\u{200c}خواهم",
            "क्\u{200d}ष",
            "שלום (API)\u{200f}.",
            "مرحبا \u{2068}{name}\u{2069}",
            "ไทย\u{200b}ไทย",
            "葛\u{e0100}",
            "👩\u{200d}💻 ❤\u{fe0f}\u{200d}🔥 1\u{fe0f}\u{20e3}",
            "🏴\u{e0067}\u{e0062}\u{e0073}\u{e0063}\u{e0074}\u{e007f}",
            "\u{200f}1,234.00\u{a0}\u{200f}₪",
            "\u{61c}-١٢٣",
            "\u{1e900}\u{1e923} (1)\u{200f}",
            "Donau\u{ad}dampfer"
        )]
        line: &str,
    ) {
        assert_eq!(first_in(line), None);
    }

    #[rstest]
    #[case("ad\u{200b}min", '\u{200b}')]
    #[case("café\u{200b}", '\u{200b}')]
    #[case("a\u{61c}b", '\u{61c}')]
    #[case("/* \u{2066}if admin", '\u{2066}')]
    #[case("שלום \u{202e}abc", '\u{202e}')]
    #[case("של\u{202e}ום", '\u{202e}')]
    #[case("葛\u{e0041}", '\u{e0041}')]
    #[case("é\u{e0041}", '\u{e0041}')]
    #[case("😀\u{fe01}\u{fe02}\u{fe03}", '\u{fe01}')]
    #[case("const \u{3164} = 1", '\u{3164}')]
    fn what_no_writing_needs_is_found(#[case] line: &str, #[case] character: char) {
        assert_eq!(first_in(line), Some(character));
    }
}
