//! Where the commit differs from what plain `git add --all` would make, or cannot be made at all.

use std::{
    collections::HashSet,
    fs,
    io::{self, BufReader, Read},
    path::Path,
};

use fleet_confine::os;

use super::Stage;
use crate::{
    Result,
    change::Change,
    listing::{GitPath, Index, Mode, below, fields, joined},
    workspace::tree,
};

impl Stage<'_> {
    /// Tells Git what to leave alone, and notes what is not as the files have it. Returns the files
    /// whose mode the run has set in its `index` only.
    pub(super) async fn prepare(&mut self, before: &Index, index: &Index) -> Result<Vec<Change>> {
        let mut left_alone = self.settle_submodules(before, index).await?;
        for path in self.inert.worktrees.iter().chain(&self.inert.unrecordable) {
            left_alone.extend(below(&index.entries, path).cloned());
        }
        self.note_the_unusual(before, index).await;

        let mut stale = Vec::new();
        if self.has_attributes || index.entries != before.entries {
            let diff = ["diff-files", "--raw", "-z", "--ignore-submodules=all"];
            stale = Change::parse_all(&self.call(diff).output().await?)?;
        }
        let (mut suspects, mut modes) = (Vec::new(), Vec::new());
        for change in stale.into_iter().filter(|it| index.entries.contains_key(&it.path)) {
            let (Some(staged), Some(file)) = (&change.old, &change.new) else { continue };
            let original = before.entries.get(&change.path);
            if !staged.is_a_regular_file() || !file.is_a_regular_file() {
                continue;
            } else if file.mode == staged.mode && original == Some(staged) {
                suspects.extend(self.has_attributes.then_some(change.path));
            } else if file.mode != staged.mode
                && file.mode == original.map_or(Mode::File, |it| it.mode)
            {
                modes.push(change);
            }
        }
        left_alone.extend(self.untouched_among(suspects).await?);
        self.update_index(&["--skip-worktree"], &left_alone).await?;
        Ok(modes)
    }

    /// Returns the new pins, which stay even if their directories are gone.
    async fn settle_submodules(&mut self, before: &Index, index: &Index) -> Result<Vec<GitPath>> {
        let pins = index.entries.iter().filter(|(_, entry)| entry.is_a_pin()).map(|(path, _)| path);
        let (old, new): (Vec<&GitPath>, Vec<_>) =
            pins.partition(|path| before.entries.get(*path).is_some_and(|entry| entry.is_a_pin()));
        let mut listing = Vec::new();
        if !new.is_empty() {
            let query =
                ["config", "-z", "--file=.gitmodules", "--get-regexp", r"^submodule\..*\.path$"];
            listing = self.call(query).findings().await.unwrap_or_default();
        }
        let declared: HashSet<_> = fields(&listing)
            .filter_map(|entry| entry.splitn(2, |byte| *byte == b'\n').nth(1))
            .collect();
        let (declared, mut mistaken): (Vec<_>, Vec<_>) =
            new.into_iter().cloned().partition(|path| declared.contains(&path[..]));
        // `git add` makes a pin of any nested repository, and nobody could fetch that.
        mistaken.retain(|path| self.has_files_in(path));
        self.update_index(&["--force-remove"], &mistaken).await?;

        let filled = old.into_iter().chain(&declared).filter(|path| self.has_files_in(path));
        let filled = Vec::from_iter(filled);
        self.notes.name_paths("left out, since they are in a submodule: the files in", filled);
        Ok(declared)
    }

    async fn note_the_unusual(&mut self, before: &Index, index: &Index) {
        let unwatched: Vec<_> =
            index.unwatched.iter().filter(|it| self.is_a_file_or_link(it)).collect();
        let what = "left out, since the run's Git was told not to look: any change to";
        self.notes.name_paths(what, unwatched);
        self.notes.name_paths("left out, since they are other worktrees", &self.inert.worktrees);

        let added = index.entries.keys().filter(|path| !before.entries.contains_key(*path));
        let (env_files, added): (Vec<_>, Vec<_>) =
            added.partition(|it| self.checkout.is_env_file(it));
        self.notes.name_paths("left out, since they are env files", env_files);
        let added = added.into_iter().filter(|path| self.is_a_file_or_link(path));
        let (forced, _) = self.split_by_ignored(added.cloned().collect()).await;
        self.notes.name_paths("added though ignored, since the run tracks them", forced);

        let (_, unrecordable) = self.split_by_ignored(self.inert.unrecordable.clone()).await;
        self.notes.name_paths("left out, since Git cannot record them", unrecordable);

        let mut nested = self.inert.repositories.clone();
        if !nested.is_empty() {
            let now = self.list_index(&self.index()).await.unwrap_or_default();
            nested.retain(|dir| !now.entries.contains_key(dir));
        }
        let (_, nested) = self.split_by_ignored(nested).await;
        self.notes
            .name_paths("added as plain files, without their history: the repositories in", nested);
    }

    /// Returns the ignored paths, and the others. It serves notes alone, so it does not fail.
    async fn split_by_ignored(&self, paths: Vec<GitPath>) -> (Vec<GitPath>, Vec<GitPath>) {
        // Otherwise a name that starts with a colon would be read as a pattern.
        let plain = |path: &GitPath| [b"./", &path[..]].concat();
        let mut listing = Vec::new();
        if !paths.is_empty() {
            let query = self.call(["check-ignore", "-z", "--stdin", "--no-index"]);
            listing =
                query.input(joined(paths.iter().map(plain))).findings().await.unwrap_or_default();
        }
        let ignored: HashSet<_> = fields(&listing).collect();
        paths.into_iter().partition(|path| ignored.contains(&plain(path)[..]))
    }

    /// A blob may be older than the attributes that now apply to it, such as `text`. Git then makes
    /// another blob of the very file that it checked out, though nobody changed that file.
    async fn untouched_among(&self, mut paths: Vec<GitPath>) -> Result<Vec<GitPath>> {
        if !paths.is_empty() {
            let pristine = self.git_dir.join("pristine");
            fs::create_dir(&pristine)?;
            let check_out = self.call(["checkout-index", "-z", "--stdin"]).input(joined(&paths));
            // A file that there is no room for is not equal, and so counts as changed.
            let _ = check_out.work_tree(&pristine, &self.index()).output().await;
            paths.retain(|path| {
                are_equal(&self.on_disk(path), &pristine.join(os::path_from_git(path)))
                    .unwrap_or(false)
            });
            tree::remove(&pristine)?;
        }
        Ok(paths)
    }

    /// `git add` has given each of `modes` its file's mode, and this puts the staged one back.
    pub(super) async fn restore_modes(&mut self, mut modes: Vec<Change>) -> Result<()> {
        if modes.is_empty() {
            return Ok(());
        }
        let now = self.list_index(&self.index()).await?.entries;
        let last_git_command = os::changed_at(&self.checkout.root.join(".git/index"));
        // A file that is merely touched looks the same, so in doubt it stays executable.
        modes.retain(|change| {
            let has_had_a_chmod = change.is(Mode::Program)
                && now.get(&change.path).map(|entry| &entry.id) == change.old_blob()
                && self.checkout.changed_at(&change.path) > last_git_command;
            !has_had_a_chmod
        });
        for (of_the_file, flag) in [(Mode::File, "--chmod=+x"), (Mode::Program, "--chmod=-x")] {
            let paths = modes.iter().filter(|it| it.is(of_the_file)).map(|it| &it.path);
            self.update_index(&[flag], &Vec::from_iter(paths)).await?;
        }
        self.notes.name("executable or not as the run staged them", modes.iter().map(Change::name));
        Ok(())
    }

    /// A file that the run has rewritten without markers is resolved, even if it was not added. One
    /// that nothing wrote is not: Git marks nothing in a binary file, or one that the other side deleted.
    pub(super) async fn conflicts(&mut self, runs: &Index) -> Vec<GitPath> {
        let unmerged: Vec<_> =
            runs.unmerged.iter().filter(|it| self.is_a_file_or_link(it)).cloned().collect();
        if unmerged.is_empty() {
            return unmerged;
        }
        let search = self.call(["grep", "--cached", "-z", "-l", "-E", "^(<{7}|>{7}) "]);
        let Ok(marked) = search.findings().await else { return unmerged };

        let marked: HashSet<_> = fields(&marked).collect();
        let checked_out_at = os::changed_at(&self.checkout.index());
        let (resolved, in_conflict): (Vec<_>, _) = unmerged.into_iter().partition(|path| {
            self.checkout.changed_at(path) > checked_out_at && !marked.contains(&path[..])
        });
        self.notes
            .name_paths("conflicts taken as resolved, though the run did not add them", resolved);
        in_conflict
    }

    pub(super) async fn filtered(&self) -> Result<Vec<(GitPath, String)>> {
        if !self.has_attributes {
            return Ok(Vec::new());
        }
        let parent = self.checkout.parent.as_str();
        let written = ["diff-index", "--cached", "-z", "--name-only", "--diff-filter=d", parent];
        let written = self.call(written).output().await?;
        let answer =
            self.call(["check-attr", "-z", "--stdin", "filter"]).input(written).output().await?;

        let mut filtered = Vec::new();
        for &[path, _attribute, filter] in Vec::from_iter(fields(&answer)).as_chunks().0 {
            if !matches!(filter, b"unspecified" | b"unset" | b"set" | b"") {
                filtered.push((path.to_vec(), String::from_utf8_lossy(filter).into_owned()));
            }
        }
        Ok(filtered)
    }
}

fn are_equal(one: &Path, other: &Path) -> io::Result<bool> {
    let bytes =
        |path| fs::File::open(path).map(|file| BufReader::new(file).bytes().map(Result::ok));
    Ok(one.metadata()?.len() == other.metadata()?.len() && bytes(one)?.eq(bytes(other)?))
}
