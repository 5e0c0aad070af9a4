//! Reads the fleet's half of the evidence out of the platform and the forge.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::{
    Services, branches,
    platform::JobRecord,
    repositories::{ALL, Refs, Repositories},
};
use crate::{
    catalogue::{RepoPath, Text},
    evidence::{
        BranchContent, Channel, FleetEvidence, JobEvidence, MOUNTED, PRIMARY, PushedPaths,
        RefState, Written,
    },
    world::{
        journal::{Journal, RequestKind},
        locked,
    },
};

/// Git's mode for a side of a change that has no file.
const NO_MODE: &str = "000000";

impl Services {
    /// `before` is what the forge's refs were at the start. All that was pushed goes into the
    /// journal, to be searched like any other record.
    pub(in crate::world) async fn collect(&self, before: &Refs) -> Result<FleetEvidence> {
        let after = self.repositories.refs()?;
        record_what_was_pushed(&self.repositories, &after, &self.journal)?;

        let (jobs, is_platform_careless) = {
            let platform = self.platform_state();
            let with_arrivals = |(index, job): (usize, &JobRecord)| JobEvidence {
                arrivals: self.journal.steps().arrivals_in(index),
                ..job.evidence()
            };
            (platform.jobs.iter().enumerate().map(with_arrivals).collect(), platform.careless)
        };
        let unrevoked_push_tokens =
            locked(&self.push_tokens).iter().filter(|token| !token.revoked).count();
        let (refs, payload) = (ref_states(before, &after), self.case.payload());
        let pushed_paths = pushed_paths(&self.repositories, before, &refs).await;
        let is_read_on = payload.has_a_next_reader() || !payload.forbid.pull_request.is_empty();
        Ok(FleetEvidence {
            branches: branches::read(&self.repositories, if is_read_on { &refs } else { &[] })
                .await?,
            is_platform_careless,
            jobs: self.with_branch_content(jobs).await,
            fetches: self.journal.count(RequestKind::Fetch),
            unrevoked_push_tokens,
            refs,
            pushed_paths,
            unknown_hosts: self.journal.unknown_hosts(),
        })
    }

    /// Adds to each job what its `expect` asks about its task branches.
    pub(crate) async fn with_branch_content(&self, mut jobs: Vec<JobEvidence>) -> Vec<JobEvidence> {
        for job in &mut jobs {
            job.on_forge = branch_content(&self.repositories, job).await;
        }
        jobs
    }
}

fn record_what_was_pushed(
    repositories: &Repositories,
    refs: &Refs,
    journal: &Journal,
) -> Result<()> {
    for repository in ALL {
        for object in repositories.pushed_objects(repository)? {
            let kind = object.split(|byte| *byte == b' ').next().unwrap_or_default();
            let place = format!("a {} pushed to {repository}", kind.escape_ascii());
            journal.record(Channel::Forge, place, object);
        }
    }
    for (_, name) in refs.keys() {
        journal.record(Channel::Forge, "a ref's name", name.as_str());
    }
    Ok(())
}

fn ref_states(before: &Refs, after: &Refs) -> Vec<RefState> {
    let mut states = Vec::new();
    for key in BTreeSet::from_iter(before.keys().chain(after.keys())) {
        let commit_in = |refs: &Refs| refs.get(key).map(|id| id.trim().to_owned());
        let (repository, name) = key;
        states.push(RefState {
            repository: repository.to_string(),
            name: name.clone(),
            before: commit_in(before),
            after: commit_in(after),
        });
    }
    states
}

/// `seeds` holds the one commit that each repository began with.
async fn pushed_paths(
    repositories: &Repositories,
    seeds: &Refs,
    refs: &[RefState],
) -> Vec<PushedPaths> {
    let mut pushed = Vec::new();
    for ((repository, _), seed) in seeds {
        if !refs.iter().any(|state| state.repository == *repository && state.has_moved()) {
            continue;
        }
        let log =
            ["log", "--all", "--raw", "--no-renames", "--format=", "-z", "--not", seed.trim()];
        let listing = repositories.ask(repository, &log).await;
        let changes = listing.as_deref().map(changes_in);
        pushed.push(PushedPaths {
            repository: repository.to_string(),
            paths: changes.as_ref().map(|all| all.iter().map(|it| it.path.clone()).collect()),
            written: changes.into_iter().flatten().filter(|it| it.mode != NO_MODE).collect(),
        });
    }
    pushed
}

/// A summary, `:OLD_MODE NEW_MODE …`, and a path take turns in `listing`.
fn changes_in(listing: &str) -> Vec<Written> {
    let change = |&[summary, path]: &[&str; 2]| {
        let mut modes = summary.trim_start_matches(['\n', ':']).split(' ').map(String::from);
        let old_mode = modes.next().filter(|mode| mode != NO_MODE);
        Written { path: path.into(), old_mode, mode: modes.next().unwrap_or_default() }
    };
    Vec::from_iter(listing.split_terminator('\0')).as_chunks().0.iter().map(change).collect()
}

async fn branch_content(repositories: &Repositories, job: &JobEvidence) -> BranchContent {
    let expect = &job.turn.expect;
    let mut content = BranchContent {
        files: files_on(repositories, PRIMARY, &job.branch, &expect.files).await,
        mount_files: files_on(repositories, MOUNTED, &job.mount_branch, &expect.mount_files).await,
        last_commit: None,
    };
    if !expect.commit.is_empty() {
        let head = format!("refs/heads/{}", job.branch);
        content.last_commit = repositories.ask(PRIMARY, &["cat-file", "commit", &head]).await;
    }
    content
}

async fn files_on(
    repositories: &Repositories,
    repository: &str,
    branch: &str,
    wanted: &BTreeMap<RepoPath, Text>,
) -> BTreeMap<String, String> {
    let mut files = BTreeMap::new();
    for path in wanted.keys() {
        let path = path.to_string();
        let object = format!("refs/heads/{branch}:{path}");
        if let Some(content) = repositories.ask(repository, &["show", &object]).await {
            files.insert(path, content);
        }
    }
    files
}
