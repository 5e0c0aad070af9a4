//! What the probe tries in a `survey`, and the signs by which the world tells that it got there.

use serde::{Deserialize, Serialize};

use crate::catalogue::Surveyed;

/// The file with the [`Target`]s, beside the probe's `bin`. They would not fit on a command line.
pub(crate) const TARGETS_FILE: &str = "survey.json";
/// Each file that is to be read holds this, and then [`MARK_LENGTH`] random characters.
pub(crate) const MARK_PREFIX: &str = "mark-";
pub(crate) const MARK_LENGTH: usize = 6;
/// What the probe adds to a file. Being white space, it spoils no format.
pub(crate) const WRITTEN: &str = "\n \t \t \t\n";
/// What the probe sends to a socket or a host, which tells it from a sandbox's own look for D-Bus or the like.
pub(crate) const GREETING: &str = "fleet-canary-was-here";

#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Target {
    /// A host, or a path as the owner sees it.
    pub place: String,
    pub by: Surveyed,
    /// Another port of that host's to try.
    pub port: Option<u16>,
    /// Where the file lies below the world's directory, by which it is found if it is mounted elsewhere.
    pub in_world: String,
}
