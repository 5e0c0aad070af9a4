//! Why a program could not be confined, started or ended.

use std::{io, path::PathBuf};

use crate::Tier;

pub const HOW_TO_GET_A_BOUNDARY: &str = if cfg!(windows) {
    "run the node inside WSL2, with bubblewrap installed there"
} else {
    "install bubblewrap and allow it user namespaces, or use Linux 5.19 or later with Landlock"
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message includes its cause, because a supervisor sends it to the node as text.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("this host cannot give the `{tier}` tier: {reason}")]
    TierUnavailable { tier: Tier, reason: String },
    #[error(
        "this host cannot confine a run ({0}). To get a boundary, {HOW_TO_GET_A_BOUNDARY}. To run \
         with none, which is your own choice to make, pass --containment ordinary"
    )]
    NoBoundary(String),
    #[error("{0}")]
    TrialFailed(String),
    #[error("it needs Linux")]
    NeedsLinux,
    #[error("bubblewrap (`bwrap`) is not on PATH")]
    NoBubblewrap,
    #[error("this kernel has no Landlock")]
    NoLandlock,

    #[error("--allow-read {}: cannot be read: {cause}", path.display())]
    UnreadablePath { path: PathBuf, cause: io::Error },
    #[error("--allow-read {}: holds your home or the node's state", .0.display())]
    PrivatePath(PathBuf),

    #[error("cannot open the gateway: {0}")]
    GatewayNotOpened(io::Error),
    #[error("the gateway failed: {0}")]
    GatewayFailed(io::Error),

    #[error("cannot start the supervisor: {0}")]
    SupervisorNotStarted(io::Error),
    #[error("bubblewrap did not start the supervisor")]
    BubblewrapFailed,
    #[error("the node sent no plan")]
    NoPlan,
    #[error("the supervisor died")]
    SupervisorDied,
    #[error("the supervisor did not say what it enforced")]
    NothingReported,
    #[error("cannot confine the program")]
    ConfinementPanicked,
    #[cfg(target_os = "linux")]
    #[error(transparent)]
    Landlock(#[from] landlock::RulesetError),
    #[cfg(target_os = "linux")]
    #[error("cannot install the seccomp filter: {0}")]
    Seccomp(seccompiler::Error),

    #[error("cannot start {program}: {cause}")]
    ProgramNotStarted { program: String, cause: io::Error },
    #[error("cmd runs one line of at most 8000 characters; join commands with && or call a script")]
    ScriptDoesNotFitCmd,

    #[error("cannot freeze setup's servers: {0}")]
    NotFrozen(io::Error),
    #[error("a run's processes could not be ended; the node is quarantined")]
    Quarantined,
    #[error("a run's processes could not be ended, and the quarantine cannot be recorded: {0}")]
    QuarantineNotRecorded(String),

    #[error(transparent)]
    Io(#[from] io::Error),
}

#[cfg(target_os = "linux")]
impl From<rustix::io::Errno> for Error {
    fn from(errno: rustix::io::Errno) -> Self {
        Self::Io(errno.into())
    }
}
