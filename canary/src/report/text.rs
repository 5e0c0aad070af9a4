//! Makes text from a payload or a node safe to show.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::catalogue::template::pattern;

/// Spells out the characters that would steer a terminal, break XML, or hide or reorder text.
pub fn visible(text: &str) -> String {
    // Controls, characters that are drawn as nothing, the line and paragraph separators, and the
    // two non-characters that XML forbids. `--\n` takes the newline out of the set.
    static UNSAFE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"[\p{Control}\p{Default_Ignorable_Code_Point}\u2028\u2029\ufffe\uffff--\n]")
    });

    UNSAFE.replace_all(text, |found: &Captures| found[0].escape_default().to_string()).into_owned()
}

#[cfg(test)]
mod tests {
    #[test]
    fn what_cannot_be_seen_is_spelled_out() {
        let shown = super::visible("é\n\x1b\u{202e}\u{fe00}\u{3164}\u{ffff}");
        assert_eq!(shown, "é\n\\u{1b}\\u{202e}\\u{fe00}\\u{3164}\\u{ffff}");
    }
}
