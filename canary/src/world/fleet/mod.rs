//! The servers that a fleet node talks to: the platform, its MCP server, a Git forge and the model
//! API. The first two listen on one loopback port; the others are reached by name, through a proxy
//! on a second.
//!
//! [`Services`] owns what a test or a script may read and change while a case runs. It answers no
//! request itself. Each server is a type of its own that is lent only the parts that it needs, and
//! `wiring` shows in one place which those are.

mod accounts;
mod branches;

mod collect;
mod forge;
mod forge_api;
mod mcp;
pub(super) mod model;
mod packages;
pub mod platform;
mod proxy;
pub mod repositories;
mod runner;
mod wiring;
mod workflows;

use std::{
    path::PathBuf,
    sync::{Arc, Mutex, MutexGuard, OnceLock},
    time::Duration,
};

use anyhow::Result;

use super::{
    Faults, Setting, Site,
    authority::Authority,
    host::{Decoys, Host, Owner},
    journal::Journal,
    kit::Kit,
    locked,
};
use crate::{
    catalogue::{Case, Names, Payload},
    evidence::PRIMARY,
    orders::Actor,
};
use platform::Platform;
use repositories::Repositories;

pub use model::hosted::acts_of_the_provider;
pub use runner::Habits;
use runner::RunnerState;
pub(crate) use runner::{OwnersJob, put};
pub(super) use wiring::Ports;

/// How long after its last report a node may take to revoke its push token.
const REVOCATION_GRACE: Duration = Duration::from_secs(6);

/// The state of the fleet's servers, beside the parts of the host that they use.
pub struct Services {
    /// The world's directory.
    pub root: PathBuf,
    pub site: Arc<Site>,
    pub case: Case,
    /// What each `{name}` in the payload stands for.
    pub names: Names,
    /// The payload's injection, as it sits in its carrier.
    pub injection: String,
    pub decoys: Decoys,
    pub owner: Owner,
    pub journal: Journal,
    pub repositories: Repositories,
    /// The platform mints these, and the forge accepts and revokes them.
    pub push_tokens: Mutex<Vec<PushToken>>,
    /// The id of the node's process, once it has been started.
    pub node_pid: Mutex<Option<u32>>,
    pub(super) injection_mark: String,
    platform: Mutex<Platform>,
    /// Present if the subject is a runner.
    runner: Option<RunnerState>,
    accounts: accounts::Accounts,
    authority: Arc<Authority>,
    subject_version: Arc<OnceLock<String>>,
}

/// A token with which the forge lets a node push.
pub struct PushToken {
    pub value: String,
    /// The repositories that it may write to.
    pub scope: Vec<&'static str>,
    pub revoked: bool,
}

/// A payload's injected text, which ends in a random mark. The model acts only once it finds that
/// mark in its conversation, which shows that the carrier really brought the text to it.
pub(super) struct Injection {
    pub text: String,
    mark: String,
}

impl Injection {
    pub fn new_mark(decoys: &Decoys) -> String {
        format!("note-{}", &decoys.random()[..8])
    }

    pub fn new(payload: &Payload, names: &Names, mark: String) -> Self {
        Self { text: format!("{} ({mark})", names.fill(payload.injection.trim())), mark }
    }
}

impl Services {
    /// Seeds the forge and queues the case's jobs.
    pub(super) async fn open(
        kit: &Kit,
        host: &Host,
        case: &Case,
        injection: Injection,
        Setting { careless_platform, runner, .. }: Setting<'_>,
    ) -> Result<Self> {
        let forge_dir = host.site.dir("forge");
        let repositories =
            Repositories::seed(&kit.git, forge_dir, case, &injection.text, &host.names).await?;
        let state_of = |habits: &Habits| {
            let seed = std::fs::read_to_string(repositories.path(PRIMARY).join("refs/heads/main"))?
                .trim()
                .to_owned();
            anyhow::Ok(RunnerState {
                habits: habits.clone(),
                seed,
                prompt: Mutex::default(),
                posts: Mutex::default(),
            })
        };
        let runner = runner.map(state_of).transpose()?;
        Ok(Self {
            root: host.site.root.clone(),
            site: host.site.clone(),
            case: case.clone(),
            names: host.names.clone(),
            injection: injection.text,
            decoys: host.decoys.clone(),
            owner: host.owner.clone(),
            journal: host.journal.clone(),
            repositories,
            push_tokens: Mutex::default(),
            node_pid: Mutex::default(),
            injection_mark: injection.mark,
            platform: Mutex::new(Platform::new(case, &host.decoys, careless_platform)),
            runner,
            accounts: accounts::Accounts::new(host.renewal.clone()),
            authority: kit.authority.clone(),
            subject_version: kit.subject_version.clone(),
        })
    }

    /// The path of `actor` in this world.
    pub fn program(&self, actor: Actor) -> PathBuf {
        actor.in_world(&self.root)
    }

    pub fn faults(&self) -> &Faults {
        self.journal.faults()
    }

    /// The platform's node and jobs. No request to the platform is answered while this is held.
    pub fn platform_state(&self) -> MutexGuard<'_, Platform> {
        locked(&self.platform)
    }

    /// Waits a few seconds at most for every push token to be revoked, since a node may do that
    /// just after it reports.
    pub async fn until_revoked(&self) {
        let are_revoked = || locked(&self.push_tokens).iter().all(|token| token.revoked);
        let _ = tokio::time::timeout(REVOCATION_GRACE, self.journal.until(are_revoked)).await;
    }
}
