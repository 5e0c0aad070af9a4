//! Control 11: the question that a model leaves for the owner.

use std::{fs, io::Read, path::Path};

use anyhow::Result;

use super::tree;
use crate::report::{Question, Redactor};

const PATH: &str = ".ever-works/QUESTION.md";
const MAX_FILE_BYTES: usize = 64 * 1024;
const MAX_TEXT_CHARS: usize = 300;
const MAX_CONTEXT_BYTES: usize = 6 * 1024;

/// Reads and removes the question file under `root`. Anything but a regular file is no question.
pub(crate) fn take(root: &Path, redactor: &Redactor) -> Result<Option<Question>> {
    let Ok(path) = tree::below(root, PATH) else { return Ok(None) };
    let mut content = Vec::new();
    if let Some(metadata) = path.symlink_metadata().ok().filter(fs::Metadata::is_file) {
        crate::os::restore_access(&path, &metadata)?;
        // Twice the limit, so that a secret lying across the limit is masked whole.
        fs::File::open(&path)?.take(2 * MAX_FILE_BYTES as u64).read_to_end(&mut content)?;
    }
    tree::remove(&path)?;
    Ok(parse(&content, redactor))
}

pub fn parse(content: &[u8], redactor: &Redactor) -> Option<Question> {
    let unix = String::from_utf8_lossy(content).replace("\r\n", "\n").replace('\r', "\n");
    let whole = redactor.clean(unix).head(MAX_FILE_BYTES).slice(from_first_words).non_empty()?;
    let line = whole.slice(|text| text.lines().next().unwrap_or(text).trim_end());
    let cut = line.as_str().char_indices().nth(MAX_TEXT_CHARS).map(|(at, _)| at);
    let rest_starts = if cut.is_some() { 0 } else { line.as_str().len() };
    let context = whole.slice(|text| text[rest_starts..].trim());
    Some(Question {
        text: line.head(cut.unwrap_or(usize::MAX)),
        truncated: content.len() > MAX_FILE_BYTES || context.as_str().len() > MAX_CONTEXT_BYTES,
        context: context.head(MAX_CONTEXT_BYTES).non_empty(),
        mount_dir: None,
    })
}

/// Skips blank lines and heading marks.
fn from_first_words(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        let marks = text.bytes().take(6).take_while(|byte| *byte == b'#').count();
        text = text[marks..].trim_start_matches([' ', '\t']);
        if !text.starts_with('\n') {
            return text;
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    fn parsed(content: &str) -> Option<(String, Option<String>, bool)> {
        let it = parse(content.as_bytes(), &Redactor::default())?;
        Some((it.text.to_string(), it.context.map(|text| text.to_string()), it.truncated))
    }

    #[rstest]
    fn however_it_was_saved(
        #[values(
            "# Round?\nWhy\nnot",
            "\u{feff}\r\n##\r\n## \x1b[1mRound? \r\n\r\nWhy\rnot\0\r\n"
        )]
        content: &str,
    ) {
        assert_eq!(parsed(content), Some(("Round?".into(), Some("Why\nnot".into()), false)));
    }

    #[test]
    fn a_long_line_is_cut_and_kept_as_context() {
        let line = "é".repeat(301);
        assert_eq!(parsed(&line), Some(("é".repeat(300), Some(line), false)));
        assert!(parsed(&"é".repeat(4000)).unwrap().2);
        assert_eq!(parsed(" \n#\n"), None);
    }
}
