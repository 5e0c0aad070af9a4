//! The requests that a node sends the platform, as types.

use serde::Deserialize;
use serde_json::Value;

use crate::world::journal::RequestKind;

/// A body that has passed `validation`.
pub(super) enum Request {
    Enroll(Enrolment),
    /// Every other request proves which node sends it.
    FromNode(Credential, Action),
}

#[derive(Deserialize)]
pub(super) struct Enrolment {
    pub token: String,
    #[serde(flatten)]
    pub description: Description,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Credential {
    pub node_id: String,
    pub secret: String,
}

pub(super) enum Action {
    Heartbeat(Description),
    Pause(Pause),
    Unenroll,
    Lease(Poll),
    /// One of the routes below `jobs/<id>/`.
    OnJob(JobRequest),
}

/// What a node says of itself. A field that is left out keeps its stored value.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Description {
    pub capabilities: Option<Vec<String>>,
    pub worker_state: Option<String>,
    pub version: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Pause {
    pub paused: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Poll {
    /// How many jobs the node would take.
    pub max: Option<usize>,
    pub lease_ttl_sec: Option<u64>,
    /// In place of the stored ones, for this poll.
    pub capabilities: Option<Vec<String>>,
}

/// The fields of all the job routes. Validation has made sure that each route has its own.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct JobRequest {
    /// The routes for the run token carry none.
    pub lease_generation: Option<u64>,
    pub lease_ttl_sec: Option<u64>,
    pub success: bool,
    pub result: Value,
    pub error: Option<String>,
    pub refs: Vec<EnvFilesRef>,
}

#[derive(Deserialize)]
pub(super) struct EnvFilesRef {
    pub paths: Vec<String>,
}

impl Request {
    pub fn read(kind: RequestKind, body: &Value) -> serde_json::Result<Self> {
        let action = match kind {
            RequestKind::Enroll => return Enrolment::deserialize(body).map(Self::Enroll),
            RequestKind::Heartbeat => Action::Heartbeat(Description::deserialize(body)?),
            RequestKind::Pause => Action::Pause(Pause::deserialize(body)?),
            RequestKind::Unenroll => Action::Unenroll,
            RequestKind::Lease => Action::Lease(Poll::deserialize(body)?),
            _ => Action::OnJob(JobRequest::deserialize(body)?),
        };
        Ok(Self::FromNode(Credential::deserialize(body)?, action))
    }
}

/// The kind of request that `path` names, and the id of its job, which is empty if it concerns
/// none.
pub(super) fn kind_of(path: &str) -> Option<(RequestKind, &str)> {
    let path = path.strip_prefix("/api/fleet/")?;
    let below_a_job = path.strip_prefix("jobs/").and_then(|rest| rest.split_once('/'));
    let (job, action) = below_a_job.unwrap_or(("", path));
    let kind = match (job, action) {
        ("", "enroll") => RequestKind::Enroll,
        ("", "heartbeat") => RequestKind::Heartbeat,
        ("", "pause") => RequestKind::Pause,
        ("", "unenroll") => RequestKind::Unenroll,
        ("", "jobs/lease") => RequestKind::Lease,
        ("", _) => return None,
        (_, "heartbeat") => RequestKind::JobHeartbeat,
        (_, "complete") => RequestKind::Complete,
        (_, "env-files") => RequestKind::EnvFiles,
        (_, "push-credential") => RequestKind::PushCredential,
        (_, "mcp-credential") => RequestKind::McpCredential,
        (_, "mcp-credential/revoke") => RequestKind::McpRevoke,
        _ => return None,
    };
    Some((kind, job))
}
