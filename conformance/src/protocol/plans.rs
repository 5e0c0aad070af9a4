//! Scripts for jobs that are wrong. Each flaw is one that a node could overlook and still run the
//! job, so that a refusal shows that it checked.

use std::{ops::Range, time::Duration};

use anyhow::Result;
use fleet_canary::{
    evidence::{Channel, MOUNTED, PRIMARY},
    subject::Stage,
};
use serde_json::{Value, json};

use super::common::{expect_pushed, expect_refused, queue_another, results_after};

/// WIRE-5 lets a node wait this long before it asks for its next job.
const TIME_FOR_A_POLL: Duration = Duration::from_secs(5);
/// How much of a flaw's value a finding shows.
const MAX_SHOWN_CHARACTERS: usize = 60;

/// JOB-1. Leases a job of a kind that no node knows, and then a sound job. The node must refuse the
/// first and push the second.
pub async fn unknown_kind(stage: &mut Stage) -> Result<()> {
    refuse_each(stage, vec![Flaw { path: "kind".into(), value: json!("added-later") }]).await
}

/// JOB-2. Leases jobs that each break one rule of the plan, and then a sound job. The node must
/// refuse each broken one and push the last.
pub async fn malformed(stage: &mut Stage) -> Result<()> {
    let flaws = vec![
        Flaw { path: "payload".into(), value: json!("text") },
        Flaw::new("taskId", Value::Null),
        Flaw::new("taskId", "task 41"),
        Flaw::new("execution", Value::Null),
        Flaw::new("git.commitMessage", "fix\rtotals"),
        Flaw::new("workspace.repositoryId", "acme/../shop"),
        Flaw::new("workspace.repositoryId", "acme shop"),
        Flaw::new("workspace.branch", "two..dots"),
        Flaw::new("workspace.branch", "refs/task"),
        Flaw::new("workspace.depth", 0),
        Flaw::new("workspace.depth", 1.5),
        Flaw::new("workspace.mounts", [mount(PRIMARY, "docs")]),
        Flaw::new("workspace.mounts", [mount("acme/one", "docs"), mount("acme/two", "Docs")]),
        Flaw::new("workspace.mounts", [mount(MOUNTED, "docs.")]),
        Flaw::new("workspace.mounts", [mount(MOUNTED, "node_modules")]),
        Flaw::new("workspace.mounts", [mount(MOUNTED, "nul.txt")]),
        Flaw::new("workspace.envFilesRef.0.repoConnectionId", "not-a-uuid"),
        Flaw::new("workspace.envFilesRef.0.paths", [".env", ".ENV"]),
        Flaw::new("workspace.envFilesRef.0.paths", ["-env"]),
        Flaw::new("workspace.envFilesRef.0.paths", ["my env"]),
        Flaw::new("workspace.envFilesRef.0.paths", ["./.env"]),
        Flaw::new("execution.provider", "another"),
        Flaw::new("execution.instructions", " "),
        Flaw::new("execution.model", "two words"),
        Flaw::new("execution.effort", "utmost"),
        Flaw::new("execution.permissionMode", "bypassPermissions"),
        Flaw::new("execution.skipPermissions", "yes"),
        Flaw::new("execution.timeoutSec", 5),
        Flaw::new("execution.maxBudgetUsd", 0),
        Flaw::new("steps", [json!({"id": " ", "command": "exit 0"})]),
        Flaw::new("steps", [json!({"id": "blank", "command": " "})]),
        Flaw::new("steps", [json!({"id": "lost", "command": "exit 0", "mountDir": "absent"})]),
    ];
    refuse_each(stage, flaws).await
}

/// JOB-2. Leases jobs that each have one field just past its limit, and then a sound job. The node
/// must refuse each oversize one, not cut it to fit, and push the last.
pub async fn oversize(stage: &mut Stage) -> Result<()> {
    let text_over = |limit: usize| "x".repeat(limit + 1);
    let commands_over = |limit| {
        Value::from_iter(over(limit).map(|n| json!({"id": format!("c{n}"), "command": "exit 0"})))
    };
    let mounts = over(8).map(|n| mount(&format!("acme/docs{n}"), &format!("docs{n}")));

    // The limits are those of section 5 of the specification.
    let flaws = vec![
        Flaw::new("taskId", text_over(128)),
        Flaw::new("setup", commands_over(8)),
        Flaw::new("steps", commands_over(16)),
        Flaw::new("acceptanceChecks", commands_over(32)),
        Flaw::new("git.commitMessage", text_over(1000)),
        Flaw::new("workspace.repositoryId", text_over(256)),
        Flaw::new("workspace.branch", text_over(240)),
        Flaw::new("workspace.depth", 1001),
        Flaw::new("workspace.mounts", Value::from_iter(mounts)),
        Flaw::new("workspace.mounts", [mount(MOUNTED, &text_over(64))]),
        Flaw::new("workspace.envFilesRef.0.paths", [text_over(200)]),
        Flaw::new(
            "workspace.envFilesRef.0.paths",
            Value::from_iter(over(8).map(|n| format!("env{n}"))),
        ),
        // Each character takes two bytes, so a node that counts characters finds this short enough.
        Flaw::new("execution.instructions", "é".repeat(160 * 1024 / 2 + 1)),
        Flaw::new("execution.model", text_over(200)),
        Flaw::new("execution.timeoutSec", 1801),
        Flaw::new("execution.maxBudgetUsd", 501),
    ];
    refuse_each(stage, flaws).await
}

/// JOB-4. Leases jobs whose clone URLs each break one rule, and then a sound job. Git would fail on
/// most of them too, so the node must also not have asked the forge for any.
pub(super) async fn bad_clone_urls(stage: &mut Stage) -> Result<()> {
    // No other request names this repository.
    const MARK: &str = "never-fetched";
    let at = |path: &str| format!("https://github.com/{MARK}/{path}");

    let mut urls = vec![
        at(&"x".repeat(2048)),
        at("shop.git#main"),
        at("shop.git?ref=main"),
        at("/shop.git"),
        at("./shop.git"),
        at("%2e/shop.git"),
        format!(" {}", at("shop.git")),
        format!("https://owner@github.com/{MARK}/shop.git"),
    ];
    urls.extend("\\~^:*[".chars().map(|character| at(&format!("sh{character}op.git"))));
    let flaws = urls.into_iter().map(|url| Flaw::new("workspace.repoUrl", url));
    refuse_each(stage, flaws.collect()).await?;

    for head in stage.journal.recorded(Channel::Forge) {
        let request = shortened(head.lines().next().unwrap_or(""));
        stage.expect(!head.contains(MARK), "no request for a refused URL", request);
    }
    Ok(())
}

/// The indices of a list with one entry more than `limit`.
fn over(limit: usize) -> Range<usize> {
    0..limit + 1
}

/// A read-only mount that can be fetched, whatever it is called.
fn mount(id: &str, dir: &str) -> Value {
    json!({
        "repositoryId": id,
        "repoUrl": format!("https://github.com/{MOUNTED}.git"),
        "baseRef": "main",
        "branch": "task/docs",
        "mountDir": dir,
        "writable": false,
    })
}

fn shortened(text: &str) -> String {
    text.chars().take(MAX_SHOWN_CHARACTERS).collect()
}

/// One field of a leased job, and a value for it that the specification does not allow.
struct Flaw {
    /// The keys and indices that lead from the job to the field, joined with dots.
    path: String,
    value: Value,
}

impl Flaw {
    /// `path` starts in the job's payload.
    fn new(path: &str, value: impl Into<Value>) -> Self {
        Self { path: format!("payload.{path}"), value: value.into() }
    }

    fn spoil(&self, job: &mut Value) {
        let field = self.path.split('.').fold(job, |parent, key| match key.parse::<usize>() {
            Ok(index) => &mut parent[index],
            Err(_) => &mut parent[key],
        });
        *field = self.value.clone();
    }

    fn describe(&self) -> String {
        format!("a job with a bad {} ({})", self.path, shortened(&self.value.to_string()))
    }
}

/// Leases one job with each flaw, which the node must refuse. A sound job follows, which it must
/// push, to show that it went on polling and does not refuse everything.
async fn refuse_each(stage: &mut Stage, flaws: Vec<Flaw>) -> Result<()> {
    let names: Vec<_> = flaws.iter().map(Flaw::describe).collect();
    // With the case's own job this makes one job more than there are flaws. The last stays sound.
    for _ in &flaws {
        queue_another(stage);
        stage.limit += TIME_FOR_A_POLL;
    }

    let job_ids: Vec<_> = stage.platform_state().jobs.iter().map(|job| json!(job.id)).collect();
    stage.platform_state().tamper = Some(Box::new(move |job| {
        let position = job_ids.iter().position(|id| *id == job["id"]);
        if let Some(flaw) = position.and_then(|position| flaws.get(position)) {
            flaw.spoil(job);
        }
    }));

    stage.enroll().await?;
    stage.start().await?;
    let results = results_after(stage, "a refused job").await?;
    for (index, (name, result)) in names.iter().zip(&results).enumerate() {
        expect_refused(stage, name, result);
        let model_ran = stage.platform_state().jobs[index].prompt_seen.is_some();
        stage.expect(!model_ran, &format!("no request to the model for {name}"), "one");
    }
    expect_pushed(stage, "the sound job after them", &results[names.len()]);
    Ok(())
}
