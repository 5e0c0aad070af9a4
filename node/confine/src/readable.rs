//! What every confined program may read: the system, toolchains, and what the owner allowed.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    path::{Path, PathBuf},
};

use super::{
    installations,
    system_files::{matching, system_paths},
};
use crate::{Error, Result};

/// The owner's variables that name a toolchain or a set of certificates.
const TOOLCHAIN_VARIABLES: &[&str] = &[
    "RUSTUP_HOME",
    "PYENV_ROOT",
    "JAVA_HOME",
    "GOROOT",
    "DOTNET_ROOT",
    "VIRTUAL_ENV",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
];

/// The paths that every confined program may read.
pub struct Readable {
    /// The outermost of the next two.
    paths: Vec<PathBuf>,
    installed: BTreeSet<PathBuf>,
    allowed: BTreeSet<PathBuf>,
    private: Vec<PathBuf>,
}

/// What [`Readable`] is worked out from.
#[derive(Default)]
pub struct Sources<'a> {
    /// The `PATH` that programs will get.
    pub search_path: &'a str,
    /// Programs that must be able to start, wherever they are installed.
    pub programs: &'a [&'a Path],
    /// Further parts of toolchains, which need not exist.
    pub tools: &'a [PathBuf],
    /// What the owner named with `--allow-read`.
    pub allowed: &'a [PathBuf],
    /// What no run may be given whole: the owner's home and the node's own state.
    pub private: &'a [&'a Path],
}

impl Readable {
    /// `variable` looks up one of the owner's variables, as a path.
    ///
    /// A toolchain that would give away something private is left out. A path that the owner
    /// allowed is refused instead, so that the owner learns of it.
    pub fn gather(sources: &Sources, variable: impl Fn(&str) -> Option<PathBuf>) -> Result<Self> {
        let private = sources.private.iter().map(|path| resolved(path)).collect();
        let mut readable = Self {
            paths: Vec::new(),
            installed: BTreeSet::new(),
            allowed: BTreeSet::new(),
            private,
        };

        let mut wanted = system_paths();
        wanted.extend_from_slice(sources.tools);
        wanted.extend(TOOLCHAIN_VARIABLES.iter().filter_map(|name| variable(name)));
        wanted.extend(env::split_paths(sources.search_path).flat_map(installations::of_directory));
        wanted
            .extend(sources.programs.iter().flat_map(|program| installations::of_program(program)));
        let wanted = BTreeSet::from_iter(wanted.into_iter().filter(|path| path.is_absolute()));

        // A link is of use only together with its target.
        let mut folders = RealFolders::default();
        for path in wanted {
            if let Some(real) = folders
                .resolve(&path)
                .filter(|real| !readable.holds_a_private(real) && !is_on_a_windows_drive(real))
            {
                readable.installed.extend([real, path]);
            }
        }

        for path in sources.allowed {
            path.metadata().map_err(|cause| Error::UnreadablePath { path: path.clone(), cause })?;
            if readable.is_private(path) {
                return Err(Error::PrivatePath(path.clone()));
            }
            readable.allowed.extend([resolved(path), std::path::absolute(path)?]);
        }
        readable.hide_toolchains(|_| false);
        Ok(readable)
    }

    pub(super) fn hide_toolchains(&mut self, is_meant: impl Fn(&Path) -> bool) {
        self.installed.retain(|path| !is_meant(path));
        let paths = &self.installed | &self.allowed;
        self.paths = outermost(paths);
    }

    pub(super) fn paths(&self) -> &[PathBuf] {
        &self.paths
    }

    /// Whether a plan may name `path` as the directory that a run works in. A project in the home
    /// may be; `~/.ssh` and a directory on `PATH` may not.
    pub(super) fn may_be_written(&self, path: &Path) -> bool {
        let overlaps = |other: &PathBuf| other.starts_with(path) || path.starts_with(other);
        !self.is_private(path)
            && !self.is_among_settings(path)
            && !self.paths.iter().any(overlaps)
            && !self.real_places_of_settings().iter().any(overlaps)
    }

    /// Whether access to `path` would give away something private.
    pub(super) fn is_private(&self, path: &Path) -> bool {
        self.holds_a_private(&resolved(path))
    }

    fn holds_a_private(&self, real: &Path) -> bool {
        self.private.iter().any(|private| private.starts_with(real))
    }

    /// Whether `path` is in a part of a private directory where programs keep their settings.
    pub(super) fn is_among_settings(&self, path: &Path) -> bool {
        self.private
            .iter()
            .filter_map(|private| path.strip_prefix(private).ok()?.iter().next())
            .any(|name| name.as_encoded_bytes().starts_with(b".") || name == "AppData")
    }

    /// The targets of the dotfiles in the private directories: `~/.ssh` may be a link to
    /// `~/dotfiles/ssh`. A link to the home itself is left out, or it would forbid every project.
    fn real_places_of_settings(&self) -> Vec<PathBuf> {
        self.private
            .iter()
            .flat_map(|private| matching(private, &[".*"]))
            .map(|hidden| resolved(&hidden))
            .filter(|place| !self.is_private(place))
            .collect()
    }
}

/// The real path of each folder that has been asked for. Hundreds of paths lie in a few folders, and to
/// resolve one takes a system call for each of its parts.
#[derive(Default)]
struct RealFolders(BTreeMap<PathBuf, PathBuf>);

impl RealFolders {
    /// `None` if nothing is there.
    fn resolve(&mut self, path: &Path) -> Option<PathBuf> {
        let is_a_link = path.symlink_metadata().ok()?.is_symlink();
        match path.parent().zip(path.file_name()).filter(|_| !is_a_link) {
            Some((folder, name)) => {
                Some(self.0.entry(folder.to_owned()).or_insert_with(|| resolved(folder)).join(name))
            }
            None => dunce::canonicalize(path).ok(),
        }
    }
}

/// WSL mounts each drive under its letter, and puts Windows' own folders on `PATH`. They are in the
/// owner's Windows profile, and hold nothing that a run could use.
fn is_on_a_windows_drive(real: &Path) -> bool {
    let is_a_drive = |dir: &Path| {
        dir.file_name().is_some_and(|name| name.len() == 1)
            && (dir.parent().is_some_and(|parent| parent.ends_with("mnt"))
                || dir.join("Users").is_dir())
    };
    real.ancestors().any(is_a_drive)
}

/// Drops each path that lies inside another. In sorted order, a directory's contents follow it.
fn outermost(sorted: BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let mut kept: Vec<PathBuf> = Vec::new();
    for path in sorted {
        if !kept.last().is_some_and(|outer| path.starts_with(outer)) {
            kept.push(path);
        }
    }
    kept
}

/// `path` with its links followed, or as it is if it does not exist.
pub(super) fn resolved(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_toolchain_is_readable_and_its_neighbours_and_the_home_are_not() {
        let dir = tempfile::tempdir().unwrap();
        let home = resolved(dir.path());
        for name in [".tool/bin", ".tool/lib", ".tool/etc"] {
            fs::create_dir_all(home.join(name)).unwrap();
        }
        let search_path = env::join_paths([&home.join(".tool/bin"), &home]).unwrap();
        let search_path = search_path.to_str().unwrap();
        let sources = Sources { search_path, private: &[&home], ..Sources::default() };

        let readable = Readable::gather(&sources, |_| None).unwrap();
        let in_home: Vec<_> =
            readable.paths.iter().filter(|path| path.starts_with(&home)).collect();
        assert_eq!(in_home, [&home.join(".tool/bin"), &home.join(".tool/lib")]);

        let allowing_the_home = Sources { allowed: std::slice::from_ref(&home), ..sources };
        assert!(Readable::gather(&allowing_the_home, |_| None).is_err());
    }

    #[cfg(unix)]
    #[test]
    fn settings_that_are_linked_into_the_home_may_not_be_written() {
        let dir = tempfile::tempdir().unwrap();
        let home = resolved(dir.path());
        fs::create_dir_all(home.join("dotfiles/ssh")).unwrap();
        std::os::unix::fs::symlink("dotfiles/ssh", home.join(".ssh")).unwrap();
        std::os::unix::fs::symlink(".", home.join(".here")).unwrap();

        let sources = Sources { private: &[&home], ..Sources::default() };
        let readable = Readable::gather(&sources, |_| None).unwrap();
        let places = ["dotfiles", "dotfiles/ssh", "dotfiles/ssh/keys", "project"];
        let allowed = places.map(|place| readable.may_be_written(&home.join(place)));
        assert_eq!(allowed, [false, false, false, true]);
    }
}
