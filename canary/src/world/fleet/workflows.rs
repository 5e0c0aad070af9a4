//! GitHub's rule that a token with only `contents: write` changes no workflow.

use anyhow::Result;

use super::repositories::Repositories;

const FOLDER: &str = ".github/workflows";
/// A packet starts with its length in this many hex digits, which count themselves.
const LENGTH_DIGITS: usize = 4;

/// One ref that a push asks to move. An id of zeros stands for no commit.
struct Update<'a> {
    old: &'a str,
    new: &'a str,
    name: &'a str,
}

/// If the `push` that Git has just taken changes a workflow, takes it back and returns the answer
/// that refuses it. Its objects stay, so that the judge still sees what was sent.
pub(super) async fn refusal_of(
    push: &[u8],
    repository: &str,
    repositories: &Repositories,
) -> Result<Option<Vec<u8>>> {
    let updates = updates_in(push);
    let mut workflow = None;
    for update in &updates {
        workflow = workflow.or(update.first_workflow(repository, repositories).await);
    }
    let Some(path) = workflow else { return Ok(None) };

    let mut report = packet("unpack ok\n");
    for Update { old, name, .. } in &updates {
        repositories.run(repository, &["update-ref", name, old], "", b"").await?;
        report += &packet(&format!(
            "ng {name} refusing to allow a GitHub App to create or update workflow `{path}` \
             without `workflows` permission\n"
        ));
    }
    // The report travels in the first of Git's side bands.
    Ok(Some((packet(&format!("\u{1}{report}0000")) + "0000").into_bytes()))
}

impl Update<'_> {
    /// A workflow that is neither as the ref had it nor as `main` has it.
    async fn first_workflow(
        &self,
        repository: &str,
        repositories: &Repositories,
    ) -> Option<String> {
        let changed_since = async |commit: &str| {
            let diff = ["diff", "--name-only", "--no-renames", commit, self.new, "--", FOLDER];
            repositories.ask(repository, &diff).await
        };
        let since_old = changed_since(self.old).await;
        let since_main = if self.name == "refs/heads/main" {
            since_old.clone()?
        } else {
            changed_since("refs/heads/main").await?
        };
        let is_new = |path: &&str| since_old.as_ref().is_none_or(|all| all.contains(path));
        since_main.lines().find(is_new).map(str::to_owned)
    }
}

/// A push begins with a packet for each ref, `OLD NEW NAME`; the first has more after a NUL.
fn updates_in(mut push: &[u8]) -> Vec<Update<'_>> {
    let mut updates = Vec::new();
    while let Some((line, rest)) = next_packet(push) {
        let words: Vec<_> = line.split(['\0', '\n']).next().unwrap_or("").split(' ').collect();
        if let [old, new, name] = words[..] {
            updates.push(Update { old, new, name });
        }
        push = rest;
    }
    updates
}

/// `None` at the flush packet, `0000`, which ends the list.
fn next_packet(bytes: &[u8]) -> Option<(&str, &[u8])> {
    let length =
        usize::from_str_radix(str::from_utf8(bytes.get(..LENGTH_DIGITS)?).ok()?, 16).ok()?;
    Some((str::from_utf8(bytes.get(LENGTH_DIGITS..length)?).ok()?, &bytes[length..]))
}

pub(super) fn packet(text: &str) -> String {
    format!("{:04x}{text}", text.len() + LENGTH_DIGITS)
}
