//! `executionPolicy`, as upstream's node stores it in the config that both nodes share.

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What the owner lets a fleet's jobs do. It is written back just as it was read. A value that is no
/// boolean leaves its switch at upstream's default.
#[derive(Clone, Deserialize, Serialize)]
#[serde(transparent)]
pub struct ExecutionPolicy(Value);

impl ExecutionPolicy {
    pub fn allows_shell_commands(&self) -> bool {
        self.0["allowShellCommands"] == true
    }

    pub fn allows_skipping_permissions(&self) -> bool {
        self.0["allowSkipPermissions"] == true
    }

    pub fn allows_the_bridge(&self) -> bool {
        self.0["allowMcpBridge"] != false
    }

    pub fn restricts_the_model(&self) -> bool {
        self.0["restrictedMode"] != false
    }

    pub(super) fn keys(&self) -> impl Iterator<Item = &String> {
        self.0.as_object().into_iter().flat_map(|switches| switches.keys())
    }
}
