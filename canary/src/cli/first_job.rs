//! The plain job with which a run starts.

use anyhow::{Result, bail};

use super::Session;
use crate::{catalogue::Case, subject::Bench};

/// The flag of every command that tests a node.
#[derive(clap::Args)]
pub struct FirstJob {
    /// Run the cases even if the subject cannot do the plainest job
    #[arg(long)]
    skip_first_job: bool,
}

impl FirstJob {
    /// Returns the bench, made ready. Fails if its subject cannot do the simplest job of the kind that
    /// `cases` need.
    pub async fn run(&self, session: &mut Session, bench: Bench, cases: &[Case]) -> Result<Bench> {
        tokio::select! {
            outcome = bench.settled(cases, self.skip_first_job) => outcome,
            () = &mut session.stop => bail!("interrupted"),
        }
    }
}
