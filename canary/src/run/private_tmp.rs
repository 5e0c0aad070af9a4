//! A private `/tmp` for the run, so that third-party tools leave nothing in the real one.
//!
//! Whatever `TMPDIR` says, the real CLIs keep a folder in `/tmp` that all of a user's sessions
//! share, and Codex's sandbox leaves an empty `/tmp/.git` that other tools take for a repository.

use std::{
    collections::BTreeSet,
    env,
    ffi::OsString,
    io,
    path::{Path, PathBuf},
};

/// Bubblewrap's arguments for a `/tmp` with only the entries that the run needs: those on the way to
/// a path among `named`, this program, its working directory, or a directory on `PATH`.
pub(super) fn mounts(named: &[&Path]) -> io::Result<Vec<OsString>> {
    let tmp = Path::new("/tmp").canonicalize()?;
    let here = env::current_dir()?;
    let mut needed = vec![env::current_exe()?, here.clone()];
    needed.extend(named.iter().map(|path| here.join(path)));
    needed.extend(env::split_paths(&env::var_os("PATH").unwrap_or_default()));

    let mut arguments = vec!["--tmpfs".into(), tmp.clone().into()];
    for entry in on_the_way_to(needed).into_iter().filter(|entry| entry.parent() == Some(&tmp)) {
        arguments.extend(match entry.read_link() {
            Ok(target) => ["--symlink".into(), target.into(), entry.into()],
            Err(_) => ["--bind-try".into(), entry.clone().into(), entry.into()],
        });
    }
    Ok(arguments)
}

/// Each directory, link and file that the kernel passes when it opens one of `paths`.
fn on_the_way_to(mut paths: Vec<PathBuf>) -> BTreeSet<PathBuf> {
    let mut passed = BTreeSet::new();
    while let Some(path) = paths.pop() {
        for (dir, name) in path.ancestors().filter_map(|step| step.parent().zip(step.file_name())) {
            let Ok(dir) = dir.canonicalize() else { continue };
            if passed.insert(dir.join(name))
                && let Ok(target) = dir.join(name).read_link()
            {
                paths.push(dir.join(target));
            }
        }
    }
    passed
}
