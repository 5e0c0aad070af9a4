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
use crate::os::is_windows_name;

const LOCK_RETRIES: usize = 60;
const LOCK_RETRY_PAUSE: Duration = Duration::from_millis(50);

/// Makes a directory that only the node's user can enter. What is made inside it later inherits
/// its access control list.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    if path.is_dir() {
        return Ok(());
    }
    fs::create_dir_all(path)?;

    let mut options = fs::File::options();
    options.access_mode(READ_CONTROL | WRITE_DAC).custom_flags(FILE_FLAG_BACKUP_SEMANTICS);
    acl::keep_to_owner(&options.open(path)?)
}

/// Makes a file that only the node's user can read. Fails if anything, a link included, is already
/// there.
pub fn create_private_file(path: &Path) -> io::Result<fs::File> {
    let mut options = fs::File::options();
    // Unshared, so that nobody can open it to read before its list is set.
    options.share_mode(FILE_SHARE_DELETE).access_mode(FILE_GENERIC_WRITE | WRITE_DAC);
    let file = options.write(true).create_new(true).open(path)?;
    acl::keep_to_owner(&file)?;
    Ok(file)
}

/// Makes `link` lead to the directory `target`. It is a junction, since a symbolic link needs a
/// privilege.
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

/// Repeats `change` for three seconds, in which a virus scanner or an indexer may let go of a file.
pub fn retry_while_locked(mut change: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    for _ in 0..LOCK_RETRIES {
        match change() {
            Err(error) if may_come_from_a_lock(&error) => thread::sleep(LOCK_RETRY_PAUSE),
            outcome => return outcome,
        }
    }
    change()
}

fn may_come_from_a_lock(error: &io::Error) -> bool {
    [ERROR_SHARING_VIOLATION, ERROR_ACCESS_DENIED, ERROR_DIR_NOT_EMPTY]
        .iter()
        .any(|code| error.raw_os_error() == Some(*code as i32))
}

/// The `\\?\` form of `path`, below which `nul` and `name.` are files like any other.
pub fn literal(path: &Path) -> io::Result<PathBuf> {
    let path = path::absolute(path)?;
    let mut parts = path.components();
    let Some(Component::Prefix(start)) = parts.next() else { return Ok(path) };

    let mut literal = OsString::from(r"\\?\");
    match start.kind() {
        Prefix::Disk(_) => literal.push(start.as_os_str()),
        Prefix::UNC(server, share) => literal.push(Path::new("UNC").join(server).join(share)),
        _ => return Ok(path),
    }
    literal.push(parts.as_path());
    Ok(literal.into())
}

/// Whether Git can add such an entry to a commit. It would follow a junction as if it were a
/// directory, and it fails on a name that it cannot open.
pub fn git_can_record(name: &OsStr, kind: fs::FileType) -> bool {
    !kind.is_symlink_dir() && name.to_str().is_some_and(is_windows_name)
}

/// Whether the node's own user may read `path`.
pub fn may_read(path: &Path) -> bool {
    path.metadata().is_ok()
}

/// Whether the node's own user may write `path`, as far as its attributes tell.
pub fn may_write(path: &Path) -> bool {
    path.metadata().is_ok_and(|metadata| !metadata.permissions().readonly())
}

/// A file system here has no fixed number of files.
pub fn free_inodes(_path: &Path) -> io::Result<u64> {
    Ok(u64::MAX)
}

pub fn is_socket(_kind: fs::FileType) -> bool {
    false
}

/// The path that Git writes as these bytes, which on Windows are UTF-8.
pub fn path_from_git(bytes: &[u8]) -> PathBuf {
    String::from_utf8_lossy(bytes).into_owned().into()
}

/// When a file was last written.
pub fn changed_at(path: &Path) -> Option<std::time::SystemTime> {
    path.symlink_metadata().ok()?.modified().ok()
}

/// Always fails: no process of a run is alive between its programs, so there is no need.
pub fn move_without_following(_from: &Path, _to: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Opens a file to read. Windows has no named pipes among its files.
pub fn open_without_waiting(path: &Path) -> io::Result<fs::File> {
    fs::File::open(path)
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::os::windows::acl::inspection::lists_a_stranger;

    #[rstest]
    #[case(r"C:\a b/c", r"\\?\C:\a b\c")]
    #[case(r"\\files.example\share\a", r"\\?\UNC\files.example\share\a")]
    #[case(r"\\?\C:\a\nul", r"\\?\C:\a\nul")]
    fn a_literal_path(#[case] path: &str, #[case] expected: &str) {
        assert_eq!(literal(path.as_ref()).unwrap().as_os_str(), expected);
    }

    #[test]
    fn a_private_file_lists_only_its_owner_and_the_system() {
        let dir = tempfile::tempdir().unwrap();
        let plain = dir.path().join("plain");
        let private = dir.path().join("private");
        assert!(lists_a_stranger(&fs::File::create(plain).unwrap()));

        drop(create_private_file(&private).unwrap());
        assert!(!lists_a_stranger(&fs::File::open(private).unwrap()));
    }
}
