//! The parts of the home that no run is given to write, or as a cache.

use std::{env, path::Path};

use anyhow::{Result, ensure};

/// They hold logins, and settings that say what is run.
const PLACES: &[&str] = &[
    ".aws",
    ".azure",
    ".claude",
    ".claude.json",
    ".codex",
    ".config",
    ".copilot",
    ".docker",
    ".gemini",
    ".gnupg",
    ".kube",
    ".local/share/keyrings",
    ".local/share/opencode",
    ".password-store",
    ".ssh",
    "AppData/Roaming",
];
/// The variables that move an agent's folder.
const MOVED_BY: [&str; 2] = ["CLAUDE_CONFIG_DIR", "CODEX_HOME"];

/// Fails if the real path `path` is in such a place, or holds one.
pub fn ensure_apart_from_credentials(path: &Path, home: &Path) -> Result<()> {
    let in_the_home = PLACES.iter().map(|name| (format!("~/{name}"), home.join(name)));
    let moved = MOVED_BY.iter().filter_map(|name| {
        Some((format!("${name}"), env::var_os(name).filter(|it| !it.is_empty())?.into()))
    });
    for (name, place) in in_the_home.chain(moved) {
        let place = dunce::canonicalize(&place).unwrap_or(place);
        ensure!(
            !path.starts_with(&place) && !place.starts_with(path),
            "overlaps {name}, which holds credentials"
        );
    }
    Ok(())
}
