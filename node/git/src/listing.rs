//! The entries of a tree or an index, as Git lists them.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use crate::{Error, Result, program::ObjectId};

/// A path from the top of a checkout, as Git has it. It need not be UTF-8.
pub type GitPath = Vec<u8>;
pub type Tree = BTreeMap<GitPath, TreeEntry>;

/// What Git has for one path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TreeEntry {
    pub mode: Mode,
    pub id: ObjectId,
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

#[derive(Default)]
pub struct Index {
    pub entries: Tree,
    /// Git does not look at these: they are outside a sparse checkout, or assumed to be unchanged.
    pub unwatched: BTreeSet<GitPath>,
    /// A merge left these in conflict, and they have not been added since. They have no entry.
    pub unmerged: BTreeSet<GitPath>,
}

impl TreeEntry {
    pub fn parse(mode: &str, id: &str) -> Option<Self> {
        Some(Self { mode: mode.parse().ok()?, id: ObjectId::parse(id.as_bytes()).ok()? })
    }

    pub fn is_a_regular_file(&self) -> bool {
        matches!(self.mode, Mode::File | Mode::Program)
    }

    /// A submodule's id names no object of this repository.
    pub fn is_a_pin(&self) -> bool {
        self.mode == Mode::Submodule
    }
}

impl Index {
    /// The arguments that list an index. Each line is `TAG MODE ID STAGE<tab>PATH`.
    pub const LIST: [&str; 4] = ["ls-files", "-z", "--stage", "-v"];

    pub fn parse(listing: &[u8]) -> Result<Self> {
        let mut index = Self::default();
        for line in fields(listing) {
            let ([tag, mode, id, stage], path) = columns(line).ok_or(UNREADABLE)?;
            if stage != "0" {
                index.unmerged.insert(path);
                continue;
            }
            index.unwatched.extend((tag != "H").then(|| path.clone()));
            index.entries.insert(path, TreeEntry::parse(mode, id).ok_or(UNREADABLE)?);
        }
        Ok(index)
    }
}

const UNREADABLE: Error = Error::UnreadableOutput("list of files");

/// Reads `git ls-tree -r -z`, in which each line is `MODE TYPE ID<tab>PATH`.
pub fn parse_tree(listing: &[u8]) -> Result<Tree> {
    let entry = |line| {
        let ([mode, _type, id], path) = columns(line)?;
        Some((path, TreeEntry::parse(mode, id)?))
    };
    fields(listing).map(entry).collect::<Option<_>>().ok_or(UNREADABLE)
}

fn columns<const COUNT: usize>(line: &[u8]) -> Option<([&str; COUNT], GitPath)> {
    let tab = line.iter().position(|byte| *byte == b'\t')?;
    let columns: Vec<_> = str::from_utf8(&line[..tab]).ok()?.split(' ').collect();
    Some((columns.try_into().ok()?, line[tab + 1..].to_vec()))
}

/// The parts of what Git prints with `-z`.
pub fn fields(listing: &[u8]) -> impl Iterator<Item = &[u8]> {
    listing.split_inclusive(|byte| *byte == 0).map(|field| &field[..field.len() - 1])
}

/// Each path with a NUL after it, as Git reads them with `-z`.
pub fn joined(paths: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Vec<u8> {
    paths.into_iter().flat_map(|path| [path.as_ref(), b"\0"].concat()).collect()
}

/// `path` as Git names it in the checkout at `root`.
pub fn relative_to(root: &Path, path: &Path) -> GitPath {
    let names = path.strip_prefix(root).unwrap_or(path).iter();
    Vec::from_iter(names.map(|name| name.as_encoded_bytes())).join(&b'/')
}

/// The entries in the directory `dir`, at any depth.
pub fn below<'a>(tree: &'a Tree, dir: &[u8]) -> impl Iterator<Item = &'a GitPath> {
    let prefix = [dir, b"/"].concat();
    let later = tree.range(prefix.clone()..).map(|(path, _)| path);
    later.take_while(move |path| path.starts_with(&prefix))
}
