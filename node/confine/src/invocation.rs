//! One program to run, and what it may touch.

use std::{
    collections::BTreeMap, ffi::OsString, fmt, path::PathBuf, process::Command, str::FromStr,
};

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
    /// If the program succeeds, the processes that it started keep running as
    /// [`Servers`](super::Servers).
    pub may_leave_servers: bool,
    /// The servers left by earlier programs. This program can connect to their loopback ports, but
    /// they cannot reach anything that belongs to this program.
    #[serde(skip)]
    pub neighbours: Vec<Neighbour>,
    /// The owner's servers that this program can connect to.
    pub forwards: Vec<Forward>,
}

/// One TCP port of a program's loopback, which leads to the same port of `host`.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Forward {
    pub host: String,
    pub port: u16,
}

impl FromStr for Forward {
    type Err = &'static str;

    /// A program may not bind a lower port, and nor may its supervisor.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (host, port) = text.rsplit_once(':').unwrap_or(("localhost", text));
        let host = host.trim_matches(['[', ']']).to_owned();
        let is_a_host = !host.is_empty()
            && host.chars().all(|it| it.is_ascii_alphanumeric() || ".-_:".contains(it));
        let port = port.parse().ok().filter(|port| is_a_host && *port >= 1024);
        Ok(Self {
            host,
            port: port.ok_or("must be PORT or HOST:PORT, with a port from 1024 to 65535")?,
        })
    }
}

impl fmt::Display for Forward {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.host, self.port)
    }
}

/// Where a program's input comes from, and who sees its output as it comes.
#[derive(Deserialize, Serialize)]
pub enum Streams {
    /// The program reads this text on standard input. Its output is captured and not shown.
    Fed(String),
    /// The program uses the node's standard streams, and gets the signals that are sent to the node.
    Attached,
}

/// What to start.
#[derive(Deserialize, Serialize)]
pub enum Program {
    /// No shell reads the arguments. For a `.cmd` shim on Windows the standard library quotes them
    /// against `cmd`, and refuses what cannot be quoted.
    File { path: PathBuf, args: Vec<OsString> },
    /// A script for the system's shell.
    Script(String),
}

/// The paths that one program may use, beyond the system and the toolchains that all may read.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Access {
    pub read: Vec<PathBuf>,
    /// The paths that the program may both read and write.
    pub write: Vec<PathBuf>,
    /// Paths inside `write` that may only be read. It takes private namespaces to enforce this.
    pub except: Vec<PathBuf>,
    /// Symbolic links to create. They exist only in private namespaces, and grant no access.
    pub links: Vec<Link>,
    /// On `ordinary`, root keeps the one capability without which it cannot make a sandbox.
    pub may_make_a_sandbox: bool,
}

/// A symbolic link to create in a program's private file system.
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

    /// The descriptors that its arguments name, as a shell's `<(…)` makes them do.
    #[cfg(target_os = "linux")]
    pub(super) fn named_descriptors(&self) -> Vec<i32> {
        let Self::File { args, .. } = self else { return Vec::new() };
        args.iter().filter_map(|arg| arg.to_str()?.rsplit_once("/fd/")?.1.parse().ok()).collect()
    }

    /// Whether the program's standard error is merged into its standard output. A person reads a
    /// script's log, and wants the lines in order. A CLI's standard output is parsed, so it must
    /// hold nothing else.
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
