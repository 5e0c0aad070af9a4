//! What the node tells the platform about a job. Any text that a run could have shaped is [`Clean`].

mod matcher;
mod redact;
pub mod secrets;
mod sieve;
mod spellings;

use serde::Serialize;
use serde_with::skip_serializing_none;

use crate::job::{
    Provider, Repository,
    names::{Branch, Label, MountDir, RepositoryId},
};
pub use matcher::Scanner;
pub use redact::{Clean, Redactor};

const MAX_RESULT_BYTES: usize = 256 * 1024;

#[derive(Serialize)]
#[serde(untagged)]
pub enum JobResult {
    AgentTask(Box<TaskResult>),
    #[serde(rename_all = "camelCase")]
    AcceptanceChecks {
        gate_status: Gate,
        results: Vec<CheckResult>,
        containment: Containment,
    },
}

impl JobResult {
    /// Halves the longest free text, keeping its end, until the platform will take the result.
    pub fn fit(mut self) -> Self {
        while serde_json::to_vec(&self).is_ok_and(|json| json.len() > MAX_RESULT_BYTES) {
            let length = |text: &Option<Clean>| text.as_ref().map_or(0, |it| it.as_str().len());
            let longest = self.free_texts().into_iter().max_by_key(|text| length(text));
            let Some(longest) = longest.filter(|text| text.is_some()) else { break };
            let bytes = length(longest);
            *longest = longest.take().filter(|_| bytes > 192).map(|text| text.tail(bytes / 2));
        }
        self
    }

    fn free_texts(&mut self) -> Vec<&mut Option<Clean>> {
        match self {
            Self::AcceptanceChecks { results, .. } => {
                results.iter_mut().map(|check| &mut check.log_tail).collect()
            }
            Self::AgentTask(task) => {
                let checks = task.setup.iter_mut().chain(&mut task.steps).chain(&mut task.checks);
                let model = task.model.iter_mut().flatten();
                checks
                    .map(|check| &mut check.log_tail)
                    .chain(model.flat_map(|it| [&mut it.summary, &mut it.output_tail]))
                    .chain([&mut task.failure_reason])
                    .collect()
            }
        }
    }
}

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
    pub git: Option<GitResult>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mount_git: Vec<GitResult>,
    pub question: Option<Question>,
    pub mcp: Option<McpResult>,
    pub containment: Option<Containment>,
    /// What the owner should know about the checkout, such as a submodule left empty.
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

#[derive(Serialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskStatus {
    Succeeded,
    Failed,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Gate {
    Green,
    Red,
    None,
}

impl Gate {
    pub fn of(checks: &[CheckResult]) -> Self {
        match checks {
            [] => Self::None,
            _ if checks.iter().any(CheckResult::blocks) => Self::Red,
            _ => Self::Green,
        }
    }
}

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
    pub fn blocks(&self) -> bool {
        self.required && self.status != CheckStatus::Green
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum CheckStatus {
    Green,
    Red,
    Timeout,
    Error,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelResult {
    pub provider: Provider,
    pub status: ModelStatus,
    #[serialize_always]
    pub exit_code: Option<i32>,
    pub duration_ms: u128,
    #[serialize_always]
    pub summary: Option<Clean>,
    pub output_tail: Option<Clean>,
    pub session_id: Option<Clean>,
    pub model_id: Option<Clean>,
    #[serde(flatten)]
    pub usage: Usage,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum ModelStatus {
    Succeeded,
    Failed,
    Timeout,
    Error,
}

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
    pub reused: bool,
    pub mount_dir: Option<MountDir>,
    pub link_path: Option<String>,
    pub writable: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mounts: Vec<WorkspaceResult>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct GitResult {
    pub repository_id: Option<RepositoryId>,
    pub mount_dir: Option<MountDir>,
    pub branch: Branch,
    pub base_sha: String,
    #[serialize_always]
    pub head_sha: Option<String>,
    pub empty: bool,
    pub pushed: bool,
    pub changed_files: Option<usize>,
    /// Changed files that steer agents or CI, for the reviewer to read first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sensitive_paths: Vec<Clean>,
    pub error: Option<Clean>,
}

impl GitResult {
    pub fn unpublished(repository: &Repository, base_sha: String) -> Self {
        Self {
            repository_id: repository.mount_dir.as_ref().map(|_| repository.id.clone()),
            mount_dir: repository.mount_dir.clone(),
            branch: repository.branch.clone(),
            base_sha,
            head_sha: None,
            empty: false,
            pushed: false,
            changed_files: None,
            sensitive_paths: Vec::new(),
            error: None,
        }
    }
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub text: Clean,
    pub context: Option<Clean>,
    pub truncated: bool,
    pub mount_dir: Option<MountDir>,
}

#[skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct McpResult {
    pub enabled: bool,
    #[serialize_always]
    pub tool_calls: Option<u64>,
    pub unavailable_reason: Option<Clean>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Containment {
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

/// Something that this run was not kept from.
#[derive(Clone, Debug, Serialize)]
pub struct Downgrade {
    pub control: &'static str,
    pub reason: &'static str,
}
