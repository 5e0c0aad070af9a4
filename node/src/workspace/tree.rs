//! File operations in a tree that a run has written. None follows a link.
//!
//! They run only while the run has no process alive, so a path cannot change after it is checked.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use crate::os;

/// Well under every system's limit on a path.
const LONG_PATH_BYTES: usize = 1024;

/// `root/relative`, unless `root` or anything on the way is a link. The last name may be one.
pub fn below(root: &Path, relative: &str) -> Result<PathBuf> {
    let mut path = root.to_owned();
    for name in Path::new(relative).components() {
        if let Ok(metadata) = path.symlink_metadata() {
            ensure!(metadata.is_dir(), "{relative} is behind a link or a file");
            os::restore_access(&path, &metadata)?;
        }
        path.push(name);
    }
    Ok(path)
}

/// Removes whatever is at `path`, however deep it goes and whatever its permissions.
pub fn remove(path: &Path) -> io::Result<()> {
    let path = os::literal(path)?;
    os::despite_locks(|| try_to_remove(&path))
}

fn try_to_remove(path: &Path) -> io::Result<()> {
    let metadata = match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        other => other?,
    };
    if !metadata.is_dir() {
        return os::remove_leaf(path);
    }
    os::restore_access(path, &metadata)?;
    let (mut dirs, mut next) = (vec![path.to_owned()], 0);
    while let Some(dir) = dirs.get(next) {
        for entry in fs::read_dir(dir)? {
            let entry = entry?;
            let mut inner = entry.path();
            if !entry.file_type()?.is_dir() {
                os::remove_leaf(&inner)?;
                continue;
            }
            os::restore_access(&inner, &entry.metadata()?)?;
            if next > 0 && inner.as_os_str().len() > LONG_PATH_BYTES {
                let nearer = path.join(uuid::Uuid::new_v4().to_string());
                fs::rename(&inner, &nearer)?;
                inner = nearer;
            }
            dirs.push(inner);
        }
        next += 1;
    }
    dirs.iter().rev().try_for_each(fs::remove_dir)
}

/// Leaves only what Git can read and record: no nested repository for it to consult, no pipe to wait
/// on, and no junction to follow. Returns whether there is a `.gitattributes`.
pub fn make_inert(root: &Path) -> Result<bool> {
    ensure!(root.symlink_metadata()?.is_dir(), "the run replaced its own directory");
    let (mut dirs, mut has_attributes) = (vec![os::literal(root)?], false);
    while let Some(dir) = dirs.pop() {
        os::restore_access(&dir, &dir.symlink_metadata()?)?;
        for entry in fs::read_dir(&dir).context("cannot read the run's files")? {
            let entry = entry?;
            let (name, kind) = (entry.file_name(), entry.file_type()?);
            has_attributes |= name.eq_ignore_ascii_case(".gitattributes");
            if name.eq_ignore_ascii_case(".git") || !os::git_can_record(&name, kind) {
                remove(&entry.path())?;
            } else if kind.is_dir() {
                dirs.push(entry.path());
            } else if kind.is_file() {
                os::restore_access(&entry.path(), &entry.metadata()?)?;
            }
        }
    }
    Ok(has_attributes)
}

#[cfg(all(test, unix))]
mod tests {
    use std::os::unix::fs::{PermissionsExt, symlink};

    use super::*;

    #[test]
    fn removal_survives_depth_and_permissions_and_spares_link_targets() {
        let dir = tempfile::tempdir().unwrap();
        let (tree, spare, outside) =
            (dir.path().join("tree"), dir.path().join("spare"), dir.path().join("outside"));
        fs::create_dir_all(outside.join("kept")).unwrap();
        fs::create_dir(&tree).unwrap();
        for _ in 0..100 {
            fs::create_dir(&spare).unwrap();
            fs::rename(&tree, spare.join("d".repeat(100))).unwrap();
            fs::rename(&spare, &tree).unwrap();
        }
        symlink(&outside, tree.join("link")).unwrap();
        assert!(below(&tree, "link/kept").is_err());
        fs::set_permissions(&tree, fs::Permissions::from_mode(0o000)).unwrap();

        remove(&tree).unwrap();
        assert!(!tree.exists() && outside.join("kept").exists());
    }
}
