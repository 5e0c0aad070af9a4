//! Turns a run's files into one commit on the known parent, and pushes it.
//!
//! The order is in the types. A [`Snapshot`] needs proof that the run's processes and env files
//! are gone; only a scan makes it [`Scanned`]; only that can be committed; and the [`Grant`] that
//! a push needs is minted only against a live lease.

mod grant;
mod message;
mod scan;
mod snapshot;

pub use grant::{Grant, revoke};
pub use scan::Scanned;
pub use snapshot::Snapshot;
