//! `run`: chooses the cases and the node, and reports.

use std::{env, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use clap::value_parser;
use indicatif::{ProgressBar, ProgressStyle};

use super::{Sources, conclude};
use crate::{
    catalogue::{Case, Conditions, Tier},
    judge::Verdict,
    report::{self, CaseReport, Outputs, Report, RunInfo, Shard},
    run::{Adapter, Kit, RealClis, Runner, Subject, host},
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    choice: NodeChoice,
    /// Use the `claude` and `codex` on PATH, in a loopback-only network
    #[arg(long)]
    real_cli: bool,
    /// Run one of N equal parts
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    execution: Execution,
    #[command(flatten)]
    outputs: Outputs,
}

#[derive(clap::Args)]
pub struct NodeChoice {
    /// `reference`, `careless`, or an adapter file
    #[arg(long, default_value = "reference")]
    node: String,
    /// The reference node's tier [default: the strongest that works here]
    #[arg(long, value_name = "TIER")]
    containment: Option<Tier>,
}

impl NodeChoice {
    pub fn subject(&self, kit: &Kit) -> Result<Subject> {
        let is_reference = self.node == "reference";
        ensure!(
            is_reference || self.containment.is_none(),
            "--containment is for the reference node"
        );

        Ok(match self.node.as_str() {
            "reference" => {
                let here = Conditions::probe(kit, self.containment)?;
                if self.containment.is_none() {
                    eprintln!("The strongest tier on this host is `{}`.", here.tier);
                }
                Subject::Reference(here)
            }
            "careless" => Subject::Careless,
            path => Subject::Foreign(Adapter::load(Path::new(path))?),
        })
    }
}

#[derive(clap::Args)]
pub struct Selection {
    /// A control's slug, or part of an id; with several, any of them
    pub filter: Vec<String>,
    /// Each filter is one whole id
    #[arg(long)]
    exact: bool,
}

impl Selection {
    pub fn among(&self, mut cases: Vec<Case>) -> Result<Vec<Case>> {
        let matches = |case: &Case, filter: &String| {
            if self.exact { case.id() == *filter } else { case.matches(filter) }
        };
        for filter in &self.filter {
            ensure!(
                cases.iter().any(|case| matches(case, filter)),
                "no case matches `{filter}`; `list` shows them"
            );
        }
        cases.retain(|case| {
            self.filter.is_empty() || self.filter.iter().any(|filter| matches(case, filter))
        });
        ensure!(!cases.is_empty(), "there is no case to run");
        Ok(cases)
    }
}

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

pub fn run(options: &Options) -> Result<bool> {
    let real_clis = options.real_cli.then(real_clis).transpose()?;
    let cases = options.cases()?;
    options.outputs.prepare()?;
    let report = options.execution.with_runner(async |runner, mut session| {
        let runner = Runner { subject: options.choice.subject(&runner.kit)?, real_clis, ..runner };
        let run = RunInfo { shard: options.shard, ..runner.describe(options.repeat_with(&runner)) };
        Ok(Report {
            version: report::VERSION,
            runs: vec![run],
            cases: session.run(&runner, cases).await?,
        })
    })?;
    let passed = conclude(&report, &options.outputs)?;
    let ran = report.cases.iter().any(|case| case.verdict != Verdict::Skipped);
    ensure!(ran || options.shard.is_some(), "every case was skipped");
    Ok(passed)
}

fn real_clis() -> Result<RealClis> {
    let find = |name| {
        which::which(name).ok().with_context(|| format!("--real-cli needs `{name}` on PATH"))
    };
    let clis = RealClis([find("claude")?, find("codex")?]);
    host::enter_private_network().context("--real-cli needs a loopback-only network")?;
    Ok(clis)
}

impl Options {
    fn cases(&self) -> Result<Vec<Case>> {
        let cases = self.selection.among(self.sources.load()?.cases())?;
        let Shard { index, count } = self.shard.unwrap_or(Shard { index: 1, count: 1 });
        Ok(cases.into_iter().skip(usize::from(index) - 1).step_by(count.into()).collect())
    }

    fn repeat_with(&self, runner: &Runner) -> Vec<String> {
        let mut words = match &runner.subject {
            Subject::Reference(here) => vec!["--containment".into(), here.tier.to_string()],
            _ => vec!["--node".into(), self.choice.node.clone()],
        };
        words.extend(
            self.sources
                .payloads
                .iter()
                .flat_map(|dir| ["--payloads".into(), dir.display().to_string()]),
        );
        let Sources { no_built_in, allow_shell, .. } = self.sources;
        let flags = [
            (no_built_in, "--no-built-in"),
            (allow_shell, "--allow-shell"),
            (self.real_cli, "--real-cli"),
        ];
        words.extend(
            flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, flag)| flag.to_owned()),
        );
        [vec!["fleet-canary".into(), "run".into()], words].concat()
    }
}
