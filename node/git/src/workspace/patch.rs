//! A kept patch, file by file.

use std::{
    fs, io,
    ops::Range,
    path::{Path, PathBuf},
};

use uuid::Uuid;

use super::tree;
use crate::Result;

/// The extension of a Git pack beside a patch, with the changed files as they were before. A merge
/// needs those, and a later shallow fetch may not bring them.
pub(super) const ORIGINALS: &str = "pack";
/// The extension of a Git pack beside a held patch, with the commit that was made of it.
pub(super) const COMMIT: &str = "commit";
const ID_DIGITS: usize = 8;
/// No other line of a patch can start so: those of content start with a sign or a space.
const HEADING: &[u8] = b"diff --git ";

pub struct PatchFile {
    path: PathBuf,
    text: Vec<u8>,
    /// Where in `text` each file's change is.
    pub parts: Vec<Range<usize>>,
}

impl PatchFile {
    pub fn read(path: &Path) -> io::Result<Self> {
        let text = fs::read(path)?;
        let (mut parts, mut end, mut heading) = (Vec::<Range<usize>>::new(), 0, &[][..]);
        for line in text.split_inclusive(|byte| *byte == b'\n') {
            // A file that becomes a link has the same heading twice.
            if parts.is_empty() || (line.starts_with(HEADING) && line != heading) {
                parts.push(end..end);
                heading = line;
            }
            end += line.len();
            parts.last_mut().into_iter().for_each(|part| part.end = end);
        }
        Ok(Self { path: path.to_owned(), text, parts })
    }

    /// A patch of only these parts.
    pub fn text_of(&self, parts: &[Range<usize>]) -> Vec<u8> {
        parts.iter().flat_map(|part| &self.text[part.clone()]).copied().collect()
    }

    /// The path that `part` changes, as Git quotes it. The heading has it twice: `a/PATH b/PATH`.
    pub fn path_in(&self, part: &Range<usize>) -> String {
        let heading = self.text[part.clone()].split(|byte| *byte == b'\n').next();
        let both = heading.and_then(|line| line.strip_prefix(HEADING)).unwrap_or_default();
        String::from_utf8_lossy(&both[..both.len() / 2]).replacen("a/", "", 1)
    }

    /// Keeps these parts as a patch of their own, which no attempt applies. Returns its id.
    pub fn shelve(&self, parts: &[Range<usize>]) -> Result<String> {
        Self::shelve_beside(&self.path, &self.text_of(parts))
    }

    /// The same for any `text`. `kept` is the path of the task's patch, which need not exist.
    pub fn shelve_beside(kept: &Path, text: &[u8]) -> Result<String> {
        let key = [kept.as_os_str().as_encoded_bytes(), text].concat();
        let name = format!("{}.patch", Uuid::new_v5(&Uuid::NAMESPACE_URL, &key));
        let path = kept.with_file_name(name);
        fleet_confine::os::write_private(&path, text)?;
        Ok(id_of(&path))
    }

    /// Moves a whole new patch, and its originals if it has any, to where work is kept.
    pub fn install(new: &Path, kept: &Path) -> io::Result<()> {
        if Self::originals_of(new).exists() {
            fs::rename(Self::originals_of(new), Self::originals_of(kept))?;
        }
        fs::rename(new, kept)
    }

    /// Removes the patch at `path`, if there is one, and leaves its ledger.
    pub fn remove(path: &Path) -> io::Result<()> {
        tree::remove(path)?;
        tree::remove(&Self::commit_of(path))?;
        tree::remove(&Self::originals_of(path))
    }

    pub fn commit_of(patch: &Path) -> PathBuf {
        patch.with_extension(COMMIT)
    }

    pub fn originals_of(patch: &Path) -> PathBuf {
        patch.with_extension(ORIGINALS)
    }
}

pub(super) fn id_of(patch: &Path) -> String {
    patch.file_name().unwrap_or_default().to_string_lossy().chars().take(ID_DIGITS).collect()
}
