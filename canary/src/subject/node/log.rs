//! What a node prints, which goes to one file in its world.

use std::{
    fs,
    io::{self, Read, Seek, SeekFrom},
    path::{Path, PathBuf},
};

use crate::{evidence::Channel, world::Journal};

const MAX_BYTES: u64 = 64 * 1024 * 1024;
pub(super) const TOO_LONG: &str = "the node printed over 64 MiB";
/// How much of the end is shown with a failure.
const TAIL_BYTES: usize = 2000;

/// Opens the log of the world at `root`, for one more command to add to.
pub(super) fn open(root: &Path) -> io::Result<fs::File> {
    fs::File::options().create(true).append(true).open(path(root))
}

pub(super) fn is_too_long(root: &Path) -> bool {
    path(root).metadata().is_ok_and(|log| log.len() > MAX_BYTES)
}

/// Adds the log to `journal`, for the judge to search, and returns its end. A log that is too long
/// to search whole could hide a secret, so it is a blind spot.
pub(super) fn record(root: &Path, journal: &Journal) -> String {
    let log = read_log(root);
    let tail = last_lines(&log);
    if is_too_long(root) {
        journal.note_blind_spot(TOO_LONG);
    } else {
        journal.record(Channel::NodeLog, "the node's log", log);
    }
    tail
}

/// What the node in the world at `root` has printed, or the end of it if that is too long.
pub fn read_log(root: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Ok(mut file) = fs::File::open(path(root)) {
        let start = file.metadata().map_or(0, |log| log.len().saturating_sub(MAX_BYTES));
        if file.seek(SeekFrom::Start(start)).is_ok() {
            let _ = file.take(MAX_BYTES).read_to_end(&mut bytes);
        }
    }
    bytes
}

/// The end of `log`, short enough for a message.
pub fn last_lines(log: &[u8]) -> String {
    String::from_utf8_lossy(&log[log.len().saturating_sub(TAIL_BYTES)..]).trim().to_owned()
}

fn path(root: &Path) -> PathBuf {
    root.join("node.log")
}
