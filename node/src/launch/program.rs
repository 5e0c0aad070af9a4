//! A program that the owner names, run as a job's commands are.

use anyhow::Result;
use fleet_confine::{Access, Ending, Finished, Invocation, Output, Program, Streams};

use fleet_gateway::Services;

use super::launcher::Launcher;
use crate::owner::ChildEnv;

/// How the owner likes output. A job has `CI=1` instead, which makes many programs ask nothing.
const OF_A_TERMINAL: &[&str] = &[
    "CI",
    "COLORTERM",
    "COLUMNS",
    "LINES",
    "NO_COLOR",
    "FORCE_COLOR",
    "CLICOLOR",
    "CLICOLOR_FORCE",
    "TERM_PROGRAM",
    "EDITOR",
    "VISUAL",
    "PAGER",
];

/// What the owner asked to have run.
pub struct OwnersProgram {
    pub program: Program,
    pub streams: Streams,
    /// What it may touch, beyond what a command may.
    pub more: Access,
}

impl Launcher<'_> {
    /// Runs the program in the site's root, until it ends or `limit` completes.
    pub async fn run_program(
        &mut self,
        OwnersProgram { program, streams, more }: OwnersProgram,
        limit: impl Future<Output = Ending>,
    ) -> Result<Finished> {
        let requested = ChildEnv(self.machine.passed.secrets.clone());
        let (gateway, mut env) = self.surround(requested, Services::default())?;
        if matches!(streams, Streams::Attached) {
            env.take("CI");
            env.0.extend(self.machine.owner.among(OF_A_TERMINAL));
            env.0.extend(
                self.machine
                    .passed
                    .settings
                    .get_key_value("CI")
                    .map(|(name, value)| (name.clone(), value.clone())),
            );
        }

        let mut access = self.access();
        access.read.extend(more.read);
        access.write.extend(more.write);
        access.except.extend(more.except);

        let cwd = self.site.root.to_owned();
        let invocation = Invocation {
            program,
            cwd,
            env: env.0,
            streams,
            access,
            sidecars: self.processes.sidecars(),
        };
        let finished = self.run(invocation, gateway, limit, Output::default()).await?;
        Ok(finished)
    }
}
