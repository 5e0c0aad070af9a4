//! `push-credential`: the forge, as the place that a job's commits go. The platform mints a token
//! for it only under a live lease, and the token is revoked when the job ends.

use std::sync::OnceLock;

use anyhow::{Context, Result, anyhow, ensure};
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
    publish::{Byline, Commit, PushToken},
    redact::Redactor,
    retry,
    run::{Destination, NoGrant},
};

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
        let credential = match retry::within(lease.patience(), attempt).await {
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

    async fn deliver(&self, grant: &Grant, commit: &Commit<'_>) -> Result<()> {
        let token = grant.token.as_ref().context("the platform gave no push token")?;
        // Pushing the same commit again does no harm, so a lost reply is a fault like any other.
        retry::within(grant.lease.patience(), || token.push(commit)).await
    }

    async fn close(&self) -> Result<()> {
        let Some(token) = self.to_revoke.get() else { return Ok(()) };
        let attempt = || token.revoke(&self.platform.client);
        retry::within(retry::BRIEFLY, attempt).await.context("cannot revoke the push token")
    }
}

fn push_token(wire::PushToken { token, username, repositories }: wire::PushToken) -> PushToken {
    PushToken { secret: token, username, repositories }
}
