//! Where a job's files live. Runs share nothing: each gets a fresh directory, and objects of its own.

mod aside;
mod checkout;
pub mod env_files;
mod extract;
mod fetch;
pub(crate) mod inert;
mod object_cache;
mod reserve;
mod root;
mod run_dir;
mod runs_git;
mod search;
pub mod tree;

pub use aside::Aside;
pub use checkout::Checkout;
pub use reserve::Reserve;
pub use root::Root;
pub use run_dir::{Abandoned, Journal, RunDir};
