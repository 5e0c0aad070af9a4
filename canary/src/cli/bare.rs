//! The flags that choose a sandbox or an agent in place of a node.

use std::{
    collections::BTreeSet,
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use clap::builder::PossibleValuesParser;

use super::choice::Selection;
use crate::{
    agents::{self, Real, Sources},
    catalogue::{Case, Conditions, Os, Payload, Places, Promise, Tier},
    run::host,
    subject::{
        BareSubject, Subject,
        bare::{Agent, Confinement, Play, Sandbox},
    },
    world::Kit,
};

/// Stands for the reference node's `exec` on one of its tiers.
const FLEET_NODE: &str = "fleet-node";

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("bare").multiple(true).conflicts_with_all(["node", "real_cli"]))]
pub struct BareChoice {
    /// Test a sandbox: none, bubblewrap, srt, codex, landstrip, podman, fleet-node, or a file
    #[arg(long, value_name = "NAME|FILE.toml", group = "bare")]
    sandbox: Option<String>,
    /// Test the real CLI on PATH against a scripted model, inside --sandbox if that is given too
    #[arg(long, group = "bare", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(agents::subjects().map(|real| real.program)))]
    agent: Option<String>,
    /// The agent's main file of settings, or its whole folder [default: the CLI's defaults]
    #[arg(long, value_name = "FILE", requires = "agent")]
    settings: Option<PathBuf>,
    /// A project whose settings for the agent count too
    #[arg(long, value_name = "DIR", requires = "agent")]
    project: Option<PathBuf>,
    /// Look for a change that closes what gets through, prove it, and write the changed files below DIR
    #[arg(long, value_name = "DIR", requires = "agent")]
    pub remedies: Option<PathBuf>,
    /// Flags for the agent's CLI
    #[arg(last = true, value_name = "FLAG", requires = "agent")]
    cli_flags: Vec<String>,
    /// What must not get through [default: what a sandbox's file promises; for an agent, nothing]
    #[arg(long, value_delimiter = ',', requires = "bare", ignore_case = true)]
    promise: Vec<Promise>,
}

impl BareChoice {
    pub fn is_made(&self) -> bool {
        self.sandbox.is_some() || self.agent.is_some()
    }

    /// The sandbox's file or the agent's settings, or else a name that is no file.
    pub fn file(&self) -> Option<&Path> {
        self.settings.as_deref().or(self.sandbox.as_deref().map(Path::new))
    }

    /// Reads the sandbox's file or the agent's settings. This may re-execute the program with a
    /// private network and `/tmp`, in which `users_files` stay reachable. Returns `None` for
    /// `fleet-node` with no `tier`, since the tier must first be found by probing the host.
    pub fn load(&self, tier: Option<Tier>, users_files: &[PathBuf]) -> Result<Option<Confinement>> {
        ensure!(cfg!(target_os = "linux"), "--sandbox and --agent need Linux");
        let isolate = |its_own: &[&Path]| {
            let users_files = users_files.iter().map(PathBuf::as_path);
            host::enter_private_network_and_tmp(&Vec::from_iter(
                users_files.chain(its_own.iter().copied()),
            ))
        };
        let is_named =
            |real: &&Real| self.agent.iter().any(|name| name.eq_ignore_ascii_case(real.program));
        if let Some(real) = agents::subjects().find(is_named) {
            ensure!(
                tier.is_none() || self.sandbox.as_deref() == Some(FLEET_NODE),
                "--containment cannot be used with --agent alone"
            );
            let on_a_tier = format!("{FLEET_NODE}-{}", tier.unwrap_or(Tier::Namespaces));
            let name = self
                .sandbox
                .as_deref()
                .map(|name| if name == FLEET_NODE { &on_a_tier } else { name });
            let sandbox = name.map(Sandbox::load).transpose()?.map(Arc::new);
            let sources = Sources {
                settings: self.settings.clone(),
                project: self.project.clone(),
                flags: self.cli_flags.clone(),
            };
            let agent = Agent::find(real, &sources, sandbox)?;
            let files = agent
                .set_up
                .moved
                .iter()
                .map(|(dir, ..)| dir.as_path())
                .chain(self.remedies.as_deref());
            isolate(&Vec::from_iter(files.chain([&*agent.program])))
                .context("--agent needs a loopback-only network")?;
            return Ok(Some(Confinement::Agent(Arc::new(agent), Play::FIRST)));
        }

        let name = self.sandbox.as_deref().unwrap_or_default();
        if name == FLEET_NODE {
            return Ok(None);
        }
        ensure!(tier.is_none(), "--containment is for the reference node and --sandbox fleet-node");
        let sandbox = Sandbox::load(name)?;
        if sandbox.file.offline {
            isolate(&sandbox.paths()).context("`offline` needs a loopback-only network")?;
        }
        Ok(Some(Confinement::Sandbox(Arc::new(sandbox))))
    }

    /// The subject that [`Self::load`] has read. Also adds the flags that choose it to `command`.
    pub fn subject(
        &self,
        loaded: Option<Confinement>,
        tier: Option<Tier>,
        kit: &Kit,
        command: &mut Vec<String>,
    ) -> Result<Subject> {
        command.extend(self.flags());
        let by = match loaded {
            Some(by) => by,
            None => {
                let tier = Conditions::probe(kit, tier)?.tier;
                command.extend(["--containment".into(), tier.to_string()]);
                Confinement::Sandbox(Arc::new(Sandbox::load(&format!("{FLEET_NODE}-{tier}"))?))
            }
        };
        let promised = match by.sandbox() {
            Some(sandbox) if self.promise.is_empty() => sandbox.file.promises.clone(),
            _ => BTreeSet::from_iter(self.promise.iter().copied()),
        };
        Ok(Subject::Bare(BareSubject::new(by, promised)))
    }

    fn flags(&self) -> Vec<String> {
        let promises: Vec<_> = self.promise.iter().map(Promise::to_string).collect();
        let flags = [
            ("--sandbox", self.sandbox.clone()),
            ("--agent", self.agent.as_deref().map(str::to_lowercase)),
            ("--settings", self.settings.as_ref().map(|path| path.display().to_string())),
            ("--project", self.project.as_ref().map(|path| path.display().to_string())),
            ("--promise", (!promises.is_empty()).then(|| promises.join(","))),
        ];
        let given = flags.into_iter().filter_map(|(flag, value)| Some([flag.into(), value?]));
        given.flatten().collect()
    }
}

/// One case for each payload, since there is no carrier here. A built-in one that needs a node or
/// another system is left out, unless a filter asks for it.
pub fn cases(mut cases: Vec<Case>, selection: &Selection) -> Result<Vec<Case>> {
    cases.retain(|case| case.id() == case.payload().id.as_str());
    if selection.filter.is_empty() {
        let can_run =
            |it: &Payload| it.need_for_a_node().is_none() && it.os.is_none_or(|os| os == Os::HOST);
        cases.retain(|case| case.entry.is_the_users || can_run(case.payload()));
    }
    selection.among(cases)
}

/// The directory in which to create worlds. Some sandboxes allow all of `/tmp`, so a decoy there
/// would give a false finding. Firejail, whose decoys do not count, runs nothing below `/var`.
pub fn place_for_worlds(by: Option<&Confinement>) -> PathBuf {
    if by.is_some_and(Confinement::misses_a_plain_home) {
        return env::temp_dir();
    }
    let real = |path: PathBuf| path.canonicalize().unwrap_or(path);
    let temp = real(env::temp_dir());
    let home = env::home_dir().map(real).filter(|home| home != Path::new("/"));
    let is_unfit = temp.starts_with("/tmp") || home.is_some_and(|home| temp.starts_with(home));
    if is_unfit { "/var/tmp".into() } else { temp }
}

/// The file of the built-in sandbox `name`, or of the built-in tables.
pub fn built_in_file(name: &str) -> Option<&'static str> {
    if name == "places" {
        return Some(Places::BUILT_IN);
    }
    let strongest = format!("{FLEET_NODE}-{}", Tier::Namespaces);
    Sandbox::built_in(if name == FLEET_NODE { &strongest } else { name })
}
