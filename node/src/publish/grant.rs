//! Controls 7 and 8: the job's push token, and the one ref that it is used for.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use base64::prelude::*;
use secrecy::{ExposeSecret, SecretString};

use super::{Scanned, message::Byline};
use crate::{
    lease::{LeaseLive, Lost},
    platform::{self, Claim, Platform, wire::PushCredential},
    report::Redactor,
    workspace::git::ObjectId,
};

const REVOKE_URL: &str = "https://api.github.com/installation/token";
const REVOKE_TIMEOUT: Duration = Duration::from_secs(5);

/// The platform's leave to commit and, if the plan pushes, to push.
pub struct Grant {
    credential: PushCredential,
    is_for_this_node: bool,
}

impl Grant {
    pub async fn mint(
        platform: &Platform,
        claim: Claim,
        redactor: &Redactor,
        _: LeaseLive,
    ) -> Result<Self> {
        let credential = platform.push_credential(claim).await.map_err(|error| match error {
            platform::Error::Stale => anyhow!(Lost::Stale),
            _ => anyhow!(error).context("no push credential"),
        })?;
        if let Some(push) = &credential.push {
            redactor.learn(push.token.expose_secret());
        }
        Ok(Self {
            is_for_this_node: credential.attribution.node_id == platform.node_id,
            credential,
        })
    }

    pub fn token(&self) -> Option<SecretString> {
        self.credential.push.as_ref().map(|push| push.token.clone())
    }

    pub async fn commit(&self, Scanned(work): &Scanned<'_>, message: &str) -> Result<ObjectId> {
        ensure!(self.is_for_this_node, "the push credential is another node's");
        let byline = Byline::new(&self.credential.attribution)?;
        let message = byline.sign(message)?;
        if work.changes.is_empty() {
            return Ok(work.checkout.parent.clone());
        }
        let tree = ObjectId::parse(&work.call(["write-tree"]).output().await?)?;
        let commit = work
            .call(["commit-tree", "-p", work.checkout.parent.as_str(), tree.as_str()])
            .env("GIT_AUTHOR_NAME", &byline.author.0)
            .env("GIT_AUTHOR_EMAIL", &byline.author.1)
            .env("GIT_COMMITTER_NAME", &byline.committer.0)
            .env("GIT_COMMITTER_EMAIL", &byline.committer.1);
        ObjectId::parse(&commit.input(message).output().await?)
    }

    pub async fn push(&self, Scanned(work): &Scanned<'_>, commit: &ObjectId) -> Result<()> {
        let push = self.credential.push.as_ref().context("the platform gave no push token")?;
        let repository = &work.checkout.repository;
        let name = repository.url.github_repository();
        let name = name.context("the push token goes to https://github.com only")?;
        ensure!(push.repositories.contains(&name), "the push token does not cover {name}");

        let url = repository.url.as_str();
        let login =
            BASE64_STANDARD.encode([&push.username, ":", push.token.expose_secret()].concat());
        let mut settings = work.git.network_settings.clone();
        settings.push((format!("http.{url}.extraheader"), format!("Authorization: Basic {login}")));
        settings.push(("http.followRedirects".into(), "false".into()));
        let refspec = format!("{commit}:refs/heads/{}", repository.branch);
        let call = work.git.sealed(&work.git_dir, ["push", "--quiet", "--", url, &refspec]);
        call.hidden_settings(&settings).output().await.map(drop)
    }
}

pub async fn revoke(client: &reqwest::Client, token: &SecretString) -> Result<()> {
    let request = client
        .delete(REVOKE_URL)
        .bearer_auth(token.expose_secret())
        .header("accept", "application/vnd.github+json")
        .header("x-github-api-version", "2022-11-28");
    request.timeout(REVOKE_TIMEOUT).send().await?.error_for_status()?;
    Ok(())
}
