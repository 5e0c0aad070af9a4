//! What the boundary is asked to do for every program.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::readable::Readable;
use crate::os::RunLimits;

/// The rules that all programs share. Each [`Invocation`](super::Invocation) adds its own paths.
pub struct Policy {
    pub readable: Readable,
    pub limits: RunLimits,
    /// The program that calls [`supervise`](super::supervise) when its one argument is `supervise`.
    pub supervisor: PathBuf,
}

/// A way to confine a program.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Tier {
    /// Bubblewrap's private namespaces and seccomp, with Landlock as a second layer.
    Namespaces,
    /// Landlock and seccomp, for a host that allows no user namespaces.
    Landlock,
    /// No confinement. The program's processes are still limited, and ended with it.
    Ordinary,
}

impl Tier {
    pub(super) const STRONGEST_FIRST: [Self; 3] =
        [Self::Namespaces, Self::Landlock, Self::Ordinary];
}
