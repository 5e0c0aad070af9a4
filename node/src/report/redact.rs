//! Control 6: the one way that a job's text leaves the node.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fmt,
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
};

use regex::Regex;
use serde::Serialize;

use super::{
    matcher::{Matcher, Scanner},
    secrets::{self, MIN_LENGTH, Sensitivity},
};

/// Text that has been through a [`Redactor`]. It can be cut, which reveals nothing new.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Clean(String);

impl Clean {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn head(mut self, bytes: usize) -> Self {
        self.0.truncate(self.0.floor_char_boundary(bytes));
        self
    }

    pub fn tail(&self, bytes: usize) -> Self {
        let start = self.0.ceil_char_boundary(self.0.len().saturating_sub(bytes));
        Self(self.0[start..].to_owned())
    }

    pub fn slice(&self, pick: impl FnOnce(&str) -> &str) -> Self {
        Self(pick(&self.0).to_owned())
    }

    pub fn non_empty(self) -> Option<Self> {
        (!self.0.is_empty()).then_some(self)
    }
}

impl fmt::Display for Clean {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// Learns each secret of a job as it arrives. Clones share what they know.
#[derive(Clone, Default)]
pub struct Redactor(Arc<Mutex<Knowledge>>);

#[derive(Default)]
struct Knowledge {
    values: BTreeMap<String, Sensitivity>,
    matcher: Option<Arc<Matcher>>,
}

impl Redactor {
    pub fn learn(&self, credential: &str) {
        self.learn_all([(credential.to_owned(), Sensitivity::Credential)]);
    }

    pub fn learn_variable(&self, name: &str, value: &str) {
        self.learn_all(secrets::in_variable(name, value));
    }

    pub fn learn_env_file(&self, content: &str) {
        self.learn_all(secrets::in_env_file(content));
    }

    pub fn clean(&self, text: impl AsRef<[u8]>) -> Clean {
        self.clean_window(text.as_ref(), false)
    }

    pub fn clean_error(&self, error: &anyhow::Error) -> Clean {
        self.clean(format!("{error:#}")).head(4096)
    }

    /// Leaves text that holds no credential as it is, settings included.
    pub fn clean_credentials(&self, text: &str) -> Clean {
        let mut scanner = self.scanner();
        scanner.feed(text.as_bytes());
        if scanner.finish().is_empty() { Clean(text.to_owned()) } else { self.clean(text) }
    }

    /// Cleans the end of a stream. If its start was dropped, the window may open in the middle of
    /// a secret, so as much as the longest spelling is dropped too.
    pub fn clean_window(&self, window: &[u8], start_was_dropped: bool) -> Clean {
        let matcher = self.matcher();
        // Before and after stripping: an escape can split a secret, or swallow its first letter.
        let masked = into_text(matcher.mask(window, false));
        // Decoding can complete a secret that itself holds the replacement character.
        let is_intact = !start_was_dropped && !masked.contains(char::REPLACEMENT_CHARACTER);
        Clean(match strip_invisible(&masked) {
            Cow::Borrowed(_) if is_intact => masked,
            visible => into_text(matcher.mask(visible.as_bytes(), start_was_dropped)),
        })
    }

    /// A search for the credentials known so far.
    pub fn scanner(&self) -> Scanner {
        Scanner::new(self.matcher())
    }

    fn learn_all(&self, values: impl IntoIterator<Item = (String, Sensitivity)>) {
        let mut knowledge = self.lock();
        for (value, sensitivity) in values {
            let is_new = knowledge.values.get(&value).is_none_or(|known| *known < sensitivity);
            if is_new && value.trim().len() >= MIN_LENGTH {
                knowledge.values.insert(value, sensitivity);
                knowledge.matcher = None;
            }
        }
    }

    fn matcher(&self) -> Arc<Matcher> {
        let Knowledge { values, matcher } = &mut *self.lock();
        matcher.get_or_insert_with(|| Arc::new(Matcher::new(values))).clone()
    }

    fn lock(&self) -> MutexGuard<'_, Knowledge> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn into_text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}

/// Removes terminal escapes, control characters, and the Unicode that hides or reorders text.
fn strip_invisible(text: &str) -> Cow<'_, str> {
    static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(concat!(
            r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)|",
            r"[\p{Control}\p{Default_Ignorable_Code_Point}--\t\n\r]"
        ))
        .expect("a literal pattern")
    });
    INVISIBLE.replace_all(text, "")
}

#[cfg(test)]
mod tests {
    use base64::prelude::*;
    use proptest::{prelude::*, test_runner::RngSeed};
    use rstest::rstest;

    use super::*;

    const SECRET: &str = "s3cr3t/\"pä ss\"+w0rd?>>";

    fn knowing(secret: &str) -> Redactor {
        let redactor = Redactor::default();
        redactor.learn(secret);
        redactor
    }

    #[rstest]
    #[case::plain(SECRET.into())]
    #[case::hex(hex::encode_upper(SECRET))]
    #[case::url("s3cr3t%2F%22p%C3%A4%20ss%22%2Bw0rd%3F%3E%3E".into())]
    #[case::form("s3cr3t%2f%22p%c3%a4+ss%22%2bw0rd%3f%3e%3e".into())]
    #[case::json(r#"s3cr3t/\"p\u00e4 ss\"+w0rd?>>"#.into())]
    #[case::go_json(r#"s3cr3t/\"pä ss\"+w0rd?\u003e\u003e"#.into())]
    #[case::dotnet_json(r"s3cr3t/\u0022p\u00E4 ss\u0022\u002Bw0rd?\u003E\u003E".into())]
    #[case::every_byte_escaped(SECRET.bytes().map(|it| format!("%{it:02X}")).collect())]
    #[case::every_character_escaped(SECRET.encode_utf16().map(|it| format!("\\u{it:04x}")).collect())]
    #[case::wrapped(SECRET.replace('3', "3\r\n  "))]
    #[case::coloured(SECRET.replace('3', "\x1b[31m3\x1b[0m"))]
    #[case::tagged(SECRET.replace('3', "3\u{e0041}\u{200b}"))]
    #[case::ignorable(SECRET.replace('3', "3\u{fe00}\u{34f}\u{61c}\u{3164}"))]
    fn masks(#[case] spelling: String) {
        assert_eq!(knowing(SECRET).clean(format!("a {spelling} b")).as_str(), "a [redacted] b");
    }

    #[test]
    fn an_escape_cannot_swallow_the_first_letter_and_free_the_rest() {
        assert!(!knowing(SECRET).clean(format!("\x1b[{SECRET}")).as_str().contains("w0rd"));
    }

    #[test]
    fn decoding_cannot_complete_a_secret() {
        assert_eq!(knowing("open\u{fffd}sesame").clean(b"open\xffsesame").as_str(), "[redacted]");
    }

    #[test]
    fn a_known_secret_does_not_rebuild_the_matcher() {
        let redactor = knowing(SECRET);
        let before = redactor.matcher();
        redactor.learn(SECRET);
        assert!(Arc::ptr_eq(&before, &redactor.matcher()));
    }

    #[test]
    fn overlapping_secrets_leave_no_part() {
        let redactor = knowing("abcdefgh12");
        redactor.learn("gh12345678");
        assert_eq!(redactor.clean("<abcdefgh12345678>").as_str(), "<[redacted]>");
    }

    #[test]
    fn a_window_that_opens_inside_a_secret_hides_the_rest() {
        let window = format!("{}{}", &SECRET[3..], ".".repeat(500));
        let clean = knowing(SECRET).clean_window(window.as_bytes(), true);
        assert!(clean.as_str().starts_with("[redacted]...."), "{clean}");
    }

    #[test]
    fn a_setting_is_masked_but_is_no_credential() {
        let redactor = Redactor::default();
        redactor.learn_env_file("NODE_ENV=production\nPIN=1234");
        assert_eq!(redactor.clean("production 1234").as_str(), "[redacted] 1234");
        let mut scanner = redactor.scanner();
        scanner.feed(b"production");
        assert!(scanner.finish().is_empty());
    }

    #[test]
    fn a_setting_that_turns_out_to_be_a_credential_stays_one() {
        let redactor = Redactor::default();
        let mut shown = Vec::new();
        for name in ["MODE", "API_KEY", "MODE"] {
            redactor.learn_variable(name, "open-sesame");
            shown.push(redactor.clean_credentials("open-sesame").to_string());
        }
        assert_eq!(shown, ["open-sesame", "[redacted]", "[redacted]"]);
    }

    #[test]
    fn text_is_cut_only_after_it_is_masked_and_only_between_characters() {
        let clean = knowing(SECRET).clean_error(&anyhow::anyhow!("{SECRET}é").context("é"));
        assert_eq!(clean.to_string(), "é: [redacted]é");
        assert_eq!(clean.tail(3).as_str(), "]é");
        assert_eq!(clean.slice(|text| &text[4..7]).non_empty().unwrap().as_str(), "[re");
        assert_eq!(clean.head(1).non_empty(), None);
    }

    #[test]
    fn marks_fall_in_the_right_places_in_a_long_text() {
        let prose = "a few words\n".repeat(40);
        let text = |secret| format!("{prose}{secret}{secret}{prose}{secret}.");
        assert_eq!(knowing(SECRET).clean(text(SECRET)).as_str(), text("[redacted]"));
    }

    #[rstest]
    #[case::coloured("open\x1b[1;31m-sesame", 1)]
    #[case::invisible("open\u{200b}-[12]\u{200b}", 1)]
    #[case::an_escape_that_ends_in_the_secret("\x1b[open-sesame", 1)]
    #[case::in_two_streams("open-|sesame", 0)]
    fn scans(#[case] streams: &str, #[case] expected: usize) {
        let redactor = knowing("open-sesame");
        redactor.learn("open-[12]");
        let mut scanner = redactor.scanner();
        let found = streams.split('|').flat_map(|stream| {
            scanner.feed(stream.as_bytes());
            scanner.finish()
        });
        assert_eq!(found.count(), expected);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), cases: 64, ..Default::default() })]

        #[test]
        fn base64_is_found_at_any_alignment_and_chunking(
            secret in "[!-~]{8,40}", before in ".{0,5}", after in ".{0,5}", size in 1..30usize,
        ) {
            let encoded = BASE64_URL_SAFE.encode(format!("{before}{secret}{after}"));
            let redactor = knowing(&secret);
            let mut scanner = redactor.scanner();
            encoded.as_bytes().chunks(size).for_each(|chunk| scanner.feed(chunk));
            prop_assert_eq!(scanner.finish().len(), 1);
            prop_assert!(redactor.clean(&encoded).as_str().contains("[redacted]"));
        }
    }
}
