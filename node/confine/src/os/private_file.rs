//! Writes a file that only the node's user can read.

use std::{
    fs,
    io::{self, Write},
    path::Path,
};

use super::{create_private_dir, create_private_file, retry_while_locked};

/// Replaces `path` in one step, so that a crash leaves either the old content or the new.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    write_beside_and_rename(path, content).map_err(|cause| {
        io::Error::new(cause.kind(), format!("cannot write {}: {cause}", path.display()))
    })
}

fn write_beside_and_rename(path: &Path, content: &[u8]) -> io::Result<()> {
    let parent = path.parent().ok_or_else(|| io::Error::other("it has no directory"))?;
    create_private_dir(parent)?;
    let mut file = tempfile::Builder::new().make_in(parent, create_private_file)?;
    file.write_all(content)?;
    file.as_file().sync_all()?;

    let mut written = file.into_temp_path();
    retry_while_locked(|| fs::rename(&written, path))?;
    written.disable_cleanup(true);
    Ok(())
}
