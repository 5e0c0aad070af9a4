//! Why work could not be fetched, recorded, kept or pushed.

use std::{io, path::PathBuf};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Each message includes its cause. It may quote Git, or a name that a run chose, so it must be
/// masked before it is shown.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("Git is not on PATH")]
    NoGit,
    #[error("Git {0} is older than 2.32")]
    GitTooOld(String),
    #[error("cannot start Git: {0}")]
    GitNotStarted(io::Error),
    #[error("git {command} took more than 30 minutes")]
    GitTimedOut { command: String },
    #[error("git {command} failed: {stderr}")]
    GitFailed { command: String, stderr: String },
    #[error("git {command} did not succeed")]
    ConfinedGitFailed { command: String },
    #[error("Git gave no SHA-1 object id")]
    NotAnObjectId,
    #[error("cannot read Git's {0}")]
    UnreadableOutput(&'static str),

    /// The network or the forge failed, and another attempt may succeed.
    #[error("{0}")]
    ForgeUnavailable(String),
    /// The forge has answered, and would answer the same again.
    #[error("{0}")]
    ForgeRefused(String),
    /// GitHub has refused the whole push for these files, and would refuse it again.
    #[error(
        "push refused: the forge lets this node change no workflow: {0}; the other work is kept, and the next attempt pushes it"
    )]
    WorkflowsRefused(String),
    #[error("the push token goes to https://github.com only")]
    NotOnGithub,
    #[error("the push token does not cover {0}")]
    NotCoveredByToken(String),
    #[error("the repository is no longer at {}; `kept show --raw` prints the work", .0.display())]
    RepositoryGone(PathBuf),
    #[error("cannot create the branch {branch}: {cause}")]
    BranchNotCreated { branch: String, cause: Box<Error> },

    #[error("push refused: a secret of this run is in {0}")]
    SecretInWork(String),
    #[error("push refused: this node cannot upload to Git LFS: {0}")]
    NeedsLfs(String),
    #[error(
        "push refused: this node does not run the filter {filters}, and would publish in clear: {paths}"
    )]
    NeedsFilter { filters: String, paths: String },
    #[error("push refused: the run left conflicts unresolved in {0}")]
    UnresolvedConflicts(String),
    #[error("push refused: {0}")]
    WorkIncomplete(String),

    #[error("cannot use the workspace root {}: {cause}", path.display())]
    UnusableRoot { path: PathBuf, cause: io::Error },
    #[error("cannot make the run's `{part}` directory: {cause}")]
    NoRunDirectory { part: String, cause: io::Error },
    #[error("cannot make the run's Git directory: {0}")]
    NoGitDirectory(io::Error),
    #[error("the run replaced its own directory")]
    CheckoutReplaced,
    #[error("cannot read the run's files: {0}")]
    UnreadableCheckout(io::Error),
    #[error("{0} is behind a link or a file")]
    BehindALink(String),
    #[error("{0} is behind a link, or missing")]
    BehindALinkOrMissing(String),
    #[error("the repository has a link or a directory there")]
    NotAFile,
    #[error("cannot remove {path}: {cause}")]
    EnvFileNotRemoved { path: String, cause: io::Error },
    #[error("cannot read {}: {cause}", path.display())]
    UnreadableLedger { path: PathBuf, cause: io::Error },

    #[error("{0}")]
    InvalidRule(&'static str),
    #[error("{0}")]
    InvalidGlob(#[from] globset::Error),

    #[error(transparent)]
    Confine(#[from] fleet_confine::Error),
    #[error(transparent)]
    Task(#[from] tokio::task::JoinError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Error {
    /// Whether trying again may help.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::ForgeUnavailable(_))
    }
}
