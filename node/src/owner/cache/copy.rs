//! Copies a cache, without its credentials and without any way back to the original.

use std::{
    fs,
    io::{self, ErrorKind},
    path::{Path, PathBuf},
};

use fleet_confine::os;
use tokio_util::sync::CancellationToken;

/// Where package managers keep logins and settings, beside what they cache.
const CREDENTIALS: &[&str] = &[
    ".credentials",
    ".env",
    ".netrc",
    ".npmrc",
    ".pypirc",
    ".yarnrc.yml",
    "NuGet.Config",
    "auth.json",
    "auth.toml",
    "config",
    "config.toml",
    "credentials",
    "credentials.json",
    "credentials.toml",
    // Gradle's daemons log their environment.
    "daemon",
    "gradle.properties",
    "init.d",
    "init.gradle",
    "init.gradle.kts",
    "settings-security.xml",
    "settings.xml",
    "stored_tokens",
    "token",
];

/// `source` is a real path. Links are not followed, so the copy holds nothing from outside it.
pub fn copy_cache(source: &Path, target: &Path, interrupted: &CancellationToken) -> io::Result<()> {
    let mut pending = vec![PathBuf::new()];
    while let Some(relative) = pending.pop().filter(|_| !interrupted.is_cancelled()) {
        match copy_entry(source, target, &relative) {
            Ok(inside) => pending.extend(inside.into_iter().filter(|path| !is_credential(path))),
            Err(error) if can_be_done_without(&error) => (),
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Whether a file that failed to copy can be skipped. The owner's own tools may be changing the
/// cache, or may have left a file there that root owns. A package manager fetches what is missing.
fn can_be_done_without(error: &io::Error) -> bool {
    [ErrorKind::NotFound, ErrorKind::PermissionDenied].contains(&error.kind())
}

/// Returns what is inside a directory, which is still to be copied.
fn copy_entry(source: &Path, target: &Path, relative: &Path) -> io::Result<Vec<PathBuf>> {
    let (from, to) = (source.join(relative), target.join(relative));
    let metadata = from.symlink_metadata()?;

    if metadata.is_dir() {
        os::create_private_dir(&to)?;
        return fs::read_dir(from)?.map(|entry| Ok(relative.join(entry?.file_name()))).collect();
    }
    // If two caches have a file at the same place, the first one wins.
    if to.symlink_metadata().is_ok() {
        return Ok(Vec::new());
    }

    if metadata.is_file() {
        // The kernel shares the blocks where the file system can.
        let mut copy = os::create_private_file(&to)?;
        io::copy(&mut fs::File::open(from)?, &mut copy)?;
        copy.set_modified(metadata.modified()?)?;
        copy.set_permissions(metadata.permissions())?;
    } else if metadata.is_symlink()
        && let Ok(inside) = dunce::canonicalize(&from)?.strip_prefix(source)
        && (cfg!(unix) || from.is_dir())
    {
        os::link_dir(&target.join(inside), &to)?;
    }
    Ok(Vec::new())
}

/// Credentials lie at the top or, in `~/.cache`, in a tool's own directory. Deeper down, or in a
/// directory named as `package@version`, a file of such a name is a part of some package.
fn is_credential(relative: &Path) -> bool {
    let parent = relative.parent().unwrap_or(relative);
    let name = relative.file_name().unwrap_or_default();
    parent.components().count() <= 1
        && !parent.to_string_lossy().contains('@')
        && CREDENTIALS.iter().any(|listed| name.eq_ignore_ascii_case(listed))
}
