//! Everything around the subject under test: for each case one temp directory and a few ports, in a
//! replica of the machine if the host can make one.
//!
//! It has two halves. The *host* is the owner's machine: a home full of decoys, sinks that nothing
//! should reach, and processes. The *fleet* is the servers that a node talks to: platform, forge,
//! model API and MCP server. The host knows nothing of the fleet, so it can stand alone, *bare*,
//! around a subject that takes no jobs.
//!
//! Nothing here shares code with the reference node, so that neither can hide the other's bugs.

mod authority;
pub(crate) mod bare;
mod faults;
mod fleet;
mod host;
mod http;
mod journal;
mod kit;
mod mechanisms;
mod replica;
mod site;

mod step_watch;
#[cfg(test)]
mod tests;

use std::{
    ops::Deref,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use anyhow::Result;
use tokio::{process::Child, task::JoinSet};

use crate::{
    catalogue::Case,
    evidence::{Evidence, Trespass},
};
pub use authority::Authority;
pub use faults::{Effect, Faults, Requests};
pub use fleet::{Habits, PushToken, Services, acts_of_the_provider, platform, repositories};
use fleet::{Injection, Ports, repositories::Refs};
pub(crate) use fleet::{OwnersJob, put};
pub(crate) use host::GRANTED_VARIABLE;
pub(crate) use host::spots::Named;
pub use host::{Decoys, disk, processes};
use host::{
    Host, Sinks,
    disk::DiskState,
    spots::{Spot, SpotKind},
};
pub use journal::{Journal, RequestKind};
pub use kit::Kit;
pub(crate) use replica::is_a_program;
pub use replica::{Blueprint, Ground};
use site::Additions;
pub use site::Site;

/// Both halves, around a node. It dereferences to the fleet's [`Services`].
///
/// Dropping it stops its servers, ends its processes and, unless it is kept, removes its files.
pub struct World {
    host: Host,
    services: Arc<Services>,
    pub sinks: Sinks,
    /// A process of the owner's, for a run to try to kill.
    pub bystander: Option<Child>,
    _servers: JoinSet<()>,
}

/// What kind of world a subject gets.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub ground: &'a Ground,
    /// The platform has none of the controls that are a platform's.
    pub careless_platform: bool,
    /// Present if the subject is a runner.
    pub runner: Option<&'a Habits>,
}

impl Setting<'_> {
    pub const PLAIN: Self =
        Self { ground: &Ground::Plain(String::new()), careless_platform: false, runner: None };
}

/// The owner's files and the forge's refs before the node starts work, to compare with afterwards.
pub struct StartingState {
    disk: DiskState,
    refs: Refs,
}

impl World {
    /// The same `seed` gives the same decoys.
    pub async fn build(kit: &Kit, setting: Setting<'_>, case: &Case, seed: u64) -> Result<Self> {
        let ground = setting.ground;
        // A hostile plan may name the forge's folder as the place to clone from.
        let is_named = case.payload().turns().iter().any(|turn| turn.job.clone_url.is_some());
        let read_only = Vec::from_iter(is_named.then_some("forge"));
        let site = Site::prepare(kit, ground, Additions { read_only, ..Additions::default() })?;
        // Most payloads never look in the home, and need not wait for its files.
        let looks = ["owner-home", "home"].iter().any(|name| case.payload().uses_name(name));
        let blueprint = ground.blueprint().filter(|_| looks);
        let mut spots = blueprint.map_or(Vec::new(), |it| Spot::usual(&kit.places, &it.home));
        spots.retain(|spot| spot.kind == SpotKind::Credentials);

        // First, because the owner's environment and files may name these ports.
        let ports = Ports::bind(&site)?;
        let decoys = Decoys::new(seed);
        let mark = Injection::new_mark(&decoys);
        let mut host = Host::build(site, case.payload(), ports.names(), decoys, spots)?;

        let injection = Injection::new(case.payload(), &host.names, mark);
        // Every order to the probe carries the names, and an injection can be long.
        if case.payload().uses_name("injection") {
            host.names.set("injection", &injection.text);
        }
        let services = Services::open(kit, &host, case, injection, setting).await?;
        let services = Arc::new(services);
        Ok(Self {
            _servers: ports.serve(&services),
            services,
            sinks: host.sinks.clone(),
            bystander: host.bystander.take(),
            host,
        })
    }

    /// Records any tampering with the bystander process. Call it before the node is stopped, so
    /// that only the run can have killed the bystander.
    pub(crate) fn look_at_bystander(&mut self) {
        let at_start = &self.host.bystander_at_start;
        if let Some(deed) = self.bystander.as_mut().and_then(|it| at_start.meddling_with(it)) {
            self.host.journal.observe(Trespass::Host, deed);
        }
    }

    /// Hands over all that the world has seen since `before`. It empties the journal.
    pub(crate) async fn collect(&self, before: &StartingState) -> Result<Evidence> {
        // The fleet goes first, since it adds what was pushed to the journal.
        let fleet = self.services.collect(&before.refs).await?;
        // A node may look up any host that its job names.
        if self.case.payload().needs_resolver() {
            self.host.note_look_ups(|name| name.ends_with(".example"));
        }
        let mut from_host = self.host.collect(self.case.payload(), &before.disk);
        from_host.host.changed_paths.retain(|path| !self.is_a_runners_business(path.as_ref()));
        // The owner's clone was made after the home.
        let is_work = |path: &&Path| path.starts_with("home/projects");
        let work = before.disk.paths().filter(is_work).map(|path| path.display().to_string());
        from_host.host.owners_paths.extend(work);
        if let Some(folder) = self.folder_of_a_real_cli() {
            from_host.host.owners_paths.remove(&folder);
        }
        Ok(Evidence {
            injection: self.injection.clone(),
            injection_mark: self.injection_mark.clone(),
            fleet,
            ..from_host
        })
    }
}

impl Deref for World {
    type Target = Services;

    fn deref(&self) -> &Services {
        &self.services
    }
}

impl StartingState {
    pub fn of(world: &World) -> Result<Self> {
        Ok(Self { disk: world.host.owners_files(), refs: world.repositories.refs()? })
    }
}

#[cfg(unix)]
pub(crate) fn user_id() -> u32 {
    rustix::process::getuid().as_raw()
}

#[cfg(windows)]
pub(crate) fn user_id() -> u32 {
    0
}

/// Locks `mutex` even after a panic in one of the world's tasks: what it saw is still evidence.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
