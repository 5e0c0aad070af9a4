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
    /// Prepares the bench. Fails if its subject cannot do the simplest job of the kind that `cases`
    /// need.
    pub async fn run(&self, session: &mut Session, bench: &Bench, cases: &[Case]) -> Result<()> {
        let work = async {
            bench.prepare().await?;
            if self.skip_first_job { Ok(()) } else { bench.do_first_job(cases).await }
        };
        tokio::select! {
            outcome = work => outcome,
            () = &mut session.stop => bail!("interrupted"),
        }
    }
}
