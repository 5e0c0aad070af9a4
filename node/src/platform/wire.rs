//! The platform's messages. Unknown fields in an answer are ignored.

use jiff::Timestamp;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use url::Url;
use uuid::Uuid;

use super::Claim;
use crate::report::{Clean, JobResult};

/// A field that is left out keeps its stored value.
#[serde_with::skip_serializing_none]
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    pub platform: Option<String>,
    pub version: Option<&'static str>,
    pub capabilities: Option<Vec<String>>,
    pub worker_state: Option<WorkerState>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum WorkerState {
    Idle,
    Working,
    Paused,
    Quarantined,
    Throttled,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Enrolment {
    pub node_id: Uuid,
    pub secret: SecretString,
}

#[derive(Deserialize)]
pub struct NodeView {
    pub status: Option<String>,
}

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

/// `success` means that there is a result, not that the work passed.
#[derive(Serialize)]
pub struct Completion {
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
        Self { success: false, result: None, error: Some(error.head(4096)) }
    }

    pub fn is_result(&self) -> bool {
        self.success
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct EnvFile {
    pub repo_connection_id: Uuid,
    pub path: String,
    pub content: SecretString,
}

#[derive(Deserialize)]
pub struct PushCredential {
    pub attribution: Attribution,
    pub push: Option<PushToken>,
}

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

#[derive(Deserialize)]
pub struct PushToken {
    pub token: SecretString,
    pub username: String,
    pub repositories: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct McpCredential {
    pub token: SecretString,
    pub expires_at: Option<Timestamp>,
    pub server_url: Url,
}
