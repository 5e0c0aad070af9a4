//! A little room on the disk that a run cannot fill, so that its work can still be recorded.

use std::{fs, io, path::PathBuf};

use fleet_confine::os;
use fs4::FileExt;

use super::{Checkout, RunDir, tree};
use crate::{Error, Result};

pub const RESERVE_PART: &str = "reserve";

const LEAST_BYTES: u64 = 320 * 1024;
const MOST_BYTES: u64 = 8 * 1024 * 1024;
/// Between those two, it takes this part of what is free.
const SHARE_OF_BYTES: u64 = 8;
/// Staging copies an index, and then writes the next one beside it.
const INDEX_COPIES: u64 = 2;

const LEAST_INODES: u64 = 72;
const MOST_INODES: u64 = 256;
const SHARE_OF_INODES: u64 = 4;
/// More files than this could not be staged, so holding inodes back would only cost time.
const PLENTY_OF_INODES: u64 = 4_000_000;

/// The room is free again when this is dropped.
pub struct Reserve(PathBuf);

impl Reserve {
    /// Fails if the disk has too little room to record even a few files of `checkouts`.
    pub fn take(dir: &RunDir, checkouts: &[Checkout]) -> Result<Self> {
        let reserve = Self(dir.fresh(RESERVE_PART)?);
        match reserve.fill(checkouts).map_err(Error::from) {
            Err(error) if error.is_for_lack_of_room() => Err(Error::NoRoomForWork),
            // Not every file system can allocate room ahead.
            _ => Ok(reserve),
        }
    }

    fn fill(&self, checkouts: &[Checkout]) -> io::Result<()> {
        let free = os::free_inodes(&self.0)?;
        if free < PLENTY_OF_INODES {
            for number in 0..(free / SHARE_OF_INODES).clamp(LEAST_INODES, MOST_INODES) {
                fs::File::create(self.0.join(number.to_string()))?;
            }
        }
        let indexes = checkouts.iter().filter_map(|checkout| checkout.index().metadata().ok());
        let for_an_index = INDEX_COPIES * indexes.map(|index| index.len()).max().unwrap_or(0);
        let share =
            (fs4::available_space(&self.0)? / SHARE_OF_BYTES).clamp(LEAST_BYTES, MOST_BYTES);
        fs::File::create(self.0.join("bytes"))?.allocate(share + for_an_index)
    }
}

impl Drop for Reserve {
    fn drop(&mut self) {
        let _ = tree::remove(&self.0);
    }
}
