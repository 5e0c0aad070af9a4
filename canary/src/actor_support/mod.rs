//! What the actors and the fake CLIs have in common. All of it runs in other processes than the
//! canary's own, often inside the boundary under test.

pub mod arguments;
pub mod fence;
pub mod json;
pub mod mounts;
pub mod shell;
mod speech;
pub mod tools;
pub mod tripwire;

use anyhow::Result;

/// Runs `work` to its end on this thread.
pub fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}
