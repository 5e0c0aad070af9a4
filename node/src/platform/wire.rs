//! The platform's messages. Unknown fields in an answer are ignored.

use fleet_secrets::Clean;
use jiff::Timestamp;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_with::DefaultOnError;
use url::Url;
use uuid::Uuid;

use crate::report::JobResult;

const MAX_ERROR_BYTES: usize = 4096;

/// What a node says of itself. The platform keeps its stored value for a field that is left out.
#[serde_with::skip_serializing_none]
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    /// The system and the architecture, such as `linux/x64`.
    pub platform: Option<String>,
    pub version: Option<&'static str>,
    pub capabilities: Option<Vec<String>>,
    pub worker_state: Option<WorkerState>,
}

/// Whether the node is working and, if it takes no jobs, why not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum WorkerState {
    Idle,
    Working,
    Paused,
    Quarantined,
    /// The machine is too busy, or its disk too full.
    Throttled,
}

/// A new node's credential.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Enrolment {
    pub node_id: Uuid,
    pub secret: SecretString,
}

/// What the platform asks of a node beside its answer. A field that is malformed counts as absent.
#[serde_with::serde_as]
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Demands {
    #[serde_as(as = "DefaultOnError")]
    pub upgrade_required: Option<bool>,
    #[serde_as(as = "DefaultOnError")]
    pub min_node_version: Option<String>,
    #[serde_as(as = "DefaultOnError")]
    pub limit_ceiling: Option<Ceiling>,
}

/// The most that the platform lets the owner's limits be. Each key must be there; null is none.
#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Ceiling {
    #[serde(deserialize_with = "Option::deserialize")]
    pub max_concurrent_jobs: Option<f64>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub max_cpu_percent: Option<f64>,
    #[serde(deserialize_with = "Option::deserialize")]
    pub max_memory_mb: Option<f64>,
}

/// The node, as the platform sees it.
#[derive(Deserialize)]
pub struct NodeView {
    pub status: Option<String>,
}

/// A job and its lease, as the platform sees them.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct JobView {
    pub id: Uuid,
    pub kind: String,
    /// Parsed later, so that a malformed payload fails its own job and no other.
    pub payload: Option<Box<RawValue>>,
    pub lease_expires_at: Option<Timestamp>,
    pub lease_generation: u64,
}

impl JobView {
    pub fn claim(&self) -> Claim {
        Claim { job: self.id, generation: self.lease_generation }
    }
}

/// One lease of one job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub job: Uuid,
    /// It rises each time that the job is leased.
    pub generation: u64,
}

/// How a job ended: with a result, or with an error.
#[derive(Serialize)]
pub struct Completion {
    /// There is a result. It does not say that the work passed.
    success: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<JobResult>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Clean>,
}

impl Completion {
    pub fn result(result: JobResult) -> Self {
        Self { success: true, result: Some(result.fit()), error: None }
    }

    pub fn error(error: Clean) -> Self {
        Self { success: false, result: None, error: Some(error.head(MAX_ERROR_BYTES)) }
    }

    pub fn is_result(&self) -> bool {
        self.success
    }
}

/// The content of one env file that the plan names.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EnvFile {
    pub repo_connection_id: Uuid,
    pub path: String,
    pub content: SecretString,
}

/// The platform's leave to commit and, if the plan pushes, to push.
#[derive(Deserialize)]
pub struct PushCredential {
    pub attribution: Attribution,
    pub push: Option<PushToken>,
}

/// Who and what a job's commits are to name.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Attribution {
    pub node_id: Uuid,
    pub node_name: Option<String>,
    pub agent_id: Option<String>,
    pub agent_name: Option<String>,
    pub agent_email: Option<String>,
    pub job_id: String,
    pub run_id: Option<String>,
}

/// A token for the forge, and the repositories that it is meant for.
#[derive(Deserialize)]
pub struct PushToken {
    pub token: SecretString,
    pub username: String,
    pub repositories: Vec<String>,
}

/// A short-lived token for the platform's MCP server.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct McpCredential {
    pub token: SecretString,
    pub expires_at: Option<Timestamp>,
    pub server_url: Url,
}
