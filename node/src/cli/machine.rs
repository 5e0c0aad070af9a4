//! What this machine offers: its CLIs, its tags and its boundary.

use std::{
    env,
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use fleet_confine::{
    Boundary, Policy, Quarantine, Readable, Sources, Tail,
    os::{self, RunLimits},
};
use fleet_gateway::AllowList;
use fleet_secrets::Redactor;

use super::args::{Allowances, MEBIBYTE, MachineOptions, SetupServers};
use crate::{
    config::{ConfigFile, Settings},
    job::Provider,
    launch::{self, Machine, agents},
    owner::{Caches, OwnerEnv, Passed, VersionManagers},
    platform::wire::Description,
    run::Cli,
};

const MAX_FORWARDS: usize = 32;
const MAX_CAPABILITIES: usize = 16;
const CAPABILITY_BYTES: RangeInclusive<usize> = 1..=32;
const MAX_TRIAL_OUTPUT_BYTES: usize = 500;

impl MachineOptions {
    /// The program of `provider`'s CLI. A pinned path that is not a program disables that provider;
    /// `PATH` is not tried instead.
    pub fn cli(&self, provider: Provider, owner: &OwnerEnv) -> Option<PathBuf> {
        let name = Path::new(agents::of(provider).program_name());
        let wanted = self.pinned_path(provider).unwrap_or(name);
        which::which_in(wanted, Some(owner.search_path()), env::current_dir().ok()?).ok()
    }

    /// Every CLI that is installed.
    pub fn clis(&self, owner: &OwnerEnv) -> Vec<Cli> {
        let installed = |&provider| Some(Cli { provider, program: self.cli(provider, owner)? });
        agents::PROVIDERS.iter().filter_map(installed).collect()
    }

    /// The flag's value, or else the config's, or else the default below the home.
    pub fn workspace_root(&self, settings: &Settings) -> Result<PathBuf> {
        workspace_root(self.workspace_root.clone(), settings)
    }

    /// Puts the flags and the stored settings together, and tries out the boundary.
    pub async fn assemble(
        &self,
        config: &ConfigFile,
        settings: &Settings,
        quarantine: Quarantine,
    ) -> Result<Machine> {
        self.tried_out(self.presume(config, settings, quarantine)?).await
    }

    pub async fn tried_out(&self, machine: Machine) -> Result<Machine> {
        let boundary =
            machine.boundary.tried_out(self.containment.tier(), quote_trial_output).await?;
        let keeps_setup_servers = match self.setup_servers {
            SetupServers::Auto => boundary.keeps_programs_apart(),
            SetupServers::Keep if cfg!(windows) => bail!("--setup-servers keep needs Linux"),
            SetupServers::Keep => true,
            SetupServers::Stop => false,
        };
        Ok(Machine { boundary, keeps_setup_servers, ..machine })
    }

    /// The same with no trial. No run may be given the home, `config` or the workspace root whole.
    pub fn presume(
        &self,
        config: &ConfigFile,
        settings: &Settings,
        quarantine: Quarantine,
    ) -> Result<Machine> {
        let owner = OwnerEnv::capture();
        let allowances = self.allowances.after(settings)?;
        let passed = Passed::resolve(&allowances.env, allowances.rulings()?, &owner)?;
        let Allowances {
            allow_host,
            allow_private_host,
            allow_read,
            forward,
            cache,
            secret_host,
            ..
        } = allowances;

        let root = self.workspace_root(settings)?;
        let caches = Caches::check(&cache, env::home_dir().as_deref(), &[&config.0, &root])?;
        ensure!(
            forward.len() <= MAX_FORWARDS,
            "--forward may be given at most {MAX_FORWARDS} times"
        );
        let version_managers = VersionManagers::of(&owner);
        let policy = Policy {
            readable: self.readable(&owner, &version_managers, &allow_read, &[&config.0, &root])?,
            limits: run_limits(self.max_run_memory, self.max_run_processes)?,
            supervisor: env::current_exe().context("cannot find the node's own program")?,
        };
        let boundary = Boundary::presume(self.containment.tier(), policy);
        let hosts = AllowList { public: allow_host, private: allow_private_host };

        Ok(Machine {
            forwards: forward,
            version_managers,
            owners_tree: None,
            owner,
            passed,
            caches,
            boundary,
            quarantine,
            hosts,
            secret_hosts: secret_host,
            keeps_setup_servers: false,
            login_lock: root.join("fleet-node-login.lock"),
            stand_in_key: root.join(launch::KEY_FILE),
        })
    }

    /// The program that the owner named for `provider`, if any.
    pub fn pinned_path(&self, provider: Provider) -> Option<&Path> {
        match provider {
            Provider::ClaudeCode => self.claude_path.as_deref(),
            Provider::Codex => self.codex_path.as_deref(),
        }
    }

    fn readable(
        &self,
        owner: &OwnerEnv,
        version_managers: &VersionManagers,
        allowed: &[PathBuf],
        nodes_state: &[&Path],
    ) -> Result<Readable> {
        let clis = self.clis(owner);
        let programs: Vec<_> = clis.iter().map(|cli| cli.program.as_path()).collect();

        let home = env::home_dir();
        let mut private = nodes_state.to_vec();
        private.extend(home.as_deref());

        let sources = Sources {
            search_path: &owner.search_path(),
            programs: &programs,
            tools: &Vec::from_iter(version_managers.readable()),
            allowed,
            private: &private,
        };
        Ok(Readable::gather(&sources, |name| owner.get(name).map(PathBuf::from))?)
    }
}

/// Without a limit on memory, a run may have three quarters of the machine's.
pub fn run_limits(mebibytes: Option<u32>, processes: u16) -> Result<RunLimits> {
    let mut system = sysinfo::System::new()?;
    system.refresh_memory();
    let three_quarters = system.total_memory() / 4 * 3;

    let chosen = mebibytes.map(|mebibytes| u64::from(mebibytes) * MEBIBYTE);
    Ok(RunLimits { memory_bytes: chosen.unwrap_or(three_quarters), processes: processes.into() })
}

/// See [`MachineOptions::workspace_root`].
pub fn workspace_root(flag: Option<PathBuf>, settings: &Settings) -> Result<PathBuf> {
    flag.or_else(|| settings.workspace_root.clone())
        .or_else(|| Some(env::home_dir()?.join(".ever-works").join("fleet-workspaces")))
        .context("there is no home directory; pass --workspace-root")
}

/// Refuses a path that cannot be read, or that holds the home or `config`.
pub fn check_readable(allowed: &[PathBuf], config: &ConfigFile) -> Result<()> {
    let home = env::home_dir();
    let private: Vec<_> = home.as_deref().into_iter().chain([config.0.as_path()]).collect();
    Readable::gather(&Sources { allowed, private: &private, ..Sources::default() }, |_| None)?;
    Ok(())
}

/// A trial run holds no secret, but its output still goes to a terminal or a log.
pub fn quote_trial_output(stderr: &Tail) -> String {
    launch::masked_tail(stderr, &Redactor::default(), MAX_TRIAL_OUTPUT_BYTES).to_string()
}

/// What the node tells the platform of itself. `extra` holds the tags that the owner added, and
/// `selection` those of the detected ones that the owner wants offered.
pub fn describe(
    providers: &[Provider],
    extra: Option<&[String]>,
    selection: Option<&[String]>,
) -> Result<Description> {
    // The platform uses Node.js's names.
    let architecture = match env::consts::ARCH {
        "x86_64" => "x64",
        "aarch64" => "arm64",
        other => other,
    };

    let mut capabilities = vec![
        format!("os:{}", os::NAME),
        format!("arch:{architecture}"),
        "workspace".to_owned(),
        "git-push".to_owned(),
    ];
    capabilities.extend(providers.iter().map(Provider::to_string));
    if let Some(selection) = selection {
        let is_selected =
            |tag: &String| selection.iter().any(|it| it.trim().eq_ignore_ascii_case(tag));
        capabilities.retain(|tag| tag.contains(':') || is_selected(tag));
    }
    capabilities.extend(extra.unwrap_or_default().iter().map(|tag| tag.trim().to_owned()));
    capabilities.sort();
    capabilities.dedup();
    ensure!(
        capabilities.len() <= MAX_CAPABILITIES
            && capabilities.iter().all(|tag| CAPABILITY_BYTES.contains(&tag.len())),
        "a node has at most 16 capabilities, of 1 to 32 characters each"
    );

    Ok(Description {
        platform: Some(format!("{}/{architecture}", os::NAME)),
        version: Some(env!("CARGO_PKG_VERSION")),
        capabilities: Some(capabilities),
        worker_state: None,
    })
}
