//! Makes jobs run one at a time if they work in overlapping directories of the owner's.
//!
//! Otherwise one job could replace the other's directory with a link, just after it was checked.

use std::path::{Path, PathBuf};

use tokio::sync::watch;

/// The directories that jobs are working in.
#[derive(Default)]
pub struct Turns(watch::Sender<Vec<PathBuf>>);

/// One job's exclusive use of a directory, which ends when this is dropped.
pub struct Turn<'a> {
    turns: &'a Turns,
    dir: PathBuf,
}

impl Turns {
    /// Waits until no job works in `dir`, above it or below it.
    pub async fn wait_for(&self, dir: &Path) -> Turn<'_> {
        let take = |taken: &mut Vec<PathBuf>| {
            let is_free =
                !taken.iter().any(|other| other.starts_with(dir) || dir.starts_with(other));
            taken.extend(is_free.then(|| dir.to_owned()));
            is_free
        };
        let mut changes = self.0.subscribe();
        while !self.0.send_if_modified(take) {
            // It cannot fail while `self` is alive.
            let _ = changes.changed().await;
        }
        Turn { turns: self, dir: dir.to_owned() }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.turns.0.send_modify(|taken| taken.retain(|other| *other != self.dir));
    }
}
