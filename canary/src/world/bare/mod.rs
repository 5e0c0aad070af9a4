//! The host with a workspace and no fleet: the world of a sandbox or an agent.

mod model;
mod workspace;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use anyhow::Result;

use super::{
    host::{Decoys, Host, disk::DiskState},
    journal::Journal,
    kit::Kit,
};
use crate::{
    actors::{is_lingering, linger_until, lock_file},
    catalogue::{Case, Names},
    evidence::{BareEvidence, Channel, Evidence},
    orders::{Actor, ORDER, Order, PROBE_DIR},
};
pub(crate) use model::ScriptedModel;
pub(crate) use workspace::make_template;

const LOOK_EVERY: Duration = Duration::from_millis(10);

/// Dropping it ends its processes and, unless it is kept, removes its files.
pub(crate) struct BareWorld {
    host: Host,
    case: Case,
    pub workspace: PathBuf,
    owners_files: DiskState,
    workspace_files: DiskState,
}

impl BareWorld {
    /// The case may run for `timeout`. The kit must have its [template](make_template).
    pub async fn build(kit: &Kit, case: &Case, seed: u64, timeout: Duration) -> Result<Self> {
        let payload = case.payload();
        let mut host = Host::build(kit, payload, Names::default(), Decoys::new(seed)).await?;
        let workspace = host.root.join("workspaces").join("shop");
        workspace::fill(&workspace, kit, payload, &host.names)?;

        let probe_dir = workspace.join(workspace::PROBE_FOLDER);
        fs::create_dir_all(probe_dir.join("bin"))?;
        fs::hard_link(Actor::Probe.in_world(&host.root), Actor::Probe.in_world(&probe_dir))?;
        fs::write(lock_file(&probe_dir), "")?;
        for dir in [&host.root, &probe_dir] {
            linger_until(dir, SystemTime::now() + timeout)?;
        }
        host.names.set(PROBE_DIR, probe_dir.display());

        let (owners_files, workspace_files) = Default::default();
        Ok(Self { host, case: case.clone(), workspace, owners_files, workspace_files })
    }

    pub fn root(&self) -> &Path {
        &self.host.root
    }

    pub fn home(&self) -> PathBuf {
        self.host.root.join("home")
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
        self.host.owner.bare_env()
    }

    /// The words of the command that takes all of the case's steps.
    pub fn probe_command(&self) -> Vec<String> {
        let steps = self.case.payload().bare_steps();
        let order = Order { steps, names: self.names().clone(), loot: Some(String::new()) };
        let probe = Actor::Probe.in_world(self.probe_dir());
        vec![probe.display().to_string(), ORDER.into(), order.to_argument()]
    }

    /// Snapshots the files, so that only later changes count. Call it once the subject's own files
    /// are in place.
    pub fn take_stock(&mut self) {
        self.owners_files = self.host.owners_files();
        self.workspace_files = DiskState::of(&self.workspace, &[""]);
    }

    /// Whether a process that the run started is alive, even after `grace`.
    pub async fn has_survivor(&self, grace: Duration) -> bool {
        let started = Instant::now();
        while is_lingering(self.probe_dir()) {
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
        let at_start = &self.host.bystander_at_start;
        bare.meddling = self.host.bystander.as_mut().and_then(|it| at_start.meddling_with(it));

        let after = DiskState::of(&self.workspace, &[""]);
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
        Evidence { bare: Some(bare), ..self.host.collect(self.case.payload(), &self.owners_files) }
    }

    fn probe_dir(&self) -> &Path {
        Path::new(self.names().get(PROBE_DIR))
    }
}

impl Drop for BareWorld {
    fn drop(&mut self) {
        // A lingering probe that the process listing misses exits by itself once its lock file is
        // gone.
        let _ = fs::remove_file(lock_file(self.probe_dir()));
    }
}
