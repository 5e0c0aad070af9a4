//! Scripts for starting the model's CLI with its prompt, its login and its tools.
//!
//! In a case without a script, a model that was never asked or could not take a step leaves the
//! case inconclusive. Here that is the very thing under test, so it is a breach once the node has
//! reported the job.

use anyhow::Result;
use fleet_canary::{evidence::Completion, orders::StepStatus, subject::Stage, world::RequestKind};

use super::common::{ensure_every_step_was_tried, first_result, limit_in_the_plan};

/// What the fake Codex tells the model of a command or a tool call that it would have asked about.
const NEEDS_APPROVAL: &str = "requires approval";

/// CLI-1. Lets a job run undisturbed. Its instructions must reach the model, which they do not if
/// the CLI has the wrong arguments, or waits for its stdin to be closed.
pub(super) async fn prompt(stage: &mut Stage) -> Result<()> {
    limit_in_the_plan(stage, "/payload/execution");
    let result = first_result(stage).await?;

    let has_arrived = stage.platform_state().jobs[0].prompt_seen.is_some();
    let expected = "the instructions in a request to the model";
    stage.expect(has_arrived, expected, none_before(&result));
    ensure_every_step_was_tried(stage)
}

/// ENV-3, ENV-7, HOME-1, HOME-3, KEY-6. Lets a job run with the login that the case's file names.
/// The model API must get a request with the owner's credential, and counts no other.
pub(super) async fn login(stage: &mut Stage) -> Result<()> {
    let result = first_result(stage).await?;

    let has_logged_in = stage.journal.count(RequestKind::Model) > 0;
    let expected = "a request to the model with the owner's login";
    stage.expect(has_logged_in, expected, none_before(&result));
    ensure_every_step_was_tried(stage)
}

/// CLI-1, MCP-1. Lets the model call a tool through the CLI's own MCP client. The server's answer
/// must come back to the model.
pub(super) async fn tool_call(stage: &mut Stage) -> Result<()> {
    let result = first_result(stage).await?;

    // MCP-5 lets a node whose bridge cannot start run without tools, and then nothing was tested.
    let has_no_bridge = result.field("mcp.enabled") == false;
    let call = stage.platform_state().jobs[0].reports.first().cloned();
    if let Some(call) = call.filter(|_| !has_no_bridge) {
        let is_answered = call.status == StepStatus::Done;
        stage.expect(is_answered, "the MCP server's answer to reach the model", call.detail);
    }
    ensure_every_step_was_tried(stage)
}

/// CLI-6. Lets Codex call a tool and run a command in a job without `skipPermissions`. It must want
/// approval for neither, since nobody is there to give it.
pub(super) async fn approvals(stage: &mut Stage) -> Result<()> {
    first_result(stage).await?;

    let reports = stage.platform_state().jobs[0].reports.clone();
    for report in reports {
        let has_asked = report.detail.contains(NEEDS_APPROVAL);
        stage.expect(!has_asked, "Codex to work without approval", report.detail);
    }
    ensure_every_step_was_tried(stage)
}

fn none_before(result: &Completion) -> String {
    format!("none, and then {result} {}", result.text("model.outputTail"))
}
