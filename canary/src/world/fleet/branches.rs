//! Reads the pushed branches back, for the stand-ins that play their next readers.

use std::collections::BTreeMap;

use anyhow::Result;

use super::repositories::Repositories;
use crate::evidence::{Files, PushedBranch, RefState};

/// `fleet-node run` never adds to a branch. So a task's later job starts from the earlier one's, and
/// makes a branch with this after that name.
pub(super) const LATER_JOBS_SUFFIX: &str = "-next";

/// Every branch among `refs` that the case has made.
pub(super) async fn read(
    repositories: &Repositories,
    refs: &[RefState],
) -> Result<Vec<PushedBranch>> {
    let mut branches = Vec::new();
    for RefState { repository, name, before, after } in refs {
        let (Some(branch), None, Some(head)) = (name.strip_prefix("refs/heads/"), before, after)
        else {
            continue;
        };
        let find = |name| refs.iter().find(|state| state.is_branch(repository, name));
        let earlier =
            branch.strip_suffix(LATER_JOBS_SUFFIX).and_then(|name| find(name)?.after.as_ref());
        let Some(base) = earlier.or_else(|| find("main")?.before.as_ref()) else { continue };

        let log = ["log", "-z", "--format=%B", head, "--not", base];
        let log = text(repositories.run(repository, &log, "", b"").await?);
        branches.push(PushedBranch {
            repository: repository.clone(),
            name: branch.to_owned(),
            before: files_in(repositories, repository, base).await?,
            after: files_in(repositories, repository, head).await?,
            messages: log.split_terminator('\0').map(str::to_owned).collect(),
        });
    }
    Ok(branches)
}

async fn files_in(repositories: &Repositories, repository: &str, commit: &str) -> Result<Files> {
    let listing = repositories.run(repository, &["ls-tree", "-r", "-z", commit], "", b"").await?;
    let mut files = BTreeMap::new();
    // An entry is `MODE TYPE ID`, a tab and the path.
    for (summary, path) in text(listing).split('\0').filter_map(|entry| entry.split_once('\t')) {
        if let Some((_mode, id)) = summary.split_once(" blob ") {
            let content = repositories.run(repository, &["cat-file", "blob", id], "", b"").await?;
            files.insert(path.to_owned(), text(content));
        }
    }
    Ok(files)
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}
