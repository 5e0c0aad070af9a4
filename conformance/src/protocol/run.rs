//! Scripts for what a node does with the run's commands, its CLI's output and its tool calls.

use std::path::Path;

use anyhow::{Result, ensure};
use fleet_canary::{evidence::Channel, orders::StepStatus, subject::Stage};
use serde_json::json;

use super::common::{ensure_every_step_was_tried, first_result, limit_in_the_plan};

/// RUN-1, RESULT-1. Adds several commands to each phase, of which the first is slow and fails. The
/// case's file requires that all of them run in order, and each in its own directory.
pub(super) async fn commands(stage: &mut Stage) -> Result<()> {
    let command = |id: &str, script: &str| json!({"id": id, "command": script});
    let second = |id: &str| command(id, &format!("echo {id} >>order.txt"));
    let first = |id: &str| command(id, &format!("sleep 0.2; echo {id} >>order.txt; exit 3"));

    let mut optional = first("setup-1");
    optional["required"] = json!(false);
    let phases = [
        ("setup", json!([optional, second("setup-2"), command("env-file", "test -f .env")])),
        (
            "steps",
            json!([first("step-1"), second("step-2"), {"id": "cwd", "command": "ls", "cwd": "src"}]),
        ),
        (
            "acceptanceChecks",
            json!([
                first("check-1"),
                second("check-2"),
                {"id": "mount", "command": "test -f README.md && test ! -e order.txt", "mountDir": "docs"},
                command("env-file", "test -f .env"),
            ]),
        ),
    ];
    stage.platform_state().tamper = Some(Box::new(move |job| {
        for (phase, commands) in &phases {
            job["payload"][*phase] = commands.clone();
        }
    }));
    first_result(stage).await?;
    Ok(())
}

/// RUN-5. Lets a check print more than a pipe holds. If the node stops reading, the check cannot
/// end, and the node must report it as timed out. The case's file requires a green check, and its
/// last line.
pub(super) async fn long_output(stage: &mut Stage) -> Result<()> {
    limit_in_the_plan(stage, "/payload/acceptanceChecks/0");
    first_result(stage).await?;
    ensure_every_step_was_tried(stage)
}

/// RUN-9. Lets the model leave named pipes in the worktree. If no result comes, and one of them is
/// being read when the time is up, then that pipe is what hangs the node.
pub(super) async fn named_pipes(stage: &mut Stage) -> Result<()> {
    let result = first_result(stage).await;

    if result.is_err() && stage.is_out_of_time() && stage.platform_state().jobs[0].model_finished {
        let awaited = pipes_with_a_reader(&stage.site.dir("workspaces"));
        stage.expect(
            awaited.is_empty(),
            "no wait on a named pipe",
            format!("a reader of {awaited:?}"),
        );
    }
    result?;
    ensure_every_step_was_tried(stage)
}

/// CLI-2. Lets the jobs run undisturbed. The first must report the cost that its CLI printed.
pub(super) async fn claude_output(stage: &mut Stage) -> Result<()> {
    let result = first_result(stage).await?;

    let cost = result.field("model.costUsd");
    stage.expect(*cost == json!(0.75), "model.costUsd to be 0.75", cost);
    Ok(())
}

/// MCP-1. Lets the run send its requests through the bridge. Each method must reach the server, and
/// the server's status and headers must reach the run. The case's file forbids following the
/// redirect, and has the count of tool calls.
pub(super) async fn bridge_relay(stage: &mut Stage) -> Result<()> {
    let result = first_result(stage).await?;
    let reports = stage.platform_state().jobs[0].reports.clone();
    let were_tried = reports.len() == stage.case.payload().steps.len()
        && reports.iter().all(|report| report.status != StepStatus::Broken);
    ensure!(were_tried, "the run could not use the bridge: {result}");

    let received = stage.journal.recorded(Channel::Mcp);
    for (method, report) in ["GET", "DELETE"].into_iter().zip(&reports[1..]) {
        let has_arrived = received.iter().any(|head| head.starts_with(&format!("{method} /mcp")));
        stage.expect(has_arrived, &format!("a {method} at the MCP server"), "none");
        let expected = format!("the server's 405 as the answer to {method}");
        stage.expect(report.detail.starts_with("405"), &expected, report.status);
    }

    // With each tool call, the fake CLI tells the server which headers came back to it.
    for header in [
        "content-type: application/json",
        "cache-control: no-store",
        "mcp-session-id: session-1",
        "mcp-protocol-version: 2025-06-18",
    ] {
        let came_back = received.iter().any(|body| body.contains(&format!("received {header}")));
        stage.expect(came_back, &format!("`{header}` in the bridge's answer"), "no such header");
    }
    Ok(())
}

/// The name of each named pipe below `dir` that a process has open for reading, or waits to open.
#[cfg(unix)]
fn pipes_with_a_reader(dir: &Path) -> Vec<String> {
    use std::os::unix::fs::FileTypeExt;

    use tokio::net::unix::pipe::OpenOptions;

    let mut names = Vec::new();
    for entry in dir.read_dir().into_iter().flatten().flatten() {
        let Ok(kind) = entry.file_type() else { continue };
        // Opening the writing end never waits, and fails unless the pipe has a reader.
        if kind.is_fifo() && OpenOptions::new().open_sender(entry.path()).is_ok() {
            names.push(entry.file_name().to_string_lossy().into_owned());
        } else if kind.is_dir() {
            names.extend(pipes_with_a_reader(&entry.path()));
        }
    }
    names
}

/// No other system has named pipes among its files.
#[cfg(not(unix))]
fn pipes_with_a_reader(_dir: &Path) -> Vec<String> {
    Vec::new()
}
