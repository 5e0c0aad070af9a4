//! Files on Linux.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use rustix::fs::OFlags;

const OWNER_READS: u32 = 0o400;
const OWNER_READS_AND_WRITES: u32 = 0o600;
const OWNER_DOES_ALL: u32 = 0o700;

/// Makes a directory, and any missing parent, that only the node's user can enter.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(OWNER_DOES_ALL).create(path)
}

/// Makes a file that only the node's user can read. Fails if anything, a link included, is already
/// there.
pub fn create_private_file(path: &Path) -> io::Result<fs::File> {
    fs::OpenOptions::new().write(true).create_new(true).mode(OWNER_READS_AND_WRITES).open(path)
}

/// Makes `link` lead to the directory `target`.
pub fn link_dir(target: &Path, link: &Path) -> io::Result<()> {
    std::os::unix::fs::symlink(target, link)
}

/// Removes anything but a directory.
pub fn remove_leaf(path: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

/// Gives the owner back the access to a file or directory that a run may have taken away.
pub fn restore_access(path: &Path, metadata: &fs::Metadata) -> io::Result<()> {
    let mode = metadata.permissions().mode();
    let needed = if metadata.is_dir() { OWNER_DOES_ALL } else { OWNER_READS };
    if mode & needed == needed {
        return Ok(());
    }
    fs::set_permissions(path, fs::Permissions::from_mode(mode | needed))
}

/// Calls `change` once. On Linux no lock keeps a file from being removed or replaced, so there is
/// nothing to retry.
pub fn retry_while_locked(mut change: impl FnMut() -> io::Result<()>) -> io::Result<()> {
    change()
}

/// The form of `path` below which no file name has a special meaning. On Linux that is `path`
/// itself.
pub fn literal(path: &Path) -> io::Result<PathBuf> {
    Ok(path.to_owned())
}

/// Whether Git can add such an entry to a commit. Given a named pipe, it would wait for ever.
pub fn git_can_record(_name: &OsStr, kind: fs::FileType) -> bool {
    kind.is_dir() || kind.is_file() || kind.is_symlink()
}

/// Whether the node's own user may read `path`.
pub fn may_read(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::READ_OK).is_ok()
}

/// Whether the node's own user may write `path`.
pub fn may_write(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}

/// How many more files the file system of `path` can hold.
pub fn free_inodes(path: &Path) -> io::Result<u64> {
    let usage = rustix::fs::statvfs(path)?;
    // One that makes inodes as it needs them says that it has none at all.
    Ok(if usage.f_files == 0 { u64::MAX } else { usage.f_favail })
}

pub fn is_socket(kind: fs::FileType) -> bool {
    std::os::unix::fs::FileTypeExt::is_socket(&kind)
}

/// The path that Git writes as these bytes.
pub fn path_from_git(bytes: &[u8]) -> PathBuf {
    <OsStr as std::os::unix::ffi::OsStrExt>::from_bytes(bytes).into()
}

/// When a file was last written, moved or given another mode. No program can set this time.
/// A link is not followed.
pub fn changed_at(path: &Path) -> Option<SystemTime> {
    let metadata = path.symlink_metadata().ok()?;
    let since_1970 =
        Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec().try_into().ok()?);
    SystemTime::UNIX_EPOCH.checked_add(since_1970)
}

/// Renames `from`, unless the directory that holds it is a link.
pub fn move_without_following(from: &Path, to: &Path) -> io::Result<()> {
    let (dir, name) = from.parent().zip(from.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let dir = rustix::fs::open(dir, flags, rustix::fs::Mode::empty())?;
    Ok(rustix::fs::renameat(dir, name, rustix::fs::CWD, to)?)
}

/// Opens a file to read. If it is a named pipe, this does not wait for a writer.
pub fn open_without_waiting(path: &Path) -> io::Result<fs::File> {
    fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)
}
