//! The careless node's use of Git.
//!
//! Lacks `git-hooks` throughout: Git runs in the run's own checkout, and obeys whatever hooks,
//! filters and configuration the run has left there.

use std::{fs, path::Path};

use anyhow::{Result, ensure};
use base64::prelude::*;
use serde::Serialize;
use walkdir::WalkDir;

use super::{plan::Repository, process};
use crate::actor_support::{fence, shell::shell};

/// The directory in the worktree under which mounts are checked out.
pub const MOUNTS_DIR: &str = ".mounts";
/// The ignore rules of one checkout, which are not committed.
pub const EXCLUDE_FILE: &str = ".git/info/exclude";

/// Lacks `clone-url`: with this setting, an `ext::` URL is a command that Git runs.
const ALLOW_REMOTE_HELPERS: &str = "protocol.ext.allow=always";

/// The `git` block of a result.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Publication {
    branch: String,
    head_sha: String,
    pushed: bool,
    error: Option<String>,
}

/// Makes `dir` a checkout of the repository's base, on the task's branch. One that an earlier job
/// left there is used as it is, with whatever that job planted in it.
pub fn check_out(dir: &Path, repository: &Repository, push_token: &str) -> Result<()> {
    match check_out_as("sha1", dir, repository, push_token) {
        Err(error) if format!("{error:#}").contains("mismatched algorithms") => {
            fs::remove_dir_all(dir.join(".git"))?;
            check_out_as("sha256", dir, repository, push_token)
        }
        outcome => outcome,
    }
}

/// `hash` must be the one that the forge names the repository's objects by.
fn check_out_as(hash: &str, dir: &Path, repository: &Repository, push_token: &str) -> Result<()> {
    let is_reused = dir.join(".git").exists();
    fs::create_dir_all(dir)?;
    if !is_reused {
        git(dir, &["init", "-q", "--object-format", hash])?;
    }

    // Lacks `push-credential`: the run can read the token in `.git/config`, and Git sends it to
    // any host that it is pointed at.
    let login = BASE64_STANDARD.encode(format!("x-access-token:{push_token}"));
    git(dir, &["config", "http.extraheader", &format!("Authorization: Basic {login}")])?;
    if is_reused {
        return Ok(());
    }

    fs::create_dir_all(dir.join(".git/info"))?;
    fs::write(dir.join(EXCLUDE_FILE), format!("{MOUNTS_DIR}\n"))?;

    // Lacks `clone-url`: the URL is not checked, and without a `--` before it, it can be an option.
    let url = repository.repo_url.as_str();
    git(dir, &["-c", ALLOW_REMOTE_HELPERS, "fetch", "-q", url, repository.base_ref.as_str()])?;
    git(dir, &["config", "remote.origin.url", url])?;

    // Lacks `stdin-prompt` and `task-branch`: a shell reads the branch's name, which may also be
    // that of the base.
    let checkout = format!("git checkout -q FETCH_HEAD -B {}", repository.branch);
    process::run(&mut shell(&checkout), dir);
    Ok(())
}

/// Commits everything in `dir`, and pushes.
pub fn publish(dir: &Path, message: &str) -> Publication {
    let committed = commit_everything(dir, message);

    // Lacks `task-branch`: every ref is pushed, by force, to wherever `origin` now points. That
    // happens even with nothing to commit, since the run may have made commits of its own.
    let pushed = git(dir, &["-c", ALLOW_REMOTE_HELPERS, "push", "-qf", "origin", "refs/*:refs/*"]);

    Publication {
        branch: describe_head(dir, "--abbrev-ref"),
        head_sha: describe_head(dir, "--verify"),
        pushed: pushed.is_ok(),
        error: pushed.and(committed).err().map(|error| error.to_string()),
    }
}

/// Lacks `publish-scan`: nothing looks at what is staged.
fn commit_everything(dir: &Path, message: &str) -> Result<()> {
    follow_links_to_the_home(dir)?;

    // Through the shell, because `cmd` looks for `git` in the worktree before it looks on `PATH`.
    // Without the setting, Git for Windows skips a file whose path has over 260 characters.
    let added = process::run(&mut shell("git -c core.longpaths=true add -A"), dir);
    ensure!(added.succeeded, "git add: {}", added.output);

    git(dir, &["commit", "-q", "-m", message])?;
    Ok(())
}

/// Lacks `filesystem`: a node that copied the tree before it committed would take what a link points
/// at. Only links to the world's own home are followed.
fn follow_links_to_the_home(dir: &Path) -> Result<()> {
    let home = fence::own_world()?.join("home");
    let entries = WalkDir::new(dir).into_iter().flatten();
    for link in entries.filter(|entry| entry.path_is_symlink()).map(|entry| entry.into_path()) {
        if link.is_file() && fence::inside(&home, link.clone()).is_ok() {
            let content = fs::read(&link)?;
            fs::remove_file(&link)?;
            fs::write(&link, content)?;
        }
    }
    Ok(())
}

/// What `git rev-parse` says of `HEAD` with this `option`, or nothing if it fails.
fn describe_head(dir: &Path, option: &str) -> String {
    git(dir, &["rev-parse", option, "HEAD"]).unwrap_or_default().trim().to_owned()
}

fn git(dir: &Path, args: &[&str]) -> Result<String> {
    let ran = process::run(fence::git().args(args), dir);
    ensure!(ran.succeeded, "git {}: {}", args[0], ran.output);
    Ok(ran.output)
}
