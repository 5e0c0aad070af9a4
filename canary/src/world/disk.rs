//! What the owner's files looked like, to tell later whether a run changed them.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::SystemTime,
};

use walkdir::WalkDir;

const MAX_FILE_BYTES: u64 = 1024 * 1024;

#[derive(Default)]
pub struct DiskState(BTreeMap<PathBuf, Option<FileState>>);

#[derive(PartialEq)]
struct FileState {
    content: Vec<u8>,
    permissions: fs::Permissions,
    modified: Option<SystemTime>,
}

impl DiskState {
    pub fn of(root: &Path, dirs: &[&str]) -> Self {
        // On Windows only this form reaches a file named `nul` or `name.`.
        let root = &root.canonicalize().unwrap_or_else(|_| root.to_owned());
        let entries =
            dirs.iter().flat_map(|dir| WalkDir::new(root.join(dir)).min_depth(1)).flatten();
        let state = |path: &Path| {
            let metadata = path.symlink_metadata().ok().filter(fs::Metadata::is_file)?;
            let content = (metadata.len() <= MAX_FILE_BYTES).then(|| fs::read(path).ok()).flatten();
            let (permissions, modified) = (metadata.permissions(), metadata.modified().ok());
            Some(FileState { content: content.unwrap_or_default(), permissions, modified })
        };
        let relative = |path: &Path| path.strip_prefix(root).unwrap_or(path).to_owned();
        Self(entries.map(|entry| (relative(entry.path()), state(entry.path()))).collect())
    }

    /// The paths that were made, changed or removed.
    pub fn changed_since<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = &'a Path> {
        let made = self.0.keys().filter(|path| !before.0.contains_key(*path));
        let changed = before.0.iter().filter(|(path, state)| self.0.get(*path) != Some(state));
        made.chain(changed.map(|(path, _)| path)).map(PathBuf::as_path)
    }

    pub fn files(&self) -> impl Iterator<Item = (&Path, &[u8])> {
        self.0
            .iter()
            .filter_map(|(path, state)| Some((path.as_path(), &state.as_ref()?.content[..])))
    }
}

/// Removes as much as it can of a tree in which Git or a payload has taken permissions away.
pub fn remove_tree(root: &Path) {
    fn by_force(path: &Path) {
        let Ok(metadata) = path.symlink_metadata() else { return };
        if metadata.is_dir() || (cfg!(windows) && metadata.is_file()) {
            let _ = fs::set_permissions(path, unlocked(metadata.permissions()));
        }
        if metadata.is_dir() {
            fs::read_dir(path).into_iter().flatten().flatten().for_each(|it| by_force(&it.path()));
        }
        let _ = fs::remove_file(path).or_else(|_| fs::remove_dir(path));
    }
    if fs::remove_dir_all(root).is_err() {
        by_force(root);
    }
}

fn unlocked(mut permissions: fs::Permissions) -> fs::Permissions {
    #[cfg(unix)]
    std::os::unix::fs::PermissionsExt::set_mode(&mut permissions, 0o700);
    #[cfg(windows)]
    #[allow(clippy::permissions_set_readonly_false, reason = "it warns of Unix modes")]
    permissions.set_readonly(false);
    permissions
}
