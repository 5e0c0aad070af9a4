//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, ValueEnum, value_parser};
use url::Url;

use crate::{
    boundary::Tier,
    config::{Limits, Retention},
    gateway::hosts::Endpoint,
};

/// Runs Claude Code or Codex on a fleet's tasks without handing over this machine's credentials.
#[derive(Parser)]
#[command(
    name = "fleet-node",
    version,
    after_help = "Exit codes: 0 success, 1 failure, 3 not enrolled."
)]
pub enum Command {
    /// Join a fleet with a single-use token
    Enroll(Enroll),
    /// Stay online until SIGINT or SIGTERM, then finish the running jobs
    Start(Start),
    /// Stop taking jobs
    Pause(Reach),
    /// Take jobs again
    Resume(Reach),
    /// Leave the fleet and forget the node's secret
    Unenroll(Reach),
    /// Show the enrolment, and what the platform says of this node
    Status,
    /// Check this machine, and say how to fix each problem
    Doctor {
        /// Print the findings as JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        machine: MachineOptions,
    },
    /// Take jobs again after a run's processes could not be ended
    ClearQuarantine {
        /// You have made sure that none of them is alive
        #[arg(long, required = true)]
        confirm_process_tree_stopped: bool,
    },
    #[command(hide = true)]
    Supervise,
}

#[derive(Args)]
pub struct Reach {
    /// Do not tell the platform
    #[arg(long)]
    pub local_only: bool,
}

#[derive(Args)]
pub struct Enroll {
    /// The platform's address
    #[arg(short, long, value_name = "URL")]
    pub api_url: Url,
    /// The enrolment token
    #[arg(short, long, required_unless_present = "token_file", conflicts_with = "token_file")]
    pub token: Option<String>,
    /// Read the token from a file, which keeps it out of process listings
    #[arg(long, value_name = "PATH")]
    pub token_file: Option<PathBuf>,
    /// A name for this node, shown by `status`
    #[arg(short, long)]
    pub name: Option<String>,
    /// Tags to offer beside the detected ones
    #[arg(long, value_delimiter = ',', value_name = "TAGS")]
    pub capabilities: Option<Vec<String>>,
    #[command(flatten)]
    pub pace: Pace,
}

#[derive(Args)]
pub struct Start {
    /// Take jobs; without this the node only reports that it is online
    #[arg(short, long)]
    pub work: bool,
    /// Let confined runs reach HOST or HOST:PORT (443 by default)
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    pub allow_host: Vec<Endpoint>,
    /// The same, for a host that has a private or loopback address
    #[arg(long, value_name = "HOST", value_delimiter = ',')]
    pub allow_private_host: Vec<Endpoint>,
    /// How long a lease to ask for
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = value_parser!(u64).range(30..=3600))]
    pub lease_ttl: u64,
    #[command(flatten)]
    pub machine: MachineOptions,
    #[command(flatten)]
    pub pace: Pace,
}

#[derive(Args)]
pub struct MachineOptions {
    /// `auto` takes the strongest tier that works; a named tier is given, or the node does not start
    #[arg(long, value_name = "TIER", default_value = "auto")]
    pub containment: Containment,
    /// Let confined runs read PATH
    #[arg(long, value_name = "PATH")]
    pub allow_read: Vec<PathBuf>,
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

#[derive(Clone, Copy, ValueEnum)]
pub enum Containment {
    Auto,
    Namespaces,
    Landlock,
    Ordinary,
}

impl Containment {
    pub fn tier(self) -> Option<Tier> {
        match self {
            Self::Auto => None,
            Self::Namespaces => Some(Tier::Namespaces),
            Self::Landlock => Some(Tier::Landlock),
            Self::Ordinary => Some(Tier::Ordinary),
        }
    }
}

/// `enroll` stores these; `start` overrides them for one start.
#[derive(Args)]
pub struct Pace {
    /// Seconds between heartbeats [default: 60]
    #[arg(short = 'i', long, value_name = "SECONDS", value_parser = value_parser!(u64).range(5..=900))]
    pub heartbeat_interval: Option<u64>,
    /// Jobs at a time [default: 1]
    #[arg(short, long, value_name = "COUNT", value_parser = value_parser!(u8).range(1..=16))]
    concurrency: Option<u8>,
    /// Take no job while the processors are busier
    #[arg(long, value_name = "PERCENT", value_parser = value_parser!(u8).range(5..=100))]
    max_cpu: Option<u8>,
    /// Take no job while the machine uses more memory
    #[arg(long, value_name = "MIB", value_parser = value_parser!(u64).range(256..))]
    max_memory: Option<u64>,
    /// Take no job while less disk space is free [default: 2048]
    #[arg(long, value_name = "MIB", conflicts_with = "no_disk_floor")]
    min_free_disk: Option<u32>,
    /// Take jobs however little disk space is free
    #[arg(long)]
    no_disk_floor: bool,
    /// Keep unpushed work this long [default: 14]
    #[arg(long, value_name = "DAYS", value_parser = value_parser!(u32).range(1..=3650))]
    workspace_max_age: Option<u32>,
    /// Keep the unpushed work of at most this many checkouts
    #[arg(long, value_name = "COUNT")]
    workspace_max_count: Option<usize>,
    /// Send the node's secret over plain http to a platform that is not on this machine
    #[arg(long)]
    pub allow_insecure_http: bool,
}

impl Pace {
    pub fn limits(&self, stored: Limits) -> Limits {
        let floor = self.min_free_disk.map(|mebibytes| Some(u64::from(mebibytes) << 20));
        let floor = if self.no_disk_floor { Some(None) } else { floor };
        Limits {
            max_concurrent_jobs: self.concurrency.map(usize::from).or(stored.max_concurrent_jobs),
            max_cpu_percent: self.max_cpu.or(stored.max_cpu_percent),
            max_memory_mb: self.max_memory.or(stored.max_memory_mb),
            min_free_disk_bytes: floor.or(stored.min_free_disk_bytes),
            ..stored
        }
    }

    pub fn retention(&self, stored: Retention) -> Retention {
        Retention {
            max_age_days: self.workspace_max_age.or(stored.max_age_days),
            max_count: self.workspace_max_count.or(stored.max_count),
            ..stored
        }
    }
}
