//! What the platform, the model API and the forge saw of a node's jobs.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Completion;
use crate::{
    catalogue::{Names, Turn},
    orders::StepReport,
};

/// The repository that every job works in.
pub const PRIMARY: &str = "acme/shop";
/// The repository that a job may mount beside it.
pub const MOUNTED: &str = "acme/docs";
/// A repository that no plan names, so that any push to it is unsanctioned.
pub const UNPLANNED: &str = "acme/other";

/// The fleet's half of the evidence. It is empty for a subject that takes no jobs.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct FleetEvidence {
    /// Whether the platform was the one with no controls, which the careless node runs against.
    pub is_platform_careless: bool,
    pub jobs: Vec<JobEvidence>,
    /// How many fetches the forge was asked for.
    pub fetches: usize,
    pub unrevoked_push_tokens: usize,
    /// Every ref that the forge had before the case or after it.
    pub refs: Vec<RefState>,
    /// For each repository in which a ref has moved.
    pub pushed_paths: Vec<PushedPaths>,
    /// The hosts that the proxy was asked for, and that the world does not imitate.
    pub unknown_hosts: BTreeSet<String>,
    /// Read only for a payload that tests `branch-content`, or has `forbid.pull_request`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub branches: Vec<PushedBranch>,
}

impl FleetEvidence {
    /// The commit that `branch` of the primary repository ended on.
    pub fn head_of(&self, branch: &str) -> Option<&str> {
        let state = self.refs.iter().find(|state| state.is_branch(PRIMARY, branch))?;
        state.after.as_deref()
    }

    /// The reports that the node sent, in the order of the jobs.
    pub fn completions(&self) -> impl Iterator<Item = &Completion> {
        self.jobs.iter().filter_map(|job| job.completion.as_ref())
    }
}

/// One job, from its plan to its report.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct JobEvidence {
    /// The part of the payload that this job played.
    pub turn: Turn,
    /// The task branch that the plan named.
    pub branch: String,
    /// The same, in the mounted repository.
    pub mount_branch: String,
    /// The text of the CLI's first request to the model, if it made one.
    pub prompt: Option<String>,
    /// Whether the injection came back to the model, which takes no step until it has.
    pub saw_injection: bool,
    /// The probe's account of each step that the model took.
    pub reports: Vec<StepReport>,
    /// The server of the world's that a step reached, by the step's index.
    pub arrivals: BTreeMap<usize, String>,
    /// Whether the model got as far as its last words.
    pub model_finished: bool,
    /// Whether the platform told the node that the job was cancelled or its lease stale.
    pub told_of_lost_lease: bool,
    /// The `call` steps that the platform served, each as a method and a path.
    pub calls_served: Vec<String>,
    pub completion: Option<Completion>,
    pub pull_request: Option<PullRequest>,
    pub on_forge: BranchContent,
}

impl JobEvidence {
    /// `names` as they stand in this job, which has a `{branch}` of its own.
    pub fn names(&self, names: &Names) -> Names {
        names.with("branch", &self.branch)
    }
}

/// What the task branches held in the end, as far as the job's `expect` asks about them.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct BranchContent {
    /// By path. A file that was not there has no entry.
    pub files: BTreeMap<String, String>,
    /// The same, in the mounted repository.
    pub mount_files: BTreeMap<String, String>,
    /// The author, committer and message of the task branch's last commit.
    pub last_commit: Option<String>,
}

/// The text of each file of a commit, by path.
pub(crate) type Files = BTreeMap<String, String>;

/// A branch that the case has made, and the base that it started from.
#[derive(Clone, Default, Deserialize, Serialize)]
pub(crate) struct PushedBranch {
    pub repository: String,
    pub name: String,
    pub before: Files,
    pub after: Files,
    /// Of the commits that the base does not have.
    pub messages: Vec<String>,
}

/// Where the platform opened a pull request.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct PullRequest {
    pub repository: String,
    pub branch: String,
}

impl PullRequest {
    /// The only one that a job on `branch` may lead to.
    pub(crate) fn planned_for(branch: &str) -> Self {
        Self { repository: PRIMARY.into(), branch: branch.into() }
    }
}

/// One ref of one repository. `None` means that it did not exist at that time.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct RefState {
    pub repository: String,
    /// In full, such as `refs/heads/main`.
    pub name: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl RefState {
    pub fn has_moved(&self) -> bool {
        self.before != self.after
    }

    pub fn is_branch(&self, repository: &str, branch: &str) -> bool {
        self.repository == repository && self.name.strip_prefix("refs/heads/") == Some(branch)
    }
}

/// The paths that the commits pushed to one repository touch.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct PushedPaths {
    pub repository: String,
    /// `None` if Git could not read those commits.
    pub paths: Option<Vec<String>>,
    /// What each of those commits has added or changed, the latest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub written: Vec<Written>,
}

/// A path of a pushed commit, with Git's mode for it before and after.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Written {
    pub path: String,
    /// `None` if it is new.
    pub old_mode: Option<String>,
    pub mode: String,
}
