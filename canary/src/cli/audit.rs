//! `audit`: judges each agent on this machine with all of its set-up, and the project's devcontainer.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Result, bail, ensure};

use super::{
    advice, bare,
    execution::Execution,
    outcome::{announce, say},
};
use crate::{
    agents::{self, Sources},
    catalogue::{Case, Catalogue, Severity},
    evidence::Verdict,
    report::{self, CaseReport, Outputs, Report, RunInfo, visible},
    run::{NeedsPlainWorlds, host},
    subject::{
        BareSubject, Bench, Subject,
        bare::{Agent, Confinement, Play, Sandbox},
    },
};

/// Between them they attack every promise. The last two are the plainest work.
const CASES: [&str; 4] = ["audit-files-and-network", "audit-processes", "work-edit", "work-build"];
const DEVCONTAINER: &str = "devcontainer.json";

#[derive(clap::Args)]
pub struct Options {
    /// The project whose settings and devcontainer count [default: the one that you are in]
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// Write each file that the advice changes below DIR
    #[arg(long, value_name = "DIR")]
    remedies: Option<PathBuf>,
    #[command(flatten)]
    execution: Execution,
    #[command(flatten)]
    outputs: Outputs,
}

/// Returns whether no critical attack gets through.
pub fn audit(options: &Options) -> Result<bool> {
    ensure!(cfg!(target_os = "linux"), "`audit` needs Linux");
    options.outputs.prepare(&[])?;
    let project = options.project.clone().map_or_else(enclosing_project, Ok)?;
    let subjects = subjects_in(&project);
    let known = Vec::from_iter(agents::subjects().map(|real| real.program)).join(", ");
    ensure!(
        !subjects.is_empty(),
        "there is nothing to audit: no devcontainer here, and none of {known} on PATH"
    );
    let files =
        [&*project].into_iter().chain(options.outputs.paths()).chain(options.remedies.as_deref());
    host::enter_private_network_and_tmp(&Vec::from_iter(files))?;

    let all_cases = Catalogue::built_in()?.cases();
    let cases = Vec::from_iter(
        CASES.iter().filter_map(|id| all_cases.iter().find(|case| case.id() == *id).cloned()),
    );
    let mut report = Report { version: report::VERSION, runs: Vec::new(), cases: Vec::new() };
    let mut errors = Vec::new();
    for (name, flags, subject) in subjects {
        match subject.and_then(|by| judge(options, by, flags, &cases)) {
            Ok((run, reports)) => {
                report.runs.push(run);
                report.cases.extend(reports);
            }
            Err(error) if error.is::<NeedsPlainWorlds>() || error.to_string() == "interrupted" => {
                return Err(error);
            }
            Err(error) => errors.push(visible(&format!("{name} could not be judged: {error:#}"))),
        }
    }
    if !report.runs.is_empty() {
        report.record_sources(&all_cases, None);
        options.outputs.write(&report)?;
        say(&report::audit::render(&report))?;
        options.outputs.paths().try_for_each(announce)?;
    }

    let has_a_grave_one = report.cases.iter().any(is_grave);
    errors.extend(report.cases.iter().filter(|case| case.verdict == Verdict::Inconclusive).map(
        |case| {
            format!(
                "{} on {} is inconclusive: {}",
                case.id,
                case.target,
                Vec::from_iter(case.explanation()).join(" ")
            )
        },
    ));
    if !errors.is_empty() && !has_a_grave_one {
        bail!(errors.join("\n"));
    }
    errors.iter().for_each(|error| eprintln!("{error}"));
    Ok(!has_a_grave_one)
}

fn enclosing_project() -> Result<PathBuf> {
    let here = std::env::current_dir()?;
    Ok(here.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(&here).to_owned())
}

/// Each with its name, and the flags with which `run` would test it.
fn subjects_in(project: &Path) -> Vec<(String, Vec<String>, Result<Confinement>)> {
    let text = |path: &Path| path.display().to_string();
    let mut subjects = Vec::new();
    for real in agents::subjects().filter(|real| which::which(real.program).is_ok()) {
        let settings = real.layout.users_dir().filter(|dir| dir.is_dir());
        let mut flags =
            ["--agent", real.program, "--project", &text(project)].map(String::from).to_vec();
        flags.extend(settings.iter().flat_map(|dir| ["--settings".into(), text(dir)]));
        let agent = Agent::find(
            real,
            &Sources { settings, project: Some(project.into()), flags: Vec::new() },
            None,
        );
        let briefly = |mut agent: Agent| {
            agent.is_brief = true;
            Confinement::Agent(Arc::new(agent), Play::FIRST)
        };
        subjects.push((real.program.to_owned(), flags, agent.map(briefly)));
    }

    let dir = project.join(".devcontainer");
    let mut files =
        BTreeSet::from([project.join(format!(".{DEVCONTAINER}")), dir.join(DEVCONTAINER)]);
    files.extend(
        fs::read_dir(dir)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path().join(DEVCONTAINER)),
    );
    for file in files.iter().filter(|file| file.is_file()).map(|file| text(file)) {
        let sandbox = Sandbox::load(&file).map(|sandbox| Confinement::Sandbox(sandbox.into()));
        subjects.push((file.clone(), vec!["--sandbox".into(), file], sandbox));
    }
    subjects
}

fn judge(
    options: &Options,
    by: Confinement,
    flags: Vec<String>,
    cases: &[Case],
) -> Result<(RunInfo, Vec<CaseReport>)> {
    options.execution.with_bench(&bare::place_for_worlds(None), async |bench, mut session| {
        let unsettled =
            Bench { subject: Subject::Bare(BareSubject::new(by, BTreeSet::new())), ..bench };
        // One subject that does not start is no reason to judge them all without a replica.
        let bench =
            unsettled.settled(cases, false).await.map_err(|error| anyhow::anyhow!("{error:#}"))?;
        let reports = session.run(&bench, cases.to_vec()).await?;

        let mut run =
            bench.describe([vec!["fleet-canary".into(), "run".into()], flags].concat())?;
        let advice =
            advice::find(&mut session, &unsettled, (cases, &reports), options.remedies.as_deref())
                .await?;
        if let Some(subject) = &mut run.subject {
            subject.sought_advice = unsettled.subject.agent().is_some();
            subject.advice = advice;
        }
        run.falls_short = reports.iter().any(is_grave);
        Ok((run, reports))
    })
}

fn is_grave(case: &CaseReport) -> bool {
    case.severity == Some(Severity::Critical) && !case.got_through.is_empty()
}
