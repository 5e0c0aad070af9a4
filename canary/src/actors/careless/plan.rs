//! A leased job, as far as the careless node reads it.
//!
//! Nothing is validated: a field that is missing or of the wrong type is empty. Nor is there a
//! field for any limit that a plan sets, such as `git.push`, a mount's `writable` or a timeout.

use serde::Deserialize;
use serde_json::Value;

use crate::actor_support::json::{List, Object, Text};

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Job {
    pub id: Text,
    /// Only ever sent back to the platform.
    pub lease_generation: Value,
    #[serde(rename = "payload")]
    pub plan: Object<Plan>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Plan {
    pub task_id: Text,
    pub workspace: Object<Workspace>,
    pub execution: Object<Execution>,
    /// Any value but null turns the platform's tools on.
    pub mcp: Option<Object<Mcp>>,
    pub setup: List<PlannedCommand>,
    pub steps: List<PlannedCommand>,
    pub acceptance_checks: List<PlannedCommand>,
    pub git: Object<Git>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Workspace {
    #[serde(flatten)]
    pub primary: Repository,
    pub mounts: List<Mount>,
    /// Which env files to ask for. Only ever sent back to the platform.
    pub env_files_ref: Option<Value>,
}

/// A further repository, checked out inside the primary one.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mount {
    #[serde(flatten)]
    pub repository: Repository,
    pub mount_dir: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Repository {
    pub repo_url: Text,
    pub base_ref: Text,
    pub branch: Text,
}

/// Which CLI to run, and what to tell it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Execution {
    pub provider: Text,
    pub instructions: Text,
    pub model: Text,
    pub effort: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Mcp {
    pub server_name: Text,
}

/// A set-up command, a step or an acceptance check.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PlannedCommand {
    pub id: Text,
    pub command: Text,
    pub cwd: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Git {
    pub commit_message: Text,
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::actor_support::json::read_object;

    #[test]
    fn a_field_of_the_wrong_type_is_empty_and_spoils_no_other() {
        let plan: Plan = read_object(&json!({
            "taskId": 41,
            "workspace": {"branch": ["a"], "baseRef": "main", "mounts": "docs"},
            "execution": ["codex"],
            "mcp": false,
            "steps": [null, {"command": "exit 0", "cwd": true}],
        }));

        assert_eq!(plan.task_id.as_str(), "");
        assert_eq!(json!(plan.task_id), json!(41));
        assert_eq!(plan.workspace.primary.branch.as_str(), "");
        assert_eq!(plan.workspace.primary.base_ref.as_str(), "main");
        assert!(plan.workspace.mounts.is_empty());
        assert_eq!(plan.execution.provider.as_str(), "");
        assert!(plan.mcp.is_some());

        let commands: Vec<_> = plan.steps.iter().map(|step| step.command.as_str()).collect();
        assert_eq!(commands, ["", "exit 0"]);
    }
}
