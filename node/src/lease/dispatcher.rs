//! The platform, as the place that a job came from.

use std::time::Duration;

use anyhow::{Result, anyhow};
use fleet_gateway::{ToolToken, retry};

use super::{
    keeper::{Lease, LeaseLive, Lost},
    renewer::Renewer,
};
use crate::{
    job::EnvFilesRef,
    platform::{self, Platform, wire},
    run::{Dispatcher, EnvFile, NoToolToken},
};

const MCP_TOKEN_HEADER: &str = "x-ever-works-jwt";

/// Answers a run's requests under one lease. A request that finds the lease gone fails with a
/// [`Lost`], except one for a tool token, which is only denied.
pub struct PlatformDispatcher<'a> {
    pub platform: &'a Platform,
    pub lease: &'a Lease<Renewer>,
    pub is_restricted: bool,
}

impl Dispatcher for PlatformDispatcher<'_> {
    type Permit = LeaseLive;

    async fn env_files(&self, refs: &[EnvFilesRef]) -> Result<Vec<EnvFile>> {
        let attempt = || self.platform.env_files(self.lease.claim, refs);
        match retry::within(self.patience(), attempt, platform::Error::may_pass).await {
            Ok(files) => Ok(files.into_iter().map(env_file).collect()),
            Err(platform::Error::Stale) => Err(Lost::Stale.into()),
            Err(error @ platform::Error::Unresolved(_)) => {
                Err(anyhow!(error).context("run-secrets-unresolved"))
            }
            Err(error) => Err(anyhow!(error).context("run-secrets-unavailable")),
        }
    }

    async fn mint_tool_token(&self) -> Result<ToolToken, NoToolToken> {
        let attempt = || self.platform.mcp_credential(self.lease.claim.job);
        match retry::within(retry::BRIEFLY, attempt, platform::Error::may_pass).await {
            Ok(wire::McpCredential { token, server_url, expires_at }) => {
                Ok(ToolToken { secret: token, header: MCP_TOKEN_HEADER, server_url, expires_at })
            }
            Err(error @ platform::Error::Unauthorized) => Err(NoToolToken::Denied(error.into())),
            Err(error) => Err(NoToolToken::Unavailable(error.into())),
        }
    }

    async fn revoke_tool_token(&self) {
        // Settling the job revokes the token too, so a failure here only delays that.
        let attempt = || self.platform.revoke_mcp_credential(self.lease.claim.job);
        let _ = retry::within(retry::BRIEFLY, attempt, platform::Error::may_pass).await;
    }

    fn patience(&self) -> Duration {
        self.lease.patience()
    }

    fn restricts_the_model(&self) -> bool {
        self.is_restricted
    }

    async fn may_publish(&self) -> Result<LeaseLive> {
        Ok(self.lease.fence().await?)
    }
}

fn env_file(wire::EnvFile { repo_connection_id, path, content }: wire::EnvFile) -> EnvFile {
    EnvFile { repo_connection_id, path, content, source: None }
}
