//! A job's payload, parsed into types that cannot be invalid.

mod execution;
pub mod names;
mod workspace;

use std::{path::PathBuf, time::Duration};

use anyhow::{Result, anyhow, bail, ensure};
use fleet_git::names::MountDir;
use serde::{Deserialize, de::DeserializeOwned};

use names::{AtMost, CommitMessage, Id, Label, Script, Subdirectory};

pub use execution::{Budget, Execution, Mcp, PermissionMode, Provider, VariableNames};
pub use workspace::MAX_ENV_FILES_PER_CHECKOUT;
pub use workspace::{EnvFilesRef, Workspace};

/// The kinds of job that this node runs, as the platform names them.
pub const KINDS: [&str; 2] = ["agent-task", "acceptance-checks"];
const MAX_PAYLOAD_BYTES: usize = 256 * 1024;
const MIN_COMMAND_SECONDS: f64 = 1.0;

/// A plan that has passed every check.
#[derive(Debug)]
pub enum Job {
    AgentTask(Box<AgentTask>),
    AcceptanceChecks(AcceptanceChecks),
}

impl Job {
    /// Parses the JSON `payload` of a job of this `kind`. A refusal names the field at fault.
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

/// A task for a model, with the commands to run before and after it.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AgentTask {
    pub task_id: Label,
    pub run_id: Option<Label>,
    /// The repositories to check out.
    pub workspace: Option<Workspace>,
    /// A directory on the node to work in instead.
    pub workspace_path: Option<PathBuf>,
    /// The model step. Without one, nothing is committed.
    pub execution: Option<Execution>,
    /// These run first. If a required one fails, nothing else runs.
    pub setup: AtMost<8, Command>,
    /// These run after the model.
    pub steps: AtMost<16, Command>,
    /// These run last, and decide the gate.
    pub acceptance_checks: AtMost<32, Command>,
    pub git: Option<GitPlan>,
    pub mcp: Option<Mcp>,
}

impl AgentTask {
    /// The rules that span fields.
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

/// Checks to run in a directory that is already on the node.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct AcceptanceChecks {
    pub workspace_path: PathBuf,
    pub checks: AtMost<32, Command>,
}

/// What to do with the work. By default it is committed and pushed.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GitPlan {
    commit: Option<bool>,
    push: Option<bool>,
    pub commit_message: Option<CommitMessage>,
}

impl GitPlan {
    pub fn with_message(message: CommitMessage) -> Self {
        Self { commit_message: Some(message), ..Self::default() }
    }

    pub fn commits(&self) -> bool {
        self.commit.unwrap_or(true)
    }

    pub fn pushes(&self) -> bool {
        self.push.unwrap_or(true)
    }
}

/// One shell script of a job: a part of its setup, a step or a check.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Command {
    pub id: Label,
    pub command: Script,
    pub cwd: Option<Subdirectory>,
    /// The mount to run in, if not the primary checkout.
    pub mount_dir: Option<MountDir>,
    timeout_sec: Option<f64>,
    required: Option<bool>,
    /// The owner's variables that this command asks for.
    pub env_passthrough: VariableNames,
}

impl Command {
    /// A required command in the primary checkout, with its phase's usual time.
    pub fn new(id: Label, command: Script) -> Self {
        Self {
            id,
            command,
            cwd: None,
            mount_dir: None,
            timeout_sec: None,
            required: None,
            env_passthrough: VariableNames::default(),
        }
    }

    /// Whether its failure fails the job.
    pub fn is_required(&self) -> bool {
        self.required.unwrap_or(true)
    }

    /// Whether the repository declared it. The owner's variables are never for such a command.
    pub fn is_from_repository(&self) -> bool {
        self.id.starts_with("repo/")
    }

    /// The time that the plan asks for or else the default, within a second and `most_seconds`.
    pub fn timeout(&self, default_seconds: f64, most_seconds: f64) -> Duration {
        let asked = self.timeout_sec.filter(|seconds| *seconds > 0.0);
        let seconds = asked.unwrap_or(default_seconds).clamp(MIN_COMMAND_SECONDS, most_seconds);
        Duration::from_secs_f64(seconds)
    }
}

fn from_json<T: DeserializeOwned>(payload: &str) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(payload))
        .map_err(|error| anyhow!("payload: {error}"))
}

/// Refuses a command that would run in a mount that the job does not have.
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
