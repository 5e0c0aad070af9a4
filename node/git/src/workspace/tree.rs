//! File operations in a tree that a run has written. None follows a link.
//!
//! They run only while the run has no process alive, so a path cannot change after it is checked.

use std::{
    fs,
    io::{self, ErrorKind, Write},
    path::{Path, PathBuf},
};

use fleet_confine::os;
use uuid::Uuid;

use crate::{Error, Result};

/// Well under every system's limit on a path.
const LONG_PATH_BYTES: usize = 1024;

/// `root/relative`, unless `root` or anything on the way is a link. The last name may be one.
pub fn below(root: &Path, relative: &str) -> Result<PathBuf> {
    let mut path = root.to_owned();
    for name in Path::new(relative).components() {
        if let Ok(metadata) = path.symlink_metadata() {
            if !metadata.is_dir() {
                return Err(Error::BehindALink(relative.to_owned()));
            }
            os::restore_access(&path, &metadata)?;
        }
        path.push(name);
    }
    Ok(path)
}

/// Like [`below`], for use while a process of the run may be alive. It changes nothing on disk. The
/// run can invalidate the check at once, so the path must only be used inside the boundary.
pub fn look_below(root: &Path, relative: &str) -> Result<PathBuf> {
    let is_a_directory =
        |dir: &Path| root.join(dir).symlink_metadata().is_ok_and(|found| found.is_dir());
    if !Path::new(relative).ancestors().skip(1).all(is_a_directory) {
        return Err(Error::BehindALinkOrMissing(relative.to_owned()));
    }
    Ok(root.join(relative))
}

/// Removes whatever is at `path`, however deep it goes and whatever its permissions.
pub fn remove(path: &Path) -> io::Result<()> {
    let path = os::literal(path)?;
    os::retry_while_locked(|| try_to_remove(&path))
}

/// Runs [`remove`] on a blocking thread, since it can take long and the node has only one async
/// thread.
pub async fn remove_async(path: &Path) -> io::Result<()> {
    let path = path.to_owned();
    tokio::task::spawn_blocking(move || remove(&path)).await?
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

    // A list takes the place of recursion, since the run chose the depth. Each directory in it
    // comes after its parent, so they can be removed from the last to the first.
    let mut dirs = vec![path.to_owned()];
    let mut next = 0;
    while let Some(dir) = dirs.get(next) {
        let subdirectories = remove_leaves(dir, path)?;
        dirs.extend(subdirectories);
        next += 1;
    }
    dirs.iter().rev().try_for_each(fs::remove_dir)
}

/// Empties `dir` of all but directories, and returns those.
///
/// A run can nest directories deeper than any path can name. One whose path has grown long is
/// therefore moved up into `top`, which is being removed too.
fn remove_leaves(dir: &Path, top: &Path) -> io::Result<Vec<PathBuf>> {
    let mut subdirectories = Vec::new();
    for entry in fs::read_dir(dir)? {
        let entry = entry?;
        let path = entry.path();
        if !entry.file_type()?.is_dir() {
            os::remove_leaf(&path)?;
            continue;
        }

        os::restore_access(&path, &entry.metadata()?)?;
        if dir != top && path.as_os_str().len() > LONG_PATH_BYTES {
            let nearer = top.join(Uuid::new_v4().to_string());
            fs::rename(&path, &nearer)?;
            subdirectories.push(nearer);
        } else {
            subdirectories.push(path);
        }
    }
    Ok(subdirectories)
}

/// The content of the regular file at `root/relative`, unless that is behind a link or too large.
pub fn read_file(root: &Path, relative: &str, max_bytes: u64) -> Option<Vec<u8>> {
    let path = below(root, relative).ok()?;
    let metadata = path.symlink_metadata().ok()?;
    (metadata.is_file() && metadata.len() <= max_bytes).then(|| fs::read(path).ok())?
}

/// Replaces a file of the node's in one step.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let new = path.with_added_extension("new");
    fs::write(&new, content)?;
    os::retry_while_locked(|| fs::rename(&new, path))
}

/// Git trusts an index's entry only if the index is newer than that file. A copy with a later time
/// would have it trust an entry for a file that changed in the same instant, so `original`'s is kept.
pub(crate) fn write_as_of(path: &Path, content: &[u8], original: &Path) -> io::Result<()> {
    let mut file = fs::File::create(path)?;
    file.write_all(content)?;
    file.set_modified(original.metadata()?.modified()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[cfg(unix)]
    #[test]
    fn removal_survives_depth_and_permissions_and_spares_link_targets() {
        use std::os::unix::fs::{PermissionsExt, symlink};

        let dir = tempfile::tempdir().unwrap();
        let tree = dir.path().join("tree");
        let spare = dir.path().join("spare");
        let outside = dir.path().join("outside");
        fs::create_dir_all(outside.join("kept")).unwrap();

        // The tree is built from the inside out, since no path could name its deepest directory.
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

    #[cfg(windows)]
    #[test]
    fn removal_survives_odd_names_long_paths_read_only_files_and_a_brief_lock() {
        use std::{os::windows::fs::OpenOptionsExt, thread, time::Duration};

        let dir = tempfile::tempdir().unwrap();
        let tree = dir.path().join("tree");
        let deep = os::literal(&tree).unwrap().join("d".repeat(200)).join("e".repeat(200));
        fs::create_dir_all(&deep).unwrap();
        for name in ["nul", "dot.", "space ", "locked"] {
            fs::write(deep.join(name), "").unwrap();
        }

        let mut permissions = deep.join("dot.").metadata().unwrap().permissions();
        permissions.set_readonly(true);
        fs::set_permissions(deep.join("dot."), permissions).unwrap();

        let lock = fs::File::options().read(true).share_mode(0).open(deep.join("locked")).unwrap();
        thread::spawn(move || {
            thread::sleep(Duration::from_millis(200));
            drop(lock);
        });

        remove(&tree).unwrap();
        assert!(!tree.exists());
    }
}
