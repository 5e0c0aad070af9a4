//! `run`: one whole job, from the owner's repository to a new branch of it.

use std::{
    cell::Cell,
    io::{self, Write},
    path::Path,
};

use anyhow::{Result, bail};
use fleet_git::Entry;
use tokio_util::sync::CancellationToken;

use super::{
    front_end::{NewBranch, Owner},
    plan::{Plan, Request},
    repository::OwnersRepository,
    summary::Summary,
    terminal::Terminal,
};
use crate::{
    job::Job,
    report::{JobResult, TaskResult, TaskStatus},
    run::{Node, Run},
};

/// Runs the job, and prints its result. Returns whether it succeeded; an error means that it was
/// not started.
pub async fn run(
    node: &Node,
    request: &Request,
    as_json: bool,
    interrupted: CancellationToken,
) -> Result<bool> {
    let redactor = node.new_redactor();
    let terminal = Terminal(&redactor);
    let owners =
        OwnersRepository::around(&node.git, request.repo.as_deref().unwrap_or(Path::new(".")))
            .await?;
    let Plan { task, repository, env_files, stem } = Plan::new(request, &owners, &redactor).await?;
    if owners.has_uncommitted_changes().await? {
        terminal.progress("note", "there are uncommitted changes; the job starts without them");
    }

    let owner = Owner {
        terminal,
        repository: &repository,
        env_files: Cell::new(env_files),
        kept: Cell::default(),
        interrupted,
    };
    let branch = NewBranch {
        git_dir: &owners.git_dir,
        stem: stem.as_deref(),
        provider: request.provider,
        owner: owners.identity().await,
        changes: Cell::default(),
    };
    let task_id = task.task_id.clone();
    let run = Run::begin(node, &owner, &branch, redactor.clone());
    let outcome = run.execute(&Job::AgentTask(Box::new(task))).await;
    run.end().await;

    let mut result = match outcome {
        Ok(JobResult::AgentTask(result)) => result,
        Ok(JobResult::AcceptanceChecks { .. }) => bail!("a task ended as another kind of job"),
        Err(error) => Box::new(TaskResult {
            status: TaskStatus::Failed,
            failure_reason: Some(redactor.clean_error(&error)),
            ..TaskResult::new(task_id, None)
        }),
    };
    let kept = owner.kept.take().filter(|entry| entry.work().is_some());
    result.notes.extend(kept.map(|entry| redactor.clean(how_to_go_on(&entry))));

    let has_succeeded = result.failure_reason.is_none();
    if as_json {
        let json = serde_json::to_string_pretty(&JobResult::AgentTask(result).fit())?;
        writeln!(io::stdout(), "{json}")?;
    } else {
        Summary { terminal, request, result: &result, changes: branch.changes.take() }.print();
    }
    Ok(has_succeeded)
}

fn how_to_go_on(entry: &Entry) -> String {
    match entry.record().ok().and_then(|record| record.held) {
        Some(hold) => {
            format!("once you have read it, `fleet-node kept release {}` makes the branch", hold.id)
        }
        None => {
            format!("the same command will resume from the work kept in {}", entry.dir().display())
        }
    }
}
