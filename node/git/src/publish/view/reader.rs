//! Has a confined Git read a run's index and commits, with none of the run's config.

use std::{
    collections::{BTreeMap, HashSet},
    env, fs,
    path::{Path, PathBuf},
    time::Duration,
};

use fleet_confine::{Access, Boundary, Ending, Invocation, Output, Program, Sidecars, Streams};

use super::MAX_INDEX_BYTES;
use crate::{
    Error, Result,
    program::{Git, NO_OTHER_CONFIG, ObjectId},
    publish::index::LIST_INDEX,
    workspace::{Checkout, RunDir, tree},
};

const TIMEOUT: Duration = Duration::from_secs(30);
/// Git keeps an index that it has split in the file that is in use, and a few older ones.
const MAX_SHARED_INDEXES: usize = 8;

/// What it takes to ask Git about one checkout.
pub struct Reader<'a> {
    pub git: &'a Git,
    pub boundary: &'a Boundary,
    pub dir: &'a RunDir,
    pub checkout: &'a Checkout,
}

impl Reader<'_> {
    /// The listing of an index with this `content`.
    pub async fn list_index(&self, content: &[u8]) -> Result<Vec<u8>> {
        let git_dir = self.new_git_dir()?;
        fs::write(git_dir.join("index"), content)?;

        let root = &self.checkout.root;
        let names = fs::read_dir(root.join(".git"))?
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        for name in names.filter(|name| name.starts_with("sharedindex.")).take(MAX_SHARED_INDEXES) {
            let shared = tree::read_file(root, &format!(".git/{name}"), MAX_INDEX_BYTES);
            fs::write(git_dir.join(name), shared.unwrap_or_default())?;
        }
        self.ask(&git_dir, &LIST_INDEX, String::new()).await
    }

    /// The commits that `tips` include, and that none of `known` does.
    pub async fn commits(
        &self,
        tips: &[&ObjectId],
        known: &[&ObjectId],
    ) -> Result<HashSet<ObjectId>> {
        let tips = tips.iter().map(|tip| format!("{tip}\n"));
        let input = tips.chain(known.iter().map(|commit| format!("^{commit}\n"))).collect();
        let listing = self.ask(&self.new_git_dir()?, &["rev-list", "--stdin"], input).await?;
        listing.split_inclusive(|byte| *byte == b'\n').map(ObjectId::parse).collect()
    }

    fn new_git_dir(&self) -> Result<PathBuf> {
        let git_dir = self.dir.unguessable()?;
        self.checkout.borrow_history(&git_dir, &[])?;
        Ok(git_dir)
    }

    async fn ask(&self, git_dir: &Path, args: &[&str], input: String) -> Result<Vec<u8>> {
        let Checkout { root, store, .. } = self.checkout;
        let mut env: BTreeMap<_, _> =
            NO_OTHER_CONFIG.map(|(name, value)| (name.into(), value.into())).into();
        env.extend(env::var("SystemRoot").map(|value| ("SystemRoot".into(), value)));
        env.insert("GIT_DIR".into(), git_dir.display().to_string());
        env.insert("GIT_OBJECT_DIRECTORY".into(), root.join(".git/objects").display().to_string());

        // The checkout is given whole. Its `.git` could be a link, and the boundary would follow it.
        let read = vec![git_dir.to_owned(), root.clone(), store.join("objects")];
        let invocation = Invocation {
            program: Program::File {
                path: self.git.program.clone(),
                args: args.iter().map(ToString::to_string).collect(),
            },
            cwd: git_dir.to_owned(),
            env,
            streams: Streams::Fed(input),
            access: Access { read, ..Access::default() },
            sidecars: Sidecars::default(),
        };
        let output = Output::keeping_stdout(MAX_INDEX_BYTES as usize);
        let mut finished = self.boundary.run_offline(invocation, TIMEOUT, output).await?;

        if finished.ending != Ending::Exited(0) {
            return Err(Error::ConfinedGitFailed { command: args[0].to_owned() });
        }
        Ok(finished
            .output
            .stdout
            .whole()
            .ok_or(Error::UnreadableOutput("listing, which is too long"))?
            .to_vec())
    }
}
