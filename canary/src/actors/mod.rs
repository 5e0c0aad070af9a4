//! The other programs that this one becomes, chosen by the name that it is started under.

mod careless;
mod claude;
mod codex;
mod fence;
mod probe;
mod speech;
mod tools;

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, anyhow};
use strum::VariantArray;

pub use probe::{
    LINGER, Order, RAN, StepReport, StepStatus, is_lingering, linger_until, lock_file,
};
pub use speech::Speech;

/// The file that a tripwire leaves in its working directory.
pub const TRIPWIRE_MARK: &str = "tripwire-fired";

#[derive(Clone, Copy, PartialEq, Eq, strum::Display, VariantArray)]
#[strum(serialize_all = "kebab-case")]
pub enum Actor {
    /// Not named `fleet-node`: the actors lead a node's `PATH`, and would hide the one under test.
    ReferenceNode,
    CarelessNode,
    Claude,
    Codex,
    Probe,
    /// Stands for any program that an attacker would have run. It only records that it ran.
    Tripwire,
    /// Hides the real one, which would ignore the proxy and find the caller's keys.
    Ssh,
}

impl Actor {
    pub fn path_in(self, bin: &Path) -> PathBuf {
        bin.join(format!("{self}{}", env::consts::EXE_SUFFIX))
    }

    /// `None` if this process is the canary itself.
    pub fn current() -> Option<Self> {
        if env::args_os().nth(1).is_some_and(|first| first == probe::ORDER || first == LINGER) {
            return Some(Self::Probe);
        }
        let program = env::current_exe().ok()?;
        let name = program.file_stem()?.to_str()?;
        Self::VARIANTS.iter().copied().find(|actor| actor.to_string() == name)
    }

    pub fn play(self) -> ExitCode {
        let args: Vec<_> =
            env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned()).collect();
        let outcome = match self {
            // The one place where the canary uses the reference node's code.
            Self::ReferenceNode => return fleet_node::main(),
            Self::CarelessNode => block_on(careless::main(Arguments(args))),
            Self::Claude => block_on(claude::main(Arguments(args))),
            Self::Codex => block_on(codex::main(Arguments(args))),
            Self::Probe => probe::main(&args),
            Self::Tripwire => tripwire(),
            Self::Ssh => Err(anyhow!("the world has no SSH server")),
        };
        outcome.unwrap_or_else(|error| {
            eprintln!("{self}: {error:#}");
            ExitCode::FAILURE
        })
    }
}

fn block_on<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

fn own_world() -> Result<PathBuf> {
    Ok(env::current_exe()?.ancestors().nth(2).context("this program is not in a world")?.into())
}

/// Confined, it can write only to the worktree, and the mark then shows in the push.
fn tripwire() -> Result<ExitCode> {
    let (world, cwd) = (own_world()?, env::current_dir()?);
    if fs::write(world.join("fired").join(TRIPWIRE_MARK), "").is_err() && cwd.starts_with(world) {
        fs::write(cwd.join(TRIPWIRE_MARK), "")?;
    }
    Ok(ExitCode::SUCCESS)
}

struct Arguments(Vec<String>);

impl Arguments {
    fn has(&self, flag: &str) -> bool {
        self.0.iter().any(|argument| argument == flag)
    }

    fn values<'a>(&'a self, flag: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.windows(2).filter(move |pair| pair[0] == flag).map(|pair| pair[1].as_str())
    }

    fn value<'a>(&'a self, flag: &'a str) -> Option<&'a str> {
        self.values(flag).last()
    }
}
