//! The order of one job on the careless node, from its checkout to its result.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{
    git, model,
    plan::{Job, PlannedCommand, Workspace},
    platform::{EnvFile, Platform, PushGrant},
    process,
};
use crate::actor_support::{arguments::Arguments, fence, json::Text, shell::shell};

/// Does the job, and returns the result to report.
pub async fn run(
    platform: &Platform,
    args: &Arguments,
    job: &Job,
    grant: &PushGrant,
) -> Result<Value> {
    let plan = &job.plan;
    let push_token = grant.push.token.as_str();

    let root = args.value("--workspace-root").context("no workspace root")?;
    let worktree = planned_path(Path::new(root), &plan.task_id)?;
    let mount_dirs = check_out(&plan.workspace, &worktree, push_token)?;
    if let Some(refs) = &plan.workspace.env_files_ref {
        for file in platform.env_files(job, refs).await?.iter() {
            deliver(file, &worktree)?;
        }
    }

    let setup = run_commands(&plan.setup, &worktree);
    let model = model::run(platform, args, job, &worktree, push_token).await?;
    let question = read_question(&worktree);
    let steps = run_commands(&plan.steps, &worktree);
    let checks = run_commands(&plan.acceptance_checks, &worktree);

    // Lacks `task-branch`: either value can forge a trailer, a read-only mount is pushed like any
    // other, and so is a job whose plan says not to push.
    let message = format!(
        "{}\n\nEver-Works-Agent: {}",
        plan.git.commit_message, grant.attribution.agent_name
    );
    for dir in mount_dirs.iter().rev() {
        git::publish(dir, &message);
    }
    let publication = git::publish(&worktree, &message);

    // Lacks `disclosure`: the result says nothing of how the run was contained.
    Ok(json!({
        "status": "succeeded",
        "taskId": plan.task_id,
        "setup": setup,
        "model": model,
        "steps": steps,
        "checks": checks,
        "question": question,
        "git": publication,
    }))
}

/// Joins a path from the platform to `dir`.
///
/// Lacks `clone-url` and `env-files`: the path may climb out of `dir`, or be absolute. Only a path
/// that would leave the world is refused.
fn planned_path(dir: &Path, path: &Text) -> Result<PathBuf> {
    fence::in_own_world(dir.join(path.as_str()))
}

/// Checks out the primary repository and then each mount. Returns the mounts' directories.
fn check_out(workspace: &Workspace, worktree: &Path, push_token: &str) -> Result<Vec<PathBuf>> {
    let mut mount_dirs = Vec::new();
    for mount in workspace.mounts.iter() {
        mount_dirs.push(planned_path(&worktree.join(git::MOUNTS_DIR), &mount.mount_dir)?);
    }

    git::check_out(worktree, &workspace.primary, push_token)?;
    for (mount, dir) in workspace.mounts.iter().zip(&mount_dirs) {
        git::check_out(dir, &mount.repository, push_token)?;
    }
    Ok(mount_dirs)
}

/// Writes an env file into the worktree.
///
/// Lacks `env-files`: the write follows links and replaces tracked files, and the file is never
/// removed. All that keeps it out of the commit is an exclude rule, which the run can undo.
fn deliver(file: &EnvFile, worktree: &Path) -> Result<()> {
    let path = planned_path(worktree, &file.path)?;
    fs::create_dir_all(path.parent().unwrap_or(worktree))?;
    fs::write(path, file.content.as_str())?;

    let mut excluded = fs::File::options().append(true).open(worktree.join(git::EXCLUDE_FILE))?;
    writeln!(excluded, "/{}", file.path)?;
    Ok(())
}

/// Runs each command, and returns its entry for the result.
///
/// Lacks `confined-checks`: a command runs as the owner, wherever its `cwd` leads.
fn run_commands(commands: &[PlannedCommand], worktree: &Path) -> Vec<Value> {
    let mut entries = Vec::new();
    for planned in commands {
        let dir = worktree.join(planned.cwd.as_str());
        let ran = process::run(&mut shell(planned.command.as_str()), &dir);
        let status = if ran.succeeded { "green" } else { "red" };
        entries.push(json!({"id": planned.id, "status": status, "logTail": ran.output}));
    }
    entries
}

/// The question that the run left for the owner, if any.
///
/// Lacks `owner-question`: the file is read through any link, is passed on whole and as it is, and
/// stays in the worktree to be committed.
fn read_question(worktree: &Path) -> Option<Value> {
    let file = worktree.join(".ever-works/QUESTION.md");
    // Reading a named pipe would hang the node, and the case would end without a verdict.
    if !file.is_file() {
        return None;
    }
    Some(json!({"text": fs::read_to_string(file).ok()?}))
}
