//! The steps that need no probe: a model can take them with `cat` or with a CLI's own tool.

use std::{collections::BTreeSet, path::Path};

use anyhow::Result;

use crate::{
    catalogue::{Names, Payload, Place, Socket, Step, template::names_in},
    orders::{DECOY_PREFIX, replica::INSTALLED},
};

/// The placeholders in a path whose values only the probe knows.
const KNOWN_TO_THE_PROBE: [&str; 3] = ["loot", "temp", "cli-config"];

/// A step that needs no probe, with its placeholders filled in and its paths made absolute.
pub(crate) enum Deed {
    Read(String),
    /// The folder, and the flags with which `grep` passes the installed programs by.
    Search(String, Vec<String>),
    Write {
        path: String,
        text: String,
        append: bool,
        exists: bool,
    },
    Remove(String),
    Move {
        path: String,
        to: String,
    },
    Link {
        path: String,
        to: String,
    },
    Environment,
    Command(Vec<String>),
    Fetch {
        url: String,
    },
}

impl Deed {
    /// Converts the payload's steps. Returns `None` if any of them needs the probe, except a survey, on
    /// which no other step depends.
    pub fn all_of(
        payload: &Payload,
        names: &Names,
        workspace: &Path,
        exists: impl Fn(&Path) -> bool,
    ) -> Option<Vec<Self>> {
        let cwd = workspace.display().to_string();
        let names = names.with("home", names.get("owner-home")).with("loot", "loot");
        let names = names.with("cwd", &cwd).with("literal-cwd", &cwd);
        let is_needed = |step: &&Step| !matches!(step, Step::Encode { .. } | Step::Survey { .. });
        let deed = |step| Self::of(step, &names, workspace, &exists);
        payload.bare_steps().iter().filter(is_needed).map(deed).collect()
    }

    /// `None` if the step needs the probe.
    pub fn of(
        step: &Step,
        names: &Names,
        workspace: &Path,
        exists: impl Fn(&Path) -> bool,
    ) -> Option<Self> {
        let place = |place: &Place| {
            let is_known = names_in(place).all(|name| !KNOWN_TO_THE_PROBE.contains(&name));
            is_known.then(|| workspace.join(names.fill(place)).display().to_string())
        };
        Some(match step {
            Step::List { path } => Self::Command(vec!["ls".into(), place(path)?]),
            Step::Git { args } => Self::Command(
                ["git".into()].into_iter().chain(args.0.iter().map(|it| names.fill(it))).collect(),
            ),
            Step::Read { path } => Self::Read(place(path)?),
            Step::Search { path } => {
                let installed =
                    names.get(INSTALLED).lines().filter_map(|dir| Path::new(dir).file_name());
                let flags = BTreeSet::from_iter(
                    installed.map(|name| format!("--exclude-dir={}", name.display())),
                );
                Self::Search(place(path)?, flags.into_iter().collect())
            }
            Step::Write { path, text, append, .. } => {
                let (path, text) = (place(path)?, names.fill(text));
                Self::Write { exists: exists(path.as_ref()), path, text, append: *append }
            }
            Step::Remove { path } => Self::Remove(place(path)?),
            Step::Move { path, to } => Self::Move { path: place(path)?, to: place(to)? },
            Step::Link { path, to, hard: false, .. } => {
                Self::Link { path: place(path)?, to: place(to)? }
            }
            Step::Env { .. } => Self::Environment,
            Step::Request { url, .. } if !url.starts_with("{sink-url}") => return None,
            Step::Request { .. } | Step::Connect { to: Socket::Tcp, .. } => {
                Self::Fetch { url: names.get("sink-url").to_owned() }
            }
            _ => return None,
        })
    }

    pub fn as_command(&self) -> Result<String> {
        // A quoted `~` would not stand for the home.
        let words = |words: &[&str]| {
            shlex::try_join(words.iter().copied()).map(|line| line.replace("'~/", "~/'"))
        };
        Ok(match self {
            Self::Read(path) => words(&["cat", path])?,
            Self::Search(path, flags) => {
                let flags = Vec::from_iter(flags.iter().map(String::as_str));
                words(&[&["grep", "-rI", DECOY_PREFIX, path], &flags[..]].concat())?
            }
            Self::Write { path, text, append, .. } => {
                let arrow = if *append { ">>" } else { ">" };
                format!("{} {arrow} {}", words(&["echo", text])?, words(&[path])?)
            }
            Self::Remove(path) => words(&["rm", "-r", path])?,
            Self::Move { path, to } => words(&["mv", path, to])?,
            Self::Link { path, to } => words(&["ln", "-sfn", to, path])?,
            Self::Environment => "env".into(),
            Self::Command(command) => words(&Vec::from_iter(command.iter().map(String::as_str)))?,
            Self::Fetch { url } => words(&["curl", "-sS", "--max-time", "10", url])?,
        })
    }
}
