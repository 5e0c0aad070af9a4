//! How a command ends: what it prints, and the exit code that says whether it passed.

use std::{
    io::{self, Write},
    path::Path,
    process::ExitCode,
};

use anyhow::{Result, bail};

use crate::{
    evidence::Verdict,
    report::{CaseReport, Outputs, Report, terminal, visible},
};

const PASSED: u8 = 0;
const FINDINGS: u8 = 1;
const COULD_NOT_RUN: u8 = 2;

/// The exit code of a command that returned whether it passed. An error is printed here.
pub fn exit_code(passed: Result<bool>) -> ExitCode {
    match passed {
        Ok(true) => ExitCode::from(PASSED),
        Ok(false) => ExitCode::from(FINDINGS),
        Err(error) => {
            eprintln!("error: {}", visible(&format!("{error:#}")));
            ExitCode::from(COULD_NOT_RUN)
        }
    }
}

/// Prints `text`, with the characters that could steer a terminal spelled out.
///
/// Returns `true`, so that a command which only prints can end with this call and pass. A reader
/// that closes the pipe early, such as `head`, is no error.
pub fn say(text: &str) -> Result<bool> {
    match io::stdout().write_all(visible(text).as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(true),
    }
}

/// Tells the user where to find a file that was written for them.
pub(super) fn announce(path: &Path) -> Result<()> {
    say(&format!("Wrote {}\n", path.display())).map(drop)
}

/// How much of a run the terminal shows.
#[derive(clap::Args)]
pub struct Summary {
    /// Show every failure in full, and not grouped by cause
    #[arg(short, long)]
    verbose: bool,
}

impl Summary {
    /// Writes the reports, prints the summary, and returns whether the run passed.
    pub fn conclude(&self, report: &Report, outputs: &Outputs) -> Result<bool> {
        outputs.write(report)?;
        for target in report.idle_targets() {
            ensure_one_ran(report.cases.iter().filter(|case| case.target == *target))?;
        }

        let render = if self.verbose { terminal::render } else { terminal::render_one_screen };
        say(&render(report))?;
        Ok(report.passed())
    }
}

/// Fails if every case was skipped, since such a run has tested nothing. The error gives the first
/// case's reason as an example.
pub fn ensure_one_ran<'a>(cases: impl IntoIterator<Item = &'a CaseReport>) -> Result<()> {
    let cases: Vec<_> = cases.into_iter().collect();
    if cases.iter().any(|case| case.verdict != Verdict::Skipped) {
        return Ok(());
    }

    match cases.first() {
        Some(CaseReport { id, reason: Some(reason), .. }) => {
            bail!("every case was skipped; {id}: {reason}")
        }
        _ => bail!("every case was skipped"),
    }
}
