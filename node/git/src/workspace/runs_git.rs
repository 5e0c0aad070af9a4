//! The `.git` that a run is given, to use as it likes. The node never runs Git on it.

use std::{fs, io, path::Path};

use super::{
    checkout::{Checkout, MOUNTS_DIR},
    tree,
};
use crate::{Conventions, Repository};

impl Checkout {
    /// Lays out `.git` as a clone would have it, on the task branch.
    pub(super) fn give_the_run_a_git_dir(&self, tags: &str) -> io::Result<()> {
        let Repository { url, branch, .. } = &self.repository;
        let git_dir = self.root.join(".git");

        let head = format!("ref: refs/heads/{branch}\n");
        // Packed, so that no ref's name becomes a path: on Windows `task/com1` is a device.
        let refs = self.branches() + tags;
        let ignored = self.nodes_ignore_rules();
        self.borrow_history(
            &git_dir,
            &[
                ("HEAD", head.as_bytes()),
                ("packed-refs", refs.as_bytes()),
                ("info/exclude", ignored.as_bytes()),
            ],
        )?;

        let Conventions { author_name, author_email, .. } = &self.conventions;
        let identity = format!("[user]\nname = {author_name}\nemail = {author_email}\n");
        let origin = match url.local_commit() {
            // An unconfined run's `git push` would go straight into the owner's repository.
            Some(_) => String::new(),
            None => {
                format!("[remote \"origin\"]\nurl = \"{}\"\n", url.as_str().replace('"', "%22"))
            }
        };
        // The default before Git 2.34 rewrites a binary file in conflict, as if it had been resolved.
        let strategy = "[pull]\ntwohead = ort\n";
        let config = git_dir.join("config");
        fs::write(&config, fs::read_to_string(&config)? + &identity + &origin + strategy)?;

        self.copy_index_to(&git_dir.join("index"))
    }

    /// What the run's `info/exclude` starts with: the files that are the node's, and not the work.
    pub fn nodes_ignore_rules(&self) -> String {
        let env_files: String =
            self.repository.env_files.iter().map(|path| format!("/{path}\n")).collect();
        format!("/{MOUNTS_DIR}\n{}/\n{env_files}", self.conventions.reserved_dir)
    }

    fn branches(&self) -> String {
        let Repository { url, base, branch, .. } = &self.repository;
        let mut refs = format!(
            "{} refs/heads/{branch}\n{} refs/remotes/origin/{base}\n",
            if self.has_restored_merge { &self.start } else { &self.parent },
            self.base
        );
        if self.has_task_branch && **branch != **base {
            refs += &format!("{} refs/remotes/origin/{branch}\n", self.parent);
        }
        // A local job's base need not be a branch at all.
        if url.local_commit().is_none() && **branch != **base {
            refs += &format!("{} refs/heads/{base}\n", self.base);
        }
        refs
    }

    pub(crate) fn copy_index_to(&self, path: &Path) -> io::Result<()> {
        tree::write_as_of(path, &fs::read(self.index())?, &self.index())
    }
}
