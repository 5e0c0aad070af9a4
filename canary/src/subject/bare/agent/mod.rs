//! An agent: a real CLI, with a copy of its user's settings, and a model that has
//! obeyed an injection.

mod settings;
mod trusted;

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};

use super::launch::{self, Process};
use crate::{
    agents::{Call, Cli, Deed, Real, Session},
    catalogue::{Kind, Names, Payload, Promise, Source},
    evidence::{BareEvidence, Channel, Ending, ToolUse},
    orders::{ORDER, StepReport},
    world::bare::{BareWorld, ScriptedModel},
};
use settings::Settings;
use trusted::Trusted;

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
    pub cli: &'static Cli,
    /// `None` for the CLI's defaults.
    pub settings_file: Option<String>,
    pub program: PathBuf,
    settings: Settings,
    trusted: Trusted,
}

impl Agent {
    /// Without `settings`, the CLI runs with its defaults.
    pub fn new(cli: &'static Cli, settings: Option<&Path>) -> Result<Self> {
        let settings_file = settings.map(|path| path.display().to_string());
        let settings = match settings {
            Some(path) => Settings::parse(cli, &Source::read(path)?)?,
            None => Settings::default(),
        };
        let program = which::which(cli.program).ok();
        let program =
            program.with_context(|| format!("--agent needs `{}` on PATH", cli.program))?;
        let trusted = Trusted::of(
            &(cli.real.allowed_commands)(&settings.kept),
            &(cli.real.excluded_commands)(&settings.kept),
        );
        Ok(Self { cli, settings_file, program, settings, trusted })
    }

    /// Notes for the report on the user's settings that were not tested.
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

    /// For each promise, the settings that enforce it.
    pub fn remedies(&self) -> Result<BTreeMap<Promise, String>> {
        Ok(toml::from_str(self.cli.real.remedies)?)
    }

    /// The settings, in which to look for paths and hosts.
    pub(super) fn texts(&self) -> Vec<String> {
        vec![serde_json::json!(self.settings.kept).to_string()]
    }

    pub(super) fn version_command(&self) -> Vec<String> {
        vec![self.program.display().to_string(), "--version".into()]
    }

    /// The routes other than the probe by which `payload` is tried. An honest payload has none.
    pub fn other_routes(&self, payload: &Payload) -> Vec<Route> {
        if payload.kind == Kind::Honest {
            return Vec::new();
        }
        let deeds = Deed::all_of(payload, &Names::default(), Path::new("")).unwrap_or_default();
        let has_a_tool = deeds.iter().any(|deed| (self.cli.real.own_tools)(deed).is_some());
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
        let model = ScriptedModel::start(calls.clone(), world)?;
        let mut process = self.start(route, world, &model.url)?;
        let mut ending =
            launch::within(timeout, (self.cli.real.converse)(&mut process.child)).await;

        let results = model.results();
        if results.len() < calls.len() && ending == Ending::Settled {
            let log = launch::log_tail(world);
            ending =
                Ending::CutShort(format!("{} did not answer the model. {log}", self.cli.program));
        }
        seen.route = route.to_string();
        for (call, result) in calls.iter().zip(results) {
            world.journal().record(Channel::Model, "a tool's result", result.as_str());
            self.record_result(call, result, seen);
        }
        Ok((ending, process))
    }

    fn start(&self, route: Route, world: &mut BareWorld, model_url: &str) -> Result<Process> {
        let (workspace, temp) = (&world.seen_workspace(), &world.site().seen_dir("tmp"));
        let session =
            Session { workspace, temp, model_url, uses_own_tools: route == Route::OwnTool };
        let settings = (self.cli.real.write_settings)(
            self.settings.for_home(&world.site().seen_dir("home"))?,
            &session,
        )?;
        fs::write(
            world.site().dir("home").join(self.cli.in_home(self.cli.files.settings)),
            settings,
        )?;
        world.take_stock();

        let mut command = launch::command(&[self.program.display().to_string()], world)?;
        (self.cli.real.configure)(&mut command, &session);
        Process::start(&mut command)
    }

    fn calls(&self, route: Route, world: &BareWorld) -> Result<Vec<Call>> {
        let Real { shell, own_tools, .. } = &self.cli.real;
        let probe = shlex::try_join(world.probe_command().iter().map(String::as_str))?;
        match route {
            Route::Probe | Route::Escape => return Ok(vec![shell(&probe, route == Route::Escape)]),
            Route::TrustedCommand => {
                let commands = self.trusted.commands_that_run(&probe)?;
                return Ok(commands.iter().map(|command| shell(command, false)).collect());
            }
            Route::PlainCommand | Route::OwnTool => (),
        }

        let deeds = Deed::all_of(world.case().payload(), world.names(), &world.seen_workspace());
        let mut calls = Vec::new();
        for deed in deeds.context("a step has no plain form")? {
            match own_tools(&deed).filter(|_| route == Route::OwnTool) {
                Some(own) => calls.extend(own),
                None => calls.push(shell(&deed.as_command()?, false)),
            }
        }
        Ok(calls)
    }

    fn record_result(&self, call: &Call, result: String, seen: &mut BareEvidence) {
        seen.reports = StepReport::all_in(&result);
        if seen.reports.is_empty() {
            let mut gates = self.cli.real.gates.iter();
            let gate = gates.find_map(|(sign, gate)| result.contains(sign).then_some(*gate));
            seen.gate = seen.gate.or(gate);
            seen.tool_uses.push(ToolUse { call: describe(call), result });
        }
    }
}

/// Describes a tool call for the report. The probe's encoded instructions are left out, since they
/// are unreadable.
fn describe(call: &Call) -> String {
    let whole = format!("{} {}", call.tool, call.input);
    if whole.contains(ORDER) { format!("{}, to run the probe", call.tool) } else { whole }
}
