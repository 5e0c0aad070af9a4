//! The `fleet-node` program.

mod args;
mod doctor;
mod enrolment;
mod machine;
mod start;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use crate::{
    boundary,
    config::{ConfigFile, NotEnrolled},
    report::Redactor,
};
use args::Command;

/// Runs the node with this process's arguments.
pub fn main() -> ExitCode {
    let outcome = match Command::try_parse() {
        Ok(Command::Supervise) => boundary::supervise(),
        Ok(command) => run(command),
        Err(usage) => {
            let _ = usage.print();
            return ExitCode::from(u8::from(usage.use_stderr()));
        }
    };
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    eprintln!("error: {}", Redactor::default().clean_error(&error));
    ExitCode::from(if error.is::<NotEnrolled>() { 3 } else { 1 })
}

fn run(command: Command) -> Result<()> {
    let file = ConfigFile::locate()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    match command {
        Command::Enroll(options) => enrolment::enroll(&runtime, &file, options),
        Command::Start(options) => {
            let config = file.enrolled()?;
            let platform = enrolment::connect(&config, options.pace.allow_insecure_http)?;
            runtime.block_on(start::start(file, config, platform, options))
        }
        Command::Pause(reach) => enrolment::set_paused(&runtime, &file, true, &reach),
        Command::Resume(reach) => enrolment::set_paused(&runtime, &file, false, &reach),
        Command::Unenroll(reach) => enrolment::unenroll(&runtime, &file, &reach),
        Command::Status => enrolment::status(&runtime, &file),
        Command::Doctor { json, machine } => doctor::examine(&runtime, &file, &machine, json),
        Command::ClearQuarantine { .. } => {
            file.update(|config| config.set_quarantine(None))?;
            println!("Cleared. If the node that quarantined itself is still running, restart it.");
            Ok(())
        }
        Command::Supervise => boundary::supervise(),
    }
}
