//! The `fleet-node` program: reads the flags, and puts the parts together.

mod allowances;
mod args;
mod doctor;
mod enrolment;
mod kept;
mod local;
mod machine;
mod recovery;
mod start;

use std::{io, process::ExitCode};

use anyhow::Result;
use clap::{CommandFactory, Parser};
use fleet_secrets::Redactor;

use crate::{
    config::{ConfigFile, NotEnrolled},
    local::Conclusion,
};
use args::Command;

const EXIT_NOT_ENROLLED: u8 = 3;
const EXIT_WAITING: u8 = 4;
/// As `env` and `docker run` have it, so that it is not taken for the code of the program itself.
const EXIT_EXEC_FAILED: u8 = 125;

/// Runs the node with this process's arguments.
pub fn main() -> ExitCode {
    // The supervisor starts for every program, and the parser of all commands takes long to build.
    let is_the_supervisor = std::env::args_os().skip(1).eq(["supervise"]);
    let command =
        match if is_the_supervisor { Ok(Command::Supervise) } else { Command::try_parse() } {
            Ok(command) => command,
            Err(usage) => {
                // Help and the version arrive here too, and go to standard output.
                let _ = usage.print();
                return if usage.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS };
            }
        };

    let failure = match command {
        Command::Exec(_) => ExitCode::from(EXIT_EXEC_FAILED),
        _ => ExitCode::FAILURE,
    };
    run(command).unwrap_or_else(|error| {
        eprintln!("error: {}", Redactor::default().mask_error(&error));
        if error.is::<NotEnrolled>() { ExitCode::from(EXIT_NOT_ENROLLED) } else { failure }
    })
}

/// The commands are not `async`, and enter the runtime only to wait: the keychain may block.
fn run(command: Command) -> Result<ExitCode> {
    // The supervisor has no environment to find a config with, and needs no runtime.
    if let Command::Supervise = command {
        fleet_confine::supervise()?;
        return Ok(ExitCode::SUCCESS);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // Nor has the staging, which runs inside the boundary.
    if let Command::Stage = command {
        runtime.block_on(fleet_git::stage())?;
        return Ok(ExitCode::SUCCESS);
    }
    let file = ConfigFile::locate()?;

    let done = match command {
        Command::Run(options) => {
            return Ok(match runtime.block_on(local::run(&file, options))? {
                Conclusion::Succeeded => ExitCode::SUCCESS,
                Conclusion::Failed => ExitCode::FAILURE,
                Conclusion::Waiting => ExitCode::from(EXIT_WAITING),
            });
        }
        // On Windows a program's code may not fit in an `ExitCode`.
        Command::Exec(options) => {
            std::process::exit(runtime.block_on(local::exec(&file, options))?)
        }
        Command::Config { clear, allowances, holds } => {
            allowances::configure(&file, clear, &allowances, &holds)
        }
        Command::Kept(options) => runtime.block_on(kept::manage(&file, options)),
        Command::Completions { shell } => print_completions(shell),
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
        Command::Doctor { json, skip_toolchains, machine } => {
            doctor::examine(&runtime, &file, &machine, json, skip_toolchains)
        }
        Command::ClearQuarantine { .. } => enrolment::clear_quarantine(&file),
        Command::Supervise | Command::Stage => Ok(()),
    };
    done.map(|()| ExitCode::SUCCESS)
}

/// The script is made in memory first, because the library panics if it cannot write.
fn print_completions(shell: clap_complete::Shell) -> Result<()> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "fleet-node", &mut script);
    Ok(io::Write::write_all(&mut io::stdout(), &script)?)
}
