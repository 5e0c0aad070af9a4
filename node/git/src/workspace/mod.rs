//! Where a job's files live. Runs share nothing: each gets a fresh directory, and objects of its own.

mod aside;
mod checkout;
pub mod env_files;
mod extract;
mod fetch;
mod kept;
mod ledger;
mod object_cache;
mod patch;
mod reserve;
mod restore;
mod root;
mod runs_git;
mod search;
pub mod tree;

pub use aside::Aside;
pub use checkout::{Checkout, MOUNTS_DIR};
pub use kept::{Expiry, KeptWork, Patch};
pub use ledger::{Hold, KeptMerge, Ledger, WaitingBranch};
pub use patch::PatchFile;
pub use reserve::Reserve;
pub use root::{Root, RunDir};
