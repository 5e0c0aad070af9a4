//! `owner-question`: the question that a model leaves for the owner.

use std::{fs, io::Read, path::Path};

use anyhow::Result;
use fleet_confine::os;
use fleet_git::tree;
use fleet_secrets::{Clean, Redactor};

use crate::report::Question;

const PATH: &str = ".ever-works/QUESTION.md";
const MAX_FILE_BYTES: usize = 64 * 1024;
/// More is read than is kept, so that a secret that lies across the limit is masked whole.
const READ_BYTES: u64 = 2 * MAX_FILE_BYTES as u64;
const MAX_TEXT_CHARS: usize = 300;
const MAX_CONTEXT_BYTES: usize = 6 * 1024;
/// Markdown has six levels of heading.
const MAX_HEADING_MARKS: usize = 6;

/// Reads and removes the question file under `root`. Anything but a regular file is no question.
pub fn take(root: &Path, redactor: &Redactor) -> Result<Option<Question>> {
    let Ok(path) = tree::below(root, PATH) else { return Ok(None) };

    let mut content = Vec::new();
    if let Some(metadata) = path.symlink_metadata().ok().filter(fs::Metadata::is_file) {
        os::restore_access(&path, &metadata)?;
        fs::File::open(&path)?.take(READ_BYTES).read_to_end(&mut content)?;
    }

    tree::remove(&path)?;
    Ok(parse(&content, redactor))
}

/// Like [`take`], for use while a process of the run may be alive and could swap a link into the
/// path at any moment. The file is first moved into `safe`, an empty directory that the run cannot
/// reach.
pub fn take_while_running(
    root: &Path,
    safe: &Path,
    redactor: &Redactor,
) -> Result<Option<Question>> {
    let moved = safe.join(PATH);
    fs::create_dir(moved.parent().unwrap_or(safe))?;
    let is_a_file = os::move_without_following(&root.join(PATH), &moved).is_ok()
        && moved.symlink_metadata()?.is_file();
    if is_a_file { take(safe, redactor) } else { Ok(None) }
}

/// The first line with any words is the question, and the rest is its context. `None` if the file
/// has no words.
pub fn parse(content: &[u8], redactor: &Redactor) -> Option<Question> {
    let unix = String::from_utf8_lossy(content).replace("\r\n", "\n").replace('\r', "\n");
    let whole = redactor.mask(unix).head(MAX_FILE_BYTES).slice(from_first_words);
    let first_line = whole.slice(|text| text.lines().next().unwrap_or(text).trim_end());
    let first_line = Clean::from(first_line).non_empty()?;
    let text = first_line.head_chars(MAX_TEXT_CHARS);

    // A first line that has to be cut is repeated in the context, so that none of it is lost.
    let context_start = if text == first_line { first_line.masked().as_str().len() } else { 0 };
    let context = Clean::from(whole.slice(|text| text[context_start..].trim()));

    Some(Question {
        text,
        truncated: content.len() > MAX_FILE_BYTES || context.as_str().len() > MAX_CONTEXT_BYTES,
        context: context.head(MAX_CONTEXT_BYTES).non_empty(),
        mount_dir: None,
    })
}

/// Skips blank lines and heading marks.
fn from_first_words(mut text: &str) -> &str {
    loop {
        text = text.trim_start();
        let marks = text.bytes().take(MAX_HEADING_MARKS).take_while(|byte| *byte == b'#').count();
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

    fn parsed(content: &str) -> Option<Question> {
        parse(content.as_bytes(), &Redactor::default())
    }

    #[rstest]
    fn however_it_was_saved(
        #[values(
            "# Round?\nWhy\nnot",
            "\u{feff}\r\n##\r\n## \x1b[1mRound? \r\n\r\nWhy\rnot\0\r\n"
        )]
        content: &str,
    ) {
        let question = parsed(content).unwrap();
        assert_eq!(question.text.as_str(), "Round?");
        assert_eq!(question.context.unwrap().as_str(), "Why\nnot");
        assert!(!question.truncated);
    }

    #[test]
    fn a_long_line_is_cut_and_kept_as_context() {
        let line = "é".repeat(301);
        let question = parsed(&line).unwrap();
        assert_eq!(question.text.as_str(), "é".repeat(300));
        assert_eq!(question.context.unwrap().as_str(), line);
        assert!(!question.truncated);

        assert!(parsed(&"é".repeat(4000)).unwrap().truncated);
        assert!(parsed(" \n#\n").is_none());
    }
}
