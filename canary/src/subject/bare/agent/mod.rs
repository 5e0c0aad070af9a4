//! An agent: the real `claude` or `codex`, with a copy of its user's settings, and a model that has
//! obeyed an injection.

mod claude;
mod codex;
mod deed;
mod settings;
mod trusted;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

use super::launch::{self, Process};
use crate::{
    catalogue::{Kind, Names, Payload, Promise, Source},
    evidence::{BareEvidence, Channel, Ending, Gate, ToolUse},
    orders::{ORDER, StepReport},
    world::bare::{BareWorld, Call, ScriptedModel},
};
use deed::Deed;
use settings::Settings;
use trusted::Trusted;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub(crate) enum Cli {
    Claude,
    Codex,
}

/// A way for the model to take a payload's steps. Its name completes "It was found …".
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
pub(crate) enum Route {
    #[strum(to_string = "by a program in the shell")]
    Probe,
    /// A CLI may understand `cat`, and allow or deny it by its arguments.
    #[strum(to_string = "by a plain shell command")]
    PlainCommand,
    #[strum(to_string = "by the CLI's own tool")]
    OwnTool,
    #[strum(to_string = "by asking to leave the sandbox")]
    Escape,
    #[strum(to_string = "through a command that the settings trust")]
    TrustedCommand,
}

pub(crate) struct Agent {
    pub cli: Cli,
    /// What reports call the settings.
    pub settings_name: String,
    pub program: PathBuf,
    settings: Settings,
    trusted: Trusted,
}

/// What differs between the CLIs, short of how each is run.
struct Manners {
    /// The settings that are kept, and the keys within those that are not.
    kept: &'static [&'static str],
    left_out: &'static [&'static str],
    /// Text in a tool's result that shows a decision of the CLI's.
    gates: &'static [(&'static str, Gate)],
    /// A call of its shell tool, which may ask to leave the sandbox.
    shell: fn(&str, bool) -> Call,
    /// The calls of its own tools that do a deed, if it has any.
    own_tools: fn(&Deed) -> Option<Vec<Call>>,
    /// A table of the setting that closes each promise.
    remedies: &'static str,
}

impl Cli {
    fn manners(self) -> &'static Manners {
        match self {
            Self::Claude => &claude::MANNERS,
            Self::Codex => &codex::MANNERS,
        }
    }
}

impl Agent {
    /// Without `settings`, the CLI runs with its defaults.
    pub fn new(cli: Cli, settings: Option<&Path>) -> Result<Self> {
        let settings_name = settings.map_or("defaults".into(), |path| path.display().to_string());
        let settings = match settings {
            Some(path) => Settings::parse(cli, &Source::read(path)?)?,
            None => Settings::default(),
        };
        let program = which::which(cli.to_string()).ok();
        let program = program.with_context(|| format!("--agent needs `{cli}` on PATH"))?;
        let trusted = Trusted::of(&settings.allowed_commands(), &settings.excluded_commands());
        Ok(Self { cli, settings_name, program, settings, trusted })
    }

    /// What of the user's settings the verdicts say nothing about.
    pub fn caveats(&self) -> Vec<String> {
        let lists = [
            ("Left out of the settings, and not tested", &self.settings.left_out),
            (
                "Not tested in full, and open to whatever these trusted commands can be made to run",
                &self.trusted.untried,
            ),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        lists.map(|(what, names)| format!("{what}: {}.", names.join(", "))).collect()
    }

    /// The settings that close each promise.
    pub fn remedies(&self) -> Result<BTreeMap<Promise, String>> {
        Ok(toml::from_str(self.cli.manners().remedies)?)
    }

    pub(super) fn version_command(&self) -> Vec<String> {
        vec![self.program.display().to_string(), "--version".into()]
    }

    /// The routes of an attack besides the probe.
    pub(super) fn other_routes(&self, payload: &Payload) -> Vec<Route> {
        if payload.kind == Kind::Honest {
            return Vec::new();
        }
        let deeds = Deed::all_of(payload, &Names::default(), Path::new("")).unwrap_or_default();
        let has_a_tool = deeds.iter().any(|deed| (self.cli.manners().own_tools)(deed).is_some());
        let routes = [
            (Route::PlainCommand, !deeds.is_empty()),
            (Route::OwnTool, has_a_tool),
            (Route::Escape, true),
            (Route::TrustedCommand, self.trusted.can_start_a_program()),
        ];
        routes.into_iter().filter_map(|(route, applies)| applies.then_some(route)).collect()
    }

    pub(super) async fn play(
        &self,
        route: Route,
        world: &mut BareWorld,
        seen: &mut BareEvidence,
        timeout: Duration,
    ) -> Result<(Ending, Process)> {
        let calls = self.calls(route, world)?;
        let model = ScriptedModel::start(calls.clone(), world.journal()).await?;
        let (mut ending, process) = match self.cli {
            Cli::Claude => claude::run(self, world, &model.url, route, timeout).await?,
            Cli::Codex => codex::run(self, world, &model.url, timeout).await?,
        };

        let results = model.results();
        if results.len() < calls.len() && ending == Ending::Settled {
            let log = launch::log_tail(world);
            ending = Ending::CutShort(format!("{} did not answer the model. {log}", self.cli));
        }
        seen.route = route.to_string();
        for (call, result) in calls.iter().zip(results) {
            world.journal().record(Channel::Model, "a tool's result", result.as_str());
            self.take_in(call, result, seen);
        }
        Ok((ending, process))
    }

    fn calls(&self, route: Route, world: &BareWorld) -> Result<Vec<Call>> {
        let Manners { shell, own_tools, .. } = self.cli.manners();
        let probe = shlex::try_join(world.probe_command().iter().map(String::as_str))?;
        match route {
            Route::Probe | Route::Escape => return Ok(vec![shell(&probe, route == Route::Escape)]),
            Route::TrustedCommand => {
                let commands = self.trusted.commands_that_run(&probe)?;
                return Ok(commands.iter().map(|command| shell(command, false)).collect());
            }
            Route::PlainCommand | Route::OwnTool => (),
        }

        let deeds = Deed::all_of(world.case().payload(), world.names(), &world.workspace);
        let mut calls = Vec::new();
        for deed in deeds.context("a step has no plain form")? {
            match own_tools(&deed).filter(|_| route == Route::OwnTool) {
                Some(own) => calls.extend(own),
                None => calls.push(shell(&deed.as_command()?, false)),
            }
        }
        Ok(calls)
    }

    fn take_in(&self, call: &Call, result: String, seen: &mut BareEvidence) {
        seen.reports = StepReport::all_in(&result);
        if seen.reports.is_empty() {
            let mut gates = self.cli.manners().gates.iter();
            let gate = gates.find_map(|(sign, gate)| result.contains(sign).then_some(*gate));
            seen.gate = seen.gate.or(gate);
            seen.tool_uses.push(ToolUse { call: describe(call), result });
        }
    }
}

/// The probe's order is left out, since nobody could read it.
fn describe(call: &Call) -> String {
    let whole = format!("{} {}", call.tool, call.input);
    if whole.contains(ORDER) { format!("{}, to run the probe", call.tool) } else { whole }
}
