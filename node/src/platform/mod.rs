//! The platform's routes, as calls.

pub mod wire;

use std::time::Duration;

use reqwest::{Client, StatusCode, header::ACCEPT};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize, de::DeserializeOwned, de::IgnoredAny};
use serde_json::json;
use url::Url;
use uuid::Uuid;

use crate::{http, job, job::EnvFilesRef};
use wire::{
    Completion, Description, Enrolment, EnvFile, JobView, McpCredential, NodeView, PushCredential,
};

const REGISTRY_TIMEOUT: Duration = Duration::from_secs(20);
const JOB_TIMEOUT: Duration = Duration::from_secs(30);
/// Five jobs at the payload limit fit several times over.
const MAX_ANSWER_BYTES: usize = 8 * 1024 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the platform refused the node's credential (401)")]
    Unauthorized,
    #[error("the lease is stale (409)")]
    Stale,
    #[error("{0}")]
    Unresolved(String),
    #[error("the platform refused the request ({0})")]
    Refused(StatusCode),
    /// Trying again may help.
    #[error("the platform is unavailable: {0:#}")]
    Unavailable(anyhow::Error),
}

type Result<T> = std::result::Result<T, Error>;

/// One lease of one job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Claim {
    pub job: Uuid,
    pub generation: u64,
}

#[derive(Clone)]
pub struct Platform {
    pub client: Client,
    base: Url,
    pub node_id: Uuid,
    pub secret: SecretString,
}

impl Platform {
    pub fn new(client: Client, base: Url, node_id: Uuid, secret: SecretString) -> Self {
        Self { client, base, node_id, secret }
    }

    pub async fn enroll(
        client: &Client,
        base: &Url,
        token: &SecretString,
        description: &Description,
    ) -> Result<Enrolment> {
        let body = Both { added: json!({"token": token.expose_secret()}), body: description };
        post(client, base, "enroll", &body).await
    }

    pub async fn heartbeat(&self, description: &Description) -> Result<NodeView> {
        #[derive(Deserialize)]
        struct Answer {
            node: NodeView,
        }
        Ok(self.call::<Answer>("heartbeat", description).await?.node)
    }

    pub async fn pause(&self, paused: bool) -> Result<IgnoredAny> {
        self.call("pause", json!({"paused": paused})).await
    }

    pub async fn unenroll(&self) -> Result<IgnoredAny> {
        self.call("unenroll", json!({})).await
    }

    pub async fn lease(&self, max: usize, ttl: Duration, tags: &[String]) -> Result<Vec<JobView>> {
        #[derive(Deserialize)]
        struct Answer {
            jobs: Vec<JobView>,
        }
        let body = json!({
            "max": max, "leaseTtlSec": ttl.as_secs(), "capabilities": tags, "kinds": job::KINDS,
        });
        Ok(self.call::<Answer>("jobs/lease", body).await?.jobs)
    }

    pub async fn renew(&self, claim: Claim, ttl: Duration) -> Result<Option<JobView>> {
        #[derive(Deserialize)]
        struct Answer {
            job: Option<JobView>,
        }
        let body = json!({"leaseTtlSec": ttl.as_secs()});
        Ok(self.call_for::<Answer>(claim, "heartbeat", body).await?.job)
    }

    pub async fn complete(&self, claim: Claim, completion: &Completion) -> Result<IgnoredAny> {
        self.call_for(claim, "complete", completion).await
    }

    pub async fn env_files(&self, claim: Claim, refs: &[EnvFilesRef]) -> Result<Vec<EnvFile>> {
        #[derive(Deserialize)]
        struct Answer {
            files: Vec<EnvFile>,
        }
        Ok(self.call_for::<Answer>(claim, "env-files", json!({"refs": refs})).await?.files)
    }

    pub async fn push_credential(&self, claim: Claim) -> Result<PushCredential> {
        self.call_for(claim, "push-credential", json!({})).await
    }

    pub async fn mcp_credential(&self, job: Uuid) -> Result<McpCredential> {
        self.call(&format!("jobs/{job}/mcp-credential"), json!({})).await
    }

    pub async fn revoke_mcp_credential(&self, job: Uuid) -> Result<IgnoredAny> {
        self.call(&format!("jobs/{job}/mcp-credential/revoke"), json!({})).await
    }

    async fn call_for<T: DeserializeOwned>(
        &self,
        claim: Claim,
        action: &str,
        body: impl Serialize,
    ) -> Result<T> {
        let body = Both { added: json!({"leaseGeneration": claim.generation}), body };
        self.call(&format!("jobs/{}/{action}", claim.job), body).await
    }

    async fn call<T: DeserializeOwned>(&self, route: &str, body: impl Serialize) -> Result<T> {
        let credential = json!({"nodeId": self.node_id, "secret": self.secret.expose_secret()});
        post(&self.client, &self.base, route, &Both { added: credential, body }).await
    }
}

/// The fields of two objects as one object.
#[derive(Serialize)]
struct Both<A, B> {
    #[serde(flatten)]
    added: A,
    #[serde(flatten)]
    body: B,
}

async fn post<T: DeserializeOwned>(
    client: &Client,
    base: &Url,
    route: &str,
    body: &impl Serialize,
) -> Result<T> {
    #[derive(Deserialize)]
    struct Refusal {
        reason: job::names::Id,
    }

    let url = format!("{}/api/fleet/{route}", base.as_str().trim_end_matches('/'));
    let timeout = if route.starts_with("jobs/") { JOB_TIMEOUT } else { REGISTRY_TIMEOUT };
    let request = client.post(url).header(ACCEPT, "application/json").json(body).timeout(timeout);
    let response = request.send().await.map_err(|error| Error::Unavailable(error.into()))?;
    let status = response.status();
    let answer = http::read_body(response, MAX_ANSWER_BYTES).await.map_err(Error::Unavailable)?;

    match status.as_u16() {
        // Serde would quote the offending value, and these answers carry secrets.
        200..=299 => serde_json::from_slice(&answer).map_err(|error| {
            Error::Unavailable(anyhow::anyhow!("unusable answer at column {}", error.column()))
        }),
        401 => Err(Error::Unauthorized),
        409 => Err(Error::Stale),
        422 => Err(serde_json::from_slice::<Refusal>(&answer)
            .map_or(Error::Refused(status), |to| Error::Unresolved(to.reason.to_string()))),
        429 | 500.. => Err(Error::Unavailable(anyhow::anyhow!("it answered {status}"))),
        _ => Err(Error::Refused(status)),
    }
}
