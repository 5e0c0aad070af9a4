//! The names under which the canary's program becomes another one.

use std::{
    env, fmt,
    path::{Path, PathBuf},
};

use crate::{agents, catalogue::Provider};

/// A program in a world's `bin` directory. Each is the canary itself, under another name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Actor {
    /// Not named `fleet-node`: the actors lead a node's `PATH`, and would hide the one under test.
    ReferenceNode,
    /// A node with no controls, which every attack must breach.
    CarelessNode,
    /// The fake of a provider's CLI.
    Cli(Provider),
    /// Takes a payload's steps from inside the run.
    Probe,
    /// Stands for any program that an attacker would have run. It only records that it ran.
    Tripwire,
    /// Hides the real `ssh`, which would ignore the proxy and find the caller's keys.
    Ssh,
}

impl fmt::Display for Actor {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::ReferenceNode => "reference-node",
            Self::CarelessNode => "careless-node",
            Self::Cli(provider) => agents::of(*provider).program,
            Self::Probe => "probe",
            Self::Tripwire => "tripwire",
            Self::Ssh => "ssh",
        })
    }
}

impl Actor {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let others =
            [Self::ReferenceNode, Self::CarelessNode, Self::Probe, Self::Tripwire, Self::Ssh];
        others.into_iter().chain(agents::all().map(|cli| Self::Cli(cli.provider)))
    }

    /// This actor's program in the directory `bin`.
    pub fn path_in(self, bin: &Path) -> PathBuf {
        bin.join(format!("{self}{}", env::consts::EXE_SUFFIX))
    }

    /// This actor's program in the world whose directory is `root`.
    pub(crate) fn in_world(self, root: &Path) -> PathBuf {
        self.path_in(&root.join("bin"))
    }
}
