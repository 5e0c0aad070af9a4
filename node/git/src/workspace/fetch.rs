//! Brings a repository's commits into a Git directory of the node's.

use std::{fs, path::Path};

use super::{
    extract,
    object_cache::{Extent, ObjectCache},
    tree,
};
use crate::{
    Error, Repository, Result,
    program::{ConfigEntry, Git, ObjectFormat, ObjectId, make_git_dir},
};

/// How many more commits to fetch each time, while two branches have none in common.
const DEEPENINGS: [u64; 4] = [16, 128, 1024, 8192];

/// The commits of a job's two branches.
pub struct Tips {
    pub base: ObjectId,
    /// `None` if the task branch does not exist yet.
    pub task: Option<ObjectId>,
    /// Whether the fetched history reaches back to where the task branch left the base.
    pub are_related: bool,
}

impl Tips {
    fn ids(&self) -> Vec<String> {
        [&self.base].into_iter().chain(&self.task).map(ToString::to_string).collect()
    }
}

/// Fetches the base, the task branch if there is one, and the tags that point into their history.
/// Also returns those tags, as `packed-refs` has them.
///
/// The forge is always asked, and `store` gets the same objects whatever `cache` holds.
pub async fn fetch(
    git: &Git,
    cache: &ObjectCache,
    store: &Path,
    from: &Repository,
) -> Result<(Tips, String)> {
    let url = from.url.as_str();
    let staging = store.with_added_extension("+staging");
    tree::remove_async(&staging).await?;
    if let Some(cached) = cache.copy_out(url, &staging).await {
        match fetch_on_top(git, cache, (&staging, store), from, &cached).await {
            Err(error @ Error::ForgeRefused(_)) => {
                cache.forget(url);
                return Err(error);
            }
            // The cache may be the cause.
            Err(error) if !error.may_pass() => tree::remove_async(store).await?,
            outcome => return outcome,
        }
    }

    let fetch_as = async |format| {
        make_git_dir(store, format, &[])?;
        Fetcher { git, store, from, is_on_top: false }.fetch_both_branches().await
    };
    // Asking the forge for its format first would delay every fetch.
    let tips = match fetch_as(ObjectFormat::of(from.url.local_commit().unwrap_or_default())).await {
        Err(error) if ObjectFormat::named_in(&error.to_string()) == ObjectFormat::Sha256 => {
            fetch_as(ObjectFormat::Sha256).await?
        }
        tips => tips?,
    };
    let extent = extract::extent_of(git, store, tips.ids()).await?;
    let tags = extent.tags.clone();
    cache.copy_in(url, store, extent).await;
    Ok((tips, tags))
}

async fn fetch_on_top(
    git: &Git,
    cache: &ObjectCache,
    (staging, store): (&Path, &Path),
    from: &Repository,
    cached: &Extent,
) -> Result<(Tips, String)> {
    extract::offer(staging, cached)?;
    let tips = Fetcher { git, store: staging, from, is_on_top: true }.fetch_both_branches().await?;
    let wanted = extract::extent_of(git, staging, tips.ids()).await?;
    let tags = wanted.tags.clone();
    if wanted == *cached {
        extract::take_whole(staging, store, cached)?;
    } else {
        let extent = extract::extract(git, staging, store, wanted).await?;
        cache.copy_in(from.url.as_str(), store, extent).await;
    }
    tree::remove_async(staging).await?;
    Ok((tips, tags))
}

struct Fetcher<'a> {
    git: &'a Git,
    store: &'a Path,
    from: &'a Repository,
    /// Whether `store` starts with cached commits.
    is_on_top: bool,
}

impl Fetcher<'_> {
    async fn fetch_both_branches(&self) -> Result<Tips> {
        let from = self.from;
        let source = from
            .url
            .local_commit()
            .map_or_else(|| format!("refs/heads/{}", from.base), String::from);
        let mut refspecs = vec![format!("+{source}:refs/fetched/base")];

        // Only a pattern may match nothing. So one fetch brings the task branch if it exists, and a network
        // fault cannot be mistaken for its absence. The second pattern leaves out such as `backup/BRANCH`.
        if from.url.local_commit().is_none() {
            refspecs.push(format!("+refs/heads*/{}:refs/fetched/task*", from.branch));
            refspecs.push(format!("^refs/heads/*/{}", from.branch));
        }
        self.fetch(Some(&format!("--depth={}", from.depth)), &refspecs).await?;
        let has_task_branch = self.store.join("refs/fetched/task").is_file();
        let are_related = !has_task_branch || self.deepen_to_a_common_commit(&refspecs).await?;
        if self.is_on_top {
            self.fetch(None, &refspecs).await?;
        }

        let task = has_task_branch.then(|| self.tip("task")).transpose()?;
        Ok(Tips { base: self.tip("base")?, task, are_related })
    }

    /// Without one, the model could not merge the base into its branch. Returns whether it found one.
    async fn deepen_to_a_common_commit(&self, refspecs: &[String]) -> Result<bool> {
        let mut deepenings = DEEPENINGS.iter();
        // Not `--deepen`, which would count from wherever the cached history ends.
        let mut depth = self.from.depth;
        while !self.has_a_common_commit().await {
            match deepenings.next() {
                Some(more) if self.store.join("shallow").exists() => {
                    depth += more;
                    self.fetch(Some(&format!("--depth={depth}")), refspecs).await?;
                }
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    async fn fetch(&self, how_deep: Option<&str>, refspecs: &[String]) -> Result<()> {
        let mut arguments = vec![
            "fetch",
            "--quiet",
            "--keep",
            "--no-recurse-submodules",
            "--no-write-fetch-head",
            "--no-prune",
        ];
        arguments.extend(how_deep);
        if self.is_on_top && how_deep.is_some() {
            // Git would count the depth from each tag of a cached commit too. So they come last.
            arguments.push("--no-tags");
        }
        arguments.extend(["--", self.from.url.as_str()]);
        arguments.extend(refspecs.iter().map(String::as_str));

        let mut call = self.git.as_owner(self.store, arguments);
        if self.from.url.local_commit().is_some() {
            // Only the second version of Git's protocol gives out a commit that no branch ends in.
            let settings = [
                ConfigEntry::new("protocol.file.allow", "always"),
                ConfigEntry::new("protocol.version", "2"),
            ];
            call = call.hidden_settings(&settings);
        }
        call.over_the_network().await.map(drop)
    }

    async fn has_a_common_commit(&self) -> bool {
        let query = ["merge-base", "refs/fetched/base", "refs/fetched/task"];
        self.git.sealed(self.store, query).output().await.is_ok()
    }

    fn tip(&self, name: &str) -> Result<ObjectId> {
        ObjectId::parse(&fs::read(self.store.join("refs/fetched").join(name))?)
    }
}
