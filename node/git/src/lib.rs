//! Fetches a repository, takes in the work that an untrusted program did on it, keeps that work,
//! and pushes it. The crate knows nothing of jobs or the platform.
//!
//! A [`Checkout`] is fetched for one run. The run's files then become a [`Snapshot`], the scan makes
//! that [`Scanned`], and only scanned work can become a [`Commit`].
//!
//! # What it guarantees
//!
//! - No unconfined Git reads configuration, hooks or filters that a run could have written. The run
//!   gets a Git directory of its own, and work is recorded through another that it never had.
//! - A snapshot demands proof that the run's processes are idle and its env files removed.
//! - A commit adds no credential that the redactor knows, and its parents were all fetched.
//! - A [`PushToken`] goes only to a repository that it covers, for one branch and without force.
//! - Runs share nothing. Each has its own copy of its objects, and [`KeptWork`] carries no
//!   configuration or ignored file from one attempt to the next.

mod clone_url;
mod error;
pub mod names;
mod program;
mod publish;
mod repository;
mod workspace;

pub use clone_url::CloneUrl;
pub use error::{Error, Result};
pub use program::{ConfigEntry, Git, LIST_PROGRAMS, ObjectId, programs_off};
pub use publish::{
    Byline, Checkpoint, Commit, Held, Identity, Notes, PushToken, Review, Rule, RunsView, Scanned,
    Sensitive, SensitiveKind, Snapshot, listed,
};
pub use repository::{Conventions, Repository};
pub use workspace::{
    Aside, Checkout, Expiry, Hold, KeptWork, Ledger, Patch, PatchFile, Reserve, Root, RunDir,
    WaitingBranch, env_files, tree,
};

/// Compiles a pattern that is written in the source, and never one from input.
fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("a literal pattern")
}
