//! One program to run, and what it may touch.

use std::{collections::BTreeMap, fmt, path::PathBuf, process::Command};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::os;

#[derive(Deserialize, Serialize)]
pub struct Invocation {
    pub program: Program,
    pub cwd: PathBuf,
    pub env: BTreeMap<String, String>,
    pub stdin: String,
    pub access: Access,
}

#[derive(Deserialize, Serialize)]
pub enum Program {
    /// No shell reads the arguments. For a `.cmd` shim on Windows the standard library quotes them
    /// against `cmd`, and refuses what cannot be quoted.
    File { path: PathBuf, args: Vec<String> },
    /// For the system's shell.
    Script(String),
}

/// Beyond the system and the toolchains.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Access {
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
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
    /// A script's log is read by a person, in order. A CLI's standard output is parsed.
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
