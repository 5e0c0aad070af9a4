//! For `--continue`: what `run` remembers of each branch that it has made.
//!
//! It lies with the node's state, and not in a commit, since a task may say more than its owner would push.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Result;
use fleet_confine::os;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

const FOLDER: &str = "fleet-node-threads";
const MAX_AGE: Duration = Duration::from_hours(90 * 24);
/// The first task is always kept, with the latest ones.
const MAX_TURNS: usize = 6;
const MAX_CHARS: usize = 4000;

/// The jobs on one branch so far.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Thread {
    /// The branch's commit after the last of them.
    pub head: String,
    pub turns: Vec<Turn>,
    /// The last job's, which the next has too unless it is given its own.
    pub setup: Vec<String>,
    pub checks: Vec<String>,
    pub cwd: Option<String>,
}

/// All three texts are masked.
#[derive(Clone, Deserialize, Serialize)]
pub struct Turn {
    pub task: String,
    pub summary: Option<String>,
    pub question: Option<String>,
}

/// Where the threads of one repository are.
pub struct Threads<'a> {
    pub workspace_root: &'a Path,
    pub git_dir: &'a Path,
}

impl Threads<'_> {
    pub fn of(&self, branch: &str) -> Option<Thread> {
        serde_json::from_slice(&fs::read(self.file_of(branch)).ok()?).ok()
    }

    pub fn store(&self, branch: &str, mut thread: Thread) -> Result<()> {
        let dir = self.workspace_root.join(FOLDER);
        os::create_private_dir(&dir)?;
        let is_old = |file: &fs::DirEntry| {
            file.metadata()
                .and_then(|it| it.modified())
                .is_ok_and(|time| time.elapsed().is_ok_and(|age| age > MAX_AGE))
        };
        fs::read_dir(dir)?
            .flatten()
            .filter(is_old)
            .for_each(|file| _ = fs::remove_file(file.path()));

        while thread.turns.len() > MAX_TURNS {
            thread.turns.remove(1);
        }
        Ok(os::write_private(&self.file_of(branch), &serde_json::to_vec(&thread)?)?)
    }

    fn file_of(&self, branch: &str) -> PathBuf {
        let name = [self.git_dir.as_os_str().as_encoded_bytes(), branch.as_bytes()].join(&0);
        self.workspace_root
            .join(FOLDER)
            .join(format!("{}.json", Uuid::new_v5(&Uuid::NAMESPACE_OID, &name)))
    }
}

impl Thread {
    /// What the model is told before the owner's new message.
    pub fn so_far(&self) -> String {
        let mut text =
            String::from("You are continuing earlier work, which is in the checkout.\n\n");
        for Turn { task, summary, question } in &self.turns {
            let parts = [
                ("The owner wrote", Some(task)),
                ("You reported", summary.as_ref()),
                ("You asked", question.as_ref()),
            ];
            for (label, part) in parts {
                text.extend(part.map(|part| {
                    format!(
                        "{label}:\n{}\n\n",
                        String::from_iter(part.trim().chars().take(MAX_CHARS))
                    )
                }));
            }
        }
        text + "The owner now writes:\n"
    }
}
