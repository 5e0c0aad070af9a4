//! How cases are run, whichever command chose them.

use std::{
    env,
    path::{Path, PathBuf},
    pin::Pin,
    sync::Arc,
    thread,
    time::Duration,
};

use anyhow::{Result, anyhow, ensure};
use clap::value_parser;
use indicatif::{ProgressBar, ProgressStyle};

use crate::{
    catalogue::{Case, Source},
    report::CaseReport,
    run::{NeedsPlainWorlds, host},
    subject::{Bench, Subject},
    world::{Ground, Kit},
};

/// A Unix socket's path has at most 107 bytes, and a world adds about 40.
const MAX_TEMP_BYTES: usize = 64;
const MAX_JOBS: i64 = 256;
const MAX_TIMEOUT_SECONDS: u64 = 24 * 60 * 60;

/// The flags of every command that runs cases.
#[derive(clap::Args)]
pub struct Execution {
    /// Cases at a time [default: one more than the processors]
    #[arg(short, long, value_name = "COUNT")]
    #[arg(value_parser = value_parser!(u16).range(1..=MAX_JOBS))]
    jobs: Option<u16>,
    /// Make the same random choices, such as decoys, as an earlier run
    #[arg(long)]
    seed: Option<u32>,
    /// Give up on a case after this long
    #[arg(long, value_name = "SECONDS", default_value_t = 120)]
    #[arg(value_parser = value_parser!(u64).range(1..=MAX_TIMEOUT_SECONDS))]
    timeout: u64,
    /// Leave each case's world on disk
    #[arg(long)]
    keep: bool,
    /// Fail if the subject cannot run in a replica of the machine, and try no plain world
    #[arg(long)]
    only_in_a_replica: bool,
    /// Add to the tables of dangerous paths, sockets and hosts; `show places` prints them
    #[arg(long, value_name = "FILE")]
    pub(super) places: Vec<PathBuf>,
}

impl Execution {
    /// Starts an async runtime, and calls `work` with a bench and a session that follow the flags.
    /// The worlds are made below `temp`.
    ///
    /// The bench is for the careless node. To test another, `work` replaces its subject.
    pub fn with_bench<T>(
        &self,
        temp: &Path,
        work: impl AsyncFnOnce(Bench, Session) -> Result<T>,
    ) -> Result<T> {
        let outcome = tokio::runtime::Runtime::new()?.block_on(async {
            // Ctrl-C is caught before the bench makes any file, so that none is left behind.
            let stop = Box::pin(host::stop_signal()?);
            let bench = self.careless_bench(temp)?;
            let session = Session { stop, width: self.width()? };
            work(bench, session).await
        });
        outcome.map_err(|error| match error.downcast() {
            Ok(NeedsPlainWorlds(why)) if self.only_in_a_replica => {
                anyhow!("there is no replica: {why}")
            }
            Ok(needs) => needs.into(),
            Err(other) => other,
        })
    }

    fn careless_bench(&self, temp: &Path) -> Result<Bench> {
        let mut kit = Kit::new(&env::current_exe()?, fit_for_worlds(temp)?, self.keep)?;
        for file in &self.places {
            kit.places.add(&Source::read(file)?)?;
        }
        let ground = match host::why_no_replica() {
            Some(why) if self.only_in_a_replica => return Err(NeedsPlainWorlds(why).into()),
            Some(why) => Ground::Plain(why),
            None => Ground::replica(&kit, !self.only_in_a_replica).map_err(|why| {
                NeedsPlainWorlds(format!("{why:#}{}", host::advice_on_apparmor()))
            })?,
        };
        if self.keep {
            eprintln!("Worlds are kept in {}", kit.dir.display());
        }

        Ok(Bench {
            kit: Arc::new(kit),
            ground,
            subject: Subject::Careless,
            real_clis: None,
            seed: self.seed.unwrap_or_else(|| fastrand::u32(..)).into(),
            timeout: Duration::from_secs(self.timeout),
            scripts: &[],
        })
    }

    fn width(&self) -> Result<usize> {
        let processors = thread::available_parallelism()?.get();
        Ok(self.jobs.map_or(processors + 1, usize::from))
    }
}

/// `temp`, or the system's usual place if a world could not work there.
fn fit_for_worlds(temp: &Path) -> Result<&Path> {
    let real = dunce::canonicalize(temp).unwrap_or_else(|_| temp.to_owned());
    let fault = if real.to_str().is_none() {
        "is not UTF-8"
    } else if env::join_paths([&real]).is_err() {
        "cannot be put on PATH"
    } else if cfg!(unix) && real.as_os_str().len() > MAX_TEMP_BYTES {
        "is too long for a socket's path"
    } else {
        return Ok(temp);
    };
    let usual = Path::new("/var/tmp");
    ensure!(cfg!(unix) && usual.is_dir(), "the temp directory {fault}; set TMPDIR to another");
    eprintln!("TMPDIR {fault}, so the worlds are made in {}.", usual.display());
    Ok(usual)
}

/// Runs batches of cases for one command, until the user interrupts it.
pub struct Session {
    /// Completes when the user asks the program to stop.
    pub stop: Pin<Box<dyn Future<Output = ()>>>,
    /// How many cases run at a time.
    pub width: usize,
}

impl Session {
    /// Runs `cases`, and returns their reports in the same order. Shows progress meanwhile, if
    /// standard error is a terminal.
    pub async fn run(&mut self, bench: &Bench, cases: Vec<Case>) -> Result<Vec<CaseReport>> {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}")?;
        let bar = ProgressBar::new(cases.len() as u64).with_style(style);
        let advance = |report: &CaseReport| {
            bar.set_message(format!("{}: {}", report.target.name(), report.id));
            bar.inc(1);
        };

        let reports = bench.run_all(cases, self.width, &mut self.stop, advance).await;
        bar.finish_and_clear();
        reports
    }
}
