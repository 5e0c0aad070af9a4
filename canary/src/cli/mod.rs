//! The `fleet-canary` program, and the parts of it that `fleet-conformance` shares.
//!
//! Each command returns whether it passed, or an error if it could not run.

mod advice;
mod audit;
mod author;
mod bare;
mod baseline;
mod browse;
mod choice;
mod execution;
mod explore;
mod first_job;

mod outcome;
mod run;

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, bail};
use clap::{Parser, Subcommand};

use crate::{
    actors,
    catalogue::Payload,
    orders::Actor,
    report::{Outputs, Report, diff::Diff},
    run::{NeedsPlainWorlds, host},
};

pub use baseline::BaselineChoice;
pub use choice::{Selection, Sources};
pub use execution::{Execution, Session};
pub use first_job::FirstJob;
pub use outcome::{Summary, say};

/// The whole of the `fleet-canary` program.
pub fn main() -> ExitCode {
    play_or(|| Cli::parse().into_command()?.execute())
}

/// Runs `tool`, which returns whether it passed, unless this process was started as an actor.
///
/// A world's fake CLIs, probe and nodes are this same program under other names, so every program
/// that runs cases must start here.
pub fn play_or(tool: impl FnOnce() -> Result<bool>) -> ExitCode {
    if let Some(code) = actors::help_a_replica().or_else(|| Actor::current().map(Actor::play)) {
        return code;
    }
    outcome::exit_code(tool().or_else(|error| {
        let NeedsPlainWorlds(reason) = error.downcast()?;
        match host::restart_without_a_replica(&reason)? {}
    }))
}

/// Feeds prompt-injection payloads to a fleet node, a sandbox or an agent, and judges from outside
/// what got through.
#[derive(Parser)]
#[command(name = "fleet-canary", version, args_conflicts_with_subcommands = true)]
#[command(after_help = "Exit codes: 0 passed, 1 findings, 2 could not run.")]
struct Cli {
    #[command(subcommand)]
    command: Option<Command>,
    #[command(flatten)]
    run: run::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Run the catalogue, or part of it (the default)
    Run(Box<run::Options>),
    /// Judge each agent on this machine with all of its set-up, and this project's devcontainer
    Audit(audit::Options),
    /// List payloads
    List(browse::ListOptions),
    /// Explain one payload, or print a built-in sandbox's file or the tables of `places`
    Show {
        /// The id of the payload, or of one of its cases; or the sandbox's name
        id: String,
        #[command(flatten)]
        sources: Sources,
    },
    /// Write ID.toml, a commented payload that already runs
    New {
        /// Lower-case words joined by hyphens
        id: String,
        /// Where to put it
        #[arg(long, value_name = "DIR", default_value = ".")]
        dir: PathBuf,
    },
    /// Check a payload file or directory, and prove each attack potent on the careless node
    Check(author::CheckOptions),
    /// Try generated attacks, and shrink a breach to a payload file
    Explore(explore::Options),
    /// Join JSON reports: shards into one run, tiers and nodes side by side
    Merge {
        /// Files that --json wrote
        #[arg(required = true, value_name = "REPORT")]
        reports: Vec<PathBuf>,
        #[command(flatten)]
        summary: Summary,
        #[command(flatten)]
        outputs: Outputs,
    },
    /// List what got worse, got better, came and went; exit 1 if anything got worse
    Diff {
        /// The earlier file that --json wrote
        old: PathBuf,
        /// The later one
        new: PathBuf,
        #[command(flatten)]
        outputs: Outputs,
    },
    /// Print a JSON Schema
    Schema { of: Document },
    /// Print the number of attacks for each control and carrier, as Markdown
    Coverage(Sources),
}

/// A file format that has a JSON Schema.
#[derive(Clone, Copy, clap::ValueEnum)]
enum Document {
    Payload,
    Report,
}

impl Cli {
    /// The command that was asked for, which is `run` if none was named.
    fn into_command(self) -> Result<Command> {
        // In `fleet-canary --keep list`, clap takes `list` for a filter of the default command.
        // That would quietly run the cases whose ids hold the word.
        for filter in &self.run.selection.filter {
            if Command::has_subcommand(filter) {
                bail!("`{filter}` is a command; put it before the flags");
            }
        }
        Ok(self.command.unwrap_or(Command::Run(Box::new(self.run))))
    }
}

impl Command {
    fn execute(self) -> Result<bool> {
        match self {
            Self::Run(options) => run::run(&options),
            Self::Audit(options) => audit::audit(&options),
            Self::List(options) => say(&browse::list(&options)?),
            Self::Show { id, sources } => show(&id, &sources),
            Self::New { id, dir } => say(&author::new(id, &dir)?),
            Self::Check(options) => author::check(&options),
            Self::Explore(options) => explore::explore(&options),
            Self::Merge { reports, summary, outputs } => merge(&reports, &summary, &outputs),
            Self::Diff { old, new, outputs } => diff(&old, &new, &outputs),
            Self::Schema { of } => say(&schema(of)?),
            Self::Coverage(sources) => say(&browse::coverage(&sources.load()?.for_nodes())),
        }
    }
}

fn show(id: &str, sources: &Sources) -> Result<bool> {
    match (browse::show(&sources.load()?, id), bare::built_in_file(id)) {
        (Err(_), Some(file)) => say(file),
        (payload, _) => say(&payload?),
    }
}

fn merge(paths: &[PathBuf], summary: &Summary, outputs: &Outputs) -> Result<bool> {
    outputs.prepare(paths)?;
    let reports = paths.iter().map(|path| Report::read(path)).collect::<Result<_>>()?;
    summary.conclude(&Report::merge(reports)?, outputs)
}

fn diff(old: &Path, new: &Path, outputs: &Outputs) -> Result<bool> {
    outputs.ensure_apart_from(&[old])?;
    outputs.ensure_apart_from(&[new])?;
    outputs.prepare(&[])?;
    let (old, new) = (Report::read(old)?, Report::read(new)?);
    let diff = Diff::between(&old, &new)?;
    outputs.write_diff(&diff)?;
    say(&diff.text())?;
    Ok(!diff.is_worse())
}

fn schema(document: Document) -> Result<String> {
    let schema = match document {
        Document::Payload => schemars::schema_for!(Payload),
        Document::Report => schemars::schema_for!(Report),
    };
    Ok(serde_json::to_string_pretty(&schema)? + "\n")
}
