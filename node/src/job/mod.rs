//! A job's payload, parsed into types that cannot be invalid.

mod clone_url;
mod execution;
pub mod names;
mod workspace;

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, anyhow, bail, ensure};
use serde::{Deserialize, de::DeserializeOwned};

pub use clone_url::CloneUrl;
pub use execution::{Execution, Mcp, PermissionMode, Provider, VariableNames};
use names::{AtMost, CommitMessage, Id, Label, MountDir, Script, Subdirectory};
pub use workspace::{EnvFilesRef, Repository, Workspace};

pub const KINDS: [&str; 2] = ["agent-task", "acceptance-checks"];
const MAX_PAYLOAD_BYTES: usize = 256 * 1024;

#[derive(Debug)]
pub enum Job {
    AgentTask(Box<AgentTask>),
    AcceptanceChecks(AcceptanceChecks),
}

impl Job {
    /// A refusal names the field at fault.
    pub fn parse(kind: &str, payload: &str) -> Result<Self> {
        ensure!(payload.len() <= MAX_PAYLOAD_BYTES, "payload: must be at most 256 KiB");
        match kind {
            "agent-task" => {
                let task: AgentTask = from_json(payload)?;
                task.check()?;
                Ok(Self::AgentTask(Box::new(task)))
            }
            "acceptance-checks" => {
                let job: AcceptanceChecks = from_json(payload)?;
                check_mounts("checks", &job.checks, None)?;
                Ok(Self::AcceptanceChecks(job))
            }
            _ => bail!("this node does not run jobs of kind `{kind}`"),
        }
    }
}

fn from_json<T: DeserializeOwned>(payload: &str) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(payload))
        .map_err(|error| anyhow!("payload: {error}"))
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentTask {
    pub task_id: Label,
    pub run_id: Option<Label>,
    pub workspace: Option<Workspace>,
    pub workspace_path: Option<PathBuf>,
    pub execution: Option<Execution>,
    pub setup: AtMost<8, Command>,
    pub steps: AtMost<16, Command>,
    pub acceptance_checks: AtMost<32, Command>,
    pub git: Option<GitPlan>,
    pub mcp: Option<Mcp>,
}

impl AgentTask {
    fn check(&self) -> Result<()> {
        ensure!(
            self.execution.is_some() || !self.steps.is_empty(),
            "payload: execution: required unless there are steps"
        );
        if let Some(workspace) = &self.workspace {
            ensure!(self.workspace_path.is_none(), "payload: workspacePath: not with a workspace");
            Id::try_from(self.task_id.to_string())
                .map_err(|rule| anyhow!("payload: taskId: {rule}"))?;
            workspace.check().map_err(|error| anyhow!("payload: workspace.{error}"))?;
        }
        check_mounts("setup", &self.setup, self.workspace.as_ref())?;
        check_mounts("steps", &self.steps, self.workspace.as_ref())?;
        check_mounts("acceptanceChecks", &self.acceptance_checks, self.workspace.as_ref())
    }
}

fn check_mounts(field: &str, commands: &[Command], workspace: Option<&Workspace>) -> Result<()> {
    for (index, command) in commands.iter().enumerate() {
        if let Some(dir) = &command.mount_dir {
            ensure!(
                workspace.is_some_and(|workspace| workspace.has_mount(dir)),
                "payload: {field}[{index}].mountDir: names no mount"
            );
        }
    }
    Ok(())
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AcceptanceChecks {
    pub workspace_path: PathBuf,
    pub checks: AtMost<32, Command>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GitPlan {
    commit: Option<bool>,
    push: Option<bool>,
    pub commit_message: Option<CommitMessage>,
}

impl GitPlan {
    pub fn commits(&self) -> bool {
        self.commit.unwrap_or(true)
    }

    pub fn pushes(&self) -> bool {
        self.push.unwrap_or(true)
    }
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Command {
    pub id: Label,
    pub command: Script,
    pub cwd: Option<Subdirectory>,
    pub mount_dir: Option<MountDir>,
    timeout_sec: Option<f64>,
    required: Option<bool>,
    pub env_passthrough: VariableNames,
}

impl Command {
    pub fn is_required(&self) -> bool {
        self.required.unwrap_or(true)
    }

    /// The repository wrote such a command, so the owner's grants are not for it.
    pub fn is_from_repository(&self) -> bool {
        self.id.starts_with("repo/")
    }

    pub fn timeout(&self, default_seconds: f64, most_seconds: f64) -> Duration {
        let asked = self.timeout_sec.filter(|seconds| *seconds > 0.0);
        Duration::from_secs_f64(asked.unwrap_or(default_seconds).clamp(1.0, most_seconds))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::*;

    fn parse_with(pointer: &str, value: Value) -> Result<Job> {
        let mut payload = json!({
            "taskId": "task-1", "setup": null, "mcp": {"enabled": "yes"}, "addedLater": 1,
            "workspace": {"repositoryId": "acme/shop", "baseRef": "main", "branch": "task/1",
                "repoUrl": "https://github.com/acme/shop.git", "depth": 1, "envFilesRef": null},
            "execution": {"provider": "codex", "instructions": "Go.", "timeoutSec": 60,
                "maxBudgetUsd": 1, "envGrants": ["GOOD", "not good", 7]},
            "steps": [{"id": "a", "command": "make", "mountDir": null}],
        });
        *payload.pointer_mut(pointer).unwrap() = value;
        Job::parse("agent-task", &payload.to_string())
    }

    #[test]
    fn nulls_unknown_fields_and_bad_variable_names_are_tolerated() {
        let Job::AgentTask(task) = parse_with("/addedLater", json!(2)).unwrap() else { panic!() };
        let grants: Vec<_> = task.execution.as_ref().unwrap().env_grants.iter().collect();
        assert_eq!(grants, ["GOOD"]);
        assert!(task.mcp.unwrap().server_name().is_none());
    }

    #[rstest]
    #[case("/taskId", json!("../x"), "taskId")]
    #[case("/workspace/branch", json!("Main"), "workspace.branch")]
    #[case("/workspace/depth", json!(0), "workspace.depth")]
    #[case("/workspace/repoUrl", json!("file:///x"), "workspace.repoUrl")]
    #[case("/execution/provider", json!("other"), "execution.provider")]
    #[case("/execution/timeoutSec", json!(59), "execution.timeoutSec")]
    #[case("/execution/maxBudgetUsd", json!(501), "execution.maxBudgetUsd")]
    #[case("/steps/0/command", json!(" "), "steps[0].command")]
    #[case("/steps/0/mountDir", json!("docs"), "steps[0].mountDir")]
    fn a_refusal_names_the_field(#[case] at: &str, #[case] value: Value, #[case] field: &str) {
        let error = parse_with(at, value).unwrap_err().to_string();
        assert!(error.starts_with(&format!("payload: {field}: ")), "{error}");
    }
}
