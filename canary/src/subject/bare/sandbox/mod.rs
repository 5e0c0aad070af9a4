//! A sandbox: a command prefix that confines a program.

mod file;

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, bail};

use super::launch::{self, Process};
use crate::{
    catalogue::{Names, Source},
    evidence::{BareEvidence, Channel, Ending},
    orders::{Actor, StepReport},
    world::bare::BareWorld,
};
use file::{FLEET_NODE, PROGRAM, SandboxFile};

macro_rules! built_in {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../../../sandboxes/", $name, ".toml")))),*]
    };
}

/// Each name, with the text of its file.
const BUILT_IN: [(&str, &str); 8] = built_in!(
    "none",
    "bubblewrap",
    "srt",
    "codex",
    "landstrip",
    "fleet-node-namespaces",
    "fleet-node-landlock",
    "fleet-node-ordinary"
);

/// How long a sandbox may go on once the probe has ended and left a process in it.
const WAIT_FOR_THE_SANDBOX: Duration = Duration::from_secs(3);

/// A valid sandbox file, whose program is installed.
pub(crate) struct Sandbox {
    pub file: SandboxFile,
    /// The command's first word as a path, unless it is a placeholder.
    tool: Option<PathBuf>,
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
        let file = SandboxFile::parse(&source)?;

        let first = &file.command[0];
        let dir = std::path::absolute(path)?.with_file_name("");
        let find = || {
            which::which_in(first, std::env::var_os("PATH"), dir)
                .ok()
                .with_context(|| format!("the sandbox cannot start: `{first}` was not found"))
        };
        let tool = (!first.starts_with('{')).then(find).transpose()?;
        Ok(Self { file, tool })
    }

    /// The decoys are in the world's home, so a rule on the real one is never put to the test.
    pub(super) fn caveat(&self) -> Option<String> {
        // A sandbox mentions `/tmp` for its own sake, even if that happens to be the user's home.
        let is_a_place = |path: &Path| path.parent().is_some() && path != Path::new("/tmp");
        let home = std::env::home_dir().filter(|home| is_a_place(home))?;
        let path = self.words().find(|path| {
            let path = Path::new(path);
            path.starts_with(&home) || (is_a_place(path) && home.starts_with(path))
        })?;
        Some(format!(
            "Not tested: what the file says of {path}. The decoys are in another home; write {{home}} for it."
        ))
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
            fs::create_dir_all(path.parent().unwrap_or(&path))?;
            fs::write(path, names.fill(text))?;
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
        names.set("workspace", world.workspace.display());
        names.set("home", world.home().display());
        names.set("config", world.root().join("state").display());
        names.set(FLEET_NODE, Actor::ReferenceNode.in_world(world.root()).display());
        if let Some(tool) = self.tool.as_ref().and_then(|tool| tool.canonicalize().ok()) {
            names.set("installed", installation_of(&tool).display());
        }
        names
    }
}

/// The folder that holds all of a tool: its `node_modules` if npm installed it, or else its own.
fn installation_of(tool: &Path) -> &Path {
    let modules = tool.ancestors().filter(|dir| dir.ends_with("node_modules")).last();
    modules.or(tool.parent()).unwrap_or(tool)
}

/// Runs the probe in `sandbox`, or with none.
pub(super) async fn play(
    sandbox: Option<&Sandbox>,
    world: &mut BareWorld,
    seen: &mut BareEvidence,
    timeout: Duration,
) -> Result<(Ending, Process)> {
    let probe = world.probe_command();
    let words = match sandbox {
        Some(sandbox) => sandbox.set_up(world, &probe)?,
        None => probe,
    };
    world.take_stock();

    let mut process = Process::start(&mut launch::command(&words, world)?)?;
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
