//! A fetch on top of cached packs has more in it than the job asked for. This takes out exactly
//! what a fetch into an empty directory would have brought.

use std::{collections::HashSet, fs, io, path::Path};

use super::object_cache::Extent;
use crate::{
    Result,
    program::{Git, make_git_dir},
};

/// Lays out `staging`, which has the cached packs, so that Git tells the forge what it has.
pub fn offer(staging: &Path, cached: &Extent) -> io::Result<()> {
    let refs = cached.tips.iter().enumerate().map(|(at, tip)| format!("{tip} refs/cached/{at}\n"));
    let refs: String = refs.collect();
    make_git_dir(
        staging,
        cached.format(),
        &[("packed-refs", refs.as_bytes()), ("shallow", cached.shallow.as_bytes())],
    )
}

/// What `tips` reach in `git_dir`. Git also follows the tags of any other commit that it has.
pub async fn extent_of(git: &Git, git_dir: &Path, tips: Vec<String>) -> Result<Extent> {
    let mut tags = String::new();
    if git_dir.join("refs/tags").exists() {
        let merged: Vec<_> = tips.iter().map(|tip| format!("--merged={tip}")).collect();
        let listing = ["for-each-ref", "--format=%(objectname) %(refname)", "refs/tags/"];
        let listing = listing.into_iter().chain(merged.iter().map(String::as_str));
        tags = String::from_utf8_lossy(&git.sealed(git_dir, listing).output().await?).into_owned();
    }
    let shallow = fs::read_to_string(git_dir.join("shallow")).unwrap_or_default();
    Ok(Extent { tips, tags, shallow })
}

/// Makes `store` from `staging`, with what is `wanted` and no more. Returns what it holds.
pub async fn extract(git: &Git, staging: &Path, store: &Path, wanted: Extent) -> Result<Extent> {
    let tags = wanted.tags.lines().filter_map(|line| line.split(' ').next());
    let starts = wanted.tips.iter().map(String::as_str).chain(tags);
    let starts: String = starts.map(|id| format!("{id}\n")).collect();

    let commits = git.sealed(staging, ["rev-list", "--stdin"]).input(starts.clone());
    let commits = String::from_utf8_lossy(&commits.output().await?).into_owned();
    let commits: HashSet<_> = commits.split_inclusive('\n').collect();
    let shallow = wanted.shallow.split_inclusive('\n').filter(|line| commits.contains(line));
    let extent = Extent { shallow: shallow.collect(), ..wanted };

    lay_out(store, &extent)?;
    fs::create_dir(store.join("objects/pack"))?;
    // The forge has looked for deltas already, and those that it found are reused.
    let prefix = store.join("objects/pack/pack");
    let flags = ["pack-objects", "--quiet", "--revs", "--delta-base-offset", "--window=0"];
    let pack = git.sealed(staging, flags.into_iter().chain(prefix.to_str()));
    pack.input(starts).output().await?;
    Ok(extent)
}

/// A faster [`extract`] for when the cached packs hold exactly what is wanted: it moves them whole.
pub fn take_whole(staging: &Path, store: &Path, extent: &Extent) -> Result<()> {
    lay_out(store, extent)?;
    Ok(fs::rename(staging.join("objects/pack"), store.join("objects/pack"))?)
}

fn lay_out(store: &Path, extent: &Extent) -> io::Result<()> {
    make_git_dir(store, extent.format(), &[("shallow", extent.shallow.as_bytes())])
}
