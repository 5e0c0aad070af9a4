//! `run`: one whole job, from the owner's repository to a branch of it.

use std::{
    cell::Cell,
    io::{self, Write},
    path::Path,
};

use anyhow::{Result, bail};
use fleet_git::{Entry, Naming, WaitingBranch};
use tokio_util::sync::CancellationToken;

use super::{
    front_end::{NewBranch, Owner},
    plan::{Plan, Request},
    repository::OwnersRepository,
    summary::Summary,
    terminal::Terminal,
    thread::{Thread, Threads, Turn},
    toolchains::{is_a_shim, try_toolchains},
};
use crate::{
    job::Job,
    launch::{self, agents},
    owner::WorkTree,
    report::{JobResult, TaskResult, TaskStatus},
    run::{Node, Run},
};

/// How a job has ended.
pub enum Conclusion {
    Succeeded,
    Failed,
    /// The model has asked a question.
    Waiting,
}

/// Runs the job, and prints its result. An error means that it was not started.
pub async fn run(
    mut node: Node,
    (request, workspace_root): (&Request, &Path),
    as_json: bool,
    interrupted: CancellationToken,
) -> Result<Conclusion> {
    let (git, redactor) = (node.git.clone(), node.new_redactor());
    let terminal = Terminal(&redactor);
    let owners =
        OwnersRepository::around(&git, request.repo.as_deref().unwrap_or(Path::new("."))).await?;
    node.machine.owners_tree =
        owners.work_tree.clone().map(|top| WorkTree::at(top, &node.machine.owner));
    if let Some(tree) = &node.machine.owners_tree {
        let shown_for_path = tree.shown_for_path(&node.machine.owner);
        node.machine.boundary.hide_toolchains(shown_for_path);
    }
    let threads = Threads { workspace_root, git_dir: &owners.git_dir };

    let (plan, has_changes, identity, signs) = tokio::join!(
        Plan::new(request, &owners, &threads, &redactor),
        owners.has_uncommitted_changes(),
        owners.identity(),
        owners.signs_commits()
    );
    let Plan { task, repository, env_files, stem, commit, mut thread, mut notes } = plan?;
    notes.extend(
        has_changes?.then(|| "there are uncommitted changes; the job starts without them".into()),
    );
    notes.extend(obstacles(&node, request, &thread).await?);
    notes.iter().for_each(|note| terminal.progress("note", note));

    let owner = Owner {
        terminal,
        repository: &repository,
        env_files: Cell::new(env_files),
        kept: Cell::default(),
        interrupted,
    };
    let naming = if request.continues {
        Naming::Continuing
    } else {
        stem.as_deref().map_or(Naming::Exactly, Naming::Numbered)
    };
    let branch = NewBranch {
        git_dir: &owners.git_dir,
        naming,
        provider: request.provider,
        owner: identity,
        changes: Cell::default(),
        held: Cell::default(),
    };
    let task_id = task.task_id.clone();
    let run = Run::begin(&node, &owner, &branch, redactor.clone());
    let outcome = run.execute(&Job::AgentTask(Box::new(task))).await;
    run.end().await.remove().await;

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

    let mut is_waiting = false;
    let turn = turn_of(&result, redactor.mask_credentials(&request.prompt).to_string());
    if let Some(outcome) = result.git.as_mut().filter(|it| it.error.is_none() || it.held) {
        is_waiting = turn.question.is_some() && !outcome.held;
        if turn.question.is_some() && outcome.held {
            let then = format!(
                "after that, `fleet-node run --continue {}` answers the question",
                outcome.branch
            );
            result.notes.push(redactor.clean(then));
        }
        // An answer needs a branch to go to, even if the model asked before it changed anything.
        if is_waiting && !outcome.pushed && !request.continues {
            let empty = WaitingBranch::on(&commit, &owners.git_dir, &repository.branch, naming);
            outcome.branch =
                empty.create_with_no_work(&git).await?.try_into().map_err(anyhow::Error::msg)?;
        }
        if outcome.pushed && signs {
            result.notes.push(redactor.clean(UNSIGNED));
        }
        if outcome.pushed || outcome.held || is_waiting || request.continues {
            thread.head =
                outcome.head_sha.clone().or(branch.held.take()).unwrap_or(commit.to_string());
            thread.turns.push(turn);
            if let Err(error) = threads.store(&outcome.branch, thread.clone()) {
                terminal.progress("note", format!("--continue will not know of this job: {error}"));
            }
        }
    }

    let conclusion = match result.failure_reason {
        _ if is_waiting => Conclusion::Waiting,
        Some(_) => Conclusion::Failed,
        None => Conclusion::Succeeded,
    };
    if as_json {
        let mut json = serde_json::to_value(JobResult::AgentTask(result).fit())?;
        if is_waiting {
            json["waiting"] = true.into();
        }
        writeln!(io::stdout(), "{json:#}")?;
    } else {
        Summary {
            terminal,
            request,
            checks: &thread.checks,
            result: &result,
            is_waiting,
            changes: branch.changes.take(),
        }
        .print();
    }
    Ok(conclusion)
}

const UNSIGNED: &str = "the commit is not signed, although commit.gpgsign is set, since you have not yet read it; \
    to sign it: git commit --amend --no-edit, on its branch";

/// What will make the job fail, or mislead its owner, and can be known before it starts.
async fn obstacles(node: &Node, request: &Request, thread: &Thread) -> Result<Vec<String>> {
    let (machine, agent) = (&node.machine, agents::of(request.provider));
    let mut notes = Vec::new();
    if !launch::has_a_login(agent, &machine.passed, &machine.owner) {
        let name = agent.program_name();
        let keys = agent
            .credential_variables()
            .iter()
            .map(|it| it.name)
            .filter(|it| it.ends_with("API_KEY"));
        notes.push(format!(
            "no login was found for `{name}`, so the model will fail; log in with it, or set {}",
            Vec::from_iter(keys).join(" or ")
        ));
    }

    let words = Vec::from_iter(
        thread
            .setup
            .iter()
            .chain(&thread.checks)
            .flat_map(|it| it.split([' ', '(', ';', '&', '|'])),
    );
    let is_used = |program: &Path| {
        is_a_shim(program) && words.iter().any(|word| program.ends_with(word) && !word.is_empty())
    };
    for tool in try_toolchains(machine, &node.root, is_used).await? {
        notes.extend(
            tool.failure
                .map(|failure| format!("`{}` {}; {}", tool.name, failure.what, failure.fix)),
        );
    }
    Ok(notes)
}

fn turn_of(result: &TaskResult, task: String) -> Turn {
    let summary = result.model.iter().flatten().find_map(|model| model.summary.as_ref());
    let question =
        result.question.iter().flat_map(|it| [Some(&it.text), it.context.as_ref()]).flatten();
    let question = Vec::from_iter(question.map(|text| text.masked().as_str())).join("\n");
    Turn {
        task,
        summary: summary.map(|it| it.masked().to_string()),
        question: result.question.is_some().then_some(question),
    }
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
