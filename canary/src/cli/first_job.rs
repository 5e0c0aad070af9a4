//! The plain job with which a run starts.

use anyhow::{Result, bail};

use super::Session;
use crate::{
    catalogue::Case,
    run::{Bench, Runner},
};

/// The flag of every command that tests a node.
#[derive(clap::Args)]
pub struct FirstJob {
    /// Run the cases even if the node cannot push a plain job
    #[arg(long)]
    skip_first_job: bool,
}

impl FirstJob {
    /// Fails if the node cannot do the plainest job of the kind that `cases` need.
    pub async fn run(&self, session: &mut Session, runner: &Runner, cases: &[Case]) -> Result<()> {
        self.run_on(session, &runner.into(), cases).await
    }

    /// The same, for any kind of subject.
    pub(crate) async fn run_on(
        &self,
        session: &mut Session,
        bench: &Bench,
        cases: &[Case],
    ) -> Result<()> {
        if self.skip_first_job {
            return Ok(());
        }
        tokio::select! {
            outcome = bench.do_first_job(cases) => outcome,
            () = &mut session.stop => bail!("interrupted"),
        }
    }
}
