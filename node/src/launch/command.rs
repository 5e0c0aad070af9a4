//! `confined-checks`: setup, steps and checks run code that the model wrote, so they run as it does.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::{Launcher, login};
use crate::{
    boundary::{Ending, Invocation, Output, Program},
    gateway::Gateway,
    job::{Command, VariableNames},
    report::{CheckResult, CheckStatus},
    workspace::tree,
};

#[derive(Clone, Copy)]
pub struct Phase {
    default_seconds: f64,
    most_seconds: f64,
    log_bytes: usize,
}

impl Phase {
    pub const SETUP: Self = Self { default_seconds: 1800.0, most_seconds: 5400.0, log_bytes: 8192 };
    pub const CHECKS: Self = Self { default_seconds: 600.0, most_seconds: 1800.0, log_bytes: 4096 };
}

impl Launcher<'_> {
    /// Runs every command, whether or not an earlier one failed.
    pub async fn run_commands(
        &self,
        commands: &[Command],
        phase: Phase,
    ) -> Result<Vec<CheckResult>> {
        let mut results = Vec::new();
        for command in commands {
            results.push(self.run_command(command, phase).await?);
        }
        Ok(results)
    }

    async fn run_command(&self, command: &Command, phase: Phase) -> Result<CheckResult> {
        let mut result = CheckResult {
            id: command.id.clone(),
            status: CheckStatus::Error,
            exit_code: None,
            duration_ms: 0,
            log_tail: None,
            required: command.is_required(),
        };
        let (invocation, gateway) = match self.prepare(command) {
            Ok(prepared) => prepared,
            Err(error) => {
                return Ok(CheckResult {
                    log_tail: Some(self.redactor.clean_error(&error)),
                    ..result
                });
            }
        };
        let timeout = command.timeout(phase.default_seconds, phase.most_seconds);
        let finished = self.node.boundary.run(invocation, gateway, timeout, Output::new(0)).await;
        self.node.quarantine.end_strays().await?;

        result.status = match finished.ending {
            Ending::Exited(0) => CheckStatus::Green,
            Ending::Exited(_) | Ending::Killed(_) => CheckStatus::Red,
            Ending::TimedOut => CheckStatus::Timeout,
            Ending::NotStarted(_) => CheckStatus::Error,
        };
        result.exit_code = finished.ending.exit_code();
        result.duration_ms = finished.duration.as_millis();
        result.log_tail = finished.log(self.redactor, phase.log_bytes).non_empty();
        Ok(result)
    }

    fn prepare(&self, command: &Command) -> Result<(Invocation, Gateway)> {
        let none = &VariableNames::default();
        let mut requested = match command.is_from_repository() {
            true => self.node.owner.requested(none, none),
            false => self.node.owner.requested(&command.env_passthrough, self.grants),
        };
        login::withhold_credentials(&mut requested, self.grants);

        let mut gateway = Gateway::bind()?;
        gateway.services.proxy.clone_from(&self.proxy);
        let invocation = Invocation {
            program: Program::Script(command.command.to_string()),
            cwd: self.working_directory(command)?,
            env: self.environment(requested, &gateway).0,
            stdin: String::new(),
            access: self.access(),
        };
        Ok((invocation, gateway))
    }

    fn working_directory(&self, command: &Command) -> Result<PathBuf> {
        let mount = self.mounts().iter().find(|it| it.repository.mount_dir == command.mount_dir);
        let root = mount.map_or(self.root, |mount| &mount.root);
        let Some(cwd) = &command.cwd else { return Ok(root.to_owned()) };
        let path = tree::below(root, cwd)?;
        let metadata = path.symlink_metadata().with_context(|| format!("there is no {cwd}"))?;
        ensure!(metadata.is_dir(), "{cwd} is a link or a file");
        Ok(path)
    }
}
