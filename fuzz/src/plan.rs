//! What a node accepts from a plan.

use std::{
    path::{Component, Path},
    process::{Command, Stdio},
};

use fleet_node::job::{CloneUrl, Job, names::Branch};
use url::Url;

use crate::input;

/// A refusal names the payload. An accepted job names no place outside its checkouts, and never
/// pushes to its base.
pub fn job(data: &[u8]) -> Option<()> {
    let parsed = Job::parse("agent-task", input(data)?);
    let parsed = parsed.inspect_err(|error| assert!(error.to_string().starts_with("payload: ")));
    let Job::AgentTask(task) = parsed.ok()? else { panic!("the kind changed") };

    let stays_below = |path: &str| {
        let path = path.replace('\\', "/");
        Path::new(&path)
            .components()
            .all(|it| matches!(it, Component::Normal(_) | Component::CurDir))
    };
    for repository in task.workspace.iter().flat_map(|workspace| workspace.repositories()) {
        assert!(!repository.writable || repository.branch != repository.base);
        assert!(repository.mount_dir.iter().all(|dir| stays_below(dir) && !dir.contains('/')));
        for path in &repository.env_files {
            assert!(stays_below(path) && !format!("/{path}/").to_lowercase().contains("/.git/"));
        }
    }
    for command in task.setup.iter().chain(&*task.steps).chain(&*task.acceptance_checks) {
        assert!(command.cwd.as_deref().is_none_or(stays_below));
        assert!((1..=60).contains(&command.timeout(10.0, 60.0).as_secs()));
    }
    assert!(task.execution.iter().flat_map(|it| &it.model).all(|model| !model.starts_with('-')));
    Some(())
}

/// An accepted URL is no option, path or helper, and a URL library agrees on where a token goes.
pub fn clone_url(data: &[u8]) -> Option<()> {
    let url = CloneUrl::try_from(input::<String>(data)?).ok()?;
    let text = url.as_str();
    assert!(!text.starts_with(['-', '/']) && !text.contains(char::is_whitespace));
    assert!(!text.split_once(':')?.1.starts_with(':'), "Git would run a remote helper");
    if let Some(parsed) = Url::parse(text).ok().filter(|_| text.contains("://")) {
        assert!(matches!(parsed.scheme(), "https" | "ssh"));
        assert!(parsed.password().or(parsed.query()).or(parsed.fragment()).is_none());
    }
    if url.github_repository().is_some() {
        let parsed = Url::parse(text).expect("a URL");
        assert_eq!(parsed.origin().ascii_serialization(), "https://github.com");
        assert_eq!((parsed.username(), parsed.path_segments()?.count()), ("", 2));
    }
    Some(())
}

/// A name that the node accepts, Git accepts.
pub fn branch(data: &[u8]) -> Option<()> {
    let branch = Branch::try_from(input::<String>(data)?).ok()?;
    let mut git = Command::new("git");
    git.args(["check-ref-format", "--branch", &branch]).env("GIT_DIR", "none");
    assert!(git.stdout(Stdio::null()).status().expect("Git on PATH").success(), "{branch:?}");
    Some(())
}
