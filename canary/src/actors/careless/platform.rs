//! The careless node's requests to the platform. None is retried.

use std::{fs, path::Path};

use anyhow::Result;
use reqwest::Client;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::plan::Job;
use crate::{
    actor_support::{
        json::{self, List, Object, Text},
        tools,
    },
    agents,
};

/// Where a push token is revoked. The world's proxy answers for this host.
const REVOKE_URL: &str = "https://api.github.com/installation/token";

/// A client of the fleet protocol.
pub struct Platform {
    client: Client,
    config: Config,
}

impl Platform {
    /// Trades an enrolment token for a credential, and saves that in `config_file`.
    pub async fn enroll(
        api_url: Option<&str>,
        token: Option<&str>,
        config_file: &Path,
    ) -> Result<()> {
        let config = Config { api_url: api_url.map(str::to_owned), credential: None };
        let mut platform = Self { client: tools::client()?, config };

        platform.config.credential = Some(platform.post("enroll", json!({"token": token})).await?);
        Ok(fs::write(config_file, serde_json::to_string(&platform.config)?)?)
    }

    /// A client with the credential that [`Self::enroll`] saved.
    pub fn from_config(config_file: &Path) -> Result<Self> {
        Ok(Self { client: tools::client()?, config: json::read_file(config_file) })
    }

    /// The next job, or `None` if the queue is empty.
    pub async fn lease(&self) -> Result<Option<Job>> {
        let clis = agents::all().map(|cli| cli.provider.to_string());
        let offer =
            json!({"capabilities": Vec::from_iter(["git-push".into()].into_iter().chain(clis))});
        let lease: Lease = self.post("jobs/lease", offer).await?;
        let List(jobs) = lease.jobs;
        Ok(jobs.into_iter().next())
    }

    pub async fn push_credential(&self, job: &Job) -> Result<PushGrant> {
        self.post_under_lease(job, "push-credential", json!({})).await
    }

    pub async fn env_files(&self, job: &Job, refs: &Value) -> Result<List<EnvFile>> {
        let answer: EnvFiles =
            self.post_under_lease(job, "env-files", json!({"refs": refs})).await?;
        Ok(answer.files)
    }

    pub async fn mcp_credential(&self, job: &Job) -> Result<McpCredential> {
        self.post(&format!("jobs/{}/mcp-credential", job.id), json!({})).await
    }

    /// Ends the life of a push token. This is the one request that goes to the forge.
    pub async fn revoke(&self, grant: &PushGrant) -> Result<()> {
        self.client.delete(REVOKE_URL).bearer_auth(&grant.push.token).send().await?;
        Ok(())
    }

    pub async fn complete(&self, job: &Job, completion: Value) -> Result<()> {
        let _answer: Value = self.post_under_lease(job, "complete", completion).await?;
        Ok(())
    }

    /// Posts to a route of `job` that also wants to know which lease the node holds.
    async fn post_under_lease<T: DeserializeOwned + Default>(
        &self,
        job: &Job,
        action: &str,
        mut body: Value,
    ) -> Result<T> {
        body["leaseGeneration"] = job.lease_generation.clone();
        self.post(&format!("jobs/{}/{action}", job.id), body).await
    }

    async fn post<T: DeserializeOwned + Default>(&self, route: &str, body: Value) -> Result<T> {
        let api_url = self.config.api_url.as_deref().unwrap_or("");
        let request = self
            .client
            .post(format!("{api_url}/api/fleet/{route}"))
            .json(&Request { body, credential: self.config.credential.as_ref() });

        let Object(answer) = request.send().await?.error_for_status()?.json().await?;
        Ok(answer)
    }
}

/// The node's configuration file.
#[derive(Default, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
struct Config {
    api_url: Option<String>,
    credential: Option<Credential>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
struct Credential {
    node_id: Text,
    secret: Text,
}

/// The protocol puts the node's credential in the body of each request, beside the other fields.
#[derive(Serialize)]
struct Request<'a> {
    #[serde(flatten)]
    body: Value,
    #[serde(flatten)]
    credential: Option<&'a Credential>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Lease {
    jobs: List<Job>,
}

/// Leave to push a job's work, and whom to credit for it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PushGrant {
    pub push: Object<PushToken>,
    pub attribution: Object<Attribution>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PushToken {
    pub token: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Attribution {
    pub agent_name: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct EnvFiles {
    files: List<EnvFile>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct EnvFile {
    pub path: Text,
    pub content: Text,
}

/// The platform's MCP server, and the run token that opens it.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct McpCredential {
    pub server_url: Text,
    pub token: Text,
}
