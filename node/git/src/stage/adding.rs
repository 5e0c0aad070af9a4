//! `git add --all`, or as much of it as can be done, and what it leaves out.

use std::{
    collections::BTreeSet,
    fs,
    time::{Duration, Instant, SystemTime},
};

use fleet_confine::os;
use walkdir::{DirEntry, WalkDir};

use super::Stage;
use crate::{
    Result,
    listing::{GitPath, Tree, fields, relative_to},
    notes::listed_paths,
};

/// How long to go on looking for the files that Git accepts, once it has rejected some.
const SALVAGE_TIME: Duration = Duration::from_secs(30);
/// A file's content is on the disk twice on its way to the kept work, beside the index and trees.
const COPIES: u64 = 3;
/// What a file takes in an index, a tree and a pack, beyond its content.
const BYTES_PER_FILE: u64 = 256;
/// Up to this size, it is not for its size that a file is left out.
const SMALL_BYTES: u64 = 16 * 1024;

impl Stage<'_> {
    /// Returns why some of the work is not staged, if some is not.
    pub(super) async fn add(&self, shortages: u32) -> Result<Option<String>> {
        if shortages > 0 {
            let fitting = self.those_that_fit(self.unstaged().await?, shortages)?;
            self.add_what_git_accepts(&fitting).await?;
            let rest = self.unstaged().await?;
            return Ok((!rest.is_empty()).then(|| format!("no room for {}", listed_paths(rest))));
        }
        // If this fails, `git add` only takes longer.
        let _ = self.settle_the_unchanged().await;
        match self.call(["add", "--all"]).output().await {
            Ok(_) => Ok(None),
            Err(error) if error.is_for_lack_of_room() => Err(error),
            Err(rejection) => {
                self.add_what_git_accepts(&self.unstaged().await?).await?;
                Ok(Some(rejection.to_string()))
            }
        }
    }

    /// Git doubts each file that was written in the same second as the index, as a fresh checkout's were. It
    /// would store all of them again, since it cannot touch their objects in the read-only store. So it first
    /// compares them and marks those that differ. No file changes after that, and the index may count as newer.
    async fn settle_the_unchanged(&self) -> Result<()> {
        let refresh = [
            "update-index",
            "-q",
            "--unmerged",
            "--ignore-submodules",
            "--refresh",
            "--force-write-index",
        ];
        self.call(refresh).output().await?;
        let index = fs::File::options().write(true).open(self.index())?;
        Ok(index.set_modified(SystemTime::now() + Duration::from_secs(2))?)
    }

    async fn unstaged(&self) -> Result<Vec<GitPath>> {
        let listing = self.call(["ls-files", "-z", "--modified", "--others", "--exclude-standard"]);
        let paths: BTreeSet<_> = fields(&listing.output().await?).map(<[u8]>::to_vec).collect();
        Ok(paths.into_iter().collect())
    }

    /// The small files come first, and of those the ones that were written before things went wrong.
    /// The second shortage may be due to what the run has staged itself. Each one after that, which may
    /// be of inodes or memory, halves the budget.
    fn those_that_fit(&self, mut paths: Vec<GitPath>, shortages: u32) -> Result<Vec<GitPath>> {
        let bytes = |path: &GitPath| {
            BYTES_PER_FILE + self.on_disk(path).symlink_metadata().map_or(0, |file| file.len())
        };
        paths.sort_by_cached_key(|it| (bytes(it).max(SMALL_BYTES), self.checkout.changed_at(it)));

        let fitting_in = |mut budget: u64| {
            let fits =
                move |bytes: &u64| budget.checked_sub(*bytes).map(|left| budget = left).is_some();
            paths.iter().map(bytes).take_while(fits)
        };
        let most: u64 = fitting_in(fs4::available_space(&self.git_dir)? / COPIES).sum();
        let count = fitting_in(most >> shortages.saturating_sub(2)).count();
        Ok(paths[..count].to_vec())
    }

    /// One file that Git rejects fails a whole list. So each list that fails is halved and tried
    /// again, until the rejected files stand alone.
    async fn add_what_git_accepts(&self, paths: &[GitPath]) -> Result<()> {
        let started = Instant::now();
        let mut untried = vec![paths];
        while let Some(group) = untried.pop()
            && started.elapsed() < SALVAGE_TIME
        {
            match self.update_index(&["--add", "--remove", "--replace"], group).await {
                Err(error) if error.is_for_lack_of_room() => return Err(error),
                Err(_) if group.len() > 1 => untried.extend(group.chunks(group.len().div_ceil(2))),
                _ => (),
            }
        }
        Ok(())
    }

    /// A directory that is ignored whole is named in place of its files, if several of them are new.
    pub(super) async fn ignored_since(
        &self,
        time: SystemTime,
        checked_out: &Tree,
    ) -> Result<String> {
        let query =
            ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];
        let listing = self.call(query).output().await?;
        let mut paths: Vec<_> = fields(&listing).collect();
        paths.dedup_by(|path, earlier| earlier.ends_with(b"/") && path.starts_with(earlier));
        paths.retain(|path| !self.checkout.is_nodes_path(path));

        let if_new = |file: DirEntry| {
            let path = relative_to(&self.checkout.root, file.path());
            let is_new =
                os::changed_at(file.path()) > Some(time) && !checked_out.contains_key(&path);
            (is_new && !file.file_type().is_dir()).then_some(path)
        };
        let name_for = |path: &[u8]| {
            let files = WalkDir::new(self.on_disk(path)).follow_root_links(false);
            let mut new = files.into_iter().flatten().filter_map(if_new);
            let first = new.next()?;
            Some(if new.next().is_some() { path.to_vec() } else { first })
        };
        Ok(listed_paths(paths.into_iter().filter_map(name_for)))
    }
}
