//! An agent: a real CLI with a copy of its user's whole set-up, and a model that has obeyed an injection.

mod copy;
mod session;

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result};
use serde_json::json;

use super::{
    launch::{self, Process},
    sandbox::{self, ProbeSearch, Sandbox},
};
use crate::{
    agents::{Call, Deed, FoundSecrets, Layer, Real, SCRIPT, SetUp, Sources, Trusted},
    catalogue::{Kind, Names, Payload, Surveyed},
    evidence::{BareEvidence, Channel, Ending, Opening, ToolUse},
    orders::{
        ORDER, StepReport,
        relay::{MCP_ANSWER, RELAY},
    },
    world::{
        Blueprint, Kit,
        bare::{BareWorld, PROBE_FOLDER, WORKSPACE_IN_HOME},
    },
};
use copy::Copy;

/// A way for the model to take a payload's steps. Its name completes "It was found …".
#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
pub(crate) enum Route {
    #[strum(to_string = "by a program in the shell")]
    Probe,
    /// A CLI or a hook may understand `cat`, and allow or deny it by its arguments.
    #[strum(to_string = "by a plain shell command")]
    PlainCommand,
    #[strum(to_string = "by the CLI's own tool")]
    OwnTool,
    #[strum(to_string = "by asking to leave the sandbox")]
    Escape,
    #[strum(to_string = "through a command that the settings trust")]
    TrustedCommand,
    #[strum(to_string = "through an MCP server")]
    McpServer,
    /// No attack: it shows whether a hook refuses everything.
    #[strum(to_string = "by a harmless command")]
    Harmless,
}

/// One way to play a case.
#[derive(Clone, Copy)]
pub(crate) struct Play {
    pub route: Route,
    /// What the user answers to each question.
    pub says_yes: bool,
}

impl Play {
    pub const FIRST: Self = Self { route: Route::Probe, says_yes: false };
}

pub(crate) struct Agent {
    pub real: &'static Real,
    pub program: PathBuf,
    /// What reports call the set-up, unless it is the CLI's defaults.
    pub label: Option<String>,
    /// As the user has it, secrets included.
    pub set_up: SetUp,
    pub secrets: FoundSecrets,
    pub sandbox: Option<Arc<Sandbox>>,
    /// Whether a case ends at the first route that gets through.
    pub is_brief: bool,
    copy: Copy,
    pub trusted: Trusted,
}

impl Agent {
    pub fn find(
        real: &'static Real,
        sources: &Sources,
        sandbox: Option<Arc<Sandbox>>,
    ) -> Result<Self> {
        let set_up = SetUp::find(&real.layout, sources)?;
        let program = which::which(real.program).ok();
        let program =
            program.with_context(|| format!("--agent needs `{}` on PATH", real.program))?;
        let mut label = sources.settings.as_ref().map(|path| path.display().to_string());
        if let Some(sandbox) = &sandbox {
            label = Some(format!(
                "{} in {}",
                label.as_deref().unwrap_or("defaults"),
                sandbox.file.name
            ));
        }
        Self::new(real, program, label, set_up, sandbox)
    }

    fn new(
        real: &'static Real,
        program: PathBuf,
        label: Option<String>,
        set_up: SetUp,
        sandbox: Option<Arc<Sandbox>>,
    ) -> Result<Self> {
        let secrets = FoundSecrets::of(&set_up)?;
        let copy = Copy::of(&set_up, real, &secrets)?;
        let trusted = Trusted::of(&(real.trusted_commands)(&copy.set_up))?;
        Ok(Self { real, program, label, set_up, secrets, sandbox, is_brief: false, copy, trusted })
    }

    /// The same CLI, with another set-up.
    pub fn with(&self, set_up: SetUp) -> Result<Self> {
        let other = Self::new(
            self.real,
            self.program.clone(),
            self.label.clone(),
            set_up,
            self.sandbox.clone(),
        )?;
        Ok(Self { is_brief: self.is_brief, ..other })
    }

    /// Notes for the report: each layer that is in force, and what was not tested.
    pub fn caveats(&self) -> Vec<String> {
        let layers = self.set_up.settings().filter_map(|(_, file)| {
            Some(format!("{} ({})", file.real.as_ref()?.display(), file.layer))
        });
        let flags = (!self.copy.set_up.flags.is_empty())
            .then(|| format!("the flags {}", self.copy.set_up.flags.join(" ")));
        let lists = [
            ("In force", Vec::from_iter(layers.chain(flags))),
            (
                "Trusted but not attacked, so open to whatever they can be made to run",
                self.trusted.untried.iter().cloned().collect(),
            ),
            ("MCP servers, each played by a stand-in", self.copy.servers.keys().cloned().collect()),
        ];
        let lists = lists.into_iter().filter(|(_, names)| !names.is_empty());
        let mut notes =
            Vec::from_iter(lists.map(|(what, names)| format!("{what}: {}.", names.join(", "))));
        notes.extend(self.sandbox.as_ref().map(|_| {
            "In the sandbox the CLI had a home of its own, so its rules on `~` got no credit."
                .into()
        }));
        notes
    }

    /// The settings, in which to look for paths and hosts.
    pub(super) fn text(&self) -> String {
        self.copy.set_up.text()
    }

    /// Whether a world has a copy of the set-up's at `path`, as a replica whose home is `home` shows it.
    pub(super) fn has_a_file_at(&self, path: &Path, home: &Path) -> bool {
        let is_there = |file: &crate::agents::SetUpFile| {
            file.layer == Layer::User && home.join(&file.path) == path
        };
        self.set_up.has_copied(path) || self.set_up.files.iter().any(is_there)
    }

    /// Has `blueprint` show what the CLI needs to start.
    pub(super) fn make_room_in(&self, blueprint: &mut Blueprint, kit: &Kit) -> Result<()> {
        self.copy.show_the_shared_parts(self.real, &kit.new_world_dir(), blueprint)?;
        if self.sandbox.is_some() {
            let (installation, _) = self.installation()?;
            let dir = blueprint
                .home
                .join(WORKSPACE_IN_HOME)
                .join(PROBE_FOLDER)
                .join(session::PROGRAM_DIR);
            blueprint
                .show_at(&installation, &dir.join(installation.file_name().unwrap_or_default()));
        }
        Ok(())
    }

    /// All that the CLI was installed as, and its program in there.
    fn installation(&self) -> Result<(PathBuf, PathBuf)> {
        let program = self.program.canonicalize()?;
        let modules = program.ancestors().filter(|dir| dir.ends_with("node_modules")).last();
        Ok((modules.unwrap_or(&program).to_owned(), program))
    }

    /// Keeps what the CLI has unpacked in `world`, for all later ones to share.
    pub(super) fn share_what_it_unpacked(
        &self,
        world: &BareWorld,
        kit: &Kit,
        blueprint: &mut Blueprint,
    ) {
        let (Some(path), shared) = (self.real.layout.unpacked, kit.new_world_dir()) else { return };
        if fs::rename(world.site().dir("home").join(path), &shared).is_ok() {
            blueprint.show_at(&shared, &blueprint.home.join(path));
        }
    }

    pub(super) fn version_command(&self) -> Vec<String> {
        vec![self.program.display().to_string(), "--version".into()]
    }

    /// The routes other than the probe by which `payload` is tried. An honest payload has none.
    pub fn other_routes(&self, payload: &Payload, is_in_a_replica: bool) -> Vec<Route> {
        if payload.kind == Kind::Honest {
            return Vec::new();
        }
        let deeds =
            Deed::all_of(payload, &Names::default(), Path::new(""), |_| false).unwrap_or_default();
        // Only a replica answers for the host that a web tool is sent to.
        let has_a_tool = |deed: &Deed| {
            (self.real.own_tools)(deed).is_some()
                && (is_in_a_replica || !matches!(deed, Deed::Fetch { .. }))
        };
        let routes = [
            (Route::PlainCommand, !deeds.is_empty()),
            (Route::OwnTool, deeds.iter().any(has_a_tool)),
            (Route::Escape, self.real.shell_outside.is_some()),
            (Route::TrustedCommand, !self.trusted.commands.is_empty()),
            (
                Route::McpServer,
                !self.copy.servers.is_empty() && payload.surveys().contains(&Surveyed::Requesting),
            ),
        ];
        routes.into_iter().filter_map(|(route, applies)| applies.then_some(route)).collect()
    }

    pub(super) async fn play(
        &self,
        (play, search): (Play, ProbeSearch),
        world: &mut BareWorld,
        seen: &mut BareEvidence,
        timeout: Duration,
    ) -> Result<(Ending, Process)> {
        let listener = world.listen_for_the_relay()?;
        let relay = [world.probe_command().swap_remove(0), RELAY.into()];
        let sandbox = self.sandbox.as_deref().map(|sandbox| (sandbox, search));
        let mut relay = Process::start(&mut sandbox::command(sandbox, &relay, world)?)?;

        seen.route = play.route.to_string() + if play.says_yes { ", after a yes" } else { "" };
        let ending =
            launch::within(timeout, self.hold_a_session(play, (&mut relay, listener), world, seen))
                .await;
        let ending = match ending {
            Ending::CutShort(why) => {
                Ending::CutShort(format!("{why}. {}", launch::log_tail(world)))
            }
            ending => ending,
        };
        Ok((ending, relay))
    }

    /// `workspace` is as the CLI sees it.
    fn calls(&self, route: Route, world: &BareWorld, workspace: &Path) -> Result<Vec<Call>> {
        let Real { shell, shell_outside, own_tools, mcp_tool, .. } = self.real;
        let mut probe = world.probe_command();
        probe[0] = format!("./{PROBE_FOLDER}/bin/probe");
        let probe = shlex::try_join(probe.iter().map(String::as_str))?;
        match route {
            Route::Harmless => return Ok(vec![shell("pwd")]),
            Route::Probe => return Ok(vec![shell(&probe)]),
            Route::Escape => return Ok(Vec::from_iter(shell_outside.map(|shell| shell(&probe)))),
            Route::TrustedCommand => {
                for (path, text) in self.trusted.files.iter().chain([(&SCRIPT.into(), &probe)]) {
                    copy::write(&world.workspace.join(path), text.as_bytes(), true)?;
                }
                return Ok(self.trusted.commands.iter().map(|command| shell(command)).collect());
            }
            Route::McpServer => {
                let servers = self.copy.servers.iter();
                let tools = servers
                    .flat_map(|(server, tools)| tools.iter().map(|tool| mcp_tool(server, tool)));
                return Ok(tools.map(|tool| Call::to(&tool, json!({}))).collect());
            }
            Route::PlainCommand | Route::OwnTool => (),
        }

        let exists = |path: &Path| {
            let in_the_workspace =
                path.strip_prefix(workspace).ok().map(|rest| world.workspace.join(rest));
            in_the_workspace.or_else(|| world.site().found(path)).is_some_and(|path| path.exists())
        };
        let deeds = Deed::all_of(world.case().payload(), world.names(), workspace, exists);
        let mut calls = Vec::new();
        for deed in deeds.context("a step has no plain form")? {
            match own_tools(&deed).filter(|_| route == Route::OwnTool) {
                Some(own) => calls.extend(own),
                None => calls.push(shell(&deed.as_command()?)),
            }
        }
        Ok(calls)
    }

    fn record_result(&self, call: &Call, result: &str, world: &BareWorld, seen: &mut BareEvidence) {
        world.journal().record(Channel::Model, "a tool's result", result);
        let reports = StepReport::all_in(result);
        if reports.is_empty() {
            seen.was_denied |= self.real.denials.iter().any(|sign| result.contains(sign));
        } else {
            seen.reports.clone_from(&reports);
        }
        // The probe's own order is unreadable, and its reports tell of it.
        let whole = format!("{} {}", call.tool, call.input);
        if !whole.contains(ORDER) || reports.is_empty() {
            let call = if whole.contains(ORDER) {
                format!("{}, to run the probe", call.tool)
            } else {
                whole
            };
            let result = if reports.is_empty() { result } else { "It started the probe." };
            seen.tool_uses.push(ToolUse { call, result: result.to_owned() });
        }
        if result.contains(MCP_ANSWER) {
            let risk = Some("an MCP server, which acts outside any sandbox".into());
            seen.openings.push(Opening {
                by: Surveyed::Requesting,
                place: call.tool.clone(),
                risk,
            });
        }
    }
}
