//! `mcp-bridge`: gives the model its tools, and keeps their token fresh for as long as it runs.

use std::{convert::Infallible, sync::Arc, time::Duration};

use anyhow::Result;
use fleet_gateway::Bridge;
use jiff::Timestamp;
use tracing::warn;

use super::{
    Run,
    front_end::{Dispatcher, NoToolToken},
};
use crate::{
    job::names::ServerName,
    launch::{Launcher, ModelStep, Tools},
    report::{McpResult, ModelResult},
};

const MIN_RENEWAL_INTERVAL: Duration = Duration::from_secs(2);
const MAX_RENEWAL_INTERVAL: Duration = Duration::from_secs(120);

impl<Source: Dispatcher, Target> Run<'_, Source, Target> {
    /// Runs the model with a bridge to its tools. If there is no token for them, it runs without.
    pub(super) async fn run_model_with_tools(
        &self,
        launcher: &mut Launcher<'_>,
        step: ModelStep<'_>,
        server_name: &ServerName,
    ) -> Result<(ModelResult, McpResult)> {
        let bridge = Arc::new(Bridge::new(self.node.client.clone(), self.redactor.clone()));
        let opened = self.renew_token(&bridge).await;

        let model = if opened.is_ok() {
            let tools = Tools { server_name, bridge: bridge.clone() };
            tokio::select! {
                model = launcher.run_model(step, Some(tools)) => model,
                never = self.keep_token_renewed(&bridge) => match never {},
            }
        } else {
            launcher.run_model(step, None).await
        };

        let mcp = McpResult {
            enabled: opened.is_ok(),
            tool_calls: opened.is_ok().then(|| bridge.tool_calls()),
            unavailable_reason: opened.err().map(|error| self.redactor.clean_error(&error)),
        };
        Ok((model?, mcp))
    }

    async fn keep_token_renewed(&self, bridge: &Bridge) -> Infallible {
        loop {
            tokio::time::sleep(time_until_renewal(bridge.token_expiry())).await;
            if let Err(error) = self.renew_token(bridge).await {
                warn!(error = %self.redactor.mask_error(&error), "cannot renew the MCP token");
            }
        }
    }

    async fn renew_token(&self, bridge: &Bridge) -> Result<()> {
        match self.dispatcher.mint_tool_token().await {
            Ok(token) => Ok(bridge.hold(token)?),
            Err(NoToolToken::Unavailable(error)) => Err(error),
            Err(NoToolToken::Denied(error)) => {
                bridge.forget_token();
                Err(error)
            }
        }
    }
}

/// Half of the time that the token has left, so that a renewal that fails can be tried again.
fn time_until_renewal(expiry: Option<Timestamp>) -> Duration {
    let Some(expiry) = expiry else { return MAX_RENEWAL_INTERVAL };
    let left = Duration::try_from(expiry.duration_since(Timestamp::now())).unwrap_or_default();
    (left / 2).clamp(MIN_RENEWAL_INTERVAL, MAX_RENEWAL_INTERVAL)
}
