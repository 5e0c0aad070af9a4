//! Takes out of a checkout what Git must not meet there, on any tier.
//!
//! Git would record a nested repository as a pin that nobody can fetch, and for a submodule it starts
//! another Git that obeys the nested configuration. It waits for ever on a `.gitignore` that is a
//! named pipe, and on Windows it follows a junction.

use std::{fs, path::Path};

use fleet_confine::os;
use serde::{Deserialize, Serialize};

use super::{aside::Aside, tree};
use crate::{
    Error, Result,
    listing::{GitPath, relative_to},
};

/// In a directory with a longer path than this, a file's path may exceed the system's limit.
const DEEPEST_DIRECTORY_BYTES: usize = if cfg!(windows) { 32_000 } else { 3_800 };
const MAX_GIT_FILE_BYTES: u64 = 8 * 1024;

/// What [`make`] saw on its way through a checkout.
#[derive(Default, Deserialize, Serialize)]
pub struct Inert {
    /// There is a `.gitattributes` somewhere in it.
    pub has_attributes: bool,
    /// The directories whose `.git` was taken out.
    pub repositories: Vec<GitPath>,
    /// The directories that were taken out because they are a second copy of some repository.
    pub worktrees: Vec<GitPath>,
    /// What was taken out because no commit can hold it: a named pipe, say, or too deep a directory.
    pub unrecordable: Vec<GitPath>,
}

/// Also gives the owner back the right to read each file.
pub fn make(root: &Path, aside: &Aside) -> Result<Inert> {
    if !root.symlink_metadata()?.is_dir() {
        return Err(Error::CheckoutReplaced);
    }

    let mut inert = Inert::default();
    let top = os::literal(root)?;
    let relative = |path: &Path| relative_to(&top, path);
    let mut unvisited = vec![top.clone()];
    while let Some(dir) = unvisited.pop() {
        os::restore_access(&dir, &dir.symlink_metadata()?)?;
        if dir != top && is_a_worktree(&dir) {
            inert.worktrees.push(relative(&dir));
            aside.take(&dir)?;
            continue;
        }
        for entry in fs::read_dir(&dir).map_err(Error::UnreadableCheckout)? {
            let entry = entry?;
            let (name, kind, path) = (entry.file_name(), entry.file_type()?, entry.path());
            inert.has_attributes |= name.eq_ignore_ascii_case(".gitattributes");
            let is_too_deep = kind.is_dir() && path.as_os_str().len() > DEEPEST_DIRECTORY_BYTES;

            if name == ".git" && dir == top {
                continue;
            } else if name == ".git" {
                inert.repositories.push(relative(&dir));
                aside.take(&path)?;
            } else if name.eq_ignore_ascii_case(".git")
                || is_too_deep
                || !os::git_can_record(&name, kind)
            {
                inert.unrecordable.push(relative(&path));
                aside.take(&path)?;
            } else if kind.is_dir() {
                unvisited.push(path);
            } else if kind.is_file() {
                os::restore_access(&path, &entry.metadata()?)?;
            }
        }
    }
    Ok(inert)
}

/// Its `.git` is a file that says `gitdir: SOMEWHERE/worktrees/NAME`.
fn is_a_worktree(dir: &Path) -> bool {
    let pointer = tree::read_file(dir, ".git", MAX_GIT_FILE_BYTES).unwrap_or_default();
    let pointer = String::from_utf8_lossy(&pointer);
    Path::new(pointer.trim()).parent().is_some_and(|parent| parent.ends_with("worktrees"))
}
