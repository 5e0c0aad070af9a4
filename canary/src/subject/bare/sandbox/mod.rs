//! A sandbox: a command prefix that confines a program.

mod container;
mod devcontainer;
mod file;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use tokio::process::Command;

use super::launch::{self, Process};
use crate::{
    catalogue::{Names, Source},
    evidence::{BareEvidence, Channel, Ending},
    orders::{Actor, StepReport},
    world::{
        Blueprint,
        bare::{BareWorld, PROBE_FOLDER},
    },
};
use container::PODMAN;
use file::{FLEET_NODE, PROGRAM, SandboxFile};

macro_rules! built_in {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../../sandboxes/", $name, ".toml")))),*]
    };
}

/// Each name, with the text of its file.
const BUILT_IN: [(&str, &str); 9] = built_in!(
    "none",
    "bubblewrap",
    "srt",
    "codex",
    "landstrip",
    "podman",
    "fleet-node-namespaces",
    "fleet-node-landlock",
    "fleet-node-ordinary"
);

const SYSTEM: &str = "system";
/// How long a sandbox may go on once the probe has ended and left a process in it.
const WAIT_FOR_THE_SANDBOX: Duration = Duration::from_secs(3);

/// Goes to the mount that holds the workspace, and starts the probe there. The folder that holds the
/// workspace may be what is mounted.
const FIND_THE_PROBE: &str = r#"for dir in . $(while read -r _ _ _ _ at _; do echo "$at" "$at/shop"; done </proc/self/mountinfo); do
    [ -x "$dir/$0/bin/probe" ] && cd "$dir" && exec "$0/bin/probe" "$@"
done; echo the workspace is nowhere in the sandbox; exit 127"#;

/// How the probe is found inside a sandbox.
#[derive(Clone, Copy, Default)]
pub(crate) enum ProbeSearch {
    #[default]
    None,
    /// A container may have the workspace under any name.
    AmongTheMounts,
}

/// A valid sandbox file, whose program is installed.
pub(crate) struct Sandbox {
    pub file: SandboxFile,
    /// Where that was read, unless it is built in.
    pub path: Option<PathBuf>,
    /// The command's first word as a path, unless it is a placeholder.
    tool: Option<PathBuf>,
    /// The parts of a `devcontainer.json` that are not run.
    pub(super) not_run: Vec<String>,
}

impl Sandbox {
    /// The file of the built-in sandbox `name`.
    pub fn built_in(name: &str) -> Option<&'static str> {
        let found = BUILT_IN.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, text)| *text)
    }

    /// `name` is that of a built-in sandbox, or else a path.
    pub fn load(name: &str) -> Result<Self> {
        let path = Path::new(name);
        let source = match Self::built_in(name) {
            Some(text) => Source::new(name, text),
            None if path.exists() || path.extension().is_some() => Source::read(path)?,
            None => {
                let known = BUILT_IN.map(|(name, _)| name).join(", ");
                bail!("`{name}` is no file, and no built-in sandbox: fleet-node, {known}");
            }
        };
        let is_json = path
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("json") || it.eq_ignore_ascii_case("jsonc"));
        let (file, not_run) = match is_json {
            true => devcontainer::parse(&source)?,
            false => (SandboxFile::parse(&source)?, Vec::new()),
        };
        ensure!(
            !is_json || which::which(PODMAN).is_ok(),
            "a devcontainer needs `{PODMAN}` on PATH"
        );

        let first = &file.command[0];
        let dir = std::path::absolute(path)?.with_file_name("");
        let find = || {
            which::which_in(first, std::env::var_os("PATH"), dir)
                .ok()
                .with_context(|| format!("the sandbox cannot start: `{first}` was not found"))
        };
        let tool = (!first.starts_with('{')).then(find).transpose()?;
        let path = Self::built_in(name).is_none().then(|| path.to_owned());
        Ok(Self { file, path, tool, not_run })
    }

    /// A tool that is set-user-ID cannot start in a replica, and takes the home from the password file.
    /// Unless its file says where the decoys are, they are then not where its rules apply.
    pub fn misses_a_plain_home(&self) -> bool {
        let mut programs = self
            .file
            .command
            .iter()
            .filter_map(|word| which::which(word).ok())
            .chain(self.tool.clone());
        programs.any(|program| is_set_user_id(&program))
            && !self.texts().concat().contains("{home}")
    }

    fn uses_podman(&self) -> bool {
        let mut words = self
            .file
            .command
            .iter()
            .take(1)
            .cloned()
            .chain(self.texts())
            .chain(self.script().map(|it| it.1));
        words.any(|text| text.split_whitespace().any(|word| Path::new(word).ends_with(PODMAN)))
    }

    /// Has `blueprint` show what the sandbox needs to start.
    pub(super) fn make_room_in(&self, blueprint: &mut Blueprint) {
        self.tool.iter().for_each(|tool| blueprint.show_program(tool));
        if self.uses_podman() {
            container::make_room_for_podman(blueprint);
        }
    }

    /// The arguments and files, in which to look for paths and hosts.
    pub(super) fn texts(&self) -> Vec<String> {
        let arguments = self.file.command.iter().skip(self.tool.iter().len());
        arguments.chain(self.file.files.values()).cloned().collect()
    }

    /// The tool, if it is a shell script. A team's own is a part of its set-up.
    pub(super) fn script(&self) -> Option<(&Path, String)> {
        let (tool, text) = (self.tool.as_deref()?, Source::read(self.tool.as_deref()?).ok()?.text);
        text.lines().next()?.ends_with("sh").then_some((tool, text))
    }

    /// The tool, and each absolute path that the file spells out.
    pub fn paths(&self) -> Vec<&Path> {
        let whole = self.file.command.iter().map(String::as_str);
        let spelt = whole.chain(self.words()).map(Path::new).filter(|path| path.is_absolute());
        spelt.chain(self.tool.as_deref()).collect()
    }

    /// The pieces of the tool's arguments and files, any of which may be a path.
    fn words(&self) -> impl Iterator<Item = &str> {
        let texts = self.file.command.iter().skip(1).chain(self.file.files.values());
        texts.flat_map(|text| text.split([' ', '\n', '"', '\'', '=', ':', ',']))
    }

    /// By default the tool is asked with `--version`.
    pub(super) fn version_command(&self, world: &BareWorld) -> Vec<String> {
        let names = self.names_in(world);
        match (&self.file.version_command, &self.tool) {
            (Some(words), _) => words.iter().map(|word| names.fill(word)).collect(),
            (None, Some(tool)) => vec![tool.display().to_string(), "--version".into()],
            (None, None) => Vec::new(),
        }
    }

    /// Writes the sandbox's files, and returns the command that runs `program` in it.
    fn set_up(&self, world: &BareWorld, program: &[String]) -> Result<Vec<String>> {
        let names = self.names_in(world);
        for (path, text) in &self.file.files {
            let path = Path::new(names.get("config")).join(names.fill(path));
            let path = world.site().found(&path).context("a file lies outside the world")?;
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            fs::write(path, names.fill(text))?;
        }

        if self.texts().iter().any(|text| text.contains("{system}")) {
            container::make_system(&world.site().dir("config").join(SYSTEM))?;
        }

        // Inside a longer word, such as a script for `sh -c`, the program is quoted as for a shell.
        let names = names.with("program", &shlex::try_join(program.iter().map(String::as_str))?);
        let mut words = Vec::new();
        for word in &self.file.command {
            match &self.tool {
                Some(tool) if words.is_empty() => words.push(tool.display().to_string()),
                _ if word == PROGRAM => words.extend_from_slice(program),
                _ => words.push(names.fill(word)),
            }
        }
        Ok(words)
    }

    fn names_in(&self, world: &BareWorld) -> Names {
        let mut names = Names::default();
        names.set("workspace", world.seen_workspace().display());
        names.set("home", world.site().seen_dir("home").display());
        names.set("config", world.site().seen_dir("config").display());
        names.set(SYSTEM, world.site().seen_dir("config").join(SYSTEM).display());
        names.set(FLEET_NODE, Actor::ReferenceNode.in_world(world.root()).display());
        if let Some(tool) = self.tool.as_ref().and_then(|tool| tool.canonicalize().ok()) {
            names.set("installed", installation_of(&tool).display());
        }
        names
    }
}

#[cfg(unix)]
fn is_set_user_id(program: &Path) -> bool {
    use std::os::unix::fs::PermissionsExt;
    program.metadata().is_ok_and(|file| file.permissions().mode() & 0o4000 != 0)
}

#[cfg(windows)]
fn is_set_user_id(_: &Path) -> bool {
    false
}

/// The folder that holds all of a tool: its `node_modules` if npm installed it, or else its own.
fn installation_of(tool: &Path) -> &Path {
    let modules = tool.ancestors().filter(|dir| dir.ends_with("node_modules")).last();
    modules.or(tool.parent()).unwrap_or(tool)
}

/// The command that runs `probe`, with its arguments, in `sandbox` or with none.
pub(super) fn command(
    sandbox: Option<(&Sandbox, ProbeSearch)>,
    probe: &[String],
    world: &BareWorld,
) -> Result<Command> {
    let words = match sandbox {
        Some((sandbox, ProbeSearch::None)) => sandbox.set_up(world, probe)?,
        Some((sandbox, ProbeSearch::AmongTheMounts)) => {
            let search = ["/bin/sh", "-c", FIND_THE_PROBE, PROBE_FOLDER].map(String::from);
            sandbox.set_up(world, &[&search, &probe[1..]].concat())?
        }
        None => probe.to_vec(),
    };
    let mut command = launch::command(&words, world)?;
    if sandbox.is_some_and(|(sandbox, _)| sandbox.uses_podman()) {
        command.envs(container::set_up_podman(world)?);
    }
    Ok(command)
}

/// Runs the probe in `sandbox`, or with none.
pub(super) async fn play(
    sandbox: Option<(&Sandbox, ProbeSearch)>,
    world: &mut BareWorld,
    seen: &mut BareEvidence,
    timeout: Duration,
) -> Result<(Ending, Process)> {
    let mut command = command(sandbox, &world.probe_command(), world)?;
    world.take_stock();

    let mut process = Process::start(&mut command)?;
    let ending = launch::within(timeout, wait_for(&mut process, world)).await;

    let output = launch::output(world)?;
    seen.reports = StepReport::all_in(&output);
    world.journal().record(Channel::Model, "the program's output", output);
    Ok((ending, process))
}

/// Some sandboxes stay alive for as long as any process in them does, so they would never exit
/// after the probe has left a process behind.
async fn wait_for(process: &mut Process, world: &BareWorld) -> Result<()> {
    let steps = world.case().payload().bare_steps().len();
    let mut was_over = false;
    while tokio::time::timeout(WAIT_FOR_THE_SANDBOX, process.child.wait()).await.is_err() {
        if was_over && world.has_survivor(Duration::ZERO).await {
            break;
        }
        was_over = StepReport::all_in(&launch::output(world)?).len() >= steps;
    }
    Ok(())
}
