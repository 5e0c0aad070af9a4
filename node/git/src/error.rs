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
    GitFailed { command: String, stderr: String, code: Option<i32> },
    #[error("cannot stage the work: {0}")]
    NotStaged(String),
    #[error("cannot stage the work: {0}")]
    OverTheRunsLimit(String),
    #[error("Git gave no object id")]
    NotAnObjectId,
    #[error("cannot read Git's {0}")]
    UnreadableOutput(&'static str),

    /// The network or the forge failed, and another attempt may succeed.
    #[error("{0}")]
    ForgeUnavailable(String),
    /// The forge has answered, and would answer the same again.
    #[error("{0}")]
    ForgeRefused(String),
    /// The forge has refused the whole push for these files, and would refuse it again.
    #[error(
        "push refused: the forge refuses {files}; the other work is kept, and the next attempt pushes it: {cause}"
    )]
    FilesRefused {
        files: String,
        /// It has refused files of this task before, so the owner has been told.
        is_a_repeat: bool,
        cause: Box<Error>,
    },
    #[error("the push token goes to https://github.com only")]
    NotOnGithub,
    #[error("the push token does not cover {0}")]
    NotCoveredByToken(String),
    #[error("the repository is no longer at {}; `kept show --raw` prints the work", .0.display())]
    RepositoryGone(PathBuf),
    #[error("it is checked out; switch to another branch first")]
    CheckedOut,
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
    #[error("the disk has too little room to record any work")]
    NoRoomForWork,
    #[error("the record in {} cannot be read: {cause}", dir.display())]
    UnreadableRecord { dir: PathBuf, cause: io::Error },
    #[error("that work is in use by a job that is running")]
    KeptWorkInUse,
    #[error("this task has 64 attempts that are running, or whose kept work is damaged")]
    TooManyAttempts,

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

    /// Whether the disk, its inodes or the run's memory ran out. Git says so only in words.
    pub fn is_for_lack_of_room(&self) -> bool {
        const WORDS: &str = "(?i)no space left|not enough space|disk ?space|quota exceeded|\
            out of memory|unable to write new.index";
        matches!(self, Self::OverTheRunsLimit(_))
            || crate::pattern(WORDS).is_match(&self.to_string())
    }
}
