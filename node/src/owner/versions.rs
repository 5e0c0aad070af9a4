//! Version managers. Their shims choose a tool by files in the home, and in a run's empty home they would
//! fall back on the system's version without a word.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{ChildEnv, OwnerEnv};
use crate::files;

const MAX_KIBIBYTES: u64 = 256;
/// Each manager's variable for its folder, and that folder's usual place in the home.
const MANAGERS: [(&str, &str); 3] =
    [("MISE_DATA_DIR", ".local/share/mise"), ("ASDF_DATA_DIR", ".asdf"), ("VOLTA_HOME", ".volta")];
/// The parts of such a folder that hold the tools. Its downloads and logs stay hidden.
const TOOLS: [&str; 4] = ["installs", "plugins", "shims", "tools"];
const GLOBAL_VERSIONS: &str = ".tool-versions";
const MISE_CONFIG: &str = "mise/config.toml";

/// The managers whose shims are on the owner's `PATH`, each with its variable and its folder.
#[derive(Default)]
pub struct VersionManagers(Vec<(&'static str, PathBuf)>);

impl VersionManagers {
    pub fn of(owner: &OwnerEnv) -> Self {
        let search_path = owner.search_path();
        let in_use = MANAGERS.into_iter().filter_map(|(variable, usual)| {
            let is_it = |dir: &&Path| {
                dir.ends_with(Path::new(usual).file_name().unwrap_or_default())
                    || owner.get(variable).is_some_and(|it| *dir == Path::new(it))
            };
            let found = std::env::split_paths(&search_path)
                .find_map(|dir| dir.parent().filter(is_it).map(Path::to_owned));
            Some((variable, found?))
        });
        Self(in_use.collect())
    }

    pub fn readable(&self) -> impl Iterator<Item = PathBuf> {
        self.0.iter().flat_map(|(_, dir)| TOOLS.map(|name| dir.join(name)))
    }

    /// Gives the run's `home` the owner's choice of versions, and none of their other settings, which may
    /// hold secrets.
    pub fn copy_choices_to(&self, home: &Path, owner: &OwnerEnv) -> io::Result<()> {
        let Some(owners_home) = std::env::home_dir().filter(|_| !self.0.is_empty()) else {
            return Ok(());
        };
        if let Ok(text) = files::read_text(&owners_home.join(GLOBAL_VERSIONS), MAX_KIBIBYTES) {
            fs::write(home.join(GLOBAL_VERSIONS), text + "\n")?;
        }
        let config = owner
            .get("XDG_CONFIG_HOME")
            .map_or(owners_home.join(".config"), PathBuf::from)
            .join(MISE_CONFIG);
        let config = owner.get("MISE_GLOBAL_CONFIG_FILE").map_or(config, PathBuf::from);
        if let Ok(text) = files::read_text(&config, MAX_KIBIBYTES) {
            fs::create_dir_all(home.join(".config/mise"))?;
            fs::write(home.join(".config").join(MISE_CONFIG), tools_in(&text))?;
        }
        Ok(())
    }

    pub fn point_to(&self, env: &mut ChildEnv) {
        for (variable, dir) in &self.0 {
            env.set(variable, dir.display());
        }
        if !self.0.is_empty() {
            // The project's own config runs inside the boundary, like the rest of it.
            env.set("MISE_TRUSTED_CONFIG_PATHS", "/");
            env.set("MISE_OFFLINE", "1");
            // On `landlock` it would find the owner's config above the project, and fail to read it.
            std::env::home_dir()
                .iter()
                .for_each(|home| env.set("MISE_CEILING_PATHS", home.display()));
        }
    }
}

/// The table `[tools]` of a TOML text.
fn tools_in(config: &str) -> String {
    let mut is_inside = false;
    let lines = config.lines().filter(|line| {
        if line.trim_start().starts_with('[') {
            is_inside = line.trim_start().starts_with("[tools");
        }
        is_inside
    });
    lines.map(|line| format!("{line}\n")).collect()
}
