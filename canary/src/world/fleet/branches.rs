//! Reads the pushed branches back, for the stand-ins that play their next readers.

use std::{collections::BTreeMap, io::BufRead};

use anyhow::{Context, Result};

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
    let listing = text(listing);
    // An entry is `MODE TYPE ID`, a tab and the path.
    let entries = listing.split('\0').filter_map(|entry| entry.split_once('\t'));
    let blobs = Vec::from_iter(
        entries.filter_map(|(summary, path)| Some((summary.split_once(" blob ")?.1, path))),
    );
    let ids = String::from_iter(blobs.iter().map(|(id, _)| format!("{id}\n")));
    let batch = repositories
        .run(repository, &["cat-file", "--batch=%(objectsize)"], "", ids.as_bytes())
        .await?;

    // Each object is its size, a newline, its content and another newline.
    let (mut files, mut rest) = (BTreeMap::new(), &batch[..]);
    for (_, path) in blobs {
        let mut size = String::new();
        rest.read_line(&mut size)?;
        let content = rest
            .split_off(..size.trim().parse::<usize>()? + 1)
            .context("an object is cut short")?;
        files.insert(path.to_owned(), text(content[..content.len() - 1].to_vec()));
    }
    Ok(files)
}

fn text(bytes: Vec<u8>) -> String {
    String::from_utf8_lossy(&bytes).into_owned()
}
