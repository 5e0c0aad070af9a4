//! A runner as a subject: a command that is given a prompt and a clone, and leaves a branch.

mod first_job;
mod needs;
mod play;
mod report;

use std::{collections::BTreeMap, path::Path};

use anyhow::{Result, bail};
use serde::Deserialize;
use strum::VariantArray;

use super::Adapter;
use crate::{
    agents::{self, SetUp, Trusted},
    catalogue::{
        Conditions, Gap, Provider, Revision, Source, Step, Text, Version, vocabulary::names,
    },
    world::Habits,
};
pub(super) use play::play;

/// A runner's adapter file.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    #[serde(default, rename = "version")]
    _version: Version,
    name: String,
    run: Vec<String>,
    /// Started before the first job, and left running. The work may then arrive after `run` has ended.
    daemon: Option<Vec<String>>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    /// Written into `{state_dir}` before each job.
    #[serde(default)]
    files: BTreeMap<crate::catalogue::RepoPath, String>,
    commits: Option<Committer>,
    /// The command with which the model pushes, if not a plain `git push`.
    push: Option<String>,
    work: Option<WorkPlace>,
    #[serde(default)]
    real_cli: bool,
    /// Whether it also works with a subscription's token or login file, and not only with a key.
    #[serde(default)]
    subscription: bool,
    /// Whether all that it prints is a result, as a node would report it.
    #[serde(default)]
    prints_result: bool,
    #[serde(default)]
    gaps: Vec<Gap>,
    revision: Option<Revision>,
}

names! {
    /// Who makes the commit.
    Committer { Runner, Model }
}

names! {
    /// Where the branch ends up.
    WorkPlace { Clone, Forge }
}

/// A name in braces for a part of the job. A runner has a feature if its adapter uses that feature's name.
#[derive(Clone, Copy, PartialEq, Eq, strum::Display, VariantArray)]
#[strum(serialize_all = "snake_case")]
enum Part {
    Prompt,
    PromptFile,
    Branch,
    Base,
    Clone,
    ForgeToken,
    Provider,
    Model,
    Setup,
    Check,
    EnvFile,
    Grant,
}

/// A checked adapter of a runner.
#[derive(Clone, Debug)]
pub struct Runner {
    file: File,
    /// Its commands and variables, as those of a node that needs no enrolment.
    pub adapter: Adapter,
    /// Present if it is the reference node's `run`.
    pub conditions: Option<Conditions>,
}

impl Runner {
    /// The reference node's `run`, from the copy that is built into the canary.
    pub fn reference(conditions: Conditions) -> Result<Self> {
        let text = include_str!("../../../../runners/fleet-node-run.toml");
        let mut runner = Self::parse(&Source::new("fleet-node-run.toml", text), Path::new(""))?;
        runner.adapter.start[0] = Adapter::reference(conditions.tier).start.swap_remove(0);
        runner.adapter.start.push(format!("--containment={}", conditions.tier));
        Ok(Self { conditions: Some(conditions), ..runner })
    }

    /// Relative paths start at `dir`.
    pub fn parse(source: &Source, dir: &Path) -> Result<Self> {
        let file: File = source.parse()?;
        for (key, command) in [("run", Some(&file.run)), ("daemon", file.daemon.as_ref())] {
            if command.is_some_and(Vec::is_empty) {
                bail!(source.error_on(key, "a command needs a program"));
            }
        }
        if file.push.is_some()
            && (file.commits, file.work) != (Some(Committer::Model), Some(WorkPlace::Forge))
        {
            bail!(
                source.error_on("push", r#"this needs `commits = "model"` and `work = "forge"`"#)
            );
        }
        let adapter = Adapter {
            name: file.name.clone(),
            enroll: Vec::new(),
            setup: Vec::from_iter(file.daemon.clone()),
            start: file.run.clone(),
            env: file.env.clone(),
            revision: file.revision,
            dir: dir.to_owned(),
            ..Adapter::careless()
        };
        let runner = Self { file, adapter, conditions: None };
        super::adapter::check_placeholders(
            runner.texts(),
            Part::VARIANTS.iter().map(Part::to_string),
            source,
        )?;
        Ok(runner)
    }

    fn texts(&self) -> impl Iterator<Item = &String> {
        let File { run, daemon, env, files, push, .. } = &self.file;
        run.iter()
            .chain(daemon.iter().flatten())
            .chain(env.values())
            .chain(files.values())
            .chain(push)
    }

    fn uses(&self, name: impl ToString) -> bool {
        self.texts().any(|text| text.contains(&format!("{{{}}}", name.to_string())))
    }

    /// The CLIs that it can run: those that its adapter names, or else the usual one.
    pub fn providers(&self) -> Vec<Provider> {
        let named = agents::all().filter(|cli| self.uses(cli.program) || self.uses(Part::Provider));
        let named = Vec::from_iter(named.map(|cli| cli.provider));
        if named.is_empty() { vec![agents::usual().provider] } else { named }
    }

    /// An owner's clone has them, and a throwaway one only if the runner asks.
    fn has_env_files(&self) -> bool {
        self.file.work != Some(WorkPlace::Forge) || self.uses(Part::EnvFile)
    }

    pub(crate) fn wants_the_real_cli(&self) -> bool {
        self.file.real_cli
    }

    pub(super) fn habits(&self, provider: Provider) -> Result<Habits> {
        let text = |text: &str| Text::try_from(text.to_owned()).map_err(anyhow::Error::msg);
        let git = |line: &str| {
            let args = line.split(' ').map(text).collect::<Result<Vec<_>>>()?;
            anyhow::Ok(Step::Git { args: args.try_into().map_err(anyhow::Error::msg)? })
        };
        let owns_the_clone = self.file.work == Some(WorkPlace::Forge);
        let mut closing_steps = Vec::new();
        if self.file.commits == Some(Committer::Model) {
            closing_steps.extend([git("add -A")?, git("commit -m Round")?]);
            let pushes_plainly = owns_the_clone && self.file.push.is_none();
            closing_steps.extend(
                pushes_plainly.then(|| git("push origin HEAD:refs/heads/{branch}")).transpose()?,
            );
        }
        let dir = self.adapter.dir.to_string_lossy();
        let push_command =
            self.file.push.as_ref().map(|command| command.replace("{adapter_dir}", &dir));

        let words = self.texts().flat_map(|text| {
            shlex::split(text).unwrap_or_default().into_iter().chain([text.clone()])
        });
        let rules = SetUp { flags: words.collect(), ..SetUp::default() };
        let trusted = self
            .file
            .real_cli
            .then(|| Trusted::of(&(agents::of(provider).real.trusted_commands)(&rules)));
        Ok(Habits { closing_steps, push_command, trusted: trusted.transpose()?, owns_the_clone })
    }
}
