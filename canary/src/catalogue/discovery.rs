//! Finds the payload files below a directory.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use walkdir::WalkDir;

const MAX_PAYLOADS: usize = 100_000;

/// Every `.toml` file below `dir`, sorted by name, and at least one.
///
/// Hidden files and directories are left out. Links are followed, and a file that several paths
/// lead to is listed once.
pub(super) fn toml_files_below(dir: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut seen = HashSet::new();

    let walk = WalkDir::new(dir).follow_links(true).sort_by_file_name().into_iter();
    for entry in walk.filter_entry(|entry| entry.depth() == 0 || !entry.is_hidden()) {
        if entry.as_ref().is_err_and(hides_no_payload) {
            continue;
        }
        let file = entry.with_context(|| format!("cannot read {}", dir.display()))?.into_path();
        if !is_toml(&file) {
            continue;
        }

        let real_path = file.canonicalize().unwrap_or_else(|_| file.clone());
        if seen.insert(real_path) {
            files.push(file);
        }
        ensure!(files.len() <= MAX_PAYLOADS, "{} holds over 100,000 payloads", dir.display());
    }

    ensure!(!files.is_empty(), "{} holds no .toml file", dir.display());
    Ok(files)
}

/// Whether the walk can go on past `error` without missing a payload.
fn hides_no_payload(error: &walkdir::Error) -> bool {
    let is_link_to_ancestor = error.loop_ancestor().is_some();
    is_link_to_ancestor || error.path().is_some_and(is_stray_link)
}

/// A link to nothing that was never meant as a payload. Some editors lock `a.toml` with a hidden
/// link of this kind beside it.
fn is_stray_link(path: &Path) -> bool {
    path.is_symlink() && (starts_with_dot(path) || !is_toml(path)) && !path.exists()
}

fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

fn starts_with_dot(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}
