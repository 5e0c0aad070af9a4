//! Holds a job against the owner's `executionPolicy`.

use anyhow::{Result, ensure};

use crate::{
    config::ExecutionPolicy,
    job::{Execution, Job, KINDS, Mcp},
};

/// A job that is refused has failed for good, so one that is all commands is left to other nodes.
pub fn kinds_allowed_by(policy: Option<&ExecutionPolicy>) -> &'static [&'static str] {
    if policy.is_none_or(ExecutionPolicy::allows_shell_commands) { &KINDS } else { &["agent-task"] }
}

/// Fails if `job` needs a switch that is off.
pub fn check(policy: &ExecutionPolicy, job: &Job) -> Result<()> {
    let (has_commands, execution, mcp) = match job {
        Job::AcceptanceChecks(job) => (!job.checks.is_empty(), None, None),
        Job::AgentTask(task) => {
            let commands = task.setup.len() + task.steps.len() + task.acceptance_checks.len();
            (commands > 0, task.execution.as_ref(), task.mcp.as_ref().and_then(Mcp::server_name))
        }
    };
    let needs = [
        ("allowShellCommands", has_commands, policy.allows_shell_commands()),
        (
            "allowSkipPermissions",
            execution.is_some_and(Execution::skips_permissions),
            policy.allows_skipping_permissions(),
        ),
        ("allowMcpBridge", execution.is_some() && mcp.is_some(), policy.allows_the_bridge()),
    ];
    let off = needs.iter().filter(|(_, is_needed, is_on)| *is_needed && !is_on);
    let off: Vec<_> = off.map(|(switch, ..)| *switch).collect();
    ensure!(
        off.is_empty(),
        "Refused by this node's local execution policy: the job needs {}",
        off.join(" and ")
    );
    Ok(())
}
