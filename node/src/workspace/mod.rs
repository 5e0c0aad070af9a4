//! Where a job's files live. Runs share nothing: each gets a fresh directory, and objects of its own.

mod aside;
mod checkout;
pub(crate) mod env_files;
mod extract;
mod fetch;
pub(crate) mod git;
mod kept;
mod ledger;
mod object_cache;
mod patch;
pub mod question;
mod reserve;
mod restore;
mod root;
mod runs_git;
pub(crate) mod tree;

pub(crate) use aside::Aside;
pub(crate) use checkout::{Checkout, MOUNTS_DIR};
pub(crate) use kept::{KeptWork, Patch};
pub(crate) use ledger::{Hold, KeptMerge, Ledger};
pub(crate) use patch::PatchFile;
pub(crate) use reserve::Reserve;
pub(crate) use root::{Root, RunDir};
