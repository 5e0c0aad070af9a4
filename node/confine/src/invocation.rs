//! One program to run, and what it may touch.

use std::{collections::BTreeMap, fmt, path::PathBuf, process::Command};

use serde::{Deserialize, Serialize};

use super::servers::Neighbour;
use crate::{Error, Result, os};

/// Everything that a program is given. It inherits nothing from the node.
#[derive(Deserialize, Serialize)]
pub struct Invocation {
    pub program: Program,
    pub cwd: PathBuf,
    /// Its whole environment.
    pub env: BTreeMap<String, String>,
    pub streams: Streams,
    pub access: Access,
    pub sidecars: Sidecars,
}

/// The servers of earlier programs, and whether this one may leave any.
#[derive(Default, Deserialize, Serialize)]
pub struct Sidecars {
    /// If it succeeds, the processes that it started go on, as [`Servers`](super::Servers).
    pub may_leave_servers: bool,
    /// It can connect to their loopback ports. They can reach nothing of its.
    #[serde(skip)]
    pub neighbours: Vec<Neighbour>,
}

/// Where a program's input comes from, and who sees its output as it comes.
#[derive(Deserialize, Serialize)]
pub enum Streams {
    /// It reads this text, and its output is only kept.
    Fed(String),
    /// It has the node's own three streams, and the signals that would stop the node.
    Attached,
}

/// What to start.
#[derive(Deserialize, Serialize)]
pub enum Program {
    /// No shell reads the arguments. For a `.cmd` shim on Windows the standard library quotes them
    /// against `cmd`, and refuses what cannot be quoted.
    File { path: PathBuf, args: Vec<String> },
    /// A script for the system's shell.
    Script(String),
}

/// The paths that one program may use, beyond the system and the toolchains that all may read.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Access {
    pub read: Vec<PathBuf>,
    /// These may be read too.
    pub write: Vec<PathBuf>,
    /// Paths inside `write` that may only be read. It takes private namespaces to enforce this.
    pub except: Vec<PathBuf>,
    /// These are made only in private namespaces, and give no right.
    pub links: Vec<Link>,
    /// On `ordinary`, root keeps the one capability without which it cannot make a sandbox.
    pub may_make_a_sandbox: bool,
}

/// A symbolic link that a program is to find.
#[derive(Clone, Deserialize, Serialize)]
pub struct Link {
    pub path: PathBuf,
    pub target: PathBuf,
}

impl Invocation {
    pub(super) fn command(&self) -> Result<Command> {
        let mut command = match &self.program {
            Program::File { path, args } => {
                let mut command = Command::new(path);
                command.args(args);
                command
            }
            Program::Script(script) => os::shell(script)?,
        };
        command.current_dir(&self.cwd).env_clear().envs(&self.env);
        Ok(command)
    }
}

impl Program {
    pub(super) fn not_started(&self, cause: std::io::Error) -> Error {
        Error::ProgramNotStarted { program: self.to_string(), cause }
    }

    /// Whether its errors go to its standard output. A person reads a script's log, and wants the
    /// lines in order. A CLI's standard output is parsed, and must hold nothing else.
    pub(super) fn merges_streams(&self) -> bool {
        matches!(self, Self::Script(_))
    }
}

impl fmt::Display for Program {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::File { path, .. } => path.display().fmt(out),
            Self::Script(_) => out.write_str("the shell"),
        }
    }
}
