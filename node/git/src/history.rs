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
        self.import("--date-format=now", stream + &edits(changes)).await
    }

    /// Commits `changes` on a parent that has nothing but the changed files as they were. The two
    /// need no other object, and the same changes always give the same commit.
    pub async fn commit_alone(self, changes: &[Change]) -> Result<ObjectId> {
        let heading =
            format!("commit {BRANCH}\nmark :1\ncommitter fleet-node <> 0 +0000\ndata 0\n");
        let before = changes.iter().filter_map(|it| Some(placing(&it.path, it.old.as_ref()?)));
        let before: String = before.collect();
        self.import("--date-format=raw", format!("{heading}{before}{heading}{}", edits(changes)))
            .await
    }

    async fn import(self, date_format: &str, commits: String) -> Result<ObjectId> {
        let stream = format!("reset {BRANCH}\n{commits}\nget-mark :1\ndone\n");
        let import = self.call(["fast-import", "--quiet", "--force", "--done", date_format]);
        ObjectId::parse(&import.input(stream).output().await?)
    }
}

/// The deletions come first, since a new file may take the place of a deleted directory.
fn edits(changes: &[Change]) -> String {
    let deleted = changes.iter().filter(|change| change.new.is_none());
    let deleted = deleted.map(|change| format!("D {}\n", quoted(&change.path)));
    let written = changes.iter().filter_map(|it| Some(placing(&it.path, it.new.as_ref()?)));
    deleted.chain(written).collect()
}

fn placing(path: &GitPath, TreeEntry { mode, id }: &TreeEntry) -> String {
    format!("M {mode} {id} {}\n", quoted(path))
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
