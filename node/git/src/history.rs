//! Reads trees from, and adds commits to, a Git directory of the node's.
//!
//! Every commit is built from a list of changes, and never from a tree that a run made. Such a tree
//! could hold more than its changes show, such as an empty directory with a secret for a name.

use std::path::Path;

use crate::{
    Git, Identity, ObjectId, Result,
    change::Change,
    listing::{self, GitPath, Tree, TreeEntry},
};

/// The branch that each new commit is put on.
pub const BRANCH: &str = "refs/heads/work";

/// For each edit `git fast-import` searches a whole directory. Past this many, an index is quicker.
const MAX_SINGLE_EDITS: usize = 2000;

/// What is to be at a path. `None` deletes it.
type Edit<'a> = (&'a GitPath, Option<&'a TreeEntry>);

/// A Git directory that no run was given.
#[derive(Clone, Copy)]
pub struct History<'a> {
    pub git: &'a Git,
    pub git_dir: &'a Path,
}

/// All of a commit but its files.
pub struct Heading<'a> {
    pub parents: Vec<&'a ObjectId>,
    pub author: &'a Identity,
    pub committer: &'a Identity,
    pub message: &'a str,
}

impl History<'_> {
    pub fn call<'b>(self, args: impl IntoIterator<Item = &'b str>) -> crate::program::Call {
        self.git.sealed(self.git_dir, args)
    }

    pub async fn tree(self, commit: &ObjectId) -> Result<Tree> {
        listing::parse_tree(&self.call(["ls-tree", "-r", "-z", commit.as_str()]).output().await?)
    }

    /// `from` and `to` name trees or commits.
    pub async fn changes(self, from: &str, to: &str) -> Result<Vec<Change>> {
        let diff = ["diff-tree", "-r", "--raw", "-z", "--ignore-submodules=none", from, to];
        Change::parse_all(&self.call(diff).output().await?)
    }

    pub async fn includes(self, tip: &ObjectId, commit: &ObjectId) -> bool {
        let query = ["merge-base", "--is-ancestor", commit.as_str(), tip.as_str()];
        self.call(query).output().await.is_ok()
    }

    /// Commits `changes` on top of the first parent.
    pub async fn commit(self, heading: Heading<'_>, changes: &[Change]) -> Result<ObjectId> {
        let Heading { parents, author, committer, message } = heading;
        let (author, committer) = (signature(author), signature(committer));
        let message = message.replace('\0', "");
        let mut stream = format!(
            "commit {BRANCH}\nmark :1\nauthor {author} now\ncommitter {committer} now\n\
             data {}\n{message}\n",
            message.len()
        );
        for (at, parent) in parents.iter().enumerate() {
            stream += &format!("{} {parent}\n", if at == 0 { "from" } else { "merge" });
        }
        let edits = changes.iter().map(|change| (&change.path, change.new.as_ref()));
        stream += &self.commands_for(parents.first().copied(), edits.collect()).await?;
        self.import("--date-format=now", stream).await
    }

    /// Commits `changes` on a parent that has nothing but the changed files as they were. The two
    /// need no other object, and the same changes always give the same commit.
    pub async fn commit_alone(self, changes: &[Change]) -> Result<ObjectId> {
        let heading =
            format!("commit {BRANCH}\nmark :1\ncommitter fleet-node <> 0 +0000\ndata 0\n");
        let mut stream = String::new();
        let sides: [fn(&Change) -> Option<&TreeEntry>; 2] =
            [|it| it.old.as_ref(), |it| it.new.as_ref()];
        for side in sides {
            let files = changes.iter().map(|change| (&change.path, side(change)));
            let files = files.filter(|(_, entry)| entry.is_some()).collect();
            stream += &format!("{heading}deleteall\n{}", self.commands_for(None, files).await?);
        }
        self.import("--date-format=raw", stream).await
    }

    /// What makes `edits` to the files of `start`, in the language of `git fast-import`.
    async fn commands_for(
        self,
        start: Option<&ObjectId>,
        mut edits: Vec<Edit<'_>>,
    ) -> Result<String> {
        // The deletions come first, since a new file may take the place of a deleted directory.
        edits.sort_by_key(|(_, entry)| entry.is_some());
        if edits.len() <= MAX_SINGLE_EDITS {
            return Ok(edits.into_iter().map(command).collect());
        }
        let index = self.git_dir.join("edited");
        let on_the_index = |args: &[&str]| self.call(args.to_vec()).env("GIT_INDEX_FILE", &index);
        on_the_index(&["read-tree", start.map_or("--empty", ObjectId::as_str)]).output().await?;

        let no_object = "0".repeat(start.map_or(0, |commit| commit.as_str().len()));
        let line = |(path, entry): Edit| {
            let what =
                entry.map_or(format!("0 {no_object}\t"), |it| format!("{} {}\t", it.mode, it.id));
            [what.as_bytes(), path].concat()
        };
        let lines = listing::joined(edits.into_iter().map(line));
        on_the_index(&["update-index", "-z", "--index-info"]).input(lines).output().await?;
        let tree = ObjectId::parse(&on_the_index(&["write-tree"]).output().await?)?;
        Ok(format!("M 040000 {tree} \"\"\n"))
    }

    async fn import(self, date_format: &str, commits: String) -> Result<ObjectId> {
        let stream = format!("reset {BRANCH}\n{commits}\nget-mark :1\ndone\n");
        let import = self.call(["fast-import", "--quiet", "--force", "--done", date_format]);
        ObjectId::parse(&import.input(stream).output().await?)
    }
}

fn command((path, entry): Edit) -> String {
    match entry {
        Some(TreeEntry { mode, id }) => format!("M {mode} {id} {}\n", quoted(path)),
        None => format!("D {}\n", quoted(path)),
    }
}

/// With every byte in octal, no name can be read as a command.
fn quoted(path: &GitPath) -> String {
    let octal: String = path.iter().map(|byte| format!("\\{byte:03o}")).collect();
    format!("\"{octal}\"")
}

fn signature(Identity { name, email }: &Identity) -> String {
    let plain = |text: &str| text.replace(['<', '>', '\n', '\0'], "");
    format!("{} <{}>", plain(name).trim(), plain(email).trim())
}
