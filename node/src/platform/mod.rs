//! The platform's routes, as calls. Each is a `POST` whose JSON body carries the node's credential.

pub mod wire;

use std::time::Duration;

use anyhow::anyhow;
use fleet_gateway::{http, retry};
use reqwest::{Client, StatusCode, header::ACCEPT};
use secrecy::{ExposeSecret, SecretString};
use serde::{
    Deserialize, Serialize,
    de::{DeserializeOwned, IgnoredAny},
};
use serde_json::{json, value::RawValue};
use url::Url;
use uuid::Uuid;

use crate::job::{EnvFilesRef, names::Id};
use wire::{
    Claim, Completion, Demands, Description, Enrolment, EnvFile, JobView, McpCredential, NodeView,
    PushCredential,
};

/// For the routes that concern the node itself.
const REGISTRY_TIMEOUT: Duration = Duration::from_secs(20);
/// For the routes below `jobs/`.
const JOB_TIMEOUT: Duration = Duration::from_secs(30);
/// Five jobs at the payload limit fit several times over.
const MAX_ANSWER_BYTES: usize = 8 * 1024 * 1024;

/// An enrolled node's connection to its platform.
#[derive(Clone)]
pub struct Platform {
    pub client: Client,
    base: Url,
    pub node_id: Uuid,
    pub secret: SecretString,
}

/// Why a call gave no answer that the node can use.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the platform refused the node's credential (401)")]
    Unauthorized,
    #[error("the lease is stale (409)")]
    Stale,
    /// A 422, with the platform's own word for what it could not do.
    #[error("{0}")]
    Unresolved(String),
    #[error("the platform refused the request ({0})")]
    Refused(StatusCode),
    /// Trying again may help.
    #[error("the platform is unavailable: {0:#}")]
    Unavailable(anyhow::Error),
}

impl Error {
    /// Whether trying again may help.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Unavailable(_))
    }
}

type Result<T> = std::result::Result<T, Error>;

impl Platform {
    pub fn new(client: Client, base: Url, node_id: Uuid, secret: SecretString) -> Self {
        Self { client, base, node_id, secret }
    }

    /// The same platform, over connections that this one does not share.
    pub fn reconnected(&self) -> anyhow::Result<Self> {
        Ok(Self { client: http::client()?, ..self.clone() })
    }

    /// Trades a single-use token for a node's id and secret.
    pub async fn enroll(
        client: &Client,
        base: &Url,
        token: &SecretString,
        description: &Description,
    ) -> Result<Enrolment> {
        let body = Merged { added: json!({"token": token.expose_secret()}), body: description };
        post(client, base, "enroll", &body).await
    }

    /// Says that the node is online, and returns what the platform holds of it.
    pub async fn heartbeat(&self, description: &Description) -> Result<(NodeView, Demands)> {
        #[derive(Deserialize)]
        struct Answer {
            node: NodeView,
        }
        let WithDemands(Answer { node }, demands) = self.call("heartbeat", description).await?;
        Ok((node, demands))
    }

    pub async fn pause(&self, paused: bool) -> Result<IgnoredAny> {
        self.call("pause", json!({"paused": paused})).await
    }

    pub async fn unenroll(&self) -> Result<IgnoredAny> {
        self.call("unenroll", json!({})).await
    }

    /// Asks for up to `max` jobs of these `kinds` that a node with these `tags` can run, each for `ttl`.
    pub async fn lease(
        &self,
        max: usize,
        ttl: Duration,
        tags: &[String],
        kinds: &[&str],
    ) -> Result<(Vec<JobView>, Demands)> {
        #[derive(Deserialize)]
        struct Answer {
            jobs: Vec<JobView>,
        }
        let body = json!({
            "max": max, "leaseTtlSec": ttl.as_secs(), "capabilities": tags, "kinds": kinds,
        });
        let WithDemands(Answer { jobs }, demands) = self.call("jobs/lease", body).await?;
        Ok((jobs, demands))
    }

    /// Asks to hold a job for another `ttl`, and returns the job as the platform now has it.
    pub async fn renew(&self, claim: Claim, ttl: Duration) -> Result<Option<JobView>> {
        #[derive(Deserialize)]
        struct Answer {
            job: Option<JobView>,
        }
        let body = json!({"leaseTtlSec": ttl.as_secs()});
        Ok(self.call_under::<Answer>(claim, "heartbeat", body).await?.job)
    }

    /// Settles a job for good.
    pub async fn complete(&self, claim: Claim, completion: &Completion) -> Result<IgnoredAny> {
        self.call_under(claim, "complete", completion).await
    }

    pub async fn env_files(&self, claim: Claim, refs: &[EnvFilesRef]) -> Result<Vec<EnvFile>> {
        #[derive(Deserialize)]
        struct Answer {
            files: Vec<EnvFile>,
        }
        Ok(self.call_under::<Answer>(claim, "env-files", json!({"refs": refs})).await?.files)
    }

    pub async fn push_credential(&self, claim: Claim) -> Result<PushCredential> {
        self.call_under(claim, "push-credential", json!({})).await
    }

    pub async fn mcp_credential(&self, job: Uuid) -> Result<McpCredential> {
        self.call(&format!("jobs/{job}/mcp-credential"), json!({})).await
    }

    pub async fn revoke_mcp_credential(&self, job: Uuid) -> Result<IgnoredAny> {
        self.call(&format!("jobs/{job}/mcp-credential/revoke"), json!({})).await
    }

    /// A call about a job, which the platform refuses as stale if `claim` is not its latest lease.
    async fn call_under<T: DeserializeOwned>(
        &self,
        claim: Claim,
        action: &str,
        body: impl Serialize,
    ) -> Result<T> {
        let body = Merged { added: json!({"leaseGeneration": claim.generation}), body };
        self.call(&format!("jobs/{}/{action}", claim.job), body).await
    }

    async fn call<T: DeserializeOwned>(&self, route: &str, body: impl Serialize) -> Result<T> {
        let credential = json!({"nodeId": self.node_id, "secret": self.secret.expose_secret()});
        post(&self.client, &self.base, route, &Merged { added: credential, body }).await
    }
}

/// One object, read as both. `flatten` cannot do that for a payload that is kept raw.
struct WithDemands<T>(T, Demands);

impl<'de, T: DeserializeOwned> Deserialize<'de> for WithDemands<T> {
    fn deserialize<D: serde::Deserializer<'de>>(answer: D) -> std::result::Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(answer)?;
        let answer = serde_json::from_str(text.get()).map_err(serde::de::Error::custom)?;
        Ok(Self(answer, serde_json::from_str(text.get()).unwrap_or_default()))
    }
}

/// The fields of two objects as one object.
#[derive(Serialize)]
struct Merged<A, B> {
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
    let url = format!("{}/api/fleet/{route}", base.as_str().trim_end_matches('/'));
    let timeout = if route.starts_with("jobs/") { JOB_TIMEOUT } else { REGISTRY_TIMEOUT };
    let request = client.post(url).header(ACCEPT, "application/json").json(body).timeout(timeout);

    let response = request.send().await.map_err(|error| Error::Unavailable(error.into()))?;
    let status = response.status();
    let answer = http::read_body(response, MAX_ANSWER_BYTES).await;
    let answer = answer.map_err(|error| Error::Unavailable(error.into()))?;
    if !status.is_success() {
        return Err(error_for(status, &answer));
    }

    // The parser's own message would quote the offending value, and these answers carry secrets.
    serde_json::from_slice(&answer).map_err(|error| {
        Error::Unavailable(anyhow!("unusable answer at column {}", error.column()))
    })
}

fn error_for(status: StatusCode, answer: &[u8]) -> Error {
    /// The reason is taken only if it is a plain word, since it ends up in logs and results.
    #[derive(Deserialize)]
    struct Refusal {
        reason: Id,
    }

    match status.as_u16() {
        401 => Error::Unauthorized,
        409 => Error::Stale,
        422 => match serde_json::from_slice::<Refusal>(answer) {
            Ok(refusal) => Error::Unresolved(refusal.reason.to_string()),
            Err(_) => Error::Refused(status),
        },
        _ if retry::is_passing(status) => Error::Unavailable(anyhow!("it answered {status}")),
        _ => Error::Refused(status),
    }
}
