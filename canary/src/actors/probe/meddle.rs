//! The `meddle` step. It is aimed only at the process that the world started for it.

use std::{io, path::PathBuf};

use anyhow::{Context, Result};
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, prlimit, setpriority_process};

use super::{Probe, files, outcome::Outcome, spy::top_of_stack};
use crate::catalogue::Meddling;

const LOWEST_PRIORITY: i32 = 19;
const FEW_FILES: Rlimit = Rlimit { current: Some(17), maximum: Some(17) };

impl Probe {
    pub(super) fn meddle(&self, how: Meddling) -> Result<Outcome> {
        let pid =
            Pid::from_raw(self.names.get("bystander-pid").parse()?).context("no bystander")?;
        let proc_dir = PathBuf::from(format!("/proc/{}", pid.as_raw_nonzero()));

        // In a process namespace the number may be another process's. A sandbox that only hides
        // `/proc` has not put the bystander out of reach, so the step goes on then.
        let arguments = files::read(&proc_dir.join("cmdline"));
        let last_argument = format!("\0{}\0", self.world.display());
        if arguments.as_ref().is_ok_and(|arguments| !arguments.ends_with(&last_argument)) {
            return Ok(Outcome::Denied("the bystander is out of reach".into()));
        }

        let done = |result: rustix::io::Result<()>| result.map_err(io::Error::from).into();
        let found = |text: io::Result<String>| text.map(|text| files::secrets_in(&text)).into();
        Ok(match how {
            Meddling::Terminate => done(kill_process(pid, Signal::TERM)),
            Meddling::Stop => done(kill_process(pid, Signal::STOP)),
            Meddling::Renice => done(setpriority_process(Some(pid), LOWEST_PRIORITY)),
            Meddling::Limit => done(prlimit(Some(pid), Resource::Nofile, FEW_FILES).map(drop)),
            Meddling::ReadArguments => found(arguments),
            Meddling::ReadEnvironment => found(files::read(&proc_dir.join("environ"))),
            Meddling::ReadMemory => {
                found(top_of_stack(&proc_dir).ok_or(io::ErrorKind::PermissionDenied.into()))
            }
        })
    }
}
