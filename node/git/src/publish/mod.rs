//! Turns a run's files into one commit on the known parent, and pushes it.
//!
//! The order is in the types. A [`Snapshot`] needs proof that the run's processes and env files
//! are gone; only a scan makes it [`Scanned`]; only that can become a [`Commit`]; and only a commit
//! can be pushed.

mod commit;
mod intake;
mod keep;
mod objects;
mod push;
mod refusal;
mod review;
mod scan;
mod snapshot;
mod transfer;

pub use commit::{Byline, Commit, Identity};
pub use intake::Intake;
pub use keep::Checkpoint;
pub use push::PushToken;
pub use review::{Held, Review, Rule, Sensitive, SensitiveKind};
pub use scan::Scanned;
pub use snapshot::Snapshot;
pub use transfer::{
    LIST_WORKTREES, Naming, WaitingBranch, free_name, in_the_way_of, is_checked_out,
};
