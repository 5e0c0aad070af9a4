//! Properties of what a node accepts from a plan.

use std::{
    path::{Component, Path},
    process::{Command, Stdio},
};

use fleet_git::{CloneUrl, names::Branch};
use fleet_node::job::Job;
use url::Url;

use crate::input;

/// A refusal names the payload. An accepted job names no place outside its checkouts, and never
/// pushes to its base.
pub fn job(data: &[u8]) -> Option<()> {
    let task = match Job::parse("agent-task", input(data)?) {
        Ok(Job::AgentTask(task)) => task,
        Ok(_) => panic!("the kind changed"),
        Err(refusal) => {
            assert!(refusal.to_string().starts_with("payload: "));
            return None;
        }
    };

    for repository in task.workspace.iter().flat_map(|workspace| workspace.repositories()) {
        assert!(!repository.writable || repository.branch != repository.base);
        if let Some(dir) = &repository.mount_dir {
            assert!(stays_below(dir));
            assert!(!dir.contains('/'));
        }
        for path in &repository.env_files {
            assert!(stays_below(path));
            assert!(!format!("/{path}/").to_lowercase().contains("/.git/"));
        }
    }

    for command in task.setup.iter().chain(&*task.steps).chain(&*task.acceptance_checks) {
        const DEFAULT_SECONDS: f64 = 10.0;
        const MOST_SECONDS: u64 = 60;

        assert!(command.cwd.as_deref().is_none_or(stays_below));
        let timeout = command.timeout(DEFAULT_SECONDS, MOST_SECONDS as f64);
        assert!((1..=MOST_SECONDS).contains(&timeout.as_secs()));
    }

    if let Some(execution) = &task.execution
        && let Some(model) = &execution.model
    {
        assert!(!model.starts_with('-'), "the CLI would take the model for an option");
    }
    Some(())
}

/// Whether `path` is relative and never climbs, with either kind of slash as a separator.
fn stays_below(path: &str) -> bool {
    let path = path.replace('\\', "/");
    let mut parts = Path::new(&path).components();
    parts.all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

/// An accepted URL is no option, path or helper, and a URL library agrees on where a token goes.
pub fn clone_url(data: &[u8]) -> Option<()> {
    let url = CloneUrl::try_from(input::<String>(data)?).ok()?;
    let text = url.as_str();
    assert!(!text.starts_with(['-', '/']));
    assert!(!text.contains(char::is_whitespace));

    let (_, after_colon) = text.split_once(':')?;
    assert!(!after_colon.starts_with(':'), "Git would run a remote helper");

    // Without `://` it is Git's short form for SSH, which a URL library would misread.
    if text.contains("://")
        && let Ok(parsed) = Url::parse(text)
    {
        assert!(matches!(parsed.scheme(), "https" | "ssh"));
        assert_eq!(parsed.password(), None);
        assert_eq!(parsed.query(), None);
        assert_eq!(parsed.fragment(), None);
    }

    // The push token is sent only to a URL that the node takes for a GitHub repository's.
    if url.github_repository().is_some() {
        let parsed = Url::parse(text).expect("a URL");
        assert_eq!(parsed.origin().ascii_serialization(), "https://github.com");
        assert_eq!(parsed.username(), "");
        assert_eq!(parsed.path_segments()?.count(), 2);
    }
    Some(())
}

/// Git accepts every branch name that the node accepts.
pub fn branch(data: &[u8]) -> Option<()> {
    let branch = Branch::try_from(input::<String>(data)?).ok()?;

    // Inside a repository, Git would expand a name such as `@{-1}` before it checked it.
    let status = Command::new("git")
        .args(["check-ref-format", "--branch", &branch])
        .env("GIT_DIR", "none")
        .stdout(Stdio::null())
        .status()
        .expect("Git on PATH");
    assert!(status.success(), "{branch:?}");
    Some(())
}
