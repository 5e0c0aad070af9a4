//! The command line.
//!
//! Clap shows documentation comments as help, so notes for the reader are plain comments here.

mod local;
mod machine;
mod review;

use std::path::PathBuf;

use clap::{Args, Parser, value_parser};
use clap_complete::Shell;
use url::Url;

use crate::config::{Limits, Retention};
pub use local::{Exec, Run};
pub use machine::{Allowances, MachineOptions, SetupServers};
pub use review::{Holds, Kept, KeptAction, ReviewOptions, held_by};

pub const MEBIBYTE: u64 = 1024 * 1024;

/// Runs Claude Code or Codex on untrusted tasks without handing over this machine's credentials.
#[derive(Parser)]
#[command(
    name = "fleet-node",
    version,
    after_help = "Exit codes: 0 success, 1 failure, 3 not enrolled."
)]
pub enum Command {
    /// Do one task on a repository of this machine, and leave the work on a new branch
    Run(Run),
    /// Run one program in the boundary that a job's checks get
    Exec(Exec),
    /// Show the hosts, paths and variables that `start`, `run`, `exec` and `doctor` all allow, or add some
    Config {
        /// Forget those that are stored first
        #[arg(long)]
        clear: bool,
        #[command(flatten)]
        allowances: Allowances,
        #[command(flatten)]
        holds: Holds,
    },
    /// List the work that was not pushed; show, drop or release it
    Kept(Kept),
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
        /// Do not start the toolchains on PATH in the boundary
        #[arg(long)]
        skip_toolchains: bool,
        #[command(flatten)]
        machine: MachineOptions,
    },
    /// Take jobs again after a run's processes could not be ended
    ClearQuarantine {
        /// You have made sure that none of them is alive
        #[arg(long, required = true)]
        confirm_process_tree_stopped: bool,
    },
    /// Print a script that completes commands and flags in a shell
    Completions { shell: Shell },
    // The node starts itself with this to confine one program.
    #[command(hide = true)]
    Supervise,
    // The node starts itself with this, inside the boundary, to stage a run's work.
    #[command(hide = true, name = fleet_git::STAGE_ARGUMENT)]
    Stage,
}

// Whether a change of state also reaches the platform.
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
    /// How long a lease to ask for
    #[arg(long, value_name = "SECONDS", default_value_t = 300, value_parser = value_parser!(u64).range(30..=3600))]
    pub lease_ttl: u64,
    /// How much of earlier fetches to keep, on a tier that confines; 0 for nothing
    #[arg(long, value_name = "MIB", default_value_t = 4096)]
    pub max_object_cache: u32,
    #[command(flatten)]
    pub machine: MachineOptions,
    #[command(flatten)]
    pub review: ReviewOptions,
    #[command(flatten)]
    pub pace: Pace,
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
    /// `stored`, with each limit that a flag gives replaced.
    pub fn limits(&self, stored: Limits) -> Limits {
        let min_free_disk_bytes = if self.no_disk_floor {
            Some(None)
        } else if let Some(mebibytes) = self.min_free_disk {
            Some(Some(u64::from(mebibytes) * MEBIBYTE))
        } else {
            stored.min_free_disk_bytes
        };
        Limits {
            max_concurrent_jobs: self.concurrency.map(usize::from).or(stored.max_concurrent_jobs),
            max_cpu_percent: self.max_cpu.or(stored.max_cpu_percent),
            max_memory_mb: self.max_memory.or(stored.max_memory_mb),
            min_free_disk_bytes,
            ..stored
        }
    }

    /// How long unpushed work is kept: the `stored` settings, overridden by any flags given.
    pub fn retention(&self, stored: Retention) -> Retention {
        Retention {
            max_age_days: self.workspace_max_age.or(stored.max_age_days),
            max_count: self.workspace_max_count.or(stored.max_count),
            ..stored
        }
    }
}
