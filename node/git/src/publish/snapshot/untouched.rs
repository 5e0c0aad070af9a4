//! Finds the files that only seem changed.
//!
//! A blob may have been committed before the attributes that now apply to it, such as `text`. Git
//! then makes another blob of the very file that it checked out, though nobody touched that file.

use std::{
    collections::HashSet,
    fs,
    io::{self, BufReader, Read},
    path::Path,
};

use fleet_confine::os;

use super::{Snapshot, record::joined};
use crate::{Result, publish::index::Entries};

impl Snapshot<'_> {
    /// The changed paths whose files are just what a checkout of the parent has. One that the run's
    /// `index` has converted on purpose is not among them.
    pub(super) async fn untouched_files(
        &self,
        index: Option<&Entries>,
    ) -> Result<HashSet<Vec<u8>>> {
        let is_staged = |path: &Vec<u8>, blob| {
            index.and_then(|index| index.get(path)).map(|entry| &entry.id) == blob
        };
        let suspects: Vec<_> = (self.changes.iter())
            .filter(|change| {
                change.is_only_of_content() && !is_staged(&change.path, change.blob.as_ref())
            })
            .map(|change| change.path.clone())
            .collect();
        if suspects.is_empty() {
            return Ok(HashSet::new());
        }

        let pristine = self.git_dir.join("pristine");
        fs::create_dir(&pristine)?;
        let index = self.git_dir.join("pristine-index");
        let call = |args: &[&str]| {
            self.git.sealed(&self.git_dir, args.iter().copied()).work_tree(&pristine, &index)
        };
        call(&["read-tree", self.checkout.parent.as_str()]).output().await?;
        call(&["checkout-index", "-z", "--stdin"]).input(joined(&suspects)).output().await?;

        let root = self.checkout.root.clone();
        let is_untouched = move |path: &Vec<u8>| {
            let path = os::path_from_git(path);
            are_equal(&root.join(&path), &pristine.join(&path)).unwrap_or(false)
        };
        Ok(tokio::task::spawn_blocking(|| suspects.into_iter().filter(is_untouched).collect())
            .await?)
    }
}

fn are_equal(one: &Path, other: &Path) -> io::Result<bool> {
    if one.metadata()?.len() != other.metadata()?.len() {
        return Ok(false);
    }
    let bytes =
        |path| fs::File::open(path).map(|file| BufReader::new(file).bytes().map(Result::ok));
    Ok(bytes(one)?.eq(bytes(other)?))
}
