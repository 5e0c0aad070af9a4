//! For `exec`: the project that the owner is in, and what a program needs beside its files.
//!
//! An earlier program may have written anything in the project. So a path that a file there names is opened
//! only if something that no program could write confirms it.

use std::{
    fs,
    path::{Path, PathBuf},
};

use fleet_confine::{Boundary, of_virtual_environment};

use crate::files;

const MAX_POINTER_KIBIBYTES: u64 = 8;

pub struct Project {
    /// The top of the repository, or else the current directory.
    pub top: PathBuf,
    /// Its real `.git` and, if that is a file, the directories that it stands for.
    pub git_dirs: Vec<PathBuf>,
}

impl Project {
    /// A repository that holds the home, as one of dotfiles does, is no project.
    pub fn around(cwd: &Path, boundary: &Boundary) -> Self {
        let may_be_shown = |dir: &&Path| {
            *dir == cwd || !(boundary.is_private(dir) || boundary.is_among_settings(dir))
        };
        let has_git = |dir: &&Path| dir.join(".git").is_file() || dir.join(".git/HEAD").exists();
        let mut tops = cwd.ancestors().take_while(may_be_shown).filter(has_git);
        let top = tops.next().unwrap_or(cwd);
        let dot_git = dunce::canonicalize(top.join(".git"))
            .ok()
            .filter(|it| it.starts_with(top) || it.join("HEAD").is_file());

        let target = dot_git.as_deref().and_then(|file| target_of(file, "gitdir: ", top));
        let confirmed = target.and_then(|target| {
            let points_back = target_of(&target.join("gitdir"), "", &target) == dot_git;
            let common = target
                .parent()
                .filter(|dir| dir.ends_with("worktrees") && points_back)
                .and_then(Path::parent);
            let is_a_submodules = tops.any(|outer| target.starts_with(outer.join(".git/modules")));
            common
                .map(Path::to_owned)
                .or((is_a_submodules || target.starts_with(top)).then_some(target))
        });
        let mut git_dirs = Vec::from_iter(dot_git.into_iter().chain(confirmed));
        git_dirs.retain(|dir| !boundary.is_private(dir));
        Self { top: top.to_owned(), git_dirs }
    }

    /// All of the project, and the Python of each virtual environment at its top or in `cwd`.
    pub fn readable(&self, cwd: &Path) -> Vec<PathBuf> {
        let entries = [&*self.top, cwd].into_iter().flat_map(fs::read_dir).flatten().flatten();
        let environments = entries
            .filter(|it| it.file_name().to_string_lossy().contains("env"))
            .map(|it| it.path());
        let mut paths = Vec::from_iter(environments.flat_map(|dir| of_virtual_environment(&dir)));
        paths.push(self.top.clone());
        // A `.git` that is a link is not followed out of the project, since a program may have made it.
        let is_linked = self.top.join(".git").is_symlink();
        paths.extend(
            self.git_dirs.iter().filter(|dir| !is_linked && !dir.starts_with(&self.top)).cloned(),
        );
        paths.retain(|path| !path.starts_with(cwd));
        paths
    }
}

/// The real path that `file` names after `prefix`. A relative one starts at `base`.
fn target_of(file: &Path, prefix: &str, base: &Path) -> Option<PathBuf> {
    let text = file.is_file().then(|| files::read_text(file, MAX_POINTER_KIBIBYTES).ok())??;
    dunce::canonicalize(base.join(text.strip_prefix(prefix)?)).ok()
}
