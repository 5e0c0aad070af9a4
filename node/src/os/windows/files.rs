//! Files on Windows, where a name is not always the file that it opens.

use std::{
    ffi::{OsStr, OsString},
    fs, io,
    os::windows::fs::{FileTypeExt, OpenOptionsExt},
    path::{self, Component, Path, PathBuf, Prefix},
    thread,
    time::Duration,
};

use windows_sys::Win32::{
    Foundation::{ERROR_ACCESS_DENIED, ERROR_DIR_NOT_EMPTY, ERROR_SHARING_VIOLATION},
    Storage::FileSystem::{
        FILE_FLAG_BACKUP_SEMANTICS, FILE_GENERIC_WRITE, FILE_SHARE_DELETE, READ_CONTROL, WRITE_DAC,
    },
};

use super::acl;
use crate::job::names::is_windows_name;

const LOCK_RETRIES: usize = 60;
const LOCK_RETRY_PAUSE: Duration = Duration::from_millis(50);

/// What is made inside it later inherits its owner-only list.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(path)?;
    let mut options = fs::File::options();
    options.access_mode(READ_CONTROL | WRITE_DAC).custom_flags(FILE_FLAG_BACKUP_SEMANTICS);
    acl::keep_to_owner(&options.open(path)?)
}

/// Fails if anything, a link included, is already there.
pub fn create_private_file(path: &Path) -> io::Result<fs::File> {
    let mut options = fs::File::options();
    // Unshared, so that nobody can open it to read before its list is set.
    options.share_mode(FILE_SHARE_DELETE).access_mode(FILE_GENERIC_WRITE | WRITE_DAC);
    let file = options.write(true).create_new(true).open(path)?;
    acl::keep_to_owner(&file)?;
    Ok(file)
}

/// A junction, which needs no privilege.
pub fn link_dir(target: &Path, link: &Path) -> io::Result<()> {
    junction::create(target, link)
}

/// Removes anything but a directory. A link to a directory is removed as one.
pub fn remove_leaf(path: &Path) -> io::Result<()> {
    let metadata = path.symlink_metadata()?;
    restore_access(path, &metadata)?;
    if metadata.file_type().is_symlink_dir() { fs::remove_dir(path) } else { fs::remove_file(path) }
}

/// Clears the read-only attribute, which a run may have set.
pub fn restore_access(path: &Path, metadata: &fs::Metadata) -> io::Result<()> {
    let mut permissions = metadata.permissions();
    if !permissions.readonly() {
        return Ok(());
    }
    #[allow(clippy::permissions_set_readonly_false, reason = "it warns of Unix modes")]
    permissions.set_readonly(false);
    fs::set_permissions(path, permissions)
}

/// Gives a virus scanner or an indexer three seconds to let go of a file.
pub fn despite_locks(mut change: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    let may_pass = [ERROR_SHARING_VIOLATION, ERROR_ACCESS_DENIED, ERROR_DIR_NOT_EMPTY];
    for _ in 0..LOCK_RETRIES {
        match change() {
            Err(error) if may_pass.iter().any(|it| error.raw_os_error() == Some(*it as i32)) => {
                thread::sleep(LOCK_RETRY_PAUSE);
            }
            outcome => return outcome,
        }
    }
    change()
}

/// The `\\?\` form, below which `nul` and `name.` are files like any other.
pub fn literal(path: &Path) -> io::Result<PathBuf> {
    let path = path::absolute(path)?;
    let mut parts = path.components();
    let mut prefix = OsString::from(r"\\?\");
    match parts.next() {
        Some(Component::Prefix(start)) => match start.kind() {
            Prefix::Disk(_) => prefix.push(start.as_os_str()),
            Prefix::UNC(server, share) => {
                prefix.push(Path::new("UNC").join(server).join(share));
            }
            _ => return Ok(path),
        },
        _ => return Ok(path),
    }
    prefix.push(parts.as_path());
    Ok(prefix.into())
}

/// Git would follow a junction as if it were a directory, and fails on a name that it cannot open.
pub fn git_can_record(name: &OsStr, kind: fs::FileType) -> bool {
    !kind.is_symlink_dir() && name.to_str().is_some_and(is_windows_name)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case(r"C:\a b/c", r"\\?\C:\a b\c")]
    #[case(r"\\files.example\share\a", r"\\?\UNC\files.example\share\a")]
    #[case(r"\\?\C:\a\nul", r"\\?\C:\a\nul")]
    fn a_literal_path(#[case] path: &str, #[case] expected: &str) {
        assert_eq!(literal(path.as_ref()).unwrap().as_os_str(), expected);
    }

    #[test]
    fn removal_survives_odd_names_long_paths_read_only_files_and_a_brief_lock() {
        let dir = tempfile::tempdir().unwrap();
        let tree = dir.path().join("tree");
        let deep = literal(&tree).unwrap().join("d".repeat(200)).join("e".repeat(200));
        fs::create_dir_all(&deep).unwrap();
        for name in ["nul", "dot.", "space ", "locked"] {
            fs::write(deep.join(name), "").unwrap();
        }
        let mut permissions = deep.join("dot.").metadata().unwrap().permissions();
        permissions.set_readonly(true);
        fs::set_permissions(deep.join("dot."), permissions).unwrap();
        let lock = fs::File::options().read(true).share_mode(0).open(deep.join("locked")).unwrap();
        thread::spawn(move || (thread::sleep(Duration::from_millis(200)), drop(lock)));

        crate::workspace::tree::remove(&tree).unwrap();
        assert!(!tree.exists());
    }
}
