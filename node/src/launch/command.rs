//! `confined-checks`: setup, steps and checks run code that the model wrote, so they are confined
//! as the model is.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use fleet_confine::{Ending, Invocation, Output, Program, Streams, time_out_after};
use fleet_gateway::{Gateway, Services};
use fleet_git::tree;

use super::{credentials::withhold_credentials, launcher::Launcher, log::log_of};
use crate::{
    job::{Command, VariableNames},
    owner::ChildEnv,
    report::{CheckResult, CheckStatus},
};

/// The limits on the commands of one part of a job.
#[derive(Clone, Copy)]
pub struct Phase {
    default_seconds: f64,
    most_seconds: f64,
    log_bytes: usize,
    may_leave_servers: bool,
}

impl Phase {
    pub const SETUP: Self = Self {
        default_seconds: 1800.0,
        most_seconds: 5400.0,
        log_bytes: 8192,
        may_leave_servers: true,
    };
    /// For steps as well as for acceptance checks.
    pub const CHECKS: Self = Self {
        default_seconds: 600.0,
        most_seconds: 1800.0,
        log_bytes: 4096,
        may_leave_servers: false,
    };
}

impl Launcher<'_> {
    /// A command that fails is a result like any other. It is an error only if the command's
    /// processes cannot be ended.
    pub async fn run_command(&mut self, command: &Command, phase: Phase) -> Result<CheckResult> {
        let (mut invocation, gateway) = match self.prepare(command) {
            Ok(prepared) => prepared,
            Err(error) => return Ok(self.not_started(command, &error)),
        };
        // Without a checkout, the model's question file could not be moved out of a server's reach.
        invocation.sidecars.may_leave_servers = phase.may_leave_servers
            && self.machine.keeps_setup_servers
            && !self.site.checkouts.is_empty();
        let limit = time_out_after(command.timeout(phase.default_seconds, phase.most_seconds));
        let finished = self.run(invocation, gateway, limit, Output::default()).await?;

        let status = match finished.ending {
            Ending::Exited(0) => CheckStatus::Green,
            Ending::Exited(_) | Ending::Signalled(_) | Ending::Killed(_) => CheckStatus::Red,
            Ending::TimedOut => CheckStatus::Timeout,
            Ending::NotStarted(_) => CheckStatus::Error,
        };
        Ok(CheckResult {
            id: command.id.clone(),
            status,
            exit_code: finished.ending.exit_code(),
            duration_ms: finished.duration.as_millis(),
            log_tail: log_of(&finished, self.redactor, phase.log_bytes).non_empty(),
            required: command.is_required(),
        })
    }

    fn prepare(&mut self, command: &Command) -> Result<(Invocation, Gateway)> {
        let cwd = self.working_directory(command)?;
        // A command gets neither the broker nor the bridge.
        let (gateway, env) = self.surround(self.variables_for(command), Services::default())?;

        let invocation = Invocation {
            program: Program::Script(command.command.to_string()),
            cwd,
            env: env.0,
            streams: Streams::Fed(String::new()),
            access: self.access(),
            sidecars: self.processes.sidecars(),
        };
        Ok((invocation, gateway))
    }

    /// The owner's variables that `command` gets, beyond the harmless ones.
    fn variables_for(&self, command: &Command) -> ChildEnv {
        let owner = &self.machine.owner;
        let mut requested = if command.is_from_repository() {
            owner.requested(&VariableNames::default(), &VariableNames::default())
        } else {
            owner.requested(&command.env_passthrough, self.site.grants)
        };
        withhold_credentials(&mut requested, self.site.grants);
        if !command.is_from_repository() {
            requested.0.extend(self.machine.passed.secrets.clone());
        }
        requested
    }

    fn working_directory(&self, command: &Command) -> Result<PathBuf> {
        let mounts = self.site.mounts();
        let mount = mounts.iter().find(|mount| mount.repository.mount_dir == command.mount_dir);
        let root = mount.map_or(self.site.root, |mount| &mount.root);
        self.directory_below(root, command.cwd.as_deref())
    }

    /// An earlier program may have put a link where a program is to start, so none is followed.
    pub fn directory_below(&self, root: &Path, cwd: Option<&str>) -> Result<PathBuf> {
        let Some(cwd) = cwd else { return Ok(root.to_owned()) };

        let path = if self.processes.has_servers() {
            tree::look_below(root, cwd)?
        } else {
            tree::below(root, cwd)?
        };
        let metadata = path.symlink_metadata().with_context(|| format!("there is no {cwd}"))?;
        ensure!(metadata.is_dir(), "{cwd} is a link or a file");
        Ok(path)
    }

    fn not_started(&self, command: &Command, error: &anyhow::Error) -> CheckResult {
        CheckResult {
            id: command.id.clone(),
            status: CheckStatus::Error,
            exit_code: None,
            duration_ms: 0,
            log_tail: Some(self.redactor.clean_error(error)),
            required: command.is_required(),
        }
    }
}
