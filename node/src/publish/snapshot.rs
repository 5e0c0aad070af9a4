//! Records a checkout's files through a Git directory made after the run has ended.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};

use crate::{
    boundary::ProcessesGone,
    workspace::{
        Checkout, RunDir,
        env_files::EnvFilesRemoved,
        git::{Call, Git, ObjectId},
        tree,
    },
};

/// Files that configure an agent or CI once they are merged.
const SENSITIVE_NAMES: &str = "claude.md agents.md .mcp.json .claude .codex .github .gitlab-ci.yml \
    .gitmodules .gitattributes .husky .vscode codeowners";
const SALVAGE_TIME: Duration = Duration::from_secs(30);

pub struct Snapshot<'a> {
    pub checkout: &'a Checkout,
    pub(super) git: &'a Git,
    pub(super) git_dir: PathBuf,
    pub(super) changes: Vec<Change>,
    /// Changed paths that belong in Git LFS. An upload takes a filter and a hook, and the node runs
    /// neither.
    pub(super) in_lfs: Vec<Vec<u8>>,
    /// Why Git left some files out, if it did.
    pub(super) unrecorded: Option<anyhow::Error>,
}

pub(super) struct Change {
    pub path: Vec<u8>,
    /// Mode and object id in the parent, as `update-index` reads them.
    before: String,
    /// `None` for a deletion.
    pub blob: Option<ObjectId>,
}

impl Change {
    pub fn name(&self) -> String {
        String::from_utf8_lossy(&self.path).into_owned()
    }
}

impl<'a> Snapshot<'a> {
    pub async fn take(
        git: &'a Git,
        dir: &RunDir,
        checkout: &'a Checkout,
        _: &ProcessesGone,
        _: &EnvFilesRemoved,
    ) -> Result<Self> {
        let root = checkout.root.clone();
        let has_attributes = tokio::task::spawn_blocking(move || tree::make_inert(&root)).await??;
        let git_dir = dir.fresh(&uuid::Uuid::new_v4().simple().to_string())?;
        checkout.borrow_history(&git_dir, &[])?;
        let (changes, in_lfs, unrecorded) = Default::default();
        let mut snapshot = Self { checkout, git, git_dir, changes, in_lfs, unrecorded };

        snapshot.unrecorded = snapshot.call(["add", "--all"]).output().await.err();
        if snapshot.unrecorded.is_some() {
            snapshot.add_what_git_takes().await;
        }
        let diff =
            ["diff-index", "--cached", "--raw", "-z", "--no-renames", checkout.parent.as_str()];
        let listing = snapshot.call(diff.into_iter().chain(["--ignore-submodules=none"]));
        snapshot.changes = parse_changes(&listing.output().await?)?;
        snapshot.undo(|change| is_the_nodes_own(checkout, change)).await?;
        if has_attributes {
            snapshot.in_lfs = snapshot.lfs_changes().await?;
        }
        Ok(snapshot)
    }

    pub fn changed_files(&self) -> usize {
        self.changes.len()
    }

    /// Neither this run nor an earlier one has anything to show.
    pub fn is_empty(&self) -> bool {
        self.changes.is_empty() && self.checkout.parent == self.checkout.base
    }

    pub fn sensitive_paths(&self) -> impl Iterator<Item = String> {
        let is_sensitive = |part: &str| {
            SENSITIVE_NAMES.split_whitespace().any(|name| name.eq_ignore_ascii_case(part))
        };
        self.changes.iter().map(Change::name).filter(move |path| path.split('/').any(is_sensitive))
    }

    pub(super) fn call<'b>(&self, args: impl IntoIterator<Item = &'b str>) -> Call {
        self.git.sealed(&self.git_dir, args).work_tree(&self.checkout.root, &self.checkout.index())
    }

    /// Puts the chosen paths back as the parent has them.
    pub(super) async fn undo(&mut self, chosen: impl Fn(&Change) -> bool) -> Result<()> {
        let undone = self.changes.extract_if(.., |change| chosen(change));
        let entries = undone.flat_map(|it| [it.before.as_bytes(), b"\t", &it.path, b"\0"].concat());
        let entries: Vec<u8> = entries.collect();
        if !entries.is_empty() {
            self.call(["update-index", "-z", "--index-info"]).input(entries).output().await?;
        }
        Ok(())
    }

    /// Saves the changes for the task's next attempt.
    pub(super) async fn keep(&self) -> Result<()> {
        if self.changes.is_empty() {
            return Ok(());
        }
        let partial = self.git_dir.join("kept.patch");
        let output = format!("--output={}", partial.display());
        let diff = ["diff-index", "--cached", "--binary", &output, self.checkout.parent.as_str()];
        self.call(diff).output().await?;
        Ok(fs::rename(partial, &self.checkout.kept_patch)?)
    }

    /// One file that Git rejects fails a whole `add`, so the list is halved until it stands alone.
    async fn add_what_git_takes(&self) {
        let changed = self.call(["ls-files", "-z", "--modified", "--others", "--exclude-standard"]);
        let (listing, started) = (changed.output().await.unwrap_or_default(), Instant::now());
        let paths: Vec<_> = listing.split_inclusive(|byte| *byte == 0).collect();
        let mut groups = vec![&paths[..]];
        while let Some(group) = groups.pop().filter(|_| started.elapsed() < SALVAGE_TIME) {
            let add =
                self.call(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]);
            if add.input(group.concat()).output().await.is_err() && group.len() > 1 {
                groups.extend(group.chunks(group.len().div_ceil(2)));
            }
        }
    }

    async fn lfs_changes(&self) -> Result<Vec<Vec<u8>>> {
        let written = self.changes.iter().filter(|change| change.blob.is_some());
        let paths: Vec<u8> =
            written.flat_map(|change| [&change.path[..], b"\0"].concat()).collect();
        let query = self.call(["check-attr", "-z", "--stdin", "filter"]).input(paths);
        let answer = query.output().await?;
        let fields: Vec<_> = answer.split(|byte| *byte == 0).collect();
        Ok(fields.chunks_exact(3).filter(|it| it[2] == b"lfs").map(|it| it[0].to_vec()).collect())
    }
}

/// Decided here, not by ignore rules: a `.gitignore` that the run wrote would overrule those.
fn is_the_nodes_own(checkout: &Checkout, change: &Change) -> bool {
    let path = change.name().to_ascii_lowercase();
    let is_the_projects = !change.before.starts_with("000000") && !path.ends_with("/question.md");
    path.split('/').next() == Some(".mounts")
        || (path.split('/').any(|part| part == ".ever-works") && !is_the_projects)
        || checkout.repository.env_files.iter().any(|file| file.eq_ignore_ascii_case(&path))
}

fn parse_changes(listing: &[u8]) -> Result<Vec<Change>> {
    let fields: Vec<_> = listing.split(|byte| *byte == 0).collect();
    let parse = |entry: &[&[u8]]| {
        let summary: Vec<_> = str::from_utf8(entry[0]).ok()?.split([':', ' ']).collect();
        let ["", old_mode, _, old_id, new_id, status] = summary[..] else { return None };
        let blob =
            if status == "D" { None } else { Some(ObjectId::parse(new_id.as_bytes()).ok()?) };
        Some(Change { path: entry[1].to_vec(), before: format!("{old_mode} {old_id}"), blob })
    };
    fields.chunks_exact(2).map(parse).collect::<Option<_>>().context("cannot read Git's diff")
}
