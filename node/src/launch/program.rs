//! A program that the owner names, run as a job's commands are.

use anyhow::Result;
use fleet_confine::{Access, Ending, Finished, Invocation, Output, Program, Streams};

use fleet_gateway::Services;

use super::launcher::Launcher;
use crate::owner::ChildEnv;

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
        let (gateway, env) = self.surround(requested, Services::default())?;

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
