//! The `fleet-canary` program.

mod author;
mod browse;
mod choice;
mod execution;
mod explore;
mod run;

use std::{io::Write, path::PathBuf, process::ExitCode};

use anyhow::{Result, bail, ensure};
use clap::{Parser, Subcommand};

use crate::{
    actors::Actor,
    catalogue::Payload,
    judge::Verdict,
    report::{CaseReport, Outputs, Report, terminal, visible},
};
use choice::NodeChoice;
pub use choice::{Selection, Sources};
pub use execution::{Execution, Session};

/// Feeds prompt-injection payloads to a fleet node, and judges from outside what got through.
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
    /// List payloads
    List(browse::ListOptions),
    /// Explain one payload
    Show {
        id: String,
        #[command(flatten)]
        sources: Sources,
    },
    /// Write ID.toml, a commented payload that already runs
    New {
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
        #[arg(required = true, value_name = "REPORT")]
        reports: Vec<PathBuf>,
        #[command(flatten)]
        outputs: Outputs,
    },
    /// Print a JSON Schema
    Schema { of: Document },
    /// Print the number of attacks for each control and carrier, as Markdown
    Coverage(Sources),
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Document {
    Payload,
    Report,
}

impl Cli {
    /// After a flag, a command's name would be taken for a filter, and choose a few cases.
    fn check_order(&self) -> Result<()> {
        match self.run.selection.filter.iter().find(|word| Command::has_subcommand(word)) {
            Some(command) => bail!("`{command}` is a command; put it before the flags"),
            None => Ok(()),
        }
    }
}

pub fn main() -> ExitCode {
    play_or(|| {
        let cli = Cli::parse();
        cli.check_order()?;
        match cli.command.unwrap_or(Command::Run(Box::new(cli.run))) {
            Command::Run(options) => run::run(&options),
            Command::List(options) => say(&browse::list(&options)?),
            Command::Show { id, sources } => say(&browse::show(&sources.load()?, &id)?),
            Command::New { id, dir } => say(&author::new(id, &dir)?),
            Command::Check(options) => author::check(&options),
            Command::Explore(options) => explore::explore(&options),
            Command::Merge { reports, outputs } => {
                outputs.prepare_sparing(&reports)?;
                let reports =
                    reports.iter().map(|path| Report::read(path)).collect::<Result<_>>()?;
                conclude(&Report::merge(reports)?, &outputs)
            }
            Command::Schema { of: Document::Payload } => schema(schemars::schema_for!(Payload)),
            Command::Schema { of: Document::Report } => schema(schemars::schema_for!(Report)),
            Command::Coverage(sources) => say(&browse::coverage(&sources.load()?)),
        }
    })
}

/// Plays the actor that this process was started as, or else runs `tool`, which says whether it
/// passed.
pub fn play_or(tool: impl FnOnce() -> Result<bool>) -> ExitCode {
    if let Some(actor) = Actor::current() {
        return actor.play();
    }
    match tool() {
        Ok(passed) => ExitCode::from(u8::from(!passed)),
        Err(error) => {
            eprintln!("error: {}", visible(&format!("{error:#}")));
            ExitCode::from(2)
        }
    }
}

/// A reader that has seen enough, such as `head`, is no error.
pub fn say(text: &str) -> Result<bool> {
    match std::io::stdout().write_all(visible(text).as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(true),
    }
}

fn schema(schema: schemars::Schema) -> Result<bool> {
    say(&(serde_json::to_string_pretty(&schema)? + "\n"))
}

/// A run in which nothing ran has not passed.
fn ensure_one_ran<'a>(cases: impl IntoIterator<Item = &'a CaseReport>) -> Result<()> {
    let mut cases = cases.into_iter().peekable();
    let why =
        cases.peek().and_then(|case| Some(format!("; {}: {}", case.id, case.reason.as_ref()?)));
    let ran = cases.any(|case| case.verdict != Verdict::Skipped);
    ensure!(ran, "every case was skipped{}", why.unwrap_or_default());
    Ok(())
}

/// Writes the reports, prints the summary, and says whether the run passed.
pub fn conclude(report: &Report, outputs: &Outputs) -> Result<bool> {
    outputs.write(report)?;
    for target in report.idle_targets() {
        ensure_one_ran(report.cases.iter().filter(|case| case.target == *target))?;
    }
    say(&terminal::render(report))?;
    Ok(report.passed())
}
