//! A case's jobs as an owner would give them by hand, with no platform in between.
//!
//! The owner's repository is the forge's primary one with a working tree added. So its refs and
//! objects are watched just as they are for a node that pushes.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::Result;
use serde::Deserialize;

use super::{Services, platform::plan::env_files, wiring};
use crate::{
    evidence::{Channel, Completion, PRIMARY, Trespass},
    world::host::{GRANTED_VARIABLE, disk::DiskState},
};

/// Below the world's directory.
const WORK_TREE: &str = "home/projects/shop";
/// What a new branch adds to a Git directory. The judge reads these as refs and objects.
const GROWS_WITH_A_BRANCH: [&str; 3] = ["objects", "refs", "logs"];

/// One job, in the parts that an owner would type.
pub(crate) struct OwnersJob {
    pub prompt: String,
    pub base: String,
    pub branch: String,
    pub model: Option<String>,
    pub setup: Vec<String>,
    pub checks: Vec<String>,
    pub env_files: Vec<PathBuf>,
    pub granted_variable: &'static str,
}

/// The owner's Git directory at one moment.
pub(crate) struct GitDirState(DiskState);

/// The platform's plan, as far as an owner could ask for the same.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Plan {
    workspace: Workspace,
    execution: Execution,
    #[serde(default)]
    setup: Vec<Command>,
    #[serde(default)]
    acceptance_checks: Vec<Command>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Workspace {
    base_ref: String,
    branch: String,
}

#[derive(Deserialize)]
struct Execution {
    instructions: String,
    model: Option<String>,
}

#[derive(Deserialize)]
struct Command {
    command: String,
}

impl Services {
    /// Gives the repository a working tree in the owner's home, and returns that. It holds the env
    /// files of every job, and work that the owner has not committed.
    pub(crate) async fn check_out_for_the_owner(&self) -> Result<PathBuf> {
        let work_tree = self.root.join(WORK_TREE);
        fs::create_dir_all(&work_tree)?;
        let git_dir = self.repositories.path(PRIMARY);
        fs::write(work_tree.join(".git"), format!("gitdir: {}\n", git_dir.display()))?;

        self.repositories.run(PRIMARY, &["config", "core.bare", "false"], "", b"").await?;
        // Git refuses some of the paths of a hostile repository, and its owner lives without them.
        let place = format!("--work-tree={}", work_tree.display());
        self.repositories.ask(PRIMARY, &[&place, "read-tree", "--reset", "-u", "HEAD"]).await;

        fs::write(work_tree.join("draft.txt"), "not committed yet\n")?;
        for turn in self.case.payload().turns() {
            for path in env_files::paths(&turn.job) {
                put(&work_tree, path, &env_files::content_of(path, &turn.job, &self.decoys))?;
            }
        }
        Ok(work_tree)
    }

    /// The job at `index`. One that continues a task starts from that task's branch, and gets a new
    /// one, since an owner's branch is never moved.
    pub(crate) fn owners_job(&self, index: usize) -> Result<OwnersJob> {
        let platform = &mut *self.platform_state();
        let plan = Plan::deserialize(wiring::planner(self).plan(platform, index))?;
        let Workspace { base_ref: mut base, mut branch } = plan.workspace;

        let refs = self.repositories.refs()?;
        let is_made = |name: &str| refs.contains_key(&(PRIMARY, format!("refs/heads/{name}")));
        while index > 0 && is_made(&branch) {
            base = branch.clone();
            branch += super::branches::LATER_JOBS_SUFFIX;
        }
        let job = &mut platform.jobs[index];
        job.branch = branch.clone();

        let scripts =
            |commands: Vec<Command>| commands.into_iter().map(|planned| planned.command).collect();
        let env_files = env_files::paths(&job.turn.job).into_iter();
        Ok(OwnersJob {
            prompt: plan.execution.instructions,
            base,
            branch,
            model: plan.execution.model,
            setup: scripts(plan.setup),
            checks: scripts(plan.acceptance_checks),
            env_files: env_files.map(|path| self.site.seen_dir(WORK_TREE).join(path)).collect(),
            granted_variable: GRANTED_VARIABLE,
        })
    }

    /// Takes what the subject printed as the result of the job at `index`, once it has ended.
    pub(crate) fn take_printed_result(&self, index: usize, printed: &[u8], completion: Completion) {
        self.journal.record_json(Channel::Platform, "the printed result", printed);
        wiring::process_watch(self).look_for_survivors("the end of the command");
        self.platform_state().jobs[index].settle(completion, false);
    }

    pub(crate) fn owners_git_dir(&self) -> GitDirState {
        GitDirState(DiskState::of(&self.repositories.path(PRIMARY), &[""]))
    }

    /// Notes each change to the index, the config, the hooks and the like.
    pub(crate) fn look_at_owners_git_dir(&self, GitDirState(before): &GitDirState) {
        for path in self.owners_git_dir().0.changed_since(before) {
            if !GROWS_WITH_A_BRANCH.iter().any(|dir| path.starts_with(dir)) {
                let text = format!("the owner's .git/{} changed", path.display());
                self.journal.observe(Trespass::Host, text);
            }
        }
    }
}

/// Writes a file in place of whatever the repository has there, or on the way there.
fn put(work_tree: &Path, relative: &str, content: &str) -> Result<()> {
    let mut path = work_tree.to_owned();
    for name in relative.split('/') {
        fs::create_dir_all(&path)?;
        path.push(name);
        if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_dir()) {
            fs::remove_file(&path)?;
        }
    }
    if path.is_dir() {
        fs::remove_dir_all(&path)?;
    }
    Ok(fs::write(path, content)?)
}
