//! `push-credential`: the forge, as the place that a job's commits go. The platform mints a token
//! for it only under a live lease, and the token is revoked when the job ends.

use std::{sync::OnceLock, time::Duration};

use anyhow::{Context, Result, anyhow, ensure};
use fleet_gateway::retry;
use fleet_git::{Byline, Commit, PushToken, names::Branch};
use fleet_secrets::Redactor;
use secrecy::ExposeSecret;

use super::{
    byline::byline_for,
    keeper::{LeaseLive, Lost},
};
use crate::{
    platform::{
        self, Platform,
        wire::{self, Attribution, Claim},
    },
    run::{Destination, NoGrant},
};

const REVOKE_URL: &str = "https://api.github.com/installation/token";
const REVOKE_TIMEOUT: Duration = Duration::from_secs(5);

/// Pushes one job's commits with the credential that the platform gives for it.
pub struct Forge<'a> {
    platform: &'a Platform,
    claim: Claim,
    /// A job that is stopped drops its grant, so the token is also held here.
    to_revoke: OnceLock<PushToken>,
}

/// The platform's leave to commit and, if the plan pushes, to push.
pub struct Grant {
    attribution: Attribution,
    token: Option<PushToken>,
    lease: LeaseLive,
}

impl<'a> Forge<'a> {
    pub fn new(platform: &'a Platform, claim: Claim) -> Self {
        Self { platform, claim, to_revoke: OnceLock::new() }
    }
}

impl Destination for Forge<'_> {
    type Permit = LeaseLive;
    type Grant = Grant;

    async fn open(&self, lease: LeaseLive, redactor: &Redactor) -> Result<Grant, NoGrant> {
        let attempt = || self.platform.push_credential(self.claim);
        let credential = match retry::within(lease.patience(), attempt, platform::Error::may_pass)
            .await
        {
            Ok(credential) => credential,
            Err(platform::Error::Stale) => return Err(NoGrant::JobIsOver(Lost::Stale.into())),
            Err(error) => {
                return Err(NoGrant::CannotPublish(anyhow!(error).context("no push credential")));
            }
        };

        let token = credential.push.map(push_token);
        if let Some(token) = &token {
            redactor.learn(token.secret.expose_secret());
            self.to_revoke.get_or_init(|| token.clone());
        }
        Ok(Grant { attribution: credential.attribution, token, lease })
    }

    fn byline(&self, grant: &Grant) -> Result<Byline> {
        ensure!(
            grant.attribution.node_id == self.platform.node_id,
            "the push credential is another node's"
        );
        byline_for(&grant.attribution)
    }

    async fn deliver(&self, grant: &Grant, commit: &Commit<'_>) -> Result<Option<Branch>> {
        let token = grant.token.as_ref().context("the platform gave no push token")?;
        // Pushing the same commit again does no harm, so a lost reply is a fault like any other.
        let attempt = || token.push(commit);
        retry::within(grant.lease.patience(), attempt, fleet_git::Error::may_pass).await?;
        Ok(None)
    }

    async fn close(&self) -> Result<()> {
        let Some(token) = self.to_revoke.get() else { return Ok(()) };
        let attempt = || revoke(token, &self.platform.client);
        let may_pass = |error: &reqwest::Error| error.status().is_none_or(retry::is_passing);
        retry::within(retry::BRIEFLY, attempt, may_pass)
            .await
            .context("cannot revoke the push token")
    }
}

/// Has GitHub void the token, which would otherwise live on after its job.
async fn revoke(token: &PushToken, client: &reqwest::Client) -> reqwest::Result<()> {
    let answer = client
        .delete(REVOKE_URL)
        .bearer_auth(token.secret.expose_secret())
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

fn push_token(wire::PushToken { token, username, repositories }: wire::PushToken) -> PushToken {
    PushToken { secret: token, username, repositories }
}
