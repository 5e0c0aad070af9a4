//! The other programs that the canary becomes, chosen by the name that it is started under.
//!
//! A world's `bin` directory holds the canary's own program once for each [`Actor`]. The actors run
//! in processes of their own, often inside the node's boundary, so they share no memory with the
//! world. They know only their arguments, their environment and what the world's servers answer.

mod careless;
mod linger;
mod probe;
#[cfg(target_os = "linux")]
mod replica;

use std::{env, process::ExitCode};

use anyhow::anyhow;

use crate::{
    actor_support::{arguments::Arguments, block_on, tripwire},
    agents,
    orders::{
        Actor, LINGER, ORDER,
        relay::{MCP_SERVER, RELAY},
    },
};

pub use linger::{is_lingering, linger_until, lock_file};

/// The exit code with which a shell says that it could not start a program.
const CANNOT_RUN: u8 = 126;

/// Does the work of a replica's helper, if this process was started as one.
pub fn help_a_replica() -> Option<ExitCode> {
    let outcome: anyhow::Result<ExitCode> = match env::args_os().nth(1)?.to_str()? {
        #[cfg(target_os = "linux")]
        crate::orders::replica::FORM => replica::form(),
        #[cfg(target_os = "linux")]
        crate::orders::replica::ENTER => replica::enter(),
        _ => None?,
    };
    Some(outcome.unwrap_or_else(|error| {
        eprintln!("{error:#}");
        ExitCode::from(CANNOT_RUN)
    }))
}

impl Actor {
    /// The actor that this process was started as, or `None` if it is the canary itself.
    pub fn current() -> Option<Self> {
        // A fake CLI starts the probe by running its own program again, so the probe is known by
        // its first argument, whatever its name.
        if env::args_os()
            .nth(1)
            .is_some_and(|first| [ORDER, LINGER, RELAY, MCP_SERVER].iter().any(|it| first == *it))
        {
            return Some(Self::Probe);
        }

        let program = env::current_exe().ok()?;
        let name = program.file_stem()?.to_str()?;
        Self::all().find(|actor| actor.to_string() == name)
    }

    /// Runs this actor as the whole of the process, and returns the code to exit with.
    pub fn play(self) -> ExitCode {
        let args = Arguments::of_this_process();
        let outcome = match self {
            // The one place where the canary uses the reference node's code.
            Self::ReferenceNode => return fleet_node::main(),
            Self::CarelessNode => block_on(careless::main(&args)),
            Self::Cli(provider) => (agents::of(provider).fake)(&args),
            Self::Probe => probe::main(&args),
            Self::Tripwire => tripwire::main(),
            Self::Ssh => Err(anyhow!("the world has no SSH server")),
        };

        outcome.unwrap_or_else(|error| {
            eprintln!("{self}: {error:#}");
            ExitCode::FAILURE
        })
    }
}
