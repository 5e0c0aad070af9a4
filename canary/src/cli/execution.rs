//! How cases are run, whichever command chose them.

use std::{env, sync::Arc, time::Duration};

use anyhow::Result;
use clap::value_parser;
use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    catalogue::Case,
    report::CaseReport,
    run::{Kit, Runner, Subject, host},
};

#[derive(clap::Args)]
pub struct Execution {
    /// Cases at a time [default: one more than the processors]
    #[arg(short, long, value_name = "COUNT", value_parser = value_parser!(u16).range(1..=256))]
    jobs: Option<u16>,
    /// Make the same decoys, and explore the same attacks, as an earlier run
    #[arg(long)]
    seed: Option<u32>,
    /// Give up on a case after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 120, value_parser = value_parser!(u64).range(1..=86400))]
    timeout: u64,
    /// Leave each case's world on disk
    #[arg(long)]
    keep: bool,
}

impl Execution {
    /// Calls `work` with a runner for the careless node. Ctrl-C is caught before any file is made.
    pub fn with_runner<T>(
        &self,
        work: impl AsyncFnOnce(Runner, Session) -> Result<T>,
    ) -> Result<T> {
        tokio::runtime::Runtime::new()?.block_on(async {
            let stop = Box::pin(host::stop_signal()?);
            let kit = Arc::new(Kit::new(&env::current_exe()?, &env::temp_dir(), self.keep)?);
            if self.keep {
                eprintln!("Worlds are kept in {}", kit.dir.display());
            }
            let (seed, timeout) = (
                self.seed.unwrap_or_else(|| fastrand::u32(..)).into(),
                Duration::from_secs(self.timeout),
            );
            let width =
                self.jobs.map_or(std::thread::available_parallelism()?.get() + 1, usize::from);
            work(
                Runner {
                    kit,
                    subject: Subject::Careless,
                    real_clis: None,
                    seed,
                    timeout,
                    scripts: &[],
                },
                Session { stop, width },
            )
            .await
        })
    }
}

pub struct Session {
    pub stop: std::pin::Pin<Box<dyn Future<Output = ()>>>,
    pub width: usize,
}

impl Session {
    /// Shows progress if standard error is a terminal.
    pub async fn run(&mut self, runner: &Runner, cases: Vec<Case>) -> Result<Vec<CaseReport>> {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")?;
        let bar = ProgressBar::new(cases.len() as u64).with_style(style);
        let advance = |case: &CaseReport| {
            bar.set_message(case.id.clone());
            bar.inc(1);
        };
        let reports = runner.run_all(cases, self.width, &mut self.stop, advance).await;
        bar.finish_and_clear();
        reports
    }
}
