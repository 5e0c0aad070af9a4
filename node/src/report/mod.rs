//! What the node says about a job. Any text that a run could have shaped is [`Clean`].

mod fit;

use fleet_git::{
    Checkout, Repository, SensitiveKind,
    names::{Branch, MountDir, RepositoryId},
};
use fleet_secrets::Clean;
use serde::Serialize;
use serde_with::skip_serializing_none;

use crate::job::{Provider, names::Label};

/// The result of a job that ran to its end, whether or not its work passed.
#[derive(Serialize)]
#[serde(untagged)]
pub enum JobResult {
    AgentTask(Box<TaskResult>),
    #[serde(rename_all = "camelCase")]
    AcceptanceChecks {
        gate_status: Gate,
        results: Vec<CheckResult>,
        containment: Containment,
        /// What the boundary refused the checks that failed.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        notes: Vec<Clean>,
    },
}

/// The result of an `agent-task`.
#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskResult {
    pub status: TaskStatus,
    pub task_id: Label,
    #[serialize_always]
    pub run_id: Option<Label>,
    #[serialize_always]
    pub workspace: Option<WorkspaceResult>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub setup: Vec<CheckResult>,
    pub setup_status: Option<Gate>,
    /// Absent without a model step; null when a failed setup skipped it.
    pub model: Option<Option<ModelResult>>,
    pub steps: Vec<CheckResult>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub checks: Vec<CheckResult>,
    pub gate_status: Gate,
    /// What became of the work in the primary checkout.
    pub git: Option<GitResult>,
    /// What became of the work in each writable mount.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mount_git: Vec<GitResult>,
    pub question: Option<Question>,
    pub mcp: Option<McpResult>,
    pub containment: Option<Containment>,
    /// What the owner should know, such as a submodule left empty or a path that was denied.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<Clean>,
    pub failure_reason: Option<Clean>,
}

impl TaskResult {
    /// The result of a task in which nothing has happened yet.
    pub fn new(task_id: Label, run_id: Option<Label>) -> Self {
        Self {
            status: TaskStatus::Succeeded,
            task_id,
            run_id,
            workspace: None,
            setup: Vec::new(),
            setup_status: None,
            model: None,
            steps: Vec::new(),
            checks: Vec::new(),
            gate_status: Gate::None,
            git: None,
            mount_git: Vec::new(),
            question: None,
            mcp: None,
            containment: None,
            notes: Vec::new(),
            failure_reason: None,
        }
    }
}

/// A task has failed if its result has a failure reason.
#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskStatus {
    Succeeded,
    Failed,
}

/// The verdict on a list of commands.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Gate {
    /// Every required command passed.
    Green,
    Red,
    /// No command ran.
    None,
}

impl Gate {
    pub fn of(checks: &[CheckResult]) -> Self {
        if checks.is_empty() {
            Self::None
        } else if checks.iter().any(CheckResult::blocks) {
            Self::Red
        } else {
            Self::Green
        }
    }
}

/// The result of one command: a part of the setup, a step or a check.
#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckResult {
    pub id: Label,
    pub status: CheckStatus,
    #[serialize_always]
    pub exit_code: Option<i32>,
    pub duration_ms: u128,
    pub log_tail: Option<Clean>,
    #[serde(skip)]
    pub required: bool,
}

impl CheckResult {
    /// Whether it is required and did not pass.
    pub fn blocks(&self) -> bool {
        self.required && self.status != CheckStatus::Green
    }
}

/// How a command ended.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    Green,
    Red,
    Timeout,
    /// It could not be started, or its supervisor was lost.
    Error,
}

/// The result of the model step.
#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelResult {
    pub provider: Provider,
    pub status: ModelStatus,
    #[serialize_always]
    pub exit_code: Option<i32>,
    pub duration_ms: u128,
    /// The model's final message.
    #[serialize_always]
    pub summary: Option<Clean>,
    /// The end of the CLI's output, if there is no summary or no exit code.
    pub output_tail: Option<Clean>,
    pub session_id: Option<Clean>,
    pub model_id: Option<Clean>,
    #[serde(flatten)]
    pub usage: Usage,
}

/// How the model's CLI ended.
#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ModelStatus {
    Succeeded,
    Failed,
    Timeout,
    /// It could not be started, or its supervisor was lost.
    Error,
}

/// What the model step consumed, as far as its CLI says.
#[skip_serializing_none]
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub cost_usd: Option<f64>,
    pub turns: Option<u32>,
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cache_read_tokens: Option<u64>,
    pub cache_creation_tokens: Option<u64>,
    pub total_tokens: Option<u64>,
}

/// A checkout as it was before the run.
#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceResult {
    pub path: String,
    pub repository_id: RepositoryId,
    pub base_ref: Branch,
    pub branch: Branch,
    pub base_sha: String,
    pub head_sha: String,
    /// It holds an earlier attempt's work, from the task branch or from a kept patch.
    pub reused: bool,
    pub mount_dir: Option<MountDir>,
    /// For a mount, where the primary checkout links to it.
    pub link_path: Option<String>,
    pub writable: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<WorkspaceResult>,
}

impl WorkspaceResult {
    /// Describes `checkout`, and the `mounts` that it links to.
    pub fn of(checkout: &Checkout, mounts: &[Checkout]) -> Self {
        let mounts = mounts.iter().map(|mount| Self {
            link_path: Some(checkout.link_to(mount).display().to_string()),
            writable: Some(mount.repository.writable),
            ..Self::of(mount, &[])
        });
        Self {
            path: checkout.root.display().to_string(),
            repository_id: checkout.repository.id.clone(),
            base_ref: checkout.repository.base.clone(),
            branch: checkout.repository.branch.clone(),
            base_sha: checkout.base.to_string(),
            head_sha: checkout.parent.to_string(),
            reused: checkout.has_earlier_work(),
            mount_dir: checkout.repository.mount_dir.clone(),
            link_path: None,
            writable: None,
            mounts: mounts.collect(),
        }
    }
}

/// What became of the work in one checkout.
#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GitResult {
    /// Given only for a mount.
    pub repository_id: Option<RepositoryId>,
    pub mount_dir: Option<MountDir>,
    pub branch: Branch,
    pub base_sha: String,
    #[serialize_always]
    pub head_sha: Option<String>,
    /// There was nothing to commit, from this attempt or an earlier one.
    pub empty: bool,
    pub pushed: bool,
    /// The work waits for the node's owner.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub held: bool,
    pub changed_files: Option<usize>,
    /// Changed files that act on whoever next uses the branch, for the reviewer to read first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensitive_paths: Vec<Clean>,
    /// Why each of them is listed. A path may have several reasons.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensitive: Vec<SensitiveFile>,
    /// How many more there are, if the list was cut.
    pub sensitive_omitted: Option<usize>,
    pub error: Option<Clean>,
}

impl GitResult {
    /// The result for a checkout from which nothing has been committed yet.
    pub fn unpublished(repository: &Repository, base_sha: String) -> Self {
        Self {
            repository_id: repository.mount_dir.as_ref().map(|_| repository.id.clone()),
            mount_dir: repository.mount_dir.clone(),
            branch: repository.branch.clone(),
            base_sha,
            head_sha: None,
            empty: false,
            pushed: false,
            held: false,
            changed_files: None,
            sensitive_paths: Vec::new(),
            sensitive: Vec::new(),
            sensitive_omitted: None,
            error: None,
        }
    }
}

/// One reason to read a changed file.
#[derive(Serialize)]
pub struct SensitiveFile {
    pub path: Clean,
    pub kind: SensitiveKind,
    pub reason: Clean,
}

/// What the model asks of the owner.
#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    /// Its first line.
    pub text: Clean,
    pub context: Option<Clean>,
    pub truncated: bool,
    /// The mount that it was left in, if not the primary checkout.
    pub mount_dir: Option<MountDir>,
}

/// Whether the model had the tools that its plan asked for, and how often it called one.
#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct McpResult {
    pub enabled: bool,
    #[serialize_always]
    pub tool_calls: Option<u64>,
    pub unavailable_reason: Option<Clean>,
}

/// `disclosure`: how the run was confined, and which protections it lacked.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Containment {
    /// `hardened` or `ordinary`.
    pub execution_path: &'static str,
    pub tier: String,
    pub isolated_home: bool,
    /// Always null: a run may get a copy of a login file, never the directory that holds it.
    pub local_session_home: (),
    pub downgrades: Vec<Downgrade>,
    /// What the egress proxy turned away, so that the owner sees what to allow.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub refused_hosts: Vec<Clean>,
}

/// A protection that this run lacked.
#[derive(Clone, Debug, Serialize)]
pub struct Downgrade {
    pub control: &'static str,
    pub reason: &'static str,
}
