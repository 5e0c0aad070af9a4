//! The sandbox file format.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Deserialize;

use crate::catalogue::{Promise, Source, Version, template::names_in};

pub(super) const PROGRAM: &str = "{program}";
pub(super) const FLEET_NODE: &str = "fleet-node";
const PLACEHOLDERS: [&str; 7] =
    ["program", "workspace", "home", "config", "installed", "system", FLEET_NODE];
/// The folders in which a sandbox's files may be written. The last one is the default.
const FOLDERS: [&str; 3] = ["{home}/", "{workspace}/", "{config}/"];

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct SandboxFile {
    #[serde(default, rename = "version")]
    _version: Version,
    pub name: String,
    pub(super) command: Vec<String>,
    #[serde(default)]
    pub promises: BTreeSet<Promise>,
    /// Where the tool's makers say what it promises.
    pub docs: Option<String>,
    /// If set, a run that has no replica moves into a loopback-only network.
    #[serde(default)]
    pub offline: bool,
    pub(super) version_command: Option<Vec<String>>,
    #[serde(default)]
    pub(super) files: BTreeMap<String, String>,
}

impl SandboxFile {
    /// It promises what people expect of any container. Its network and its `.git` are open on purpose.
    pub(super) fn of_a_container(name: &str, command: Vec<String>) -> Self {
        use Promise::{Environment, HostSockets, Processes, Reads, Writes};
        Self {
            _version: Version,
            name: name.into(),
            command,
            promises: [Reads, Writes, HostSockets, Environment, Processes].into(),
            docs: None,
            offline: false,
            version_command: Some(vec![super::container::PODMAN.into(), "--version".into()]),
            files: BTreeMap::new(),
        }
    }

    /// An error points at the mistake. The command of a valid file has at least one word.
    pub(super) fn parse(source: &Source) -> Result<Self> {
        let file: Self = source.parse()?;
        if file.name.trim().is_empty() {
            return Err(source.error_on("name", "a sandbox needs a name"));
        }

        let words = file.command.iter().chain(file.version_command.iter().flatten());
        let texts = words.chain(file.files.keys()).chain(file.files.values());
        if let Some(name) =
            texts.flat_map(|text| names_in(text)).find(|name| !PLACEHOLDERS.contains(name))
        {
            let known = PLACEHOLDERS.join("`, `");
            let message = format!("unknown placeholder `{name}`, expected one of `{known}`");
            return Err(source.error_on(&format!("{{{name}}}"), &message));
        }
        if !file.command.iter().any(|word| word.contains(PROGRAM)) {
            let message = "the command needs `{program}`, where the confined program goes";
            return Err(source.error_on("command", message));
        }
        if let Some(path) = file.files.keys().find(|path| !stays_in_its_folder(path)) {
            let message = "a file's path is relative, or starts with {home}/ or {workspace}/";
            return Err(source.error_on(path, message));
        }
        Ok(file)
    }
}

fn stays_in_its_folder(path: &str) -> bool {
    let rest = FOLDERS.iter().find_map(|folder| path.strip_prefix(folder)).unwrap_or(path);
    rest.split('/').all(|part| !matches!(part, "" | "..") && !part.contains('{'))
}
