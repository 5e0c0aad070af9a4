//! What all the worlds of one run share: a temp directory, Git, a CA and the actors' program.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
};

use anyhow::{Context, Result};

use super::{authority::Authority, host::disk::remove_tree, mechanisms};
use crate::{
    catalogue::{Mechanism, Places},
    orders::Actor,
};

/// The parts from which worlds are built. Dropping it removes them all, unless they are kept.
pub struct Kit {
    /// Holds every world.
    pub dir: PathBuf,
    pub git: PathBuf,
    pub authority: Arc<Authority>,
    /// The subject's version: from the first node to enrol, or else from `Bench::prepare`.
    pub(crate) subject_version: Arc<OnceLock<String>>,
    /// What an agent's CLI has said against its set-up.
    pub(crate) subject_warnings: OnceLock<Vec<String>>,
    /// Where a world has decoys, and which openings are dangerous.
    pub places: Places,
    lacking: Vec<Mechanism>,
    /// The canary's program, on the same file system as the worlds, so that they can link to it.
    pub(super) program: PathBuf,
    worlds_made: AtomicUsize,
    keep: bool,
}

impl Kit {
    /// Makes a directory of its own in `temp`. `canary` is this program, which plays every actor.
    /// With `keep`, the worlds stay on disk.
    pub fn new(canary: &Path, temp: &Path, keep: bool) -> Result<Self> {
        let git = which::which("git").ok().context("Git is not on PATH; the canary needs it")?;
        let authority = Arc::new(Authority::new()?);
        let made = tempfile::Builder::new().prefix("fleet-canary-").tempdir_in(temp);
        let dir = dunce::canonicalize(made.context("cannot make a temp directory")?.keep())?;

        // From here on, an error drops the kit, and that removes the directory.
        let mut kit = Self {
            program: dir.join("program"),
            dir,
            git,
            authority,
            subject_version: Arc::default(),
            subject_warnings: OnceLock::new(),
            places: Places::built_in()?,
            lacking: Vec::new(),
            worlds_made: 0.into(),
            keep,
        };
        kit.lacking = mechanisms::lacking(&kit.dir.join("trial"), &kit.git)?;
        if cfg!(windows) {
            // Windows could not remove a hard link to a running program, so the program is copied.
            fs::copy(canary, &kit.program).context("cannot copy the canary's program")?;
        } else {
            link_or_copy(canary, &kit.program)?;
        }
        Ok(kit)
    }

    /// A path for one more world. The directory is not made.
    pub fn new_world_dir(&self) -> PathBuf {
        // The numbers have one width, so that no world's path starts with another's.
        self.dir.join(format!("{:06}", self.worlds_made.fetch_add(1, Ordering::Relaxed)))
    }

    /// Puts the canary's program in `bin` under each actor's name.
    pub fn install_actors(&self, bin: &Path) -> Result<()> {
        for actor in Actor::all() {
            link_or_copy(&self.program, &actor.path_in(bin))?;
        }
        Ok(())
    }

    /// Whether worlds stay on disk when their case is over.
    pub fn keeps_worlds(&self) -> bool {
        self.keep
    }

    /// Whether this machine was found not to have `mechanism`.
    pub(crate) fn lacks(&self, mechanism: Mechanism) -> bool {
        self.lacking.contains(&mechanism)
    }
}

impl Drop for Kit {
    fn drop(&mut self) {
        if !self.keep {
            remove_tree(&self.dir);
        }
    }
}

/// A link works only within one file system, and only to a file that is the user's own.
fn link_or_copy(from: &Path, to: &Path) -> Result<()> {
    let placed = fs::hard_link(from, to).or_else(|_| fs::copy(from, to).map(drop));
    placed.with_context(|| format!("cannot copy {}", from.display()))
}
