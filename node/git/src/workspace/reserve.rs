//! A little disk space that a run cannot fill, so that its work can still be recorded.

use std::{fs, path::Path};

use fs4::FileExt;

const MOST_BYTES: u64 = 8 * 1024 * 1024;
/// On a small disk it takes no more than this part of what is free.
const LARGEST_SHARE: u64 = 8;

/// The space is free again when this is dropped.
pub struct Reserve {
    _file: Option<fs::File>,
}

impl Reserve {
    /// Takes space on the disk of `dir`, if it can.
    pub fn on(dir: &Path) -> Self {
        let take = || {
            let file = tempfile::tempfile_in(dir)?;
            file.allocate(MOST_BYTES.min(fs4::available_space(dir)? / LARGEST_SHARE))?;
            std::io::Result::Ok(file)
        };
        Self { _file: take().ok() }
    }
}
