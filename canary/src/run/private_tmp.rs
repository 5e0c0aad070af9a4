//! A `/tmp` of the run's own, for other people's tools.
//!
//! Whatever `TMPDIR` says, the real CLIs keep a folder in `/tmp` that all of a user's sessions
//! share, and Codex's sandbox leaves an empty `/tmp/.git` that other tools take for a repository.

use std::{
    collections::BTreeSet,
    env,
    ffi::OsString,
    io,
    path::{self, Component, Path, PathBuf},
};

/// Bubblewrap's arguments for an empty `/tmp`, into which the entries that the run needs are bound:
/// those that hold a path among `named`, this program, its directory, or a directory on `PATH`.
pub(super) fn mounts(named: &[&Path]) -> io::Result<Vec<OsString>> {
    let tmp = Path::new("/tmp").canonicalize()?;
    let mut needed = vec![env::current_exe()?, env::current_dir()?];
    needed.extend(named.iter().map(PathBuf::from));
    needed.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));

    // A link in `/tmp` may lead out of it, and a link elsewhere may lead into it.
    let spellings = needed.iter().flat_map(|path| [path::absolute(path), path.canonicalize()]);
    let entries: BTreeSet<_> =
        spellings.flatten().filter_map(|path| entry_that_holds(&tmp, &path)).collect();

    let mut arguments = vec!["--perms".into(), "1777".into(), "--tmpfs".into(), tmp.into()];
    for entry in entries {
        arguments.extend(["--bind-try".into(), entry.clone().into(), entry.into()]);
    }
    Ok(arguments)
}

fn entry_that_holds(dir: &Path, path: &Path) -> Option<PathBuf> {
    match path.strip_prefix(dir).ok()?.components().next()? {
        Component::Normal(name) => Some(dir.join(name)),
        _ => None,
    }
}
