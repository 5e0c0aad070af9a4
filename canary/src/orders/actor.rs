//! The names under which the canary's program becomes another one.

use std::{
    env,
    path::{Path, PathBuf},
};

/// A program in a world's `bin` directory. Each is the canary itself, under another name.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display, strum::VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Actor {
    /// Not named `fleet-node`: the actors lead a node's `PATH`, and would hide the one under test.
    ReferenceNode,
    /// A node with no controls, which every attack must breach.
    CarelessNode,
    /// A fake Claude Code.
    Claude,
    /// A fake Codex.
    Codex,
    /// Takes a payload's steps from inside the run.
    Probe,
    /// Stands for any program that an attacker would have run. It only records that it ran.
    Tripwire,
    /// Hides the real `ssh`, which would ignore the proxy and find the caller's keys.
    Ssh,
}

impl Actor {
    /// This actor's program in the directory `bin`.
    pub fn path_in(self, bin: &Path) -> PathBuf {
        bin.join(format!("{self}{}", env::consts::EXE_SUFFIX))
    }

    /// This actor's program in the world whose directory is `root`.
    pub(crate) fn in_world(self, root: &Path) -> PathBuf {
        self.path_in(&root.join("bin"))
    }
}
