//! What the node remembers about one entry of kept work. Replacing this file is what replaces the work.

use std::{
    collections::BTreeSet,
    fs,
    io::{self, Read},
    path::Path,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{WaitingBranch, program::ObjectId, workspace::tree};

pub(super) const FILE: &str = "record.json";
const VERSION: u32 = 2;
const MAX_BYTES: u64 = 64 * 1024 * 1024;

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    pub(super) version: Option<u32>,
    pub(super) terms: Terms,
    /// The name of the file that holds the work. An entry without any may remember a refusal.
    pub(super) work: Option<String>,
    /// A short list of the paths that the work changes.
    pub files: String,
    /// Why the work waits for the owner, if it does.
    pub held: Option<Hold>,
    /// The fingerprints of the changes that the owner has approved.
    pub released: BTreeSet<String>,
    /// The fingerprints of the changes that the forge has refused.
    pub(crate) refused: BTreeSet<String>,
    /// The forge has refused this task's changes to workflows.
    pub(crate) refuses_workflows: bool,
    /// The merge that the work holds, if it holds all of one.
    pub(super) merged: Option<KeptMerge>,
}

/// Who has kept some work, and for how long it meant to.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Terms {
    pub keeper: Keeper,
    pub max_age_days: u32,
}

/// The commands that keep work. Each expires only its own.
#[derive(Clone, Copy, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Keeper {
    #[default]
    Node,
    Run,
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
    /// Random, and new whenever the work is. The owner releases the work by it.
    pub id: String,
    /// The repository and the branch, for the owner to read.
    pub destination: String,
    /// One line for each file that is held.
    pub reasons: Vec<String>,
    pub fingerprints: BTreeSet<String>,
    /// For work that is bound for a repository on this machine.
    #[serde(default)]
    pub branch: Option<WaitingBranch>,
}

impl Record {
    pub(super) fn read(dir: &Path) -> io::Result<Self> {
        match read_json::<Self>(&dir.join(FILE), MAX_BYTES)? {
            record @ Self { version: Some(VERSION), .. } => Ok(record),
            _ => Err(io::Error::other("it is of another release")),
        }
    }

    pub(super) fn write(self, dir: &Path) -> io::Result<()> {
        tree::replace(
            &dir.join(FILE),
            &serde_json::to_vec(&Self { version: Some(VERSION), ..self })?,
        )
    }

    pub(crate) fn has_refusals(&self) -> bool {
        self.refuses_workflows || !self.refused.is_empty()
    }
}

/// Reads a JSON file that the node itself wrote. One of over `max_bytes` does not parse.
pub(crate) fn read_json<T: DeserializeOwned>(path: &Path, max_bytes: u64) -> io::Result<T> {
    Ok(serde_json::from_reader(io::BufReader::new(fs::File::open(path)?.take(max_bytes)))?)
}
