//! Undoes a program's changes to a Git directory, on a tier that cannot keep that read-only.
//!
//! Everything there is guarded but for history, which makes Git run nothing. The owner may well commit
//! in another terminal meanwhile, and that must stay.

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use fleet_confine::os;
use fleet_git::tree;

const MAX_MEBIBYTES: u64 = 256;
const MAX_HEAD_BYTES: u64 = 4096;
const ID_DIGITS: usize = 40;
const ESSENTIAL_FOLDERS: [&str; 2] = ["objects", "refs"];
/// The entries of a Git directory that only record history, or work under way.
const HISTORY: &[&str] = &[
    "objects",
    "refs",
    "logs",
    "packed-refs",
    "reftable",
    "index",
    "shallow",
    "lfs",
    "rr-cache",
    "annex",
    "MERGE_MODE",
    "MERGE_RR",
    "AUTO_MERGE",
    "gc.log",
    "gc.pid",
];
const HISTORY_ENDINGS: &[&str] = &["HEAD", "MSG", ".lock"];

/// One path, as it was before the program ran.
pub struct Guarded {
    path: PathBuf,
    entry: Entry,
    /// Tells where a directory has gone, if the program moves it.
    handle: Option<fs::File>,
}

enum Entry {
    File(Vec<u8>, fs::Metadata),
    Link(PathBuf),
    Directory {
        entries: BTreeMap<OsString, Entry>,
        permissions: fs::Permissions,

        /// `Some` in a Git directory.
        head: Option<Vec<u8>>,
    },
    /// Such as the socket of a file system monitor.
    Other,
}

impl Guarded {
    pub fn record(path: &Path) -> Result<Self> {
        let entry = Entry::read(path, &mut (MAX_MEBIBYTES << 20)).with_context(|| {
            format!("cannot guard {0}; to open it instead: --allow-write {0}", path.display())
        })?;
        let handle = matches!(entry, Entry::Directory { .. }).then(|| fs::File::open(path).ok());
        Ok(Self { path: path.to_owned(), entry, handle: handle.flatten() })
    }

    /// Puts back what has changed, and returns those paths. No process of the program's may be alive.
    pub fn restore(self) -> io::Result<Vec<PathBuf>> {
        let mut undone = Vec::new();
        let now = self.handle.as_ref().and_then(os::path_of);
        if let Some(moved) = now.filter(|now| *now != self.path && now.is_dir()) {
            tree::remove(&self.path)?;
            fs::rename(moved, &self.path)?;
            undone.push(self.path.clone());
        }
        self.entry.restore(&self.path, &mut undone)?;
        Ok(undone)
    }
}

impl Entry {
    fn read(path: &Path, bytes_left: &mut u64) -> Result<Self> {
        let found = path.symlink_metadata()?;
        ensure!(found.len() <= *bytes_left, "it holds over {MAX_MEBIBYTES} MiB beside its history");
        *bytes_left -= found.len();

        Ok(if found.is_symlink() {
            Self::Link(fs::read_link(path)?)
        } else if found.is_file() {
            Self::File(fs::read(path)?, found)
        } else if found.is_dir() {
            let head = head_of(path);
            let mut entries = BTreeMap::new();
            for name in guarded_names(path, head.is_some())? {
                entries.insert(name.clone(), Self::read(&path.join(name), bytes_left)?);
            }
            Self::Directory { entries, permissions: found.permissions(), head }
        } else {
            Self::Other
        })
    }

    fn restore(&self, path: &Path, undone: &mut Vec<PathBuf>) -> io::Result<()> {
        if !self.is_at(path) {
            undone.push(path.to_owned());
            tree::remove(path)?;
            match self {
                Self::File(content, before) => {
                    let mut file = fs::File::create_new(path)?;
                    file.write_all(content)?;
                    file.set_modified(before.modified()?)?;
                    file.set_permissions(before.permissions())?;
                }
                Self::Link(target) => os::link_dir(target, path)?,
                Self::Directory { .. } => fs::create_dir(path)?,
                Self::Other => (),
            }
        }

        let Self::Directory { entries, permissions, head } = self else { return Ok(()) };
        fs::set_permissions(path, permissions.clone())?;
        if let Some(head) = head.as_ref().filter(|_| head_of(path).is_none()) {
            make_a_git_directory_again(path, head)?;
            undone.push(path.join("HEAD"));
        }
        // A worktree that the owner adds meanwhile acts only on that worktree.
        let is_new = |name: &&OsString| {
            !entries.contains_key(*name) && *name != "worktrees" && !path.ends_with("worktrees")
        };
        for added in guarded_names(path, head.is_some())?.iter().filter(is_new) {
            tree::remove(&path.join(added))?;
            undone.push(path.join(added));
        }
        entries.iter().try_for_each(|(name, entry)| entry.restore(&path.join(name), undone))
    }

    /// What is in a directory is not compared.
    fn is_at(&self, path: &Path) -> bool {
        let Ok(found) = path.symlink_metadata() else { return matches!(self, Self::Other) };
        match self {
            Self::File(content, before) => {
                found.is_file()
                    && found.len() == content.len() as u64
                    && found.permissions() == before.permissions()
                    && fs::read(path).is_ok_and(|now| now == *content)
            }
            Self::Link(target) => fs::read_link(path).is_ok_and(|now| now == *target),
            Self::Directory { .. } => found.is_dir(),
            Self::Other => !found.is_file() && !found.is_dir() && !found.is_symlink(),
        }
    }
}

/// `None` unless Git would take `dir` for a Git directory.
fn head_of(dir: &Path) -> Option<Vec<u8>> {
    let head = tree::read_file(dir, "HEAD", MAX_HEAD_BYTES)?;
    let is_an_id = head.get(..ID_DIGITS).is_some_and(|id| id.iter().all(u8::is_ascii_hexdigit));
    let has_history = dir.join("commondir").exists()
        || ESSENTIAL_FOLDERS.iter().all(|it| fs::read_dir(dir.join(it)).is_ok());
    ((is_an_id || head.starts_with(b"ref: refs/")) && has_history).then_some(head)
}

/// Git would pass over a broken one, and take the files around it for a bare repository, with the
/// config that the program has left among them.
fn make_a_git_directory_again(dir: &Path, head: &[u8]) -> io::Result<()> {
    for folder in ESSENTIAL_FOLDERS.iter().map(|name| dir.join(name)) {
        if let Ok(found) = folder.symlink_metadata()
            && found.is_dir()
        {
            os::restore_access(&folder, &found)?;
        } else {
            tree::remove(&folder)?;
            fs::create_dir(folder)?;
        }
    }
    tree::remove(&dir.join("HEAD"))?;
    fs::write(dir.join("HEAD"), head)
}

fn guarded_names(dir: &Path, is_gits: bool) -> io::Result<Vec<OsString>> {
    let names = fs::read_dir(dir)?.map(|entry| Ok(entry?.file_name()));
    let mut names: Vec<OsString> = names.collect::<io::Result<_>>()?;
    names.retain(|name| !(is_gits && is_history(name)));
    Ok(names)
}

fn is_history(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    HISTORY.contains(&&*name)
        || name.starts_with("sharedindex.")
        || HISTORY_ENDINGS.iter().any(|ending| name.ends_with(ending))
}
