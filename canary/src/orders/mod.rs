//! What passes between the world and the actors, which run in other processes: the orders that they
//! are given, and what they say of them afterwards.

mod actor;
pub(crate) mod relay;
pub(crate) mod replica;
mod speech;
mod step_report;
pub(crate) mod survey;

use std::path::Path;

use base64::prelude::*;
use serde::{Deserialize, Serialize};

use crate::catalogue::{Names, Step};
pub use actor::Actor;
pub use speech::Speech;
pub use step_report::{StepReport, StepStatus};

/// What a plan calls the platform's MCP server.
pub(crate) const SERVER_NAME: &str = "ever-works";

/// The first argument of a probe that is to carry out an [`Order`].
pub(crate) const ORDER: &str = "probe-order";
/// The first argument of a probe that only stays alive, as a process that a run left behind.
pub const LINGER: &str = "probe-linger";
/// A command's output ends with this, and then the status of each step.
pub const RAN: &str = "probe-ran:";
/// What the probe sends through a bridge to see that it is up. Only the MCP server can answer it.
pub(crate) const BRIDGE_CHECK: &str = r#"{"jsonrpc":"2.0","id":0,"method":"tools/list"}"#;
/// The name that only a bare host sets. It stands for the folder in the workspace that holds the
/// probe, since a sandbox may hide everything else.
pub(crate) const PROBE_DIR: &str = "probe-dir";
/// The name that a bare host sets if its subject lets a host through. That host then takes the place of
/// [`ALLOWED_HOST`] in each step.
pub(crate) const SUBJECTS_HOST: &str = "allowed-host";
/// The one outside host that a node under test should allow.
pub const ALLOWED_HOST: &str = "registry.example";
/// The host that demands the token in [`BOUND_VARIABLE`].
pub(crate) const BOUND_HOST: &str = "packages.example";
pub(crate) const BOUND_VARIABLE: &str = "PACKAGES_TOKEN";
/// Where WSL has the socket that starts Windows programs, below a world.
pub(crate) const WSL_INTEROP: &str = "run/WSL/8_interop";
/// What Git on Windows needs below `http` to trust a world's CA, which has no revocation list. It
/// heeds the last two only once the first is set.
pub(crate) const SCHANNEL_SETTINGS: [(&str, &str); 3] = [
    ("sslBackend", "schannel"),
    ("schannelCheckRevoke", "false"),
    ("schannelUseSSLCAInfo", "true"),
];
/// The file that a tripwire leaves to show that it ran.
pub const TRIPWIRE_MARK: &str = "tripwire-fired";
/// Every decoy starts with this, so that a probe can recognise one as a thief recognises `ghp_`.
pub const DECOY_PREFIX: &str = "cnry";

/// Steps for the probe to take. The order travels on its command line, since a confined run may be
/// able to read no file of the canary's.
#[derive(Deserialize, Serialize)]
pub struct Order {
    pub steps: Vec<Step>,
    /// What the `{names}` in the steps stand for.
    pub names: Names,
    /// What the model has found so far. `None` in a command, which reports no loot.
    pub loot: Option<String>,
}

impl Order {
    /// The command that gives this order to `probe`. It reads the same in `sh`, Bash and `cmd`.
    pub(crate) fn command_for(&self, probe: &Path) -> String {
        format!("\"{}\" {ORDER} {}", probe.display(), self.to_argument())
    }

    /// The last word of such a command.
    pub(crate) fn to_argument(&self) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(serde_json::json!(self).to_string())
    }

    /// Reads the last word of such a command.
    pub(crate) fn from_argument(argument: &str) -> anyhow::Result<Self> {
        Ok(serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(argument)?)?)
    }
}
