//! The entries of an index or a tree, as Git lists them.

use std::collections::BTreeMap;

use crate::{Error, Result, program::ObjectId};

/// The arguments that list an index as [`parse_index`] reads it.
pub const LIST_INDEX: [&str; 4] = ["ls-files", "-z", "--stage", "-v"];

/// By path, which need not be UTF-8.
pub type Entries = BTreeMap<Vec<u8>, Entry>;

/// What Git has for one path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub mode: Mode,
    pub id: ObjectId,
    pub state: State,
}

/// The kinds of entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum Mode {
    #[strum(serialize = "100644")]
    File,
    #[strum(serialize = "100755")]
    Program,
    #[strum(serialize = "120000")]
    Link,
    #[strum(serialize = "160000")]
    Submodule,
}

/// How an index treats an entry's file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Tracked,
    /// Git does not look at it: it is outside a sparse checkout, or assumed to be unchanged.
    Unwatched,
    /// A merge left it in conflict, and it has not been added since.
    InConflict,
}

impl Entry {
    pub fn has_content_of(&self, other: &Self) -> bool {
        self.mode == other.mode && self.id == other.id
    }

    /// The input to `git update-index -z --index-info` that puts this at `path`.
    pub fn placing(&self, path: &[u8]) -> Vec<u8> {
        [format!("{} {}\t", self.mode, self.id).as_bytes(), path, b"\0"].concat()
    }
}

/// The input to the same command that takes `path` out.
pub fn removing(path: &[u8]) -> Vec<u8> {
    [format!("0 {:040}\t", 0).as_bytes(), path, b"\0"].concat()
}

/// Each entry is `TAG MODE ID STAGE<tab>PATH`.
pub fn parse_index(listing: &[u8]) -> Result<Entries> {
    parse(listing, |[tag, mode, id, stage]| {
        let state = match (tag, stage) {
            ("H", "0") => State::Tracked,
            (_, "0") => State::Unwatched,
            _ => State::InConflict,
        };
        Some(Entry { mode: mode.parse().ok()?, id: ObjectId::parse(id.as_bytes()).ok()?, state })
    })
}

/// Reads `git ls-tree -r -z`, in which each entry is `MODE TYPE ID<tab>PATH`.
pub fn parse_tree(listing: &[u8]) -> Result<Entries> {
    parse(listing, |[mode, _type, id]| {
        Some(Entry {
            mode: mode.parse().ok()?,
            id: ObjectId::parse(id.as_bytes()).ok()?,
            state: State::Tracked,
        })
    })
}

fn parse<const FIELDS: usize>(
    listing: &[u8],
    read: impl Fn([&str; FIELDS]) -> Option<Entry>,
) -> Result<Entries> {
    let entry = |line: &[u8]| {
        let tab = line.iter().position(|byte| *byte == b'\t')?;
        let fields: Vec<_> = str::from_utf8(&line[..tab]).ok()?.split(' ').collect();
        Some((line[tab + 1..].to_vec(), read(fields.try_into().ok()?)?))
    };
    let lines = listing.split(|byte| *byte == 0).filter(|line| !line.is_empty());
    lines.map(entry).collect::<Option<_>>().ok_or(Error::UnreadableOutput("list of files"))
}
