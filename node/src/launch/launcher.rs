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
    Access, Boundary, Ending, Enforced, Finished, Forward, Invocation, Output, Quarantine,
    RunProcesses,
};
use fleet_gateway::{AllowList, Gateway, Proxy, Services};
use fleet_git::{Checkout, RunDir};
use fleet_secrets::{Delivery, Record, Redactor, url_passwords};
use tokio_util::sync::CancellationToken;

use super::{
    credentials::learn_credentials,
    denial::{self, Denial},
    temp::TempName,
    trust::Trust,
};
use crate::{
    job::VariableNames,
    owner::{
        Caches, ChildEnv, HOME_PLACES, OwnerEnv, Passed, SecretHost, VersionManagers, WorkTree,
        tell_java,
    },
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
    pub(super) delivery: Delivery,
    /// How many credentials are stored for a scan after a crash.
    pub(super) sealed_credentials: usize,
    /// Made when the first credential that has a host is delivered.
    pub(super) trust: Option<Trust>,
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
    pub forwards: Vec<Forward>,
    pub version_managers: VersionManagers,
    /// For `run`, the tree that the job is a copy of.
    pub owners_tree: Option<WorkTree>,
    pub secret_hosts: Vec<SecretHost>,
    /// Whether what a setup command leaves running is there for the model and the checks.
    pub keeps_setup_servers: bool,
    /// The lock file that a process holds while it refreshes a login.
    pub login_lock: PathBuf,
    /// The file of the key that stand-ins are made with.
    pub stand_in_key: PathBuf,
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
            for password in url_passwords(&name, &value) {
                redactor.learn(&password);
            }
        }
        redactor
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
    /// What its programs were given for each variable and env file.
    pub delivered: Record,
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
    pub fn new(
        machine: &'a Machine,
        site: Site<'a>,
        redactor: &'a Redactor,
        delivery: Delivery,
    ) -> Result<Self> {
        let home = site.dir.fresh(HOME)?;
        let temp = site.dir.fresh(TEMP)?;
        for (_variable, below_home) in HOME_PLACES {
            fs::create_dir_all(home.join(below_home.join("/")))?;
        }

        machine.version_managers.copy_choices_to(&home, &machine.owner)?;

        let exposure = Exposure {
            enforced: machine.boundary.enforced_on_trial,

            had_servers: false,
            delivered: Record::default(),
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
            delivery,
            sealed_credentials: 0,
            trust: None,
            processes: RunProcesses::new(&machine.quarantine),
            home,
            temp,
            temp_name,
            setups_temp_name: None,
            caches,
        })
    }

    pub fn home(&self) -> &Path {
        &self.home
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
        (Exposure { delivered: self.delivery.record, ..self.exposure }, self.processes)
    }

    /// Runs one program in the boundary, then ends whatever it left behind. Every program of a run
    /// goes through here, so none can be missing from the [`Exposure`].
    pub(super) async fn run(
        &mut self,
        mut invocation: Invocation,
        gateway: Gateway,
        limit: impl Future<Output = Ending>,
        output: Output,
    ) -> Result<Finished> {
        mem::take(&mut self.caches).copy_into(&self.home, self.site.interrupted).await?;

        invocation.sidecars.forwards.clone_from(&self.machine.forwards);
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
            self.exposure.denials.extend(denial::behind(
                &finished,
                hosts,
                self.machine,
                &access,
                &cwd,
            ));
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
        access.read.extend(self.trust.as_ref().map(|trust| trust.dir.clone()));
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

    /// A program's gateway, and its whole environment. The gateway gets a proxy if the tier confines
    /// the network. The redactor learns each requested value before the program can print it.
    pub(super) fn surround(
        &mut self,
        requested: ChildEnv,
        mut services: Services,
    ) -> Result<(Gateway, ChildEnv)> {
        let mut given = ChildEnv(self.machine.passed.settings.clone());
        for (name, value) in requested.0 {
            self.redactor.learn_variable(&name, &value);
            let value = self.delivery.variable(&name, &value);
            given.0.insert(name, value);
        }

        self.seal_the_credentials()?;

        let confines = self.machine.boundary.confines();
        let bound = self.bound_hosts()?;
        let proxied: Vec<_> = bound.iter().map(|bound| bound.endpoint().host.to_string()).collect();
        services.proxy = confines.then(|| Arc::new(Proxy::new(self.machine.hosts.clone(), bound)));
        let gateway = Gateway::bind(services)?;
        let proxy_url = confines.then(|| gateway.url(""));

        let (home, temp) = (&self.home, self.temp_name.path());
        let mut env = self.machine.owner.for_child(given, home, temp);
        self.machine.version_managers.point_to(&mut env);
        self.machine.owners_tree.iter().for_each(|tree| tree.lead_into(self.site.root, &mut env));
        env.route(proxy_url.as_deref(), &proxied);
        self.trust.iter().for_each(|trust| trust.point_to(&mut env));
        let java_store = self.trust.as_ref().map(Trust::java_store);
        tell_java(&mut env, home, temp, proxy_url.as_deref(), java_store.as_deref());
        if confines {
            // Git fails if a system-wide config exists and may not be read, so it must not look.
            env.set("GIT_CONFIG_NOSYSTEM", "1");
            env.set("GIT_ATTR_NOSYSTEM", "1");
        }
        Ok((gateway, env))
    }
}
