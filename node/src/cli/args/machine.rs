//! The flags that say what a run gets of this machine.

use std::{ffi::OsStr, path::PathBuf, str::FromStr};

use clap::{Arg, Args, ValueEnum, builder::TypedValueParser, error::ErrorKind, value_parser};
use fleet_confine::{Forward, Tier};
use fleet_gateway::HostPattern;

use crate::{
    job::names::VariableName,
    owner::{Assignment, CacheSetting, Reveal, SecretHost},
};

// What a job needs of this machine. `doctor` takes these too, to check what `start` would get.
#[derive(Args)]
pub struct MachineOptions {
    /// `auto` takes the strongest tier that confines. If that, or a named tier, cannot be had, nothing runs
    #[arg(long, value_name = "TIER", default_value = "auto")]
    pub containment: Containment,
    #[command(flatten)]
    pub allowances: Allowances,
    /// What becomes of the processes that a job's setup leaves running, such as a database
    #[arg(long, value_name = "FATE", default_value = "auto")]
    pub setup_servers: SetupServers,
    /// The Claude Code program [default: `claude` on PATH]
    #[arg(long, value_name = "PATH", env = "EVER_WORKS_NODE_CLAUDE_PATH")]
    pub claude_path: Option<PathBuf>,
    /// The Codex program [default: `codex` on PATH]
    #[arg(long, value_name = "PATH", env = "EVER_WORKS_NODE_CODEX_PATH")]
    pub codex_path: Option<PathBuf>,
    /// Where runs keep their files [default: ~/.ever-works/fleet-workspaces]
    #[arg(long, value_name = "PATH", env = "EVER_WORKS_NODE_WORKSPACE_ROOT")]
    pub workspace_root: Option<PathBuf>,
    /// Stop a program whose processes together use more [default: three quarters of the machine's]
    #[arg(long, value_name = "MIB", value_parser = value_parser!(u32).range(16..))]
    pub max_run_memory: Option<u32>,
    /// Stop a program that has more processes
    #[arg(long, value_name = "COUNT", default_value_t = 2048, value_parser = value_parser!(u16).range(4..))]
    pub max_run_processes: u16,
}

// What the owner opens to every run. The config can store these too.
#[derive(Args, Clone)]
pub struct Allowances {
    /// Let confined runs reach HOST or *.DOMAIN, at port 443 or the one after a colon
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    pub allow_host: Vec<HostPattern>,
    /// The same, for a host that has a private or loopback address
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    pub allow_private_host: Vec<HostPattern>,
    /// Let confined runs reach one TCP port of HOST [default: this machine], at that port of their own loopback
    #[arg(long, value_name = "[HOST:]PORT", value_delimiter = ',')]
    pub forward: Vec<Forward>,
    /// Let confined runs read PATH
    #[arg(long, value_name = "PATH")]
    pub allow_read: Vec<PathBuf>,
    /// Give each run a copy of this dependency cache, at PLACE in its home [default: where it is in yours]
    #[arg(long, value_name = "PATH[=PLACE]")]
    pub cache: Vec<CacheSetting>,
    /// Give runs this variable. A confined job gets a stand-in for a credential; `exec` gets the value
    #[arg(long, value_name = "NAME[=VALUE]", value_parser = Unquoted(Assignment::from_str))]
    pub env: Vec<Assignment>,
    /// Let confined runs reach HOST, where the node puts the real value of NAME into request headers
    #[arg(long, value_name = "NAME=HOST[:PORT]", value_parser = Unquoted(SecretHost::from_str))]
    pub secret_host: Vec<SecretHost>,
    /// Give runs the real value of NAME, or the env file at PATH as it is, and no stand-in
    #[arg(long, value_name = "NAME|PATH|all", value_delimiter = ',', value_parser = Unquoted(Reveal::from_str))]
    pub reveal: Vec<Reveal>,
    /// Treat the value of NAME, from an env file or a variable, as a credential whatever it looks like
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = Unquoted(name))]
    pub credential: Vec<VariableName>,
    /// Deliver the value of NAME as it is and let it be committed, whatever it looks like
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = Unquoted(name))]
    pub not_credential: Vec<VariableName>,
}

fn name(text: &str) -> Result<VariableName, String> {
    VariableName::try_from(text.to_owned()).map_err(|_| "must be a variable's name alone".into())
}

/// Parses a flag that names a variable. Clap's own refusal would quote the value, which may be a secret.
#[derive(Clone)]
struct Unquoted<T>(fn(&str) -> Result<T, String>);

impl<T: Clone + Send + Sync + 'static> TypedValueParser for Unquoted<T> {
    type Value = T;

    fn parse_ref(
        &self,
        _: &clap::Command,
        flag: Option<&Arg>,
        text: &OsStr,
    ) -> Result<T, clap::Error> {
        let flag = flag.and_then(Arg::get_long).unwrap_or_default();
        let parsed = text.to_str().ok_or_else(|| "must be UTF-8".to_owned()).and_then(self.0);
        parsed
            .map_err(|why| clap::Error::raw(ErrorKind::InvalidValue, format!("--{flag}: {why}\n")))
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum SetupServers {
    /// `keep` on a tier that holds them apart from the model's CLI, and `stop` on any other
    Auto,
    /// They are there for the model and the checks, and the result says so
    Keep,
    /// They end with their command
    Stop,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Containment {
    Auto,
    Namespaces,
    Landlock,
    Ordinary,
}

impl Containment {
    /// `None` leaves the choice to the boundary.
    pub fn tier(self) -> Option<Tier> {
        match self {
            Self::Auto => None,
            Self::Namespaces => Some(Tier::Namespaces),
            Self::Landlock => Some(Tier::Landlock),
            Self::Ordinary => Some(Tier::Ordinary),
        }
    }
}
