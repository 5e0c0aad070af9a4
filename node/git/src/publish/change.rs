//! One path that differs between the parent commit and a run's files.

use super::index::Mode;
use crate::{Error, Result, program::ObjectId};

/// The mode that Git lists for a path that is not there.
const ABSENT_MODE: &str = "000000";

/// A file that was added, changed or deleted.
pub struct Change {
    /// As Git has it, which need not be UTF-8.
    pub path: Vec<u8>,
    /// Its content now. `None` for a deletion.
    pub blob: Option<ObjectId>,
    new_mode: String,
    old_mode: String,
    old_id: String,
}

impl Change {
    /// Reads the output of `git diff-index --raw -z`, in which a summary and a path take turns.
    pub fn parse_all(listing: &[u8]) -> Result<Vec<Self>> {
        let fields: Vec<_> = listing.split(|byte| *byte == 0).collect();
        let (entries, _after_the_last_nul) = fields.as_chunks();
        entries
            .iter()
            .map(|[summary, path]| {
                Self::parse(summary, path).ok_or(Error::UnreadableOutput("diff"))
            })
            .collect()
    }

    /// A summary is `:OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS`.
    fn parse(summary: &[u8], path: &[u8]) -> Option<Self> {
        let fields: Vec<_> = str::from_utf8(summary).ok()?.strip_prefix(':')?.split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, status] = fields[..] else { return None };

        let is_deletion = status == "D";
        let blob = if is_deletion { None } else { Some(ObjectId::parse(new_id.as_bytes()).ok()?) };
        Some(Self {
            path: path.to_vec(),
            blob,
            new_mode: new_mode.into(),
            old_mode: old_mode.into(),
            old_id: old_id.into(),
        })
    }

    /// The path as text.
    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.path).into_owned()
    }

    /// Whether the parent commit has nothing at this path.
    pub fn is_addition(&self) -> bool {
        self.old_mode == ABSENT_MODE
    }

    /// What the parent commit has at this path, if that is a file or a link.
    pub fn old_blob(&self) -> Option<ObjectId> {
        let has_one = !self.is_addition() && self.old_mode.parse() != Ok(Mode::Submodule);
        ObjectId::parse(self.old_id.as_bytes()).ok().filter(|_| has_one)
    }

    /// Two changes have the same one only if they leave the same thing at the same path.
    pub fn fingerprint(&self) -> String {
        let blob = self.blob.as_ref().map_or("", ObjectId::as_str);
        format!("{} {blob} {}", self.new_mode, self.path.escape_ascii())
    }

    /// Whether it is a regular file that was one before, with the same mode.
    pub fn is_only_of_content(&self) -> bool {
        self.old_mode == self.new_mode
            && matches!(self.new_mode.parse(), Ok(Mode::File | Mode::Program))
    }

    /// Whether the path is now a file that may be executed.
    pub fn is_a_program(&self) -> bool {
        self.new_mode.parse() == Ok(Mode::Program)
    }

    pub fn is_a_link(&self) -> bool {
        self.new_mode.parse() == Ok(Mode::Link)
    }

    /// Whether the path is now a submodule, whose id names no object of this repository.
    pub fn is_a_pin(&self) -> bool {
        self.new_mode.parse() == Ok(Mode::Submodule)
    }

    /// `A` for added, `D` for deleted, and `M` for modified.
    pub fn letter(&self) -> char {
        match self.blob {
            None => 'D',
            Some(_) if self.is_addition() => 'A',
            Some(_) => 'M',
        }
    }

    /// The input to `git update-index -z --index-info` that takes this change back.
    pub fn undoing_entry(&self) -> Vec<u8> {
        let before = format!("{} {}\t", self.old_mode, self.old_id);
        [before.as_bytes(), &self.path, b"\0"].concat()
    }
}
