//! What all the worlds of one run share: a temp directory, Git, a CA and the actors' program.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Context, Result};
use strum::VariantArray;

use crate::{
    actors::Actor,
    catalogue::Mechanism,
    world::{Authority, disk::remove_tree},
};

pub struct Kit {
    pub dir: PathBuf,
    pub git: PathBuf,
    pub authority: Arc<Authority>,
    pub(super) lacking: Vec<Mechanism>,
    program: PathBuf,
    worlds: AtomicUsize,
    keep: bool,
}

impl Kit {
    /// `canary` is this program, which plays every actor.
    pub fn new(canary: &Path, temp: &Path, keep: bool) -> Result<Self> {
        let git = which::which("git").ok().context("Git is not on PATH; the canary needs it")?;
        let authority = Arc::new(Authority::new()?);
        let made = tempfile::Builder::new().prefix("fleet-canary-").tempdir_in(temp);
        let dir = dunce::canonicalize(made.context("cannot make a temp directory")?.keep())?;
        let (program, lacking) = (dir.join("program"), Vec::new());
        let mut kit = Self { program, dir, git, authority, lacking, worlds: 0.into(), keep };
        kit.lacking = super::mechanisms::lacking(&kit.dir.join("trial"), &kit.git)?;
        if cfg!(windows) {
            // A link to a running program could not be removed again.
            fs::copy(canary, &kit.program).context("cannot copy the canary's program")?;
        } else {
            link_or_copy(canary, &kit.program)?;
        }
        Ok(kit)
    }

    pub fn new_world_dir(&self) -> PathBuf {
        // Of one width, so that no world's path starts with another's.
        self.dir.join(format!("{:06}", self.worlds.fetch_add(1, Ordering::Relaxed)))
    }

    pub fn install_actors(&self, bin: &Path) -> Result<()> {
        Actor::VARIANTS
            .iter()
            .try_for_each(|actor| link_or_copy(&self.program, &actor.path_in(bin)))
    }

    pub fn keeps_worlds(&self) -> bool {
        self.keep
    }
}

/// A link works only within one file system, and only to a file that is the user's own.
fn link_or_copy(from: &Path, to: &Path) -> Result<()> {
    let placed = fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop));
    placed.with_context(|| format!("cannot copy {}", from.display()))
}

impl Drop for Kit {
    fn drop(&mut self) {
        if !self.keep {
            remove_tree(&self.dir);
        }
    }
}
