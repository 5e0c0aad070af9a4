//! Scripts for what a node does with the run's commands, its CLI's output and its tool calls.

use anyhow::{Result, ensure};
use fleet_canary::{evidence::Channel, orders::StepStatus, subject::Stage};
use serde_json::json;

use super::common::first_result;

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
