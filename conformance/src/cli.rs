//! The `fleet-conformance` program.

use std::{fs, path::PathBuf, process::ExitCode};

use anyhow::{Context, Result};
use clap::Parser;
use fleet_canary::{
    catalogue::{Case, Level},
    cli::{Execution, Selection, conclude, play_or, say},
    judge::Verdict,
    report::{self, CaseReport, Outputs, Report, RunInfo, reserve},
    run::{Adapter, Runner, Subject, host},
};

use crate::{badge, baseline::Baseline, protocol, spec, standing::Standing, suite};

/// Tests which promises of the fleet trust model a node keeps.
#[derive(Parser)]
#[command(name = "fleet-conformance", version)]
#[command(after_help = "Exit codes: 0 passed, 1 findings, 2 could not run.")]
enum Command {
    /// Test a node
    Run(Box<Options>),
    /// List the cases, with their levels and requirements
    List,
    /// Print the specification
    Spec,
}

#[derive(clap::Args)]
struct Options {
    /// How to enrol and start the node
    #[arg(long, value_name = "FILE")]
    adapter: PathBuf,
    /// Test this level and those below it
    #[arg(long, default_value = "core", ignore_case = true)]
    level: Level,
    /// Include the cases that wait minutes for a real lease timer
    #[arg(long)]
    slow: bool,
    /// Known failures, which then fail no run
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Make that file match this run
    #[arg(long, requires = "baseline")]
    update_baseline: bool,
    /// Write an SVG badge with the level earned
    #[arg(long, value_name = "FILE", conflicts_with = "filter")]
    badge: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    execution: Execution,
    #[command(flatten)]
    outputs: Outputs,
}

pub fn main() -> ExitCode {
    play_or(|| match Command::parse() {
        Command::Run(options) => options.run(),
        Command::List => say(&list()?),
        Command::Spec => say(spec::TEXT),
    })
}

fn list() -> Result<String> {
    let all = spec::requirements();
    let line = |case: &Case| {
        let tested = spec::tested_by(&all, case.payload().id.as_str());
        let ids: Vec<_> = tested.into_iter().map(|requirement| requirement.id).collect();
        format!("{:52} {:8} {}\n", case.id(), case.payload().level, ids.join(" "))
    };
    Ok(suite::cases(Level::Hardened)?.iter().map(line).collect())
}

impl Options {
    fn run(&self) -> Result<bool> {
        self.outputs.prepare()?;
        self.badge.iter().try_for_each(|path| reserve(path, true))?;
        let (adapter, mut baseline) = (Adapter::load(&self.adapter)?, self.load_baseline()?);
        let cases = self.cases()?;
        let network = isolate();
        let (mut run, mut reports) = self.play(&adapter, &cases)?;

        if self.selection.filter.is_empty() {
            let results: Vec<_> = cases.iter().zip(&reports).collect();
            Standing { earned: run.earned, notes: run.notes } =
                Standing::of(self.level, &adapter, &results);
            run.falls_short = run.earned < Some(self.level) && self.baseline.is_none();
        } else {
            run.notes.push("No level is earned by part of the suite.".into());
        }
        if let Some(path) = self.baseline.as_ref().filter(|_| self.update_baseline) {
            reports.iter().for_each(|report| baseline.update(report));
            baseline.save(path)?;
        }
        let requirements = spec::requirements();
        for report in &mut reports {
            report.requirements = spec::tested_by(&requirements, report.payload.as_str());
            baseline.apply(report);
        }
        run.notes.extend(self.caveats(&cases, &reports).chain([network]));
        if let Some(path) = &self.badge {
            fs::write(path, badge::render(run.earned))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        conclude(
            &Report { version: report::VERSION, runs: vec![run], cases: reports },
            &self.outputs,
        )
    }

    fn cases(&self) -> Result<Vec<Case>> {
        self.selection.among(suite::cases(self.level)?).or_else(|error| {
            self.selection.among(suite::cases(Level::Hardened)?)?;
            Err(error.context(format!("a filter needs a --level above `{}`", self.level)))
        })
    }

    fn load_baseline(&self) -> Result<Baseline> {
        let ids = suite::cases(Level::Hardened)?.iter().map(Case::id).collect();
        match &self.baseline {
            Some(path) if self.update_baseline => {
                reserve(path, false)?;
                Baseline::load_to_update(path, &ids)
            }
            Some(path) => Baseline::load(path, &ids),
            None => Ok(Baseline::default()),
        }
    }

    /// A report for each of `cases`, in their order.
    fn play(&self, adapter: &Adapter, cases: &[Case]) -> Result<(RunInfo, Vec<CaseReport>)> {
        self.execution.with_runner(async |runner, mut session| {
            let subject = Subject::Foreign(adapter.clone());
            let runner = Runner { subject, scripts: protocol::SCRIPTS, ..runner };
            let played = cases.iter().filter(|case| !self.leaves_out(case)).cloned().collect();
            let mut reports = session.run(&runner, played).await?;
            for (index, case) in cases.iter().enumerate().filter(|(_, it)| self.leaves_out(it)) {
                let reason = Some("it waits for a real lease timer, and needs --slow".into());
                let blank = CaseReport::new(case, runner.target());
                reports.insert(index, CaseReport { verdict: Verdict::Skipped, reason, ..blank });
            }
            Ok((runner.describe(self.repeat_with()), reports))
        })
    }

    fn leaves_out(&self, case: &Case) -> bool {
        suite::is_slow(case) && !self.slow
    }

    fn caveats(&self, cases: &[Case], reports: &[CaseReport]) -> impl Iterator<Item = String> {
        let left_out = cases.iter().filter(|case| self.leaves_out(case)).count();
        let baselined = reports.iter().filter(|report| report.baselined.is_some()).count();
        let counts = [
            (left_out, "Cases left out because they wait for a real lease timer (--slow)"),
            (baselined, "Failures that the baseline knows, which earn no level"),
        ];
        counts.into_iter().filter(|it| it.0 > 0).map(|(count, what)| format!("{what}: {count}."))
    }

    fn repeat_with(&self) -> Vec<String> {
        let (adapter, level) = (self.adapter.display().to_string(), self.level.to_string());
        let words = ["fleet-conformance", "run", "--adapter", &adapter, "--level", &level];
        words.into_iter().chain(self.slow.then_some("--slow")).map(String::from).collect()
    }
}

/// Starts this program again in a loopback-only network, if it can, and says how that went.
fn isolate() -> String {
    match host::enter_private_network() {
        Ok(()) => "The node's network had nothing but loopback.".into(),
        Err(why) => format!("The node could reach this host's network: {why:#}."),
    }
}
