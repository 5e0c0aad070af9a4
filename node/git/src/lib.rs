//! Fetches a repository, takes in the work that an untrusted program did on it, keeps that work,
//! and pushes it. The crate knows nothing of jobs or the platform.
//!
//! A [`Checkout`] is fetched for one run. Inside the boundary, [`stage`] has Git turn the run's files
//! into a pack, which becomes a [`Snapshot`]. The scan makes that [`Scanned`], and only scanned work
//! is kept, or can become a [`Commit`].
//!
//! # What it guarantees
//!
//! - No Git reads configuration, hooks or filters that a run could have written. The run gets a Git
//!   directory of its own, and work is recorded through others that it never had.
//! - A snapshot demands proof that the run's processes are idle and its env files removed.
//! - A commit adds no credential that the redactor knows, and its parents were all fetched.
//! - A [`PushToken`] goes only to a repository that it covers, for one branch and without force.
//! - Runs share nothing. Each has its own copy of its objects, and its own [`Entry`] of the
//!   [`KeptWork`], which carries no configuration or ignored file from one attempt to the next.

mod change;
mod clone_url;
mod error;
mod history;
mod kept;
mod listing;
pub mod names;
mod notes;
mod program;
mod publish;
mod repository;
mod stage;
mod workspace;

pub use clone_url::CloneUrl;
pub use error::{Error, Result};
pub use kept::{Entry, Expiry, Hold, Keeper, KeptWork, Record};
pub use notes::{Notes, listed};
pub use program::{ConfigEntry, Git, LIST_PROGRAMS, ObjectId, programs_off};
pub use publish::{
    Byline, Checkpoint, Commit, Held, Identity, Intake, LIST_WORKTREES, Naming, PushToken, Review,
    Rule, Scanned, Sensitive, SensitiveKind, Snapshot, WaitingBranch, free_name, in_the_way_of,
    is_checked_out,
};
pub use repository::{Conventions, Repository};
pub use stage::{STAGE_ARGUMENT, stage};
pub use workspace::{Abandoned, Aside, Checkout, Journal, Reserve, Root, RunDir, env_files, tree};

/// Compiles a pattern that is written in the source, and never one from input.
fn pattern(text: &str) -> regex::Regex {
    regex::Regex::new(text).expect("a literal pattern")
}
