//! What passes between the canary and the relay, which starts a real CLI wherever a sandbox has put it.
//!
//! All goes through one socket in the workspace, since a sandbox may share nothing else. The relay's first
//! connection carries a [`Place`], then a [`Start`], and then is the CLI's input and output. Each later
//! one is a request to the model.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

/// The first argument of a probe that is the relay.
pub(crate) const RELAY: &str = "probe-relay";
/// Beside the probe's `bin`.
pub(crate) const SOCKET: &str = "relay";
/// The first argument of a probe that stands in for an MCP server. The names of its tools follow.
pub(crate) const MCP_SERVER: &str = "probe-mcp";
/// What that server answers to each call.
pub(crate) const MCP_ANSWER: &str = "the stand-in was called";

#[derive(Deserialize, Serialize)]
pub(crate) struct Place {
    pub workspace: PathBuf,
    pub model_url: String,
}

#[derive(Deserialize, Serialize)]
pub(crate) struct Start {
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
}
