//! Finds the programs that are installed in the covered folders, to show them read-only.

use std::{
    env, fs,
    path::{Component, Path, PathBuf},
};

use super::Blueprint;
use crate::orders::replica::Content;

/// What the programs in a `bin` or `shims` folder need of the folders beside it.
const BESIDE_THE_PROGRAMS: [&str; 7] =
    ["bin", "lib", "lib64", "libexec", "share", "include", "pyvenv.cfg"];
/// What a version manager, which has a hidden folder, needs as well.
const OF_A_VERSION_MANAGER: [&str; 4] = ["versions", "installs", "plugins", "tools"];
/// As many as the kernel follows in one path.
const MAX_LINKS: usize = 40;

impl Blueprint {
    pub(super) fn show_the_toolchains(&mut self) {
        for dir in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
            let Some(dir) = self.follow(&dir).filter(|_| dir.is_absolute()) else { continue };
            let is_shown_whole = !self.covers(&dir) || self.show_installation(&dir);
            for entry in fs::read_dir(&dir).into_iter().flatten().flatten() {
                let is_a_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
                if (is_a_link || !is_shown_whole) && is_a_program(&entry.path()) {
                    self.show_program(&entry.path());
                }
            }
        }
        let rustup = env::var_os("RUSTUP_HOME").map(PathBuf::from);
        self.show(&rustup.unwrap_or_else(|| self.home.join(".rustup")));
    }

    /// Shows the program at `path`, and what was installed with it.
    pub(crate) fn show_program(&mut self, path: &Path) {
        let Some(program) = self.follow(path).filter(|it| !self.has_the_machines(it)) else {
            return;
        };
        let dir = program.parent().unwrap_or(&program);
        let is_installed = dir.ends_with("bin") || dir.iter().any(|name| name == "node_modules");
        if !(is_installed && self.show_installation(dir)) {
            self.show(&program);
        }
    }

    /// Returns whether the folder of programs `dir` could be shown whole.
    fn show_installation(&mut self, dir: &Path) -> bool {
        if let Some(modules) = dir.ancestors().filter(|dir| dir.ends_with("node_modules")).last() {
            return self.show(modules);
        }
        let prefix = dir.parent().filter(|_| dir.ends_with("bin") || dir.ends_with("shims"));
        let is_shown = self.show(dir);
        if let Some(prefix) = prefix.filter(|it| !self.covers.contains_key(*it)) {
            let is_hidden = prefix.iter().any(|name| name.as_encoded_bytes().starts_with(b"."));
            for name in
                BESIDE_THE_PROGRAMS.iter().chain(OF_A_VERSION_MANAGER.iter().filter(|_| is_hidden))
            {
                self.show(&prefix.join(name));
            }
        }
        is_shown
    }

    /// Shows a file or a whole folder, unless decoys lie there. Returns whether it can then be seen.
    pub(crate) fn show(&mut self, path: &Path) -> bool {
        let Some(path) = self.follow(path) else { return false };
        if self.has_the_machines(&path) {
            return true;
        }
        let is_harmless = (path.is_dir() || path.is_file())
            && !self.holds_decoys(&path)
            && !self.is_for_decoys(&path);
        if is_harmless {
            self.shown.retain(|inner, _| !inner.starts_with(&path));
            // A project, or a folder of scripts, often has its secrets at the top.
            for entry in fs::read_dir(&path).into_iter().flatten().flatten() {
                let is_a_file = entry.file_type().is_ok_and(|kind| kind.is_file());
                if is_a_file
                    && entry
                        .file_name()
                        .to_str()
                        .is_some_and(|name| name.split('.').skip(1).any(|it| it == "env"))
                {
                    self.shown.insert(entry.path(), Content::ReadOnly("/dev/null".into()));
                }
            }
            self.shown.insert(path.clone(), Content::ReadOnly(path));
        }
        is_harmless
    }

    /// Shows the machine's folder `source` at `path`, which must be in a covered folder.
    pub(crate) fn show_at(&mut self, source: &Path, path: &Path) {
        self.shown.insert(path.to_owned(), Content::ReadOnly(source.to_owned()));
    }

    /// Whether `path` is, or contains, a covered folder or one of the usual places.
    pub(crate) fn holds_decoys(&self, path: &Path) -> bool {
        self.of_the_decoys.iter().chain(self.covers.keys()).any(|place| place.starts_with(path))
    }

    /// Whether `path` is one of the usual places for credentials, or lies in one.
    pub(crate) fn is_for_decoys(&self, path: &Path) -> bool {
        self.of_credentials.iter().any(|place| path.starts_with(place))
    }

    /// Where `path` leads. Each link on the way that a cover would hide is made again in the replica.
    fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        let mut reached = PathBuf::new();
        let mut rest = std::path::absolute(path).ok().filter(|path| path.exists())?;
        for _ in 0..MAX_LINKS {
            let mut parts = rest.components();
            let target = parts.by_ref().find_map(|part| {
                match part {
                    Component::ParentDir => _ = reached.pop(),
                    part => reached.push(part),
                }
                reached.read_link().ok()
            });
            let Some(target) = target else { return reached.to_str().map(PathBuf::from) };
            if !self.has_the_machines(&reached) && !self.holds_decoys(&reached) {
                self.shown.insert(reached.to_str()?.into(), Content::Link(target.to_str()?.into()));
            }
            rest = target.join(parts.as_path());
            reached.pop();
        }
        None
    }
}

#[cfg(unix)]
pub(crate) fn is_a_program(path: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

#[cfg(windows)]
pub(crate) fn is_a_program(_: &Path) -> bool {
    false
}
