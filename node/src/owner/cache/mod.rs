//! The dependency caches that the owner gives to every run, with `--cache`.
//!
//! Each run gets a copy in its home. So it can write as package managers must, on every tier, and
//! nothing that it writes reaches the owner or a later run.

mod copy;

use std::{
    fmt,
    path::{self, Component, Path, PathBuf},
    str::FromStr,
};

use anyhow::{Context, Result, ensure};
use tokio_util::sync::CancellationToken;

use super::ensure_apart_from_credentials;

/// `PATH` or `PATH=PLACE`, as the owner wrote it.
#[derive(Clone, PartialEq, Eq)]
pub struct CacheSetting {
    pub path: PathBuf,
    /// Below the run's home.
    pub place: Option<PathBuf>,
}

impl FromStr for CacheSetting {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (path, place) =
            text.rsplit_once('=').map_or((text, None), |(path, place)| (path, Some(place)));
        if path.is_empty() || place.is_some_and(|place| !is_below(place.as_ref())) {
            return Err("must be PATH, or PATH=PLACE with a place below the home, such as .npm");
        }
        Ok(Self { path: path.into(), place: place.map(PathBuf::from) })
    }
}

impl fmt::Display for CacheSetting {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        self.path.display().fmt(out)?;
        self.place.iter().try_for_each(|place| write!(out, "={}", place.display()))
    }
}

/// Directories that may be copied into a run's home.
#[derive(Clone, Default)]
pub struct Caches(Vec<Cache>);

#[derive(Clone)]
struct Cache {
    /// Its real path.
    source: PathBuf,
    place: PathBuf,
}

impl Caches {
    /// Refuses what is no cache, and what overlaps any of `nodes_state`.
    pub fn check(
        settings: &[CacheSetting],
        home: Option<&Path>,
        nodes_state: &[&Path],
    ) -> Result<Self> {
        let check = |setting| {
            Cache::check(setting, home, nodes_state).with_context(|| format!("--cache {setting}"))
        };
        settings.iter().map(check).collect::<Result<_>>().map(Self)
    }

    /// Whether a run that may write the real path `dir` could change a cache itself.
    pub fn overlap(&self, dir: &Path) -> bool {
        self.0.iter().any(|cache| overlap(&cache.source, dir))
    }

    /// Copies each into `home`, in which no program has run yet. That can take long, so it is done
    /// off the node's one thread, and stops early if `interrupted` fires.
    pub async fn copy_into(self, home: &Path, interrupted: &CancellationToken) -> Result<()> {
        for Cache { source, place } in self.0 {
            let failure = format!("cannot copy the cache {}", source.display());
            let (target, interrupted) = (home.join(place), interrupted.clone());
            let copy = move || copy::copy_cache(&source, &target, &interrupted);
            tokio::task::spawn_blocking(copy).await?.context(failure)?;
        }
        Ok(())
    }
}

impl Cache {
    fn check(setting: &CacheSetting, home: Option<&Path>, nodes_state: &[&Path]) -> Result<Self> {
        let source = dunce::canonicalize(&setting.path).context("cannot be read")?;
        ensure!(source.is_dir(), "is not a directory");

        let holds_the_home = home.is_some_and(|home| real(home).starts_with(&source));
        let touches = |other: &Path| overlap(&source, &real(other));
        ensure!(
            !holds_the_home && !nodes_state.iter().any(|state| touches(state)),
            "holds your home, or overlaps the node's state"
        );
        home.iter().try_for_each(|home| ensure_apart_from_credentials(&source, home))?;

        // A cache that is a link to another disk is looked for under the link's name.
        let named = path::absolute(&setting.path)?;
        let as_in_the_home = home.and_then(|home| {
            let below = [named.strip_prefix(home), source.strip_prefix(real(home))];
            below.into_iter().flatten().find(|place| is_below(place)).map(Path::to_owned)
        });
        let place = setting.place.clone().or(as_in_the_home);
        let place =
            place.context("is outside your home; add =PLACE, its place in the run's home")?;
        Ok(Self { source, place })
    }
}

fn is_below(place: &Path) -> bool {
    let mut parts = place.components().peekable();
    parts.peek().is_some() && parts.all(|part| matches!(part, Component::Normal(_)))
}

fn overlap(one: &Path, other: &Path) -> bool {
    one.starts_with(other) || other.starts_with(one)
}

fn real(path: &Path) -> PathBuf {
    dunce::canonicalize(path).unwrap_or_else(|_| path.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_directory_above_or_in_a_cache_overlaps_it() {
        let dir = tempfile::tempdir().unwrap();
        let home = real(dir.path());
        std::fs::create_dir_all(home.join("disk/npm")).unwrap();
        let setting = CacheSetting { path: home.join("disk/npm"), place: None };

        let caches = Caches::check(&[setting], Some(&home), &[]).unwrap();
        let places = ["disk", "disk/npm/index", "disk/npm-project"];
        assert_eq!(places.map(|place| caches.overlap(&home.join(place))), [true, true, false]);
    }
}
