//! `push-credential` and `task-branch`: a job's push token, and the one ref that it is used for.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use secrecy::{ExposeSecret, SecretString};

use super::{commit::Commit, notes::listed};
use crate::workspace::git::Setting;

const REVOKE_URL: &str = "https://api.github.com/installation/token";
const REVOKE_TIMEOUT: Duration = Duration::from_secs(5);
/// Once the base has moved, Git knows of no commit that the forge has, and sends every file. Asking
/// first prevents that, and costs more than sending this much.
const NEGOTIATE_ABOVE_BYTES: u64 = 128 * 1024;

/// GitHub has refused the whole push for these files, and would refuse it again.
#[derive(Debug, thiserror::Error)]
#[error(
    "push refused: the forge lets this node change no workflow: {0}; the other work is kept, and the next attempt pushes it"
)]
pub struct WorkflowsRefused(String);

/// A GitHub installation token, minted for one job.
#[derive(Clone)]
pub struct PushToken {
    pub secret: SecretString,
    pub username: String,
    /// What it may be sent for, each as a lower-case `owner/repository`.
    pub repositories: Vec<String>,
}

impl PushToken {
    /// Pushes `commit` to its checkout's task branch, without force.
    pub async fn push(&self, commit: &Commit<'_>) -> Result<()> {
        let work = commit.work;
        let repository = &work.checkout.repository;
        let name = repository.url.github_repository();
        let name = name.context("the push token goes to https://github.com only")?;
        ensure!(self.repositories.contains(&name), "the push token does not cover {name}");

        // The token is sent to this one URL, and no redirect can take it elsewhere.
        let url = repository.url.as_str();
        let mut settings = work.git.network_settings.clone();
        settings.push(Setting { key: format!("http.{url}.extraheader"), value: self.header() });
        settings.push(Setting { key: "http.followRedirects".into(), value: "false".into() });
        if work.checkout.fetched_bytes > NEGOTIATE_ABOVE_BYTES {
            settings.push(Setting::new("push.negotiate", "true"));
        }

        let refspec = format!("{}:refs/heads/{}", commit.id(), repository.branch);
        let pushed = work
            .git
            .sealed(&work.git_dir, ["push", "--quiet", "--", url, &refspec])
            .hidden_settings(&settings)
            .over_the_network()
            .await;

        let workflows = work.changed_workflows();
        match pushed {
            Err(error) if !workflows.is_empty() && is_about_workflows(&format!("{error:#}")) => {
                Err(WorkflowsRefused(listed(workflows)).into())
            }
            pushed => pushed.map(drop),
        }
    }

    /// Has GitHub void the token, which would otherwise live on after its job.
    pub async fn revoke(&self, client: &reqwest::Client) -> reqwest::Result<()> {
        let answer = client
            .delete(REVOKE_URL)
            .bearer_auth(self.secret.expose_secret())
            .header("accept", "application/vnd.github+json")
            .header("x-github-api-version", "2022-11-28")
            .timeout(REVOKE_TIMEOUT)
            .send()
            .await?;
        // So it answers for a token that is void already, as after a reply that was lost.
        if answer.status() != reqwest::StatusCode::UNAUTHORIZED {
            answer.error_for_status()?;
        }
        Ok(())
    }

    fn header(&self) -> String {
        let login = format!("{}:{}", self.username, self.secret.expose_secret());
        format!("Authorization: Basic {}", BASE64_STANDARD.encode(login))
    }
}

fn is_about_workflows(refusal: &str) -> bool {
    refusal.contains("refusing to allow") && refusal.contains("workflow")
}
