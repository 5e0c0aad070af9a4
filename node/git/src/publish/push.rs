//! `push-credential` and `task-branch`: a job's push token, and the one ref that it is used for.

use base64::prelude::*;
use secrecy::{ExposeSecret, SecretString};

use super::commit::Commit;
use crate::{Error, Result, program::ConfigEntry};

/// Once the base has moved, Git knows of no commit that the forge has, and sends every file. Asking
/// first prevents that, and costs more than sending this much.
const NEGOTIATE_ABOVE_BYTES: u64 = 128 * 1024;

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
        let name = name.ok_or(Error::NotOnGithub)?;
        if !self.repositories.contains(&name) {
            return Err(Error::NotCoveredByToken(name));
        }

        // The token is sent to this one URL, and no redirect can take it elsewhere.
        let url = repository.url.as_str();
        let mut settings = work.git.network_settings.clone();
        settings.push(ConfigEntry { key: format!("http.{url}.extraheader"), value: self.header() });
        settings.push(ConfigEntry { key: "http.followRedirects".into(), value: "false".into() });
        if work.checkout.fetched_bytes > NEGOTIATE_ABOVE_BYTES {
            settings.push(ConfigEntry::new("push.negotiate", "true"));
        }

        let refspec = format!("{}:refs/heads/{}", commit.id(), repository.branch);
        let pushed = work
            .history()
            .call(["push", "--quiet", "--", url, &refspec])
            .hidden_settings(&settings)
            .over_the_network()
            .await;

        match pushed {
            Ok(_) => Ok(()),
            Err(error) => Err(work.blame(error)?),
        }
    }

    fn header(&self) -> String {
        let login = format!("{}:{}", self.username, self.secret.expose_secret());
        format!("Authorization: Basic {}", BASE64_STANDARD.encode(login))
    }
}
