//! A TOML file that a person wrote, and error messages that point into it.

use std::{fs, io::Read, ops::Range, path::Path};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anyhow::{Context, Error, Result, anyhow, ensure};
use serde::de::DeserializeOwned;

/// This leaves ample room: the largest built-in payload has under 4 KiB.
const MAX_BYTES: u64 = 256 * 1024;
const BYTE_ORDER_MARK: char = '\u{feff}';
/// A name is suggested only if its Jaro-Winkler similarity to the misspelt one is above this.
const MIN_SIMILARITY: f64 = 0.7;

/// The text of a file, and the name by which errors and reports call it.
#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    /// Drops a byte-order mark and turns CRLF into LF, so that a multi-line string means the same
    /// whichever editor saved it.
    pub fn new(name: &str, text: &str) -> Self {
        let text = text.trim_start_matches(BYTE_ORDER_MARK).replace("\r\n", "\n");
        Self { name: name.to_owned(), text }
    }

    /// Reads a regular file of at most 256 KiB of UTF-8.
    pub fn read(path: &Path) -> Result<Self> {
        let name = path.display().to_string();
        let text = read_small_file(path).with_context(|| format!("cannot read {name}"))?;
        // ASCII text saved as UTF-16 can pass for UTF-8, with a NUL beside each character.
        ensure!(!text.contains('\0'), "{name} holds NUL bytes; save it as UTF-8");
        Ok(Self::new(&name, &text))
    }

    /// Parses the text as TOML. An error shows the line at fault, as a compiler would.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let whole = error.span().unwrap_or_default();
            if let Some((span, what)) = self.pasted_character_near(&whole) {
                return self.error_at(span, &format!("{what}, as pasted from a page; retype it"));
            }
            let span = self.quoted_word_within(&whole, error.message()).unwrap_or(whole);
            self.error_at(span, error.message())
        })
    }

    /// An error that points at `key`: where it starts a line, or else where it first occurs.
    pub fn error_on(&self, key: &str, message: &str) -> Error {
        let at_line_start = format!("\n{}", self.text).find(&format!("\n{key}"));
        let start = at_line_start.or_else(|| self.text.find(key));
        let span = start.map(|start| start..start + key.len());
        self.error_at(span.unwrap_or_default(), message)
    }

    /// A character that only looks like TOML's space or quote, in or just after the faulty `span`.
    /// In a longer span it may well be part of some honest text.
    fn pasted_character_near(&self, span: &Range<usize>) -> Option<(Range<usize>, String)> {
        let near = self.text.get(span.start..)?.char_indices();
        let mut near = near.take_while(|(offset, _)| *offset <= span.len());
        if self.text.get(span.clone())?.contains(['=', '\n']) {
            return None;
        }
        near.find_map(|(offset, character)| {
            let what = match character {
                '\u{a0}' | '\u{2007}' | '\u{202f}' => "a no-break space",
                '\u{2000}'..='\u{200b}' | '\u{3000}' => "an unusual space",
                '‘' | '’' | '“' | '”' => "a curly quote",
                _ => return None,
            };
            let start = span.start + offset;
            let code = u32::from(character);
            Some((start..start + character.len_utf8(), format!("this is {what} (U+{code:04X})")))
        })
    }

    /// Where in `span` the first word that `message` quotes is. For a mistake inside a step the
    /// parser's span covers the whole step, and this narrows it down.
    fn quoted_word_within(&self, span: &Range<usize>, message: &str) -> Option<Range<usize>> {
        let word = quoted_words(message).next()?;
        // The name of a missing field is not in the file, unless by chance.
        if word.is_empty() || message.starts_with("missing") {
            return None;
        }
        let start = span.start + self.text.get(span.clone())?.find(word)?;
        Some(start..start + word.len())
    }

    fn error_at(&self, span: Range<usize>, message: &str) -> Error {
        let suggestion = nearest_choice(message).map(|name| format!("did you mean `{name}`?"));
        let annotation = AnnotationKind::Primary.span(span).label(suggestion);
        let snippet = Snippet::source(&self.text).path(&self.name).annotation(annotation);
        let report = [Level::ERROR.no_name().primary_title(message).element(snippet)];
        anyhow!(Renderer::plain().render(&report))
    }
}

fn read_small_file(path: &Path) -> Result<String> {
    let metadata = path.metadata()?;
    ensure!(metadata.is_file(), "it is not a file");
    ensure!(metadata.len() <= MAX_BYTES, "it is over the limit of 256 KiB");

    let file = fs::File::open(path)?.take(MAX_BYTES);
    std::io::read_to_string(file).context("save it as UTF-8")
}

/// In "unknown field `a`, expected one of `b`, `c`", the choice that is most like `a`.
fn nearest_choice(message: &str) -> Option<&str> {
    let mut words = quoted_words(message.strip_prefix("unknown ")?);
    let given = words.next()?.to_lowercase();

    let similarity = |choice: &str| strsim::jaro_winkler(&given, choice);
    words
        .filter(|choice| similarity(choice) > MIN_SIMILARITY)
        .max_by(|left, right| similarity(left).total_cmp(&similarity(right)))
}

/// The parts of `message` that stand between backticks.
fn quoted_words(message: &str) -> impl Iterator<Item = &str> {
    message.split('`').skip(1).step_by(2)
}
