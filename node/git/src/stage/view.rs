//! How the run's own Git sees its work, which the files alone do not show.

use std::{fs, time::Duration};

use walkdir::WalkDir;

use super::Stage;
use crate::{Checkout, Error, ObjectId, Result, listing::Index, workspace::tree};

const PATIENCE: Duration = Duration::from_secs(30);
/// An index of about two million files.
const MAX_FILE_BYTES: u64 = 256 * 1024 * 1024;
const MAX_LOG_BYTES: u64 = 16 * 1024 * 1024;
const MAX_FILES: usize = 1000;
/// What is copied of the run's `.git`, by the start of its path.
const LENT: [&str; 7] =
    ["HEAD", "index", "sharedindex.", "info/exclude", "packed-refs", "refs/heads/", "refs/stash"];

const HALFWAY: &str = "the run stopped in the middle of a rebase, or of a series of commits";
const LEFT_BEHIND: &str =
    "the run ended detached at another commit, as in a bisect, so its files would undo the branch";
const DETACHED: &str = "a detached HEAD";

#[derive(Default)]
pub struct View {
    /// `None` if the run left it as it was.
    pub index: Option<Index>,
    pub merged: Option<ObjectId>,
    pub unfinished: Option<String>,
}

impl Stage<'_> {
    /// Leaves the Git directory ready for `git add`. If the run removed or broke its own, the view
    /// is empty, and the files are all.
    pub(super) async fn view(&mut self, files_only: bool) -> Result<View> {
        let runs = self.checkout.root.join(".git");
        self.checkout.copy_index_to(&self.index())?;
        // A directory that the run made anew knows nothing of what the repository tracks.
        if self.runs_file("objects/info/alternates", MAX_LOG_BYTES).is_none() {
            return Ok(View::default());
        }

        let read = tokio::time::timeout(PATIENCE, self.read_view()).await;
        let read = read.unwrap_or(Err(Error::UnreadableOutput("index and refs in 30 s")));
        if files_only || read.is_err() {
            let rules = fs::read(self.git_dir.join("info/exclude")).unwrap_or_default();
            tree::remove(&self.git_dir)?;
            self.checkout.borrow_history(&self.git_dir, &[("info/exclude", &rules)])?;
            self.checkout.copy_index_to(&self.index())?;
        }
        let mut view = match read {
            Err(error) if error.is_for_lack_of_room() => return Err(error),
            Err(error) => {
                let note = "the run's Git directory cannot be read, so only its files count";
                self.notes.0.push(format!("{note}: {error}"));
                View::default()
            }
            Ok(view) => view,
        };
        if files_only && view.index.is_some() {
            self.notes
                .0
                .push("what the run staged cannot be taken, so only its files count".into());
        }
        if ["rebase-merge", "rebase-apply", "sequencer"].iter().any(|it| runs.join(it).is_dir()) {
            view.unfinished = Some(HALFWAY.into());
        }
        Ok(view)
    }

    async fn read_view(&mut self) -> Result<View> {
        let mut view = View::default();
        self.borrow_from_the_run()?;
        if fs::read(self.index())? != fs::read(self.checkout.index())? {
            view.index = Some(self.list_index(&self.index()).await?);
        }
        self.read_refs(&mut view).await?;
        Ok(view)
    }

    /// Each copy has its original's time, by which Git tells which entries of an index to trust.
    fn borrow_from_the_run(&self) -> Result<()> {
        let runs = self.checkout.root.join(".git");
        let found = WalkDir::new(&runs).into_iter();
        let found = found.filter_entry(|entry| entry.path() != runs.join("objects")).flatten();
        let names = found.filter_map(|entry| {
            Some(entry.path().strip_prefix(&runs).ok()?.to_str()?.replace('\\', "/"))
        });
        let is_lent = |name: &String| {
            LENT.iter().any(|start| name.starts_with(start)) && !name.ends_with(".lock")
        };
        for name in names.filter(is_lent).take(MAX_FILES) {
            // Without the node's own rules, Git stages the node's paths, and the node names them.
            let content = self.runs_file(&name, MAX_FILE_BYTES);
            if let Some(content) =
                content.filter(|it| it != self.checkout.nodes_ignore_rules().as_bytes())
            {
                let copy = self.git_dir.join(&name);
                fs::create_dir_all(copy.parent().unwrap_or(&self.git_dir))?;
                tree::write_as_of(&copy, &content, &runs.join(name))?;
            }
        }
        let stores = [self.checkout.store.join("objects"), runs.join("objects")];
        let stores = stores.map(|path| path.into_os_string().into_encoded_bytes()).join(&b'\n');
        Ok(fs::write(self.git_dir.join("objects/info/alternates"), stores)?)
    }

    async fn read_refs(&mut self, view: &mut View) -> Result<()> {
        let Checkout { base, parent, repository, .. } = self.checkout;
        let format = "--format=%(objectname) %(refname)";
        let refs = self.ask(&["for-each-ref", format, "refs/heads/", "refs/stash"], &[]).await?;
        if refs.contains(" refs/stash\n") {
            self.notes.0.push("left out, since it is not in the files: the run's stash".into());
        }
        let branches = refs.lines().filter_map(|line| line.split_once(" refs/heads/"));
        let mut tips: Vec<_> = branches.filter_map(|(tip, name)| Some((name, id(tip)?))).collect();

        let head = self.runs_text("HEAD");
        let current = head.trim().strip_prefix("ref: refs/heads/");
        let branch = tips.iter().find(|(name, _)| Some(*name) == current);
        let mut in_the_files = Vec::from_iter(branch.map(|(_, tip)| tip.clone()).or(id(&head)));
        in_the_files.extend(self.runs_text("MERGE_HEAD").lines().take(MAX_FILES).filter_map(id));
        let in_the_files: Vec<_> = in_the_files.iter().collect();
        if parent != base && in_the_files.iter().any(|commit| *commit != parent) {
            view.merged = id(&self.ask(&["merge-base", base.as_str()], &in_the_files).await?);
        }

        // On its own branch the run may reset or rebase as it likes.
        let has_left = current != Some(&*repository.branch) && !in_the_files.is_empty();
        if has_left && !self.commits(&[parent], &in_the_files).await?.is_empty() {
            // With commits of its own there, it may have amended or rebased the branch's.
            if current.is_none() && self.commits(&in_the_files, &[parent, base]).await?.is_empty() {
                view.unfinished = Some(LEFT_BEHIND.into());
            } else {
                self.notes.0.push(format!(
                    "the files are those of {}, which lacks the latest commits of {}",
                    current.unwrap_or(DETACHED),
                    repository.branch
                ));
            }
        }

        // In the log, Git names what a checkout left: a branch, or else a commit's whole id.
        let log = self.runs_text("logs/HEAD");
        let left =
            log.split("\tcheckout: moving from ").filter_map(|it| id(it.split_once(" to ")?.0));
        tips.extend(left.take(MAX_FILES).map(|tip| (DETACHED, tip)));
        let known = [&in_the_files[..], &[parent, base]].concat();
        let stranded = self.commits(&Vec::from_iter(tips.iter().map(|it| &it.1)), &known).await?;
        let names = tips.iter().filter(|(_, tip)| stranded.contains(tip.as_str())).map(|it| it.0);
        self.notes.name("left out, since they are not in the files: the commits on", names);
        Ok(())
    }

    /// Lists the commits that `tips` include, and that none of `known` does.
    async fn commits(&self, tips: &[&ObjectId], known: &[&ObjectId]) -> Result<String> {
        let new = tips.iter().filter(|tip| !known.contains(tip)).map(|tip| format!("{tip}\n"));
        let mut input: String = new.collect();
        if input.is_empty() {
            return Ok(input);
        }
        input.extend(known.iter().map(|commit| format!("^{commit}\n")));
        let listing = self.call(["rev-list", "--stdin"]).input(input).output().await?;
        Ok(String::from_utf8_lossy(&listing).into_owned())
    }

    async fn ask(&self, args: &[&str], commits: &[&ObjectId]) -> Result<String> {
        let args = args.iter().copied().chain(commits.iter().map(|commit| commit.as_str()));
        Ok(String::from_utf8_lossy(&self.call(args).findings().await?).into_owned())
    }

    fn runs_file(&self, name: &str, max_bytes: u64) -> Option<Vec<u8>> {
        tree::read_file(&self.checkout.root, &format!(".git/{name}"), max_bytes)
    }

    fn runs_text(&self, name: &str) -> String {
        String::from_utf8_lossy(&self.runs_file(name, MAX_LOG_BYTES).unwrap_or_default()).into()
    }
}

fn id(text: &str) -> Option<ObjectId> {
    ObjectId::parse(text.as_bytes()).ok()
}
