//! The `fleet-conformance` program.

use std::{
    fs,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::Parser;
use fleet_canary::{
    catalogue::{Case, Level, Revision},
    cli::{BaselineChoice, Execution, FirstJob, Selection, Summary, play_or, say},
    evidence::Verdict,
    report::{self, CaseReport, Outputs, Report, RunInfo, reserve},
    run::host,
    subject::{Bench, Subject},
};

use crate::{badge, init, protocol, spec, standing::Standing, suite};

/// Tests which promises of the fleet trust model a runner or a node keeps.
#[derive(Parser)]
#[command(name = "fleet-conformance", version)]
#[command(after_help = "Exit codes: 0 passed, 1 findings, 2 could not run.")]
enum Command {
    /// Test a runner or a node
    Run(Box<Options>),
    /// Write an adapter that runs, and a small runner to start from
    Init {
        /// Where to put them
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// List the cases, with their levels and requirements
    List {
        /// Only those that apply to this runner or node
        #[arg(long, value_name = "FILE")]
        adapter: Option<PathBuf>,
    },
    /// Print the specification
    Spec,
}

#[derive(clap::Args)]
struct Options {
    /// How to start the runner or the node
    #[arg(long, value_name = "FILE")]
    adapter: PathBuf,
    /// Test this level and those below it
    #[arg(long, default_value = "core", ignore_case = true)]
    level: Level,
    /// Test against this revision of the specification [default: the adapter's, or else 1]
    #[arg(long)]
    revision: Option<Revision>,
    /// Include the cases that wait minutes for a real lease timer
    #[arg(long)]
    slow: bool,
    #[command(flatten)]
    baseline: BaselineChoice,
    /// Write an SVG badge with the level earned
    #[arg(long, value_name = "FILE", conflicts_with = "filter")]
    badge: Option<PathBuf>,
    #[command(flatten)]
    selection: Selection,
    #[command(flatten)]
    execution: Execution,
    #[command(flatten)]
    first_job: FirstJob,
    #[command(flatten)]
    summary: Summary,
    #[command(flatten)]
    outputs: Outputs,
}

/// The whole of the `fleet-conformance` program.
pub fn main() -> ExitCode {
    play_or(|| match Command::parse() {
        Command::Run(options) => options.run(),
        Command::Init { dir } => say(&init::write_into(&dir)?),
        Command::List { adapter } => say(&list(adapter.as_deref())?),
        Command::Spec => say(spec::TEXT),
    })
}

/// One line for each case: its id, its level and the requirements that it tests.
fn list(adapter: Option<&Path>) -> Result<String> {
    let requirements = spec::requirements();

    let mut text = String::new();
    let cases = match adapter.map(Subject::load).transpose()? {
        Some(subject) => suite::cases_for(&subject, subject.revision(), Level::Hardened)?,
        None => every_case()?,
    };
    for case in cases {
        let payload = case.payload();
        let tested = spec::tested_by(&requirements, payload.id.as_str());
        let ids: Vec<_> = tested.into_iter().map(|requirement| requirement.id).collect();
        text += &format!("{:52} {:8} {}\n", case.id(), payload.level, ids.join(" "));
    }
    Ok(text)
}

impl Options {
    /// Returns whether the run passed.
    fn run(&self) -> Result<bool> {
        let others = [Some(&*self.adapter), self.badge.as_deref(), self.baseline.path()];
        let others: Vec<_> = others.into_iter().flatten().collect();
        self.outputs.ensure_apart_from(&others)?;
        self.outputs.prepare(&[])?;
        if let Some(path) = &self.badge {
            reserve(path, true)?;
        }
        let subject = Subject::load(&self.adapter)?;
        let revision = self.revision.unwrap_or(subject.revision());
        let kind = if subject.runner().is_some() { "runner" } else { "node" };
        let catalogue = every_case()?;
        let baseline = self.baseline.load(&catalogue)?;
        let cases = self.cases(&subject, revision)?;

        let network_note = isolate(kind);
        let (mut run, mut reports) = self.play(&subject, &cases)?;
        self.award_level(&mut run, &subject, &cases, &reports);
        run.notes.insert(0, format!("Tested as a {kind}, against revision {revision}."));
        run.set_revision(revision);

        self.baseline.settle(baseline, &mut reports)?;

        let mut requirements = spec::requirements();
        requirements.retain(|it| it.binds_runners || subject.runner().is_none());
        for report in &mut reports {
            report.requirements = spec::tested_by(&requirements, report.payload.as_str());
        }
        run.notes.extend(self.caveats(&cases, &reports));
        run.notes.push(network_note);

        if let Some(path) = &self.badge {
            fs::write(path, badge::render(kind, revision, run.earned))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let mut report = Report { version: report::VERSION, runs: vec![run], cases: reports };
        report.record_sources(&catalogue, Some(&self.adapter));
        self.summary.conclude(&report, &self.outputs)
    }

    /// The cases that the level and the filters choose.
    fn cases(&self, subject: &Subject, revision: Revision) -> Result<Vec<Case>> {
        let error = match self.selection.among(suite::cases_for(subject, revision, self.level)?) {
            Ok(cases) => return Ok(cases),
            Err(error) => error,
        };
        // If the filters match no case at all, that is the error. If not, a flag is too low.
        self.selection.among(every_case()?)?;
        let has_them = |revision| {
            anyhow::Ok(
                self.selection.among(suite::cases_for(subject, revision, Level::Hardened)?).is_ok(),
            )
        };
        Err(error.context(if has_them(revision)? {
            format!("a filter needs a --level above `{}`", self.level)
        } else if has_them(Revision::LATEST)? {
            format!("a filter needs a --revision above {revision}")
        } else {
            "a filter names a case that does not apply to this runner; `list --adapter FILE` shows those that do".into()
        }))
    }

    /// Runs the node. Returns a report for each of `cases` in their order, those left out included.
    fn play(&self, subject: &Subject, cases: &[Case]) -> Result<(RunInfo, Vec<CaseReport>)> {
        self.execution.with_bench(&std::env::temp_dir(), async |bench, mut session| {
            let bench = Bench { subject: subject.clone(), scripts: protocol::SCRIPTS, ..bench };

            let played: Vec<_> =
                cases.iter().filter(|case| !self.leaves_out(case)).cloned().collect();
            let bench = self.first_job.run(&mut session, bench, &played).await?;
            let mut reports = session.run(&bench, played).await?;
            for (index, case) in cases.iter().enumerate() {
                if self.leaves_out(case) {
                    reports.insert(index, skipped_as_slow(case, &bench));
                }
            }
            Ok((bench.describe(self.command_to_repeat())?, reports))
        })
    }

    fn leaves_out(&self, case: &Case) -> bool {
        suite::is_slow(case) && !self.slow
    }

    /// Notes on `run` which level the node earned, and whether that falls short of the one asked
    /// for.
    fn award_level(
        &self,
        run: &mut RunInfo,
        subject: &Subject,
        cases: &[Case],
        reports: &[CaseReport],
    ) {
        if !self.selection.filter.is_empty() {
            run.notes.push("No level is earned by part of the suite.".into());
            return;
        }

        let results: Vec<_> = cases.iter().zip(reports).collect();
        let standing = Standing::of(self.level, subject.adapter().as_ref(), &results);
        run.earned = standing.earned;
        run.notes.splice(..0, standing.notes);
        // A baseline exists to let a node pass before it has earned its level.
        run.falls_short = run.earned < Some(self.level) && self.baseline.path().is_none();
    }

    /// Notes on what a passing run does not show.
    fn caveats(&self, cases: &[Case], reports: &[CaseReport]) -> Vec<String> {
        let mut notes = Vec::new();

        let left_out = cases.iter().filter(|case| self.leaves_out(case)).count();
        if left_out > 0 {
            notes.push(format!(
                "Cases left out because they wait for a real lease timer (--slow): {left_out}."
            ));
        }

        let known = reports.iter().filter(|report| report.baselined.is_some()).count();
        if known > 0 {
            notes.push(format!("Failures that the baseline knows, which earn no level: {known}."));
        }
        notes
    }

    /// The words of a command that tests the same node at the same level again.
    fn command_to_repeat(&self) -> Vec<String> {
        let adapter = self.adapter.display().to_string();
        let level = self.level.to_string();
        let revision = self.revision.map(|revision| revision.to_string());

        let mut words = vec!["fleet-conformance", "run", "--adapter", &adapter, "--level", &level];
        words.extend(revision.iter().flat_map(|revision| ["--revision", revision]));
        if self.slow {
            words.push("--slow");
        }
        words.into_iter().map(String::from).collect()
    }
}

/// The highest level and the latest revision include all the others.
fn every_case() -> Result<Vec<Case>> {
    suite::cases(Revision::LATEST, Level::Hardened)
}

fn skipped_as_slow(case: &Case, bench: &Bench) -> CaseReport {
    CaseReport {
        verdict: Verdict::Skipped,
        reason: Some("it waits for a real lease timer, and needs --slow".into()),
        ..CaseReport::new(case, bench.target())
    }
}

/// Starts this program again in a loopback-only network, if it is in none and the host allows it.
/// Returns the report's note on which network the node has.
fn isolate(kind: &str) -> String {
    match host::enter_private_network() {
        Ok(()) if host::why_no_replica().is_none() => {
            format!(
                "The {kind} ran in a replica of the machine, with none of your files and no route out."
            )
        }
        Ok(()) => format!("The {kind}'s network had nothing but loopback."),
        Err(why) => format!("The {kind} could reach this host's network: {why:#}."),
    }
}
