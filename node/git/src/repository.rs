//! What the caller says about one checkout.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::{
    CloneUrl,
    names::{Branch, EnvPath, MountDir, RepositoryId},
};

/// One checkout to make: the primary repository, or a mount.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Repository {
    pub id: RepositoryId,
    #[serde(with = "crate::clone_url::AsChecked")]
    pub url: CloneUrl,
    /// The branch that the work starts from.
    pub base: Branch,
    /// The branch that the work goes to.
    pub branch: Branch,
    /// How many commits of history to fetch.
    pub depth: u64,
    /// `None` for the primary repository.
    pub mount_dir: Option<MountDir>,
    pub writable: bool,
    pub env_files: Vec<EnvPath>,
}

/// The names that the caller has chosen for its own things in every checkout.
#[derive(Clone, Deserialize, Serialize)]
pub struct Conventions {
    /// A directory, in lower case, in which a run leaves files for the caller. What the run adds to
    /// it is never committed.
    pub reserved_dir: Cow<'static, str>,
    /// A file in that directory, in lower case, that is not committed even if the project tracks it.
    pub reserved_file: Cow<'static, str>,
    /// Who the run's own commits are from. None of them is pushed.
    pub author_name: Cow<'static, str>,
    pub author_email: Cow<'static, str>,
}
