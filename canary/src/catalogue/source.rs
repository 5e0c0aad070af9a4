//! A TOML file that a person wrote, and messages that point into it.

use std::{fs, io::Read, ops::Range, path::Path};

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use anyhow::{Context, Error, Result, anyhow, ensure};
use serde::de::DeserializeOwned;

/// The largest payload in the catalogue has under 4 KiB.
const MAX_BYTES: u64 = 256 * 1024;

#[derive(Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    /// Line ends are normalised, so that multi-line strings do not depend on the editor.
    pub fn new(name: &str, text: &str) -> Self {
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        Self { name: name.to_owned(), text }
    }

    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let metadata = path.metadata()?;
            ensure!(metadata.is_file(), "it is not a file");
            ensure!(metadata.len() <= MAX_BYTES, "it is over the limit of 256 KiB");
            let file = fs::File::open(path)?.take(MAX_BYTES);
            std::io::read_to_string(file).context("save it as UTF-8")
        };
        let text = read().with_context(|| format!("cannot read {}", path.display()))?;
        ensure!(!text.contains('\0'), "{} holds NUL bytes; save it as UTF-8", path.display());
        Ok(Self::new(&path.display().to_string(), &text))
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        toml::from_str(&self.text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            // An error inside a step points at all of it; the quoted word narrows it down.
            let word = error.message().split('`').nth(1).filter(|word| !word.is_empty());
            let word = word.filter(|_| !error.message().starts_with("missing"));
            let inside = word.and_then(|word| {
                let start = span.start + self.text.get(span.clone())?.find(word)?;
                Some(start..start + word.len())
            });
            self.error_at(inside.unwrap_or(span), error.message())
        })
    }

    /// Points at the first line that sets `key`, or failing that, mentions it.
    pub fn error_on(&self, key: &str, message: &str) -> Error {
        let set = self.text.find(&format!("\n{key}")).map(|at| at + 1);
        let span = set.or_else(|| self.text.find(key)).map(|start| start..start + key.len());
        self.error_at(span.unwrap_or_default(), message)
    }

    fn error_at(&self, span: Range<usize>, message: &str) -> Error {
        let suggestion = nearest(message).map(|name| format!("did you mean `{name}`?"));
        let here = AnnotationKind::Primary.span(span).label(suggestion);
        let snippet = Snippet::source(&self.text).path(&self.name).annotation(here);
        let report = [Level::ERROR.no_name().primary_title(message).element(snippet)];
        anyhow!(Renderer::plain().render(&report))
    }
}

/// In "unknown field `a`, expected one of `b`, `c`", the choice that is nearest to `a`.
fn nearest(message: &str) -> Option<&str> {
    let mut quoted = message.strip_prefix("unknown ")?.split('`').skip(1).step_by(2);
    let given = quoted.next()?.to_lowercase();
    let scored = quoted.map(|choice| (strsim::jaro_winkler(&given, choice), choice));
    scored.filter(|(score, _)| *score > 0.7).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, it)| it)
}
