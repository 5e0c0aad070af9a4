//! `git-hooks`: has Git stage a checkout and write a pack. This is a program of its own, which the
//! node starts inside the boundary and whose answer it does not trust.
//!
//! Git works in a new Git directory. That gets the run's index, refs, ignore rules and objects, and
//! nothing else of the run's `.git`: above all, no configuration.

mod adding;
mod exceptions;
mod view;

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use fleet_confine::os;
use serde::{Deserialize, Serialize};

use crate::{
    Checkout, Git, Notes, ObjectId, Result,
    listing::{GitPath, Index, joined},
    program::Call,
    workspace::inert::Inert,
};
use view::View;

/// The one argument with which the node's program must call [`stage`].
pub const STAGE_ARGUMENT: &str = "stage";
pub(crate) const PACK: &str = "work.pack";

/// What the node asks for. It sends a `&Checkout`.
#[derive(Deserialize, Serialize)]
pub(crate) struct Order<C = Checkout> {
    pub git: PathBuf,
    pub checkout: C,
    /// The one directory that may be written. The pack goes there.
    pub scratch: PathBuf,
    pub inert: Inert,
    pub scope: Scope,
    /// A file that has changed since then is the model's.
    pub model_started: SystemTime,
}

/// How much to attempt. After a failure, the node asks again for less.
#[derive(Clone, Copy, Default, Deserialize, Serialize)]
pub(crate) struct Scope {
    /// Start from the index of the checkout as it was made, and use none of the run's objects.
    pub files_only: bool,
    /// How often there has been too little room so far.
    pub shortages: u32,
}

/// What comes with the pack.
#[derive(Deserialize, Serialize)]
pub(crate) struct Staged {
    pub tree: ObjectId,
    /// The latest commit of the base that the files are said to include.
    pub merged: Option<ObjectId>,
    /// Why the files lack some commits of the branch, which the run never meant to undo.
    pub unfinished: Option<String>,
    /// Why the tree lacks some of the work.
    pub unrecorded: Option<String>,
    pub in_conflict: Vec<GitPath>,
    /// The changed paths whose attributes name a filter, each with that filter.
    pub filtered: Vec<(GitPath, String)>,
    /// The ignored paths that the model has made, as a short list.
    pub ignored: String,
    pub notes: Notes,
}

/// Reads an order on standard input, and answers on standard output.
pub async fn stage() -> Result<()> {
    let order: Order = serde_json::from_reader(io::stdin().lock()).map_err(io::Error::from)?;
    let staged = carry_out(&order).await?;
    Ok(serde_json::to_writer(io::stdout().lock(), &staged).map_err(io::Error::from)?)
}

pub(crate) async fn carry_out(order: &Order<impl std::borrow::Borrow<Checkout>>) -> Result<Staged> {
    let checkout = order.checkout.borrow();
    let mut stage = Stage {
        git: Git::for_staging(&order.git, order.scope.shortages > 0),
        git_dir: order.scratch.join("git"),
        checkout,
        inert: &order.inert,
        has_attributes: order.inert.has_attributes,

        notes: Notes::default(),
    };
    let checked_out = stage.list_index(&checkout.index()).await?;
    let View { index: runs, merged, unfinished } = stage.view(order.scope.files_only).await?;

    let followed = runs.as_ref().filter(|_| !order.scope.files_only).unwrap_or(&checked_out);
    stage.has_attributes |= followed.entries.keys().any(|path| path.ends_with(b".gitattributes"));
    let modes = stage.prepare(&checked_out, followed).await?;
    let unrecorded = stage.add(order.scope.shortages).await?;
    stage.restore_modes(modes).await?;

    let tree = ObjectId::parse(&stage.call(["write-tree"]).output().await?)?;
    let (ignored, filtered, ()) = tokio::try_join!(
        stage.ignored_since(order.model_started, &checked_out.entries),
        stage.filtered(),
        stage.pack(&tree, order.scratch.join(PACK)),
    )?;
    let in_conflict = stage.conflicts(&runs.unwrap_or_default()).await;
    let notes = stage.notes;
    Ok(Staged { tree, merged, unfinished, unrecorded, in_conflict, filtered, ignored, notes })
}

/// One checkout, and the clean Git directory that it is staged in.
struct Stage<'a> {
    git: Git,
    git_dir: PathBuf,
    checkout: &'a Checkout,
    inert: &'a Inert,
    /// There is a `.gitattributes` among the files, or in the index alone as in a sparse checkout.
    has_attributes: bool,

    notes: Notes,
}

impl Stage<'_> {
    fn call<'b>(&self, args: impl IntoIterator<Item = &'b str>) -> Call {
        self.git.sealed(&self.git_dir, args).work_tree(&self.checkout.root, &self.index())
    }

    fn index(&self) -> PathBuf {
        self.git_dir.join("index")
    }

    async fn list_index(&self, index: &Path) -> Result<Index> {
        if !self.git_dir.exists() {
            self.checkout.borrow_history(&self.git_dir, &[])?;
        }
        let listing = self.call(Index::LIST).env("GIT_INDEX_FILE", index);
        Index::parse(&listing.output().await?)
    }

    /// Runs `git update-index` on `paths`, if there are any.
    async fn update_index(&self, flags: &[&str], paths: &[impl AsRef<[u8]>]) -> Result<()> {
        if !paths.is_empty() {
            let args = [&["update-index", "-z"], flags, &["--stdin"]].concat();
            self.call(args).input(joined(paths)).output().await?;
        }
        Ok(())
    }

    fn on_disk(&self, path: &[u8]) -> PathBuf {
        self.checkout.root.join(os::path_from_git(path))
    }

    fn is_a_file_or_link(&self, path: &[u8]) -> bool {
        self.on_disk(path).symlink_metadata().is_ok_and(|found| !found.is_dir())
    }

    fn has_files_in(&self, path: &[u8]) -> bool {
        fs::read_dir(self.on_disk(path)).is_ok_and(|mut files| files.next().is_some())
    }

    /// The pack has no deltas, so the node can read each object as a stream.
    async fn pack(&self, tree: &ObjectId, path: PathBuf) -> Result<()> {
        let Checkout { parent, base, start, .. } = self.checkout;
        let known = [parent, base, start].map(|commit| format!("^{commit}^{{tree}}\n")).concat();
        let flags = ["--quiet", "--revs", "--stdout", "--window=0", "--no-reuse-delta"];
        let pack = self.call(["pack-objects", "--compression=1"].into_iter().chain(flags));
        pack.input(format!("{tree}\n{known}")).output_to(&path).await
    }
}
