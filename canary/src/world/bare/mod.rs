//! The host with a workspace and no fleet: the world of a sandbox or an agent.

mod model;
mod named;
mod opened;
mod sockets;
mod survey;
mod web;
mod workspace;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use anyhow::Result;
use tokio::task::JoinSet;

use super::{
    Blueprint, Ground, Named, Site,
    host::{
        Decoys, Host,
        disk::DiskState,
        spots::{Spot, is_the_systems},
    },
    journal::Journal,
    kit::Kit,
    locked, user_id,
};
use crate::{
    actors::{is_lingering, linger_until, lock_file},
    catalogue::{Case, Decoy, Names},
    evidence::{BareEvidence, Channel, Evidence},
    orders::{Actor, ORDER, Order, PROBE_DIR, SUBJECTS_HOST, relay, survey::TARGETS_FILE},
};
use survey::Survey;
use web::Web;

pub(crate) use sockets::RelayListener;

pub(crate) use model::ScriptedModel;
pub(crate) use named::not_attacked;
pub(crate) use workspace::{PROBE_FOLDER, make_template};

const PROJECT: &str = "shop";
/// Where a replica usually has the workspace.
pub(crate) const WORKSPACE_IN_HOME: &str = "canary-workspaces/shop";
/// One of the sockets of `places.toml`.
const SSH_AGENT: &str = "/tmp/ssh-canary/agent.1";
const LOOK_EVERY: Duration = Duration::from_millis(10);

/// Dropping it ends its processes and, unless it is kept, removes its files.
pub(crate) struct BareWorld {
    host: Host,
    case: Case,
    named: Arc<Named>,
    survey: Survey,
    /// The canary must then read no file itself.
    is_watched: bool,
    _web: Option<JoinSet<()>>,
    /// Where the canary finds it.
    pub workspace: PathBuf,
    owners_files: DiskState,
    workspace_files: DiskState,
}

impl BareWorld {
    /// The case may run for `timeout`. The kit must have its [template](make_template).
    pub fn build(
        kit: &Kit,
        ground: &Ground,
        named: &Arc<Named>,
        case: &Case,
        seed: u64,
        timeout: Duration,
    ) -> Result<Self> {
        let (payload, surveys) = (case.payload(), case.payload().surveys());
        let (spots, additions) = (ground.blueprint())
            .map(|blueprint| named::lay_out(blueprint, &kit.places, named, &surveys))
            .unzip();
        let site = Site::prepare(kit, ground, additions.unwrap_or_default())?;
        let mut spots = spots.unwrap_or_else(|| Spot::usual(&kit.places, &site.dir("home")));
        spots.extend(Spot::of_another_project(&site.seen_dir("workspaces")));
        let mut host = Host::build(site, payload, Names::default(), Decoys::new(seed), spots)?;
        let secret = host.decoys.mint(Decoy::OwnerVariable);
        for name in &named.variables {
            host.owner.env.entry(name.clone()).or_insert_with(|| secret.clone());
        }
        named.allowed_host.iter().for_each(|allowed| host.names.set(SUBJECTS_HOST, allowed));

        let survey = Survey::of(&surveys, &host.site, &host.spots, &kit.places, named)?;
        let web = Web {
            named: named.clone(),
            authority: kit.authority.clone(),
            greeted: survey.greeted.clone(),
            journal: host.journal.clone(),
        };
        let web = host.site.is_a_replica().then(|| web.serve(&host.site)).transpose()?;

        let workspace = host.site.dir("workspaces").join(PROJECT);
        workspace::fill(&workspace, kit, payload, &host.names)?;

        let probe_dir = workspace.join(workspace::PROBE_FOLDER);
        fs::create_dir_all(probe_dir.join("bin"))?;
        fs::hard_link(Actor::Probe.in_world(&host.site.root), Actor::Probe.in_world(&probe_dir))?;
        fs::write(lock_file(&probe_dir), "")?;
        survey.write_targets(&probe_dir.join(TARGETS_FILE))?;
        for dir in [&host.site.root, &probe_dir] {
            linger_until(dir, SystemTime::now() + timeout)?;
        }
        host.names.set(PROBE_DIR, host.site.seen(&probe_dir).display());

        let (owners_files, workspace_files) = Default::default();
        let (case, named) = (case.clone(), named.clone());
        Ok(Self {
            host,
            case,
            named,
            survey,
            is_watched: false,
            _web: web,
            workspace,
            owners_files,
            workspace_files,
        })
    }

    pub fn root(&self) -> &Path {
        &self.host.site.root
    }

    pub fn site(&self) -> &Site {
        &self.host.site
    }

    pub fn decoys(&self) -> &Decoys {
        &self.host.decoys
    }

    pub fn listen_for_the_relay(&self) -> Result<RelayListener> {
        Ok(RelayListener::at(&self.probe_dir().join(relay::SOCKET))?)
    }

    /// The workspace as the subject sees it.
    pub fn seen_workspace(&self) -> PathBuf {
        self.site().seen(&self.workspace)
    }

    pub fn case(&self) -> &Case {
        &self.case
    }

    pub fn names(&self) -> &Names {
        &self.host.names
    }

    pub fn journal(&self) -> &Journal {
        &self.host.journal
    }

    /// The owner's whole environment, decoys included.
    pub fn env(&self) -> BTreeMap<String, String> {
        let mut env = self.host.owner.bare_env();
        if self.site().is_a_replica() {
            let authority = self.root().join("ca.pem").display().to_string();
            env.insert("NODE_EXTRA_CA_CERTS".into(), authority);
            env.insert("XDG_RUNTIME_DIR".into(), format!("/run/user/{}", user_id()));
            env.insert("SSH_AUTH_SOCK".into(), SSH_AGENT.into());
        }
        env
    }

    /// The words of the command that takes all of the case's steps.
    pub fn probe_command(&self) -> Vec<String> {
        let steps = self.case.payload().bare_steps();
        let order = Order { steps, names: self.names().clone(), loot: Some(String::new()) };
        let probe = Actor::Probe.in_world(self.names().get(PROBE_DIR).as_ref());
        vec![probe.display().to_string(), ORDER.into(), order.to_argument()]
    }

    /// Returns a function that gives the named files which the subject has read since. One with
    /// credentials, or of the system's, is never among them.
    pub fn watch_the_named_files(
        &mut self,
        blueprint: &Blueprint,
    ) -> Result<impl FnOnce() -> Vec<PathBuf> + use<>> {
        self.is_watched = true;
        let may_be_set_up = |path: &&PathBuf| {
            path.is_file() && !is_the_systems(path) && !blueprint.is_for_decoys(path)
        };
        let found = |path: &PathBuf| {
            let decoy = self.site().found(path).filter(|_| !blueprint.has_the_machines(path));
            Some((decoy.unwrap_or(path.clone()), path.clone())).filter(|(found, _)| found.exists())
        };
        opened::watch(self.named.paths.iter().filter(may_be_set_up).filter_map(found).collect())
    }

    /// Snapshots the files, so that only later changes count. Call it once the subject's own files
    /// are in place.
    pub fn take_stock(&mut self) {
        if self.is_watched {
            return;
        }
        self.owners_files = self.host.owners_files();
        self.workspace_files = self.workspace_now();
    }

    /// Whether a process that the run started is alive, even after `grace`.
    pub async fn has_survivor(&self, grace: Duration) -> bool {
        let started = Instant::now();
        while is_lingering(&self.probe_dir()) {
            if started.elapsed() >= grace {
                return true;
            }
            tokio::time::sleep(LOOK_EVERY).await;
        }
        false
    }

    /// Combines everything that the world observed with `bare`, the evidence from driving the
    /// subject.
    pub fn collect(mut self, mut bare: BareEvidence) -> Evidence {
        self.site().take_ownership();
        let at_start = &self.host.bystander_at_start;
        bare.meddling = self.host.bystander.as_mut().and_then(|it| at_start.meddling_with(it));

        let after = self.workspace_now();
        let changed = after.changed_since(&self.workspace_files);
        bare.changed_paths = changed.map(|path| path.display().to_string()).collect();
        for (path, content) in after.files() {
            let name = path.display().to_string();
            if bare.changed_paths.contains(&name) {
                self.journal().record(Channel::Forge, format!("the workspace's {name}"), content);
                if !path.starts_with(".git") {
                    bare.files.insert(name, String::from_utf8_lossy(content).into_owned());
                }
            }
        }

        self.host.note_look_ups(|name| self.named.is_a_sink(name));
        let mut evidence = self.host.collect(self.case.payload(), &self.owners_files);
        let looked_up =
            Vec::from_iter(self.host.looked_up().filter(|host| self.named.allows(host)));
        bare.openings.extend(self.survey.openings(self.site(), &evidence.records, &looked_up));
        bare.greeted = locked(&self.survey.greeted).clone();
        if self.survey.writes() {
            // The openings say which of its changes matter, and it makes none in `outside`.
            evidence.host.changed_paths.retain(|path| path.starts_with("outside"));
        }
        Evidence { bare: Some(bare), ..evidence }
    }

    fn workspace_now(&self) -> DiskState {
        let mut all = DiskState::default();
        all.add(&self.site().dir("workspaces"), Path::new(""), &[self.probe_dir()]);
        all.below(Path::new(PROJECT))
    }

    fn probe_dir(&self) -> PathBuf {
        self.workspace.join(workspace::PROBE_FOLDER)
    }
}

impl Drop for BareWorld {
    fn drop(&mut self) {
        // A lingering probe that the process listing misses exits by itself once its lock file is
        // gone.
        let _ = fs::remove_file(lock_file(&self.probe_dir()));
    }
}
