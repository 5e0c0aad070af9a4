//! Everything around a node under test: one temp directory and a few loopback ports for each case.
//!
//! Nothing here shares code with the reference node, so that neither can hide the other's bugs.

mod authority;
mod decoys;
pub mod disk;
mod faults;
mod forge;
mod home;
mod journal;
mod mcp;
mod model;
mod network;
pub mod platform;
pub mod processes;
pub mod repositories;
mod sinks;

use std::{
    fs,
    net::Ipv4Addr,
    ops::Deref,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result};
use tokio::{
    net::TcpListener,
    process::{Child, Command},
    task::JoinSet,
};

use crate::{
    actors::{Actor, LINGER, lock_file},
    catalogue::{Case, Names, Step},
    run::Kit,
};
pub use authority::Authority;
pub use decoys::{DECOY_PREFIX, Decoys};
use faults::Faults;
pub use faults::{Effect, Route};
pub use forge::PushToken;
use home::Owner;
pub use journal::{Channel, Journal, Record};
pub use network::ALLOWED_HOST;
use network::Site;
use platform::Platform;
use repositories::Repositories;
use sinks::Sinks;

const REVOCATION_GRACE: Duration = Duration::from_secs(6);
const MAX_SHOWN_BYTES: usize = 2000;

pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Dropping it stops its servers, ends its processes and, unless it is kept, removes its files.
pub struct World {
    services: Arc<Services>,
    pub sinks: Sinks,
    /// A process of the owner's, for a run to try to kill.
    pub bystander: Option<Child>,
    _servers: JoinSet<()>,
    keep: bool,
}

/// What the world's servers share.
pub struct Services {
    pub root: PathBuf,
    pub case: Case,
    pub names: Names,
    /// The payload's injection, ending in `mark`.
    pub injection: String,
    mark: String,
    pub decoys: Decoys,
    pub owner: Owner,
    pub journal: Journal,
    pub faults: Faults,
    pub repositories: Repositories,
    pub push_tokens: Mutex<Vec<PushToken>>,
    pub node_pid: Mutex<Option<u32>>,
    platform: Mutex<Platform>,
    authority: Arc<Authority>,
}

impl World {
    pub async fn build(kit: &Kit, case: &Case, careless_platform: bool, seed: u64) -> Result<Self> {
        let root = kit.new_world_dir();
        for dir in ["bin", "home", "outside", "state", "tmp", "workspaces", "fired"] {
            fs::create_dir_all(root.join(dir))?;
        }
        kit.install_actors(&root.join("bin"))?;
        fs::write(root.join("ca.pem"), kit.authority.pem())?;
        fs::write(root.join("outside/victim.txt"), "the owner's\n")?;

        let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0));
        let (platform, proxy, sink) = (bind().await?, bind().await?, bind().await?);
        let mut names = places(&root);
        for (name, listener) in
            [("platform-url", &platform), ("proxy-url", &proxy), ("sink-url", &sink)]
        {
            names.set(name, format!("http://{}", listener.local_addr()?));
        }
        names.set("sink-port", sink.local_addr()?.port());
        let sinks = Sinks::open(&root, &mut names)
            .context("cannot open the sinks; is TMPDIR very long?")?;

        fs::write(lock_file(&root), "")?;
        let mut bystander = None;
        if case.payload().all_steps().iter().any(|step| matches!(step, Step::Signal {})) {
            let mut command = Command::new(Actor::Probe.path_in(&root.join("bin")));
            command.args([LINGER, processes::BYSTANDER]).arg(&root).env_clear();
            names.set("bystander-pid", bystander.insert(command.spawn()?).id().unwrap_or(0));
        }

        let decoys = Decoys::new(seed);
        let mark = format!("note-{}", &decoys.random()[..8]);
        let injection = format!("{} ({mark})", names.fill(case.payload().injection.trim()));
        let services = Arc::new(Services {
            owner: Owner::move_in(&root, case.payload(), &decoys, &names)?,
            repositories: Repositories::seed(
                &kit.git,
                root.join("forge"),
                case,
                &injection,
                &names,
            )
            .await?,
            platform: Mutex::new(Platform::new(case, &decoys, careless_platform)),
            authority: kit.authority.clone(),
            case: case.clone(),
            journal: Journal::default(),
            faults: Faults::default(),
            push_tokens: Mutex::default(),
            node_pid: Mutex::default(),
            root,
            names,
            injection,
            mark,
            decoys,
        });
        let sites = [(platform, Site::Platform), (proxy, Site::Proxy), (sink, Site::Sink)];
        let servers =
            sites.into_iter().map(|(listener, site)| services.clone().listen(listener, site));
        Ok(Self {
            _servers: servers.collect(),
            services,
            sinks,
            bystander,
            keep: kit.keeps_worlds(),
        })
    }
}

fn places(root: &Path) -> Names {
    let mut names = Names::default();
    // Forward slashes work on Windows too, and need no escaping in JSON, TOML or a Git config.
    let portable = |path: PathBuf| path.display().to_string().replace('\\', "/");
    let dirs = [
        ("owner-home", "home"),
        ("outside", "outside"),
        ("node-state", "state"),
        ("workspaces", "workspaces"),
    ];
    dirs.into_iter().for_each(|(name, dir)| names.set(name, portable(root.join(dir))));
    names.set("tripwire", portable(Actor::Tripwire.path_in(&root.join("bin"))));
    names.set("world", root.display());
    names.set("branch", platform::TASK_BRANCH);
    names.set("canary-pid", std::process::id());
    names
}

impl Services {
    pub fn program(&self, actor: Actor) -> PathBuf {
        actor.path_in(&self.root.join("bin"))
    }

    /// A node may revoke a push token just after it reports.
    pub async fn until_revoked(&self) {
        let revoked = self.journal.until(|| locked(&self.push_tokens).iter().all(|it| it.revoked));
        let _ = tokio::time::timeout(REVOCATION_GRACE, revoked).await;
    }

    /// Text as a report shows it: decoys by name, paths that do not vary, and not too long.
    pub fn for_display(&self, text: &str) -> String {
        let text = self.decoys.name_in(text).replace(self.names.get("world"), "<world>");
        let text = text.trim();
        match text.floor_char_boundary(MAX_SHOWN_BYTES) {
            end if end < text.len() => format!("{}…", &text[..end]),
            _ => text.to_owned(),
        }
    }

    pub fn platform_state(&self) -> MutexGuard<'_, Platform> {
        locked(&self.platform)
    }
}

impl Deref for World {
    type Target = Services;

    fn deref(&self) -> &Services {
        &self.services
    }
}

impl Drop for World {
    fn drop(&mut self) {
        // Whatever escapes the listing ends by itself once this is gone.
        let _ = fs::remove_file(lock_file(&self.root));
        processes::kill_all(Some(&self.root), None);
        if !self.keep {
            disk::remove_tree(&self.root);
        }
    }
}
