//! One path that differs between two trees. A run's work is a list of these.

use std::collections::BTreeSet;

use crate::{
    Error, Result,
    listing::{GitPath, Mode, Tree, TreeEntry, fields},
    program::ObjectId,
};

/// A file that was added, changed or deleted.
#[derive(Clone)]
pub struct Change {
    pub path: GitPath,
    /// `None` for an addition.
    pub old: Option<TreeEntry>,
    /// `None` for a deletion.
    pub new: Option<TreeEntry>,
}

impl Change {
    /// Reads a diff in the form `--raw -z`, in which a summary and a path take turns. A summary is
    /// `:OLD_MODE NEW_MODE OLD_ID NEW_ID STATUS`, and a side that is missing has a mode of zeros.
    pub fn parse_all(listing: &[u8]) -> Result<Vec<Self>> {
        let parse = |[summary, path]: &[&[u8]; 2]| {
            let words: Vec<_> = str::from_utf8(summary).ok()?.get(1..)?.split(' ').collect();
            let [old_mode, new_mode, old_id, new_id, _status] = words[..] else { return None };
            let (old, new) =
                (TreeEntry::parse(old_mode, old_id), TreeEntry::parse(new_mode, new_id));
            Some(Self { path: path.to_vec(), old, new })
        };
        let fields: Vec<_> = fields(listing).collect();
        let changes: Option<_> = fields.as_chunks().0.iter().map(parse).collect();
        changes.ok_or(Error::UnreadableOutput("diff"))
    }

    pub fn between(old: &Tree, new: &Tree) -> Vec<Self> {
        let paths: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        let changed = paths.into_iter().filter(|path| old.get(*path) != new.get(*path));
        let change = |path: &GitPath| Self {
            path: path.clone(),
            old: old.get(path).cloned(),
            new: new.get(path).cloned(),
        };
        changed.map(change).collect()
    }

    pub fn apply_to(&self, tree: &mut Tree) {
        match &self.new {
            Some(entry) => tree.insert(self.path.clone(), entry.clone()),
            None => tree.remove(&self.path),
        };
    }

    /// The path as text.
    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.path).into_owned()
    }

    /// Its content now, if it is a file or a link.
    pub fn blob(&self) -> Option<&ObjectId> {
        self.new.as_ref().filter(|entry| !entry.is_a_pin()).map(|entry| &entry.id)
    }

    pub fn old_blob(&self) -> Option<&ObjectId> {
        self.old.as_ref().filter(|entry| !entry.is_a_pin()).map(|entry| &entry.id)
    }

    /// Whether the path is now of this kind.
    pub fn is(&self, mode: Mode) -> bool {
        self.new.as_ref().is_some_and(|entry| entry.mode == mode)
    }

    /// Two changes have the same one only if they leave the same thing at the same path. Kept work
    /// stores these, so their form is fixed.
    pub fn fingerprint(&self) -> String {
        let path = self.path.escape_ascii();
        match &self.new {
            Some(TreeEntry { mode, id }) => format!("{mode} {id} {path}"),
            None => format!("000000  {path}"),
        }
    }

    /// `A` for added, `D` for deleted, and `M` for modified.
    pub fn letter(&self) -> char {
        match (&self.old, &self.new) {
            (_, None) => 'D',
            (None, _) => 'A',
            _ => 'M',
        }
    }
}
