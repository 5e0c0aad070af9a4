//! Reads a small text file that a person may have saved.

use std::{fs, io::Read, path::Path};

use anyhow::{Context, Result, ensure};

/// What some Windows editors put at the start of a UTF-8 file.
const BYTE_ORDER_MARK: char = '\u{feff}';

/// The text of a file that a person may have saved, without a byte-order mark or final blanks.
pub fn read_text(path: &Path, max_kibibytes: u64) -> Result<String> {
    read_text_from(fs::File::open(path)?, max_kibibytes)
}

/// Like [`read_text`], but reads from any source.
pub fn read_text_from(source: impl Read, max_kibibytes: u64) -> Result<String> {
    let text = read_verbatim(source, max_kibibytes)?;
    let text = text.trim_start_matches(BYTE_ORDER_MARK).trim_end();
    ensure!(!text.is_empty(), "it is empty");
    Ok(text.to_owned())
}

/// All of a UTF-8 text, just as it was saved.
pub fn read_verbatim(source: impl Read, max_kibibytes: u64) -> Result<String> {
    let max_bytes = max_kibibytes * 1024;
    let mut bytes = Vec::new();
    source.take(max_bytes + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= max_bytes, "it is over {max_kibibytes} KiB");

    let text = String::from_utf8(bytes).ok().context("save it as UTF-8")?;
    // ASCII that was saved as UTF-16 without a byte-order mark is also valid UTF-8.
    ensure!(!text.contains('\0'), "it holds NUL bytes; save it as UTF-8");
    Ok(text)
}
