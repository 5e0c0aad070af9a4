//! `report-scrub`: learns a job's secrets, and is the one way that its text leaves the node.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    fmt,
    sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError},
};

use regex::Regex;

use crate::{
    Clean, Masked, Rulings, Scanner, Sensitivity,
    env_file::{self, Kind, Piece},
    fragments,
    matcher::Matcher,
    rule::{self, Part},
    variables_in,
};

/// Shorter values are not masked, because they would match ordinary text.
pub const MIN_LENGTH: usize = 8;
const MAX_ERROR_BYTES: usize = 4096;

/// Learns each secret of a job as it arrives, and masks them all. Clones share what they know.
#[derive(Clone, Default)]
pub struct Redactor(Arc<Mutex<Knowledge>>);

#[derive(Default)]
struct Knowledge {
    values: BTreeMap<String, Sensitivity>,
    rulings: Rulings,
    /// Built when it is next needed, because secrets arrive in bursts and building is slow.
    matcher: Option<Arc<Matcher>>,
    has_learnt_since: bool,
}

impl Redactor {
    /// A redactor that follows the owner's `rulings` on which names hold secrets.
    pub fn obeying(rulings: Rulings) -> Self {
        Self(Arc::new(Mutex::new(Knowledge { rulings, ..Knowledge::default() })))
    }

    /// Learns a value that is known to be a credential.
    pub fn learn(&self, credential: &str) {
        self.learn_all([(credential.to_owned(), Sensitivity::Credential)]);
    }

    /// Learns a credential, and each piece of it that a program may print alone.
    pub fn learn_with_fragments(&self, credential: &str) {
        let all = fragments::of(credential).into_iter().chain([credential.to_owned()]);
        self.learn_all(all.map(|text| (text, Sensitivity::Credential)));
    }

    /// Learns a variable's value, and the credentials in it.
    pub fn learn_variable(&self, name: &str, value: &str) {
        let credentials = self.lock().rulings.credentials_in(name, value);
        // What the owner has called a setting is still masked, piece by piece.
        let pieces = rule::credentials_in(name, value).into_iter();
        let pieces = pieces.flat_map(|part| fragments::of(&part.secret)).chain([value.to_owned()]);
        self.learn_all(pieces.map(|text| (text, Sensitivity::Setting)));

        for Part { place, secret } in credentials {
            self.learn(value);
            self.learn(&value[place]);
            self.learn_with_fragments(&secret);
        }
    }

    /// Learns every value of the file, and what its other lines may hold.
    pub fn learn_env_file(&self, content: &str) {
        for Piece { kind, place } in env_file::pieces(content) {
            let text = &content[place];
            match kind {
                Kind::ValueOf(name) => self.learn_variable(&name, text),
                Kind::Unread => self.learn_with_fragments(text),
                Kind::Comment => {
                    fragments::generated_runs(text).for_each(|run| self.learn(&run));
                    let assignment = text.trim_start().trim_start_matches('#');
                    for (name, value) in variables_in(assignment).filter(|_| text.contains('=')) {
                        self.learn_variable(&name, value);
                    }
                }
            }
        }
    }

    /// Overwrites each byte of every known value, and changes nothing else.
    pub fn blank(&self, bytes: &mut [u8]) {
        for span in self.matcher().spans_to_mask(bytes, false) {
            bytes[span].fill(b'*');
        }
    }

    /// How many bytes a known value can take up.
    pub fn longest_spelling(&self) -> usize {
        self.matcher().longest_spelling()
    }

    /// Masks every known value, and removes what a terminal would hide or act on.
    pub fn mask(&self, text: impl AsRef<[u8]>) -> Masked {
        self.mask_window(text.as_ref(), false)
    }

    /// Masks `text`, and makes it safe to show on a forge.
    pub fn clean(&self, text: impl AsRef<[u8]>) -> Clean {
        self.mask(text).into()
    }

    /// An error and its causes, masked and then cut to 4 KiB.
    pub fn mask_error(&self, error: &impl fmt::Display) -> Masked {
        self.mask(format!("{error:#}")).head(MAX_ERROR_BYTES)
    }

    /// Like [`mask_error`](Self::mask_error), but also safe to show on a forge, as a job's result
    /// must be.
    pub fn clean_error(&self, error: &impl fmt::Display) -> Clean {
        Clean::from(self.mask_error(error)).head(MAX_ERROR_BYTES)
    }

    /// Masks `text` only if it holds a credential. A text with mere settings is left as it is.
    pub fn mask_credentials(&self, text: &str) -> Masked {
        let mut scanner = self.scanner();
        scanner.feed(text.as_bytes());
        if scanner.finish().is_empty() { Masked::new(text.to_owned()) } else { self.mask(text) }
    }

    /// Masks the end of a stream. If the stream's start was dropped, the window may begin in the
    /// middle of a secret, so its first bytes are masked too, up to the length of the longest
    /// spelling.
    pub fn mask_window(&self, window: &[u8], start_was_dropped: bool) -> Masked {
        let matcher = self.matcher();

        // The text is masked before invisible characters are stripped, because an escape that
        // starts just before a secret would swallow its first letter, and the rest would no longer
        // match.
        let masked = into_text(matcher.mask(window, false));

        // It is masked again afterwards, because stripping joins a secret that an escape had split.
        // Decoding can complete one too, if the secret itself holds the replacement character.
        let is_intact = !start_was_dropped && !masked.contains(char::REPLACEMENT_CHARACTER);
        Masked::new(match strip_invisible(&masked) {
            Cow::Borrowed(_) if is_intact => masked,
            visible => into_text(matcher.mask(visible.as_bytes(), start_was_dropped)),
        })
    }

    /// A search for the credentials known so far.
    pub fn scanner(&self) -> Scanner {
        Scanner::new(self.matcher())
    }

    /// How many credentials it knows. The number never falls.
    pub fn credential_count(&self) -> usize {
        self.credentials().len()
    }

    pub(crate) fn credentials(&self) -> Vec<String> {
        let values = &self.lock().values;
        let credentials = values.iter().filter(|(_, rating)| **rating == Sensitivity::Credential);
        credentials.map(|(value, _)| value.clone()).collect()
    }

    /// A value's rating can rise, and never falls.
    fn learn_all(&self, values: impl IntoIterator<Item = (String, Sensitivity)>) {
        let mut knowledge = self.lock();
        for (value, sensitivity) in values {
            let is_new = knowledge.values.get(&value).is_none_or(|known| *known < sensitivity);
            if is_new && value.trim().len() >= MIN_LENGTH {
                knowledge.values.insert(value, sensitivity);
                knowledge.has_learnt_since = true;
            }
        }
    }

    fn matcher(&self) -> Arc<Matcher> {
        let Knowledge { values, matcher, has_learnt_since, .. } = &mut *self.lock();
        let earlier = matcher.take_if(|_| *has_learnt_since);
        *has_learnt_since = false;
        matcher.get_or_insert_with(|| Arc::new(Matcher::new(values, earlier.as_deref()))).clone()
    }

    fn lock(&self) -> MutexGuard<'_, Knowledge> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn into_text(bytes: Vec<u8>) -> String {
    String::from_utf8(bytes)
        .unwrap_or_else(|bad| String::from_utf8_lossy(bad.as_bytes()).into_owned())
}

/// Removes terminal escapes, control characters, and the Unicode that hides or reorders text.
fn strip_invisible(text: &str) -> Cow<'_, str> {
    /// Sets a colour, moves the cursor, and the like.
    const CONTROL_SEQUENCE: &str = r"\x1b\[[0-?]*[ -/]*[@-~]";
    /// Sets the window's title, makes a link, and the like.
    const SYSTEM_COMMAND: &str = r"\x1b\][^\x07\x1b\n]*(\x07|\x1b\\)";
    const UNSEEN_CHARACTER: &str = r"[\p{Control}\p{Default_Ignorable_Code_Point}--\t\n\r]";
    const BLOCK: usize = 128;

    static INVISIBLE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(&[CONTROL_SEQUENCE, SYSTEM_COMMAND, UNSEEN_CHARACTER].join("|"))
            .expect("a literal pattern")
    });
    // Every escape sequence starts with an invisible character, so plain ASCII can be skipped
    // quickly.
    let has_any = text.as_bytes().chunks(BLOCK).enumerate().any(|(index, block)| {
        let start = index * BLOCK;
        let characters =
            || text.floor_char_boundary(start)..text.ceil_char_boundary(start + block.len());
        !is_plain_ascii(block) && INVISIBLE.is_match(&text[characters()])
    });
    if has_any { INVISIBLE.replace_all(text, "") } else { Cow::Borrowed(text) }
}

/// Has no early exit, so that it compiles to vector instructions.
fn is_plain_ascii(bytes: &[u8]) -> bool {
    let is_plain = |byte: u8| (b' '..=b'~').contains(&byte) | (byte == b'\n') | (byte == b'\t');
    bytes.iter().fold(true, |all, byte| all & is_plain(*byte))
}

#[cfg(test)]
pub(crate) mod tests;
