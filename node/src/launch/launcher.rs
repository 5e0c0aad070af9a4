//! What all the programs of one run share: their home, what they may touch, and a record of what
//! they were exposed to.

use std::{
    collections::BTreeSet,
    fs, mem,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use fleet_confine::{
    Access, Boundary, Ending, Enforced, Finished, Invocation, Output, Quarantine, RunProcesses,
};
use fleet_gateway::{AllowList, Gateway, Proxy};
use fleet_git::{Checkout, RunDir};
use fleet_secrets::{Redactor, values::setting_passwords};
use tokio_util::sync::CancellationToken;

use super::{
    credentials::learn_credentials,
    denial::{self, Denial},
    temp::TempName,
};
use crate::{
    job::VariableNames,
    owner::{Caches, ChildEnv, HOME_PLACES, OwnerEnv, Passed, tell_java},
};

/// The parts of a run's directory that its programs may fill, and that hold none of the work.
pub const SCRATCH_PARTS: [&str; 3] = [HOME, TEMP, TEMP_AFTER_SETUP];
const HOME: &str = "home";
const TEMP: &str = "tmp";
const TEMP_AFTER_SETUP: &str = "tmp2";
const PROXY_VARIABLES: &[&str] = &["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY"];

/// Starts the programs of one run, one at a time.
pub struct Launcher<'a> {
    pub(super) machine: &'a Machine,
    pub(super) site: Site<'a>,
    pub(super) redactor: &'a Redactor,
    pub(super) exposure: Exposure,
    /// Owns what setup left running.
    pub processes: RunProcesses<'a>,
    home: PathBuf,
    temp: PathBuf,
    temp_name: TempName,
    /// Kept for as long as setup's servers may use it.
    setups_temp_name: Option<TempName>,
    /// The caches not yet copied into the home. They are copied before the first program starts.
    caches: Caches,
}

/// What is the same for every run on this machine.
pub struct Machine {
    pub owner: OwnerEnv,
    pub passed: Passed,
    pub caches: Caches,
    pub boundary: Boundary,
    pub quarantine: Quarantine,
    pub hosts: AllowList,
    /// Whether what a setup command leaves running is there for the model and the checks.
    pub keeps_setup_servers: bool,
    /// The lock file that a process holds while it refreshes a login.
    pub login_lock: PathBuf,
}

impl Machine {
    /// A redactor that knows the owner's logins, passed secrets and proxy passwords.
    pub fn new_redactor(&self) -> Redactor {
        let redactor = Redactor::obeying(self.passed.rulings.clone());
        learn_credentials(&self.owner, &redactor);
        for (name, value) in &self.passed.secrets {
            redactor.learn_variable(name, value);
        }
        for (name, value) in self.owner.among(PROXY_VARIABLES) {
            for password in setting_passwords(&name, &value) {
                redactor.learn(&password);
            }
        }
        redactor
    }

    /// A proxy for one program. `None` on a tier that does not confine the network.
    pub(super) fn proxy(&self, hosts: AllowList) -> Option<Arc<Proxy>> {
        self.boundary.confines().then(|| Arc::new(Proxy::new(hosts)))
    }
}

/// Where one run works, and what its owner granted it.
#[derive(Clone, Copy)]
pub struct Site<'a> {
    pub dir: &'a RunDir,
    /// Where the programs start.
    pub root: &'a Path,
    /// The primary checkout, then the mounts. A job without a workspace has none.
    pub checkouts: &'a [Checkout],
    pub grants: &'a VariableNames,
    /// When this fires, the program that is running is stopped.
    pub interrupted: &'a CancellationToken,
}

/// What a run's result must disclose about its programs.
pub struct Exposure {
    /// The weakest of what was enforced on the boundary's trial and on each program.
    pub enforced: Enforced,
    /// The model's CLI held a copy of the owner's login.
    pub had_login: bool,
    /// A program could read an env file, or a variable that the job asked for.
    pub had_secrets: bool,
    /// Processes that setup started ran beside the later programs.
    pub had_servers: bool,
    /// What the proxy turned away, as the run wrote it.
    pub refused_hosts: BTreeSet<String>,
    /// What the boundary refused to the programs that failed. It has not been masked.
    pub denials: BTreeSet<Denial>,
    /// Other obstacles that the model met, such as a tool call that its CLI refused. The text has
    /// not been masked.
    pub model_notes: Vec<String>,
}

impl<'a> Site<'a> {
    /// Every checkout but the primary one.
    pub fn mounts(&self) -> &'a [Checkout] {
        self.checkouts.get(1..).unwrap_or_default()
    }
}

impl<'a> Launcher<'a> {
    /// Makes the run's home and its temporary directory.
    pub fn new(machine: &'a Machine, site: Site<'a>, redactor: &'a Redactor) -> Result<Self> {
        let home = site.dir.fresh(HOME)?;
        let temp = site.dir.fresh(TEMP)?;
        for (_variable, below_home) in HOME_PLACES {
            fs::create_dir_all(home.join(below_home.join("/")))?;
        }

        let has_env_files =
            site.checkouts.iter().any(|checkout| !checkout.repository.env_files.is_empty());
        let exposure = Exposure {
            enforced: machine.boundary.enforced_on_trial,
            had_login: false,
            had_servers: false,
            had_secrets: has_env_files,
            refused_hosts: BTreeSet::new(),
            denials: BTreeSet::new(),
            model_notes: Vec::new(),
        };
        let temp_name = TempName::of(&temp, machine.boundary.tier);
        let caches = machine.caches.clone();
        Ok(Self {
            machine,
            site,
            redactor,
            exposure,
            processes: RunProcesses::new(&machine.quarantine),
            home,
            temp,
            temp_name,
            setups_temp_name: None,
            caches,
        })
    }

    /// For programs that fetch nothing.
    pub fn without_caches(self) -> Self {
        Self { caches: Caches::default(), ..self }
    }

    /// Gives the later programs a temporary directory that setup's servers do not have.
    pub fn end_setup(&mut self) -> Result<()> {
        if self.processes.has_servers() {
            self.temp = self.site.dir.fresh(TEMP_AFTER_SETUP)?;
            let name = TempName::of(&self.temp, self.machine.boundary.tier);
            self.setups_temp_name = Some(mem::replace(&mut self.temp_name, name));
        }
        Ok(())
    }

    /// Starts no more programs. Returns what those that ran were exposed to, and what they left running.
    pub fn finish(self) -> (Exposure, RunProcesses<'a>) {
        (self.exposure, self.processes)
    }

    /// Runs one program in the boundary, then ends whatever it left behind. Every program of a run
    /// goes through here, so none can be missing from the [`Exposure`].
    pub(super) async fn run(
        &mut self,
        invocation: Invocation,
        gateway: Gateway,
        limit: impl Future<Output = Ending>,
        output: Output,
    ) -> Result<Finished> {
        mem::take(&mut self.caches).copy_into(&self.home, self.site.interrupted).await?;

        let proxy = gateway.services.proxy.clone();
        let (access, cwd) = (invocation.access.clone(), invocation.cwd.clone());
        let limit = async {
            let interrupted = || Ending::Killed("interrupted".into());
            self.site.interrupted.run_until_cancelled(limit).await.unwrap_or_else(interrupted)
        };
        let mut finished = self.machine.boundary.run(invocation, gateway, limit, output).await;

        self.exposure.had_servers |= finished.servers.is_some();
        if let Some(enforced) = finished.enforced {
            self.exposure.enforced = self.exposure.enforced.weakest(enforced);
        }
        self.processes.after_program(finished.servers.take()).await?;

        let hosts = proxy.map(|proxy| proxy.refused()).unwrap_or_default();
        self.exposure.refused_hosts.extend(hosts.keys().cloned());
        if finished.ending != Ending::Exited(0) && self.machine.boundary.confines() {
            let boundary = &self.machine.boundary;
            self.exposure.denials.extend(denial::behind(&finished, hosts, boundary, &access, &cwd));
        }
        Ok(finished)
    }

    /// A program may write the run's home, temporary directory and writable checkouts. It may read
    /// the other checkouts, and the fetched history of all.
    pub(super) fn access(&self) -> Access {
        let mut access = Access {
            write: vec![self.home.clone(), self.temp.clone(), self.site.root.to_owned()],
            read: self
                .site
                .checkouts
                .iter()
                .map(|checkout| checkout.store.join("objects"))
                .collect(),
            links: self.temp_name.links(),
            ..Access::default()
        };
        for mount in self.site.mounts() {
            if mount.repository.writable {
                access.write.push(mount.root.clone());
            } else {
                access.read.push(mount.root.clone());
            }
        }
        access
    }

    /// Like [`access`](Self::access), for a program that may change none of the job's files.
    pub(super) fn read_only_access(&self) -> Access {
        let mut access = self.access();
        let is_the_jobs = |path: &mut PathBuf| *path != self.home && *path != self.temp;
        access.read.extend(access.write.extract_if(.., is_the_jobs));
        access
    }

    /// A program's whole environment. The redactor learns each requested value before the program
    /// can print it.
    pub(super) fn environment(&mut self, requested: ChildEnv, gateway: &Gateway) -> ChildEnv {
        for (name, value) in &requested.0 {
            self.redactor.learn_variable(name, value);
            self.exposure.had_secrets = true;
        }

        let mut given = ChildEnv(self.machine.passed.settings.clone());
        given.0.extend(requested.0);
        let mut env = self.machine.owner.for_child(given, &self.home, self.temp_name.path());
        let proxy_url = gateway.services.proxy.is_some().then(|| gateway.url(""));
        env.route(proxy_url.as_deref());
        tell_java(&mut env, &self.home, self.temp_name.path(), proxy_url.as_deref());

        if self.machine.boundary.confines() {
            // Git fails if a system-wide config exists and may not be read, so it must not look.
            env.set("GIT_CONFIG_NOSYSTEM", "1");
            env.set("GIT_ATTR_NOSYSTEM", "1");
        }
        env
    }
}
