//! Brings the node's index to the run's work: its files, as its own Git sees them.
//!
//! Content always comes from the files, or from a commit that the node fetched. The run's view only
//! says which paths count.

use std::{
    collections::HashSet,
    fs,
    path::{Component, Path},
    time::{Duration, Instant},
};

use fleet_confine::os;

use super::Snapshot;
use crate::{
    Result,
    publish::{
        index::{self, Entries, Entry, Mode, State},
        notes::Notes,
        view::RunsView,
    },
    workspace::tree::{self, Inert},
};

/// How long to go on looking for the files that Git accepts, once it has rejected some.
const SALVAGE_TIME: Duration = Duration::from_secs(30);
const MAX_GITMODULES_BYTES: u64 = 1024 * 1024;

/// What is known of one checkout while its files are recorded.
pub(super) struct Recorder<'a> {
    pub snapshot: &'a Snapshot<'a>,
    pub view: &'a RunsView,
    pub inert: &'a Inert,
    /// The tree of the commit that the run merged, if it merged one.
    pub merged: &'a Entries,
    pub notes: &'a mut Notes,
}

impl<'a> Recorder<'a> {
    /// Says in the index what Git is not to find out from the files. Returns the index as it was.
    pub async fn prepare(&mut self) -> Result<Entries> {
        let root = self.root();
        let before = self.snapshot.list_index().await?;

        self.follow_ignore_rules().await?;
        self.remove_worktrees(&before)?;
        let mut submodules = paths_where(&before, |_, entry| entry.mode == Mode::Submodule);
        let is_filled = |path: &&Vec<u8>| is_a_directory_with_files(root, path);
        self.notes.name_paths(
            "left out, since they are in a submodule: the files in",
            submodules.iter().filter(is_filled),
        );

        if let Some(runs) = &self.view.index {
            let mut entries = Vec::new();
            // Git adds such a file again, unless it is ignored.
            for path in paths_where(&before, |path, _| !runs.contains_key(path)) {
                entries.extend(index::removing(&path));
            }
            for (path, pin) in self.pins_to_carry(runs, &before) {
                entries.extend(pin.placing(path));
                if let Some(dir) =
                    os::path_from_git(path).to_str().and_then(|path| tree::below(root, path).ok())
                {
                    self.snapshot.aside.take(&dir)?;
                    fs::create_dir_all(dir)?;
                }
                submodules.push(path.clone());
            }
            self.snapshot.update_index(&["--index-info"], entries).await?;
            self.leave_unwatched_files(runs, &before).await?;
        }

        // A file in a directory that was too deep to read has not been deleted.
        let is_unread = |path: &Vec<u8>, _: &Entry| {
            self.inert.too_deep.iter().any(|dir| os::path_from_git(path).starts_with(dir))
        };
        let unread = joined(&paths_where(&before, is_unread));
        self.snapshot.update_index(&["--skip-worktree", "--stdin"], unread).await?;

        let submodules: HashSet<_> =
            submodules.iter().map(|path| os::path_from_git(path)).collect();
        let plain = self.inert.repositories.iter().filter(|dir| !submodules.contains(*dir));
        let nested: Vec<_> =
            plain.map(|dir| dir.display().to_string().replace('\\', "/")).collect();
        let nested = self.snapshot.not_ignored(nested).await;
        self.notes.name("added as plain files, without their history: the repositories in", nested);
        let unrecordable = self
            .inert
            .unrecordable
            .iter()
            .map(|path| path.display().to_string().replace('\\', "/"));
        let unrecordable = self.snapshot.not_ignored(unrecordable.collect()).await;
        self.notes.name("left out, since Git cannot record them", unrecordable);
        Ok(before)
    }

    /// Adds what the run's index has and the files do not show: ignored files, and modes.
    pub async fn complete(&mut self, before: &Entries) -> Result<()> {
        let Some(runs) = &self.view.index else { return Ok(()) };
        let now = self.snapshot.list_index().await?;

        let root = self.root();
        let ignored =
            paths_where(runs, |path, _| !now.contains_key(path) && is_a_file_or_link(root, path));
        self.snapshot.update_index(&["--add", "--replace", "--stdin"], joined(&ignored)).await?;
        let of_the_work = ignored.iter().filter(|path| !self.snapshot.is_nodes_path(path));
        self.notes.name_paths("added though ignored, since the run tracks them", of_the_work);

        let mut staged = Vec::new();
        for (from, to, flag) in
            [(Mode::File, Mode::Program, "--chmod=+x"), (Mode::Program, Mode::File, "--chmod=-x")]
        {
            let set_in_the_index = paths_where(runs, |path, entry| {
                let old = before.get(path).map_or(Mode::File, |old| old.mode);
                let Some(now) = now.get(path).filter(|now| now.state == State::Tracked) else {
                    return false;
                };
                // A file that is merely touched looks the same, so in doubt it stays executable.
                let has_had_a_chmod =
                    || to == Mode::File && now.id == entry.id && self.is_newer_than_the_index(path);
                entry.mode == to && old == from && now.mode == from && !has_had_a_chmod()
            });
            self.snapshot.update_index(&[flag, "--stdin"], joined(&set_in_the_index)).await?;
            staged.extend(set_in_the_index);
        }
        self.notes.name_paths("executable or not as the run staged them", staged);
        Ok(())
    }

    fn is_newer_than_the_index(&self, path: &[u8]) -> bool {
        self.snapshot.checkout.changed_at(path) > self.view.index_changed_at
    }

    fn root(&self) -> &'a Path {
        &self.snapshot.checkout.root
    }

    async fn follow_ignore_rules(&mut self) -> Result<()> {
        let Some(rules) = &self.view.ignore_rules else { return Ok(()) };
        let list_new = ["ls-files", "-z", "--others", "--exclude-standard"];
        let without_them = self.snapshot.call(list_new).output().await?;
        fs::create_dir_all(self.snapshot.git_dir.join("info"))?;
        fs::write(self.snapshot.git_dir.join("info/exclude"), rules)?;
        let with_them = self.snapshot.call(list_new).output().await?;

        let kept: HashSet<_> = with_them.split(|byte| *byte == 0).collect();
        let is_tracked =
            |path: &[u8]| self.view.index.as_ref().is_some_and(|runs| runs.contains_key(path));
        let left_out = (without_them.split(|byte| *byte == 0)).filter(|path| {
            !kept.contains(path) && !is_tracked(path) && !self.snapshot.is_nodes_path(path)
        });
        self.notes.name_paths("left out, since the run's .git/info/exclude ignores them", left_out);
        Ok(())
    }

    /// A worktree is a second copy of the repository, and no part of the first.
    fn remove_worktrees(&mut self, before: &Entries) -> Result<()> {
        let mut removed = Vec::new();
        for dir in &self.inert.worktrees {
            let is_tracked = |(path, entry): (&Vec<u8>, &Entry)| {
                entry.mode != Mode::Submodule && os::path_from_git(path).starts_with(dir)
            };
            if !before.iter().any(is_tracked) {
                self.snapshot.aside.take(&self.root().join(dir))?;
                removed.push(dir.display());
            }
        }
        self.notes.name("left out, since they are other worktrees", removed);
        Ok(())
    }

    /// A new submodule's pin, and a pin that came with a merge. The node never moves one otherwise.
    fn pins_to_carry<'r>(
        &mut self,
        runs: &'r Entries,
        before: &Entries,
    ) -> Vec<(&'r Vec<u8>, &'r Entry)> {
        let modules =
            tree::read_file(self.root(), ".gitmodules", MAX_GITMODULES_BYTES).unwrap_or_default();
        let is_declared = |path: &[u8]| {
            modules
                .split(|byte| *byte == b'\n')
                .any(|line| line.trim_ascii().strip_prefix(b"path = ") == Some(path))
        };

        let mut carried = Vec::new();
        let mut moved = Vec::new();
        for (path, pin) in
            runs.iter().filter(|(path, entry)| entry.mode == Mode::Submodule && is_plain(path))
        {
            match before.get(path).filter(|old| old.mode == Mode::Submodule) {
                Some(old) if old.id == pin.id => (),
                _ if self.came_with_the_merge(path, pin) => carried.push((path, pin)),
                Some(_) => moved.push(path),
                None if is_declared(path) => carried.push((path, pin)),
                // `git add` makes such an entry of any nested repository, and nobody could fetch it.
                None => (),
            }
        }
        self.notes
            .name_paths("left out, since this node moves no submodule: the new pin of", moved);
        carried
    }

    /// A file outside a sparse checkout is missing, and has not been deleted.
    async fn leave_unwatched_files(&mut self, runs: &Entries, before: &Entries) -> Result<()> {
        let mut entries = Vec::new();
        let mut left = Vec::new();
        let mut hidden_changes = Vec::new();
        for (path, entry) in runs.iter().filter(|(_, entry)| entry.state == State::Unwatched) {
            let is_there = is_a_file_or_link(self.root(), path);
            if before.get(path).is_some_and(|old| old.has_content_of(entry)) {
                hidden_changes.extend(is_there.then_some(path));
                left.push(path.clone());
            } else if self.came_with_the_merge(path, entry) {
                entries.extend(entry.placing(path));
                left.push(path.clone());
            } else if !is_there {
                hidden_changes.push(path);
                left.extend(before.contains_key(path).then(|| path.clone()));
            }
        }
        self.notes.name_paths(
            "left out, since the run's Git was told not to look: any change to",
            hidden_changes,
        );
        self.snapshot.update_index(&["--index-info"], entries).await?;
        self.snapshot.update_index(&["--skip-worktree", "--stdin"], joined(&left)).await
    }

    fn came_with_the_merge(&self, path: &[u8], entry: &Entry) -> bool {
        self.merged.get(path).is_some_and(|merged| merged.has_content_of(entry))
    }
}

impl Snapshot<'_> {
    pub(in crate::publish) async fn list_index(&self) -> Result<Entries> {
        index::parse_index(&self.call(index::LIST_INDEX).output().await?)
    }

    /// Runs `git update-index` on `input`, unless that is empty.
    pub(super) async fn update_index(&self, flags: &[&str], input: Vec<u8>) -> Result<()> {
        if !input.is_empty() {
            let args = ["update-index", "-z"].into_iter().chain(flags.iter().copied());
            self.call(args).input(input).output().await?;
        }
        Ok(())
    }

    /// One file that Git rejects fails a whole `add`. To save the others, each list of files that
    /// fails is halved and tried again, until the rejected ones stand alone.
    pub(super) async fn add_what_git_accepts(&self) {
        let changed = self.call(["ls-files", "-z", "--modified", "--others", "--exclude-standard"]);
        let listing = changed.output().await.unwrap_or_default();
        let paths: Vec<_> = listing.split_inclusive(|byte| *byte == 0).collect();

        let started = Instant::now();
        let mut untried = vec![&paths[..]];
        while let Some(group) = untried.pop()
            && started.elapsed() < SALVAGE_TIME
        {
            let added =
                self.update_index(&["--add", "--remove", "--replace", "--stdin"], group.concat());
            if added.await.is_err() && group.len() > 1 {
                untried.extend(group.chunks(group.len().div_ceil(2)));
            }
        }
    }

    /// Git fails if it ignores none of them, and then they are all returned.
    async fn not_ignored(&self, mut paths: Vec<String>) -> Vec<String> {
        if !paths.is_empty() {
            let query =
                self.call(["check-ignore", "-z", "--stdin", "--no-index"]).input(joined(&paths));
            let ignored = query.output().await.unwrap_or_default();
            let ignored: HashSet<_> = ignored.split(|byte| *byte == 0).collect();
            paths.retain(|path| !ignored.contains(path.as_bytes()));
        }
        paths
    }
}

fn paths_where(entries: &Entries, is_wanted: impl Fn(&Vec<u8>, &Entry) -> bool) -> Vec<Vec<u8>> {
    entries
        .iter()
        .filter(|(path, entry)| is_wanted(path, entry))
        .map(|(path, _)| path.clone())
        .collect()
}

/// Each path with a NUL after it, as Git reads them with `-z`.
pub(super) fn joined(paths: &[impl AsRef<[u8]>]) -> Vec<u8> {
    paths.iter().flat_map(|path| [path.as_ref(), b"\0"].concat()).collect()
}

/// Whether a path from the run's index stays below the checkout.
fn is_plain(path: &[u8]) -> bool {
    let path = os::path_from_git(path);
    path.iter().next().is_some()
        && path.components().all(|part| matches!(part, Component::Normal(_)))
}

/// What is at `path`, unless it or the way to it leads out of `root`.
fn look_at(root: &Path, path: &[u8]) -> Option<fs::Metadata> {
    let relative = is_plain(path).then(|| os::path_from_git(path))?;
    let is_a_directory =
        |dir: &Path| root.join(dir).symlink_metadata().is_ok_and(|found| found.is_dir());
    relative
        .ancestors()
        .skip(1)
        .all(is_a_directory)
        .then(|| root.join(&relative).symlink_metadata().ok())?
}

pub(super) fn is_a_file_or_link(root: &Path, path: &[u8]) -> bool {
    look_at(root, path).is_some_and(|found| !found.is_dir())
}

fn is_a_directory_with_files(root: &Path, path: &[u8]) -> bool {
    look_at(root, path).is_some_and(|found| found.is_dir())
        && fs::read_dir(root.join(os::path_from_git(path)))
            .is_ok_and(|mut files| files.next().is_some())
}
