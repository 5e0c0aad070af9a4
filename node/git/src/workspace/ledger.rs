//! What the node remembers of a task's kept work, in a file beside its patch.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, Read},
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Error, Result, program::ObjectId};

pub(super) const EXTENSION: &str = "json";
const VERSION: u32 = 1;
const MAX_BYTES: u64 = 64 * 1024 * 1024;

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ledger {
    version: Option<u32>,
    /// Why the patch waits for the owner, if it does.
    pub held: Option<Hold>,
    /// The fingerprints of the changes that the owner has approved.
    pub released: BTreeSet<String>,
    /// The forge has refused this task's changes to workflows.
    pub refuses_workflows: bool,
    /// The merge that the patch holds, if it holds all of one.
    pub merged: Option<KeptMerge>,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct KeptMerge {
    /// The commit of the base.
    pub from: ObjectId,
    /// The commit of the task's branch.
    pub into: ObjectId,
}

#[derive(Clone, PartialEq, Deserialize, Serialize)]
pub struct Hold {
    /// Random, and new whenever the patch is. The owner releases the work by it.
    pub id: String,
    /// The repository and the branch, for the owner to read.
    pub destination: String,
    /// One line for each file that is held.
    pub reasons: Vec<String>,
    pub fingerprints: BTreeSet<String>,
    /// For work that is bound for a repository on this machine.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub branch: Option<WaitingBranch>,
}

/// A branch that is yet to be made, for a commit that has been.
#[derive(Clone, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WaitingBranch {
    pub git_dir: PathBuf,
    pub name: String,
    pub commit: ObjectId,
}

impl Ledger {
    /// A patch that has no ledger has an empty one.
    pub fn of(patch: &Path) -> Result<Self> {
        let path = beside(patch);
        if !path.exists() {
            return Ok(Self::default());
        }
        let read = || match read_json::<Self>(&path, MAX_BYTES)? {
            ledger @ Self { version: None | Some(VERSION), .. } => {
                Ok(Self { version: None, ..ledger })
            }
            _ => Err(io::Error::other("it is of a later release")),
        };
        read().map_err(|cause| Error::UnreadableLedger { path, cause })
    }

    pub fn update(patch: &Path, change: impl FnOnce(&mut Self)) -> Result<()> {
        let before = Self::of(patch)?;
        let mut ledger = before.clone();
        change(&mut ledger);
        if ledger == before {
            Ok(())
        } else if ledger == Self::default() {
            Ok(fs::remove_file(beside(patch))?)
        } else {
            let text = serde_json::to_vec(&Self { version: Some(VERSION), ..ledger });
            Ok(fleet_confine::os::write_private(&beside(patch), &text.map_err(io::Error::from)?)?)
        }
    }
}

/// Reads a JSON file that the node itself wrote. One of over `max_bytes` does not parse.
pub(super) fn read_json<T: DeserializeOwned>(path: &Path, max_bytes: u64) -> io::Result<T> {
    Ok(serde_json::from_reader(io::BufReader::new(fs::File::open(path)?.take(max_bytes)))?)
}

pub(super) fn beside(patch: &Path) -> PathBuf {
    patch.with_extension(EXTENSION)
}
