//! The small files that the node shares with its owner.

use std::{
    fs,
    io::{self, Read, Write},
    path::Path,
};

use anyhow::{Context, Result, ensure};

use crate::os;

/// The text of a file that a person may have saved, without a byte-order mark or final blanks.
pub fn read_text(path: &Path, max_kibibytes: u64) -> Result<String> {
    let (file, limit) = (fs::File::open(path)?, max_kibibytes * 1024);
    let text = io::read_to_string(file.take(limit + 1)).context("save it as UTF-8")?;
    ensure!(text.len() as u64 <= limit, "it is over {max_kibibytes} KiB");
    ensure!(!text.contains('\0'), "it holds NUL bytes; save it as UTF-8");
    let text = text.trim_start_matches('\u{feff}').trim_end();
    ensure!(!text.is_empty(), "it is empty");
    Ok(text.to_owned())
}

/// Replaces `path` in one step with a file that only its owner can read.
pub fn write_private(path: &Path, content: &[u8]) -> Result<()> {
    let write = || -> Result<()> {
        let parent = path.parent().context("it has no directory")?;
        os::create_private_dir(parent)?;
        let mut file = tempfile::Builder::new().make_in(parent, os::create_private_file)?;
        file.write_all(content)?;
        file.as_file().sync_all()?;
        let mut written = file.into_temp_path();
        os::despite_locks(|| fs::rename(&written, path))?;
        written.disable_cleanup(true);
        Ok(())
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}
