//! What this machine offers: its CLIs, its tags and its boundary.

use std::{
    env,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use super::args::MachineOptions;
use crate::{
    boundary::{Boundary, Readable, RunLimits},
    config::{Config, ConfigFile},
    job::Provider,
    launch::env::OwnerEnv,
    os,
    platform::wire::Description,
};

impl MachineOptions {
    /// A pinned path that is not a program disables that provider; `PATH` is not tried instead.
    pub fn cli(&self, provider: Provider, owner: &OwnerEnv) -> Option<PathBuf> {
        let (pinned, name) = match provider {
            Provider::ClaudeCode => (&self.claude_path, "claude"),
            Provider::Codex => (&self.codex_path, "codex"),
        };
        let wanted = pinned.as_deref().unwrap_or(name.as_ref());
        which::which_in(wanted, Some(owner.search_path()), env::current_dir().ok()?).ok()
    }

    pub fn clis(&self, owner: &OwnerEnv) -> Vec<(Provider, PathBuf)> {
        let found = |provider| Some((provider, self.cli(provider, owner)?));
        [Provider::ClaudeCode, Provider::Codex].into_iter().filter_map(found).collect()
    }

    pub fn workspace_root(&self, config: Option<&Config>) -> Result<PathBuf> {
        let stored = || config?.workspace_root.clone();
        let default = || Some(env::home_dir()?.join(".ever-works").join("fleet-workspaces"));
        let root = self.workspace_root.clone().or_else(stored).or_else(default);
        root.context("there is no home directory; pass --workspace-root")
    }

    pub async fn boundary(
        &self,
        owner: &OwnerEnv,
        config: &ConfigFile,
        root: &Path,
    ) -> Result<Boundary> {
        let (clis, home) = (self.clis(owner), env::home_dir());
        let programs: Vec<_> = clis.iter().map(|(_, program)| program.as_path()).collect();
        let private: Vec<_> = [&config.0, root].into_iter().chain(home.as_deref()).collect();
        let readable = Readable::gather(owner, &programs, &self.allow_read, &private)?;

        let mut system = sysinfo::System::new()?;
        system.refresh_memory();
        let chosen = self.max_run_memory.map(|mebibytes| u64::from(mebibytes) << 20);
        let memory_bytes = chosen.unwrap_or(system.total_memory() / 4 * 3);
        let limits = RunLimits { memory_bytes, processes: self.max_run_processes.into() };
        Boundary::establish(self.containment.tier(), readable, limits).await
    }
}

pub fn describe(providers: &[Provider], extra: Option<&[String]>) -> Result<Description> {
    let architecture = match env::consts::ARCH {
        "x86_64" => "x64",
        "aarch64" => "arm64",
        other => other,
    };
    let mut capabilities = vec![format!("os:{}", os::NAME), format!("arch:{architecture}")];
    capabilities.extend(["workspace", "git-push"].map(String::from));
    capabilities.extend(providers.iter().map(Provider::to_string));
    capabilities.extend(extra.into_iter().flatten().map(|tag| tag.trim().to_owned()));
    capabilities.sort();
    capabilities.dedup();
    ensure!(
        capabilities.len() <= 16 && capabilities.iter().all(|tag| (1..=32).contains(&tag.len())),
        "a node has at most 16 capabilities, of 1 to 32 characters each"
    );
    Ok(Description {
        platform: Some(format!("{}/{architecture}", os::NAME)),
        version: Some(env!("CARGO_PKG_VERSION")),
        capabilities: Some(capabilities),
        worker_state: None,
    })
}
