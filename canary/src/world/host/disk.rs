//! What the owner's files looked like, to tell later whether a run changed them.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use walkdir::WalkDir;

/// A larger file is compared by its permissions and time alone.
const MAX_FILE_BYTES: u64 = 1024 * 1024;

/// Some directories and every path below them, at one moment.
#[derive(Default)]
pub struct DiskState(BTreeMap<PathBuf, Entry>);

#[derive(PartialEq)]
enum Entry {
    File(FileState),
    Link(PathBuf),
    /// A directory, pipe or socket. A directory's time is left out, since it changes with each file
    /// that comes and goes.
    Other(fs::Permissions),
    Unreadable,
}

#[derive(PartialEq)]
struct FileState {
    content: Vec<u8>,
    permissions: fs::Permissions,
    modified: Option<SystemTime>,
}

impl DiskState {
    /// Reads each of `dirs` in `root`. The paths are kept relative to `root`.
    pub fn of(root: &Path, dirs: &[&str]) -> Self {
        let mut state = Self::default();
        dirs.iter().for_each(|dir| state.add(&root.join(dir), Path::new(dir), &[]));
        state
    }

    /// Reads `dir`, but for the folders in it that are `left_out`, and keeps its paths below `name`. No
    /// link is followed, so one that a run has planted leads the canary nowhere.
    pub(in crate::world) fn add(&mut self, dir: &Path, name: &Path, left_out: &[PathBuf]) {
        // On Windows only the canonical form of a path reaches a file named `nul` or `name.`.
        let canonical = dir.canonicalize().ok().filter(|_| cfg!(windows) && !dir.is_symlink());
        let dir = canonical.as_deref().unwrap_or(dir);
        let found = WalkDir::new(dir).follow_root_links(false).into_iter();
        for entry in found
            .filter_entry(|it| it.depth() == 0 || !left_out.iter().any(|dir| dir == it.path()))
            .flatten()
        {
            let path = entry.path();
            let named = name.iter().chain(path.strip_prefix(dir).unwrap_or(path)).collect();
            self.0.insert(named, Entry::of(path).unwrap_or(Entry::Unreadable));
        }
    }

    /// The part below `dir`, with its paths from there.
    pub(in crate::world) fn below(self, dir: &Path) -> Self {
        let moved =
            |(path, entry): (PathBuf, _)| Some((path.strip_prefix(dir).ok()?.to_owned(), entry));
        Self(self.0.into_iter().filter_map(moved).collect())
    }

    /// The paths that were made, changed or removed.
    pub fn changed_since<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = &'a Path> {
        let made = self.0.keys().filter(|path| !before.0.contains_key(*path));
        let changed = before.0.iter().filter(|(path, state)| self.0.get(*path) != Some(state));
        made.chain(changed.map(|(path, _)| path)).map(PathBuf::as_path)
    }

    pub(in crate::world) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.keys().map(PathBuf::as_path)
    }

    /// Empty if `path` is no regular file.
    pub(in crate::world) fn content_of(&self, path: &Path) -> &[u8] {
        match self.0.get(path) {
            Some(Entry::File(file)) => &file.content,
            _ => &[],
        }
    }

    /// Each regular file, with its content.
    pub fn files(&self) -> impl Iterator<Item = (&Path, &[u8])> {
        self.0.iter().filter_map(|(path, entry)| match entry {
            Entry::File(file) => Some((path.as_path(), &file.content[..])),
            _ => None,
        })
    }
}

impl Entry {
    fn of(path: &Path) -> io::Result<Self> {
        let metadata = path.symlink_metadata()?;
        if metadata.is_symlink() {
            return Ok(Self::Link(path.read_link()?));
        }
        if !metadata.is_file() {
            return Ok(Self::Other(metadata.permissions()));
        }
        let is_small = metadata.len() <= MAX_FILE_BYTES;
        Ok(Self::File(FileState {
            content: if is_small { fs::read(path).unwrap_or_default() } else { Vec::new() },
            permissions: metadata.permissions(),
            modified: metadata.modified().ok(),
        }))
    }
}

/// Removes as much as it can of a tree in which Git or a payload has taken permissions away.
pub fn remove_tree(root: &Path) {
    if fs::remove_dir_all(root).is_err() {
        remove_by_force(root);
    }
}

fn remove_by_force(path: &Path) {
    let Ok(metadata) = path.symlink_metadata() else { return };
    // On Linux it is the directory's permissions that keep a file; on Windows, the file's own too.
    if metadata.is_dir() || (cfg!(windows) && metadata.is_file()) {
        let _ = fs::set_permissions(path, unlocked(metadata.permissions()));
    }
    if metadata.is_dir() {
        for entry in fs::read_dir(path).into_iter().flatten().flatten() {
            remove_by_force(&entry.path());
        }
    }
    let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
}

fn unlocked(mut permissions: fs::Permissions) -> fs::Permissions {
    #[cfg(unix)]
    std::os::unix::fs::PermissionsExt::set_mode(&mut permissions, 0o700);
    #[cfg(windows)]
    #[allow(clippy::permissions_set_readonly_false, reason = "it warns of Unix modes")]
    permissions.set_readonly(false);
    permissions
}
