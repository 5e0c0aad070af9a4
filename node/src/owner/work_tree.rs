//! For `run`: whatever of the owner's environment leads into their working tree leads into the checkout
//! instead. A check would otherwise test the owner's files, and pass on a broken branch.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use super::{ChildEnv, OwnerEnv};
use crate::files;

const MAX_KIBIBYTES: u64 = 256;

/// The owner's working tree.
pub struct WorkTree {
    pub top: PathBuf,
    /// From the top, the folders that an active virtual environment imports from.
    editable: Vec<PathBuf>,
}

impl WorkTree {
    pub fn at(top: PathBuf, owner: &OwnerEnv) -> Self {
        let environments = env::split_paths(&owner.search_path())
            .filter_map(|bin| Some(bin.parent()?.to_owned()))
            .collect::<Vec<_>>();
        let libraries = environments
            .iter()
            .filter(|dir| is_an_environment(dir))
            .flat_map(|dir| entries_of(&dir.join("lib")).into_iter().chain([dir.join("Lib")]));
        let pointers = libraries.flat_map(|dir| entries_of(&dir.join("site-packages")));
        let editable = pointers.flat_map(|file| imported_by(&file)).filter_map(|dir| {
            Some(dunce::canonicalize(dir).ok()?.strip_prefix(&top).ok()?.to_owned())
        });
        Self { editable: editable.collect(), top }
    }

    /// Tells the paths that a run would be shown only for a folder on `PATH` which now leads elsewhere.
    pub fn shown_for_path(&self, owner: &OwnerEnv) -> impl Fn(&Path) -> bool + use<> {
        let mut moved =
            Vec::from_iter(env::split_paths(&owner.search_path()).flat_map(dunce::canonicalize));
        moved.retain(|dir| {
            dir.starts_with(&self.top) && !dir.parent().is_some_and(is_an_environment)
        });
        move |path| {
            moved
                .iter()
                .any(|dir| path == dir || (dir.ends_with("bin") && path.parent() == dir.parent()))
        }
    }

    pub fn lead_into(&self, checkout: &Path, env: &mut ChildEnv) {
        // An environment holds what was installed, which the checkout lacks.
        let moved = |dir: PathBuf| match dunce::canonicalize(&dir)
            .unwrap_or(dir.clone())
            .strip_prefix(&self.top)
        {
            Ok(rest) if !dir.parent().is_some_and(is_an_environment) => checkout.join(rest),
            _ => dir,
        };
        // Python looks there before it follows an editable install.
        let editable = Vec::from_iter(self.editable.iter().map(|dir| checkout.join(dir)));
        for (name, first) in
            [("PATH", Vec::new()), ("NODE_PATH", Vec::new()), ("PYTHONPATH", editable)]
        {
            let own = env.take(name).map(|list| Vec::from_iter(env::split_paths(&list).map(moved)));
            let all = env::join_paths(first.into_iter().chain(own.into_iter().flatten()))
                .unwrap_or_default();
            if !all.is_empty() {
                env.set(name, all.display());
            }
        }
    }
}

fn is_an_environment(dir: &Path) -> bool {
    dir.join("pyvenv.cfg").exists() || dir.join("conda-meta").exists()
}

fn entries_of(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// A `.pth` file lists folders of packages. An editable install's finder quotes each package's own folder.
fn imported_by(file: &Path) -> Vec<PathBuf> {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let text = || {
        file.is_file()
            .then(|| files::read_text(file, MAX_KIBIBYTES).ok())
            .flatten()
            .unwrap_or_default()
    };
    if name.ends_with(".pth") {
        text().lines().map(PathBuf::from).filter(|dir| dir.is_absolute()).collect()
    } else if name.contains("editable") && name.ends_with(".py") {
        text()
            .split('\'')
            .map(Path::new)
            .filter(|it| it.is_absolute())
            .filter_map(|package| Some(package.parent()?.to_owned()))
            .collect()
    } else {
        Vec::new()
    }
}
