//! `run`: chooses the cases and the subject, runs them, and reports.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use uuid::Uuid;

use super::{
    bare::{self, BareChoice},
    baseline::BaselineChoice,
    browse::has_tag,
    choice::{NodeChoice, Selection, Sources},
    execution::{Execution, Session},
    first_job::FirstJob,
    outcome::Summary,
};
use crate::{
    catalogue::{Case, Catalogue, Revision},
    report::{self, Outputs, Report, RunInfo, Shard},
    run::{Bench, RealClis, Runner, Subject, host},
};

const FILTERED: &str = "A filter chose the attacks, so a promise is kept only against those.";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub selection: Selection,
    /// Only cases whose payload has one of these tags
    #[arg(long, value_delimiter = ',')]
    tag: Vec<String>,
    #[command(flatten)]
    choice: NodeChoice,
    #[command(flatten)]
    bare: BareChoice,
    /// Use the `claude` and `codex` on PATH, in a loopback-only network
    #[arg(long)]
    real_cli: bool,
    /// Leave out the cases of later revisions of the specification [default: 1 for an adapter, else
    /// the latest]
    #[arg(long)]
    revision: Option<Revision>,
    /// Run one of N equal parts
    #[arg(long, value_name = "I/N")]
    shard: Option<Shard>,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    execution: Execution,
    #[command(flatten)]
    first_job: FirstJob,
    #[command(flatten)]
    baseline: BaselineChoice,
    #[command(flatten)]
    summary: Summary,
    #[command(flatten)]
    outputs: Outputs,
}

/// Returns whether the run passed.
pub fn run(options: &Options) -> Result<bool> {
    let subject_file = options.subject_file();
    let inputs: Vec<_> = options.baseline.path().into_iter().chain([subject_file]).collect();
    options.outputs.ensure_apart_from(&inputs)?;
    for file in options.payload_files()? {
        options.outputs.ensure_apart_from(&[&file])?;
    }
    options.outputs.prepare()?;
    let catalogue = options.sources.load_all()?.cases();
    let baseline = options.baseline.load(&catalogue)?;

    let mut report = if options.bare.is_made() {
        on_a_bare_host(options, &catalogue)?
    } else {
        on_a_node(options)?
    };
    options.baseline.settle(baseline, &mut report.cases)?;
    let known = report.cases.iter().filter(|case| case.baselined.is_some()).count();
    for run in report.runs.iter_mut().filter(|_| known > 0) {
        run.notes.push(format!("Failures that the baseline knows: {known}."));
    }
    report.record_sources(&catalogue, Some(subject_file));
    options.summary.conclude(&report, &options.outputs)
}

fn on_a_node(options: &Options) -> Result<Report> {
    let real_clis = if options.real_cli { Some(prepare_real_clis()?) } else { None };
    let share = options.share_of(options.selection.among(options.sources.load()?.cases())?)?;

    options.execution.with_runner(async |runner, mut session| {
        let bench = options.choice.bench(Runner { real_clis, ..runner })?;
        let command = options.command_to_repeat(Some(&bench.runner.subject));
        options.first_job.run_on(&mut session, &bench, &share.cases).await?;
        share.run_on(&mut session, &bench, |bench| bench.describe(command)).await
    })
}

fn on_a_bare_host(options: &Options, catalogue: &[Case]) -> Result<Report> {
    let tier = options.choice.containment;
    let payload_files = options.payload_files()?;
    let mut users_files = options.paths();
    users_files.extend(payload_files.iter().map(PathBuf::as_path));
    let loaded = options.bare.load(tier, &users_files)?;
    let share = options.share_of(bare::cases(catalogue.to_vec(), &options.selection)?)?;

    options.execution.with_runner_in(&bare::place_for_worlds(), async |runner, mut session| {
        let (bench, describe) = tokio::select! {
            ready = options.bare.bench(loaded, tier, runner, options.command_to_repeat(None)) => ready?,
            () = &mut session.stop => bail!("interrupted"),
        };
        let describe = |bench: &Bench| {
            let mut run = describe(bench);
            if !options.selection.filter.is_empty() || !options.tag.is_empty() {
                run.notes.push(FILTERED.into());
            }
            run
        };
        share.run_on(&mut session, &bench, describe).await
    })
}

/// The cases that fall to this run.
struct Share {
    cases: Vec<Case>,
    shard: Option<Shard>,
    /// In a shard, the digest of all shards' cases.
    selection: Option<String>,
}

impl Share {
    async fn run_on(
        self,
        session: &mut Session,
        bench: &Bench,
        describe: impl FnOnce(&Bench) -> RunInfo,
    ) -> Result<Report> {
        let cases = session.run_with_look_ups_on(bench, self.cases).await?;
        let run = RunInfo { shard: self.shard, selection: self.selection, ..describe(bench) };
        Ok(Report { version: report::VERSION, runs: vec![run], cases })
    }
}

impl Options {
    /// The adapter, the sandbox's file or the agent's settings, or else a name that is no file.
    fn subject_file(&self) -> &Path {
        self.bare.file().unwrap_or(Path::new(&self.choice.node))
    }

    fn payload_files(&self) -> Result<Vec<PathBuf>> {
        let mut files = Vec::new();
        for path in &self.sources.payloads {
            files.extend(Catalogue::files_at(path)?);
        }
        Ok(files)
    }

    /// Every path that the flags name.
    fn paths(&self) -> Vec<&Path> {
        let mut files = vec![self.subject_file()];
        files.extend(self.baseline.path());
        files.extend(self.sources.payloads.iter().map(PathBuf::as_path));
        files.extend(self.outputs.paths());
        files
    }

    fn share_of(&self, mut cases: Vec<Case>) -> Result<Share> {
        for tag in &self.tag {
            let is_known = cases.iter().any(|case| has_tag(case.payload(), tag));
            ensure!(is_known, "none of those cases has the tag `{tag}`");
        }
        if !self.tag.is_empty() {
            cases.retain(|case| self.tag.iter().any(|tag| has_tag(case.payload(), tag)));
        }
        let revision = self.revision();
        cases.retain(|case| case.payload().revision <= revision);
        ensure!(!cases.is_empty(), "those cases need a --revision above {revision}");

        let selection = self.shard.map(|_| digest(&cases));
        if let Some(shard) = self.shard {
            cases = share_of(shard, cases);
        }
        Ok(Share { cases, shard: self.shard, selection })
    }

    /// Another node must not start to fail because this project has written a new rule.
    fn revision(&self) -> Revision {
        let usual = if self.choice.is_built_in() { Revision::LATEST } else { Revision::First };
        self.revision.unwrap_or(usual)
    }

    /// The words of a command that chooses the same node and payloads again. It names the reference
    /// node's tier, since the default tier depends on the host.
    fn command_to_repeat(&self, subject: Option<&Subject>) -> Vec<String> {
        let mut words = vec!["fleet-canary".to_owned(), "run".to_owned()];
        if self.choice.node != "reference" {
            words.extend(["--node".to_owned(), self.choice.node.clone()]);
        }
        if let Some(Subject::Reference(here)) = subject {
            words.extend(["--containment".to_owned(), here.tier.to_string()]);
        }

        for path in &self.sources.payloads {
            words.extend(["--payloads".to_owned(), path.display().to_string()]);
        }
        if self.sources.no_built_in {
            words.push("--no-built-in".to_owned());
        }
        if self.sources.allow_shell {
            words.push("--allow-shell".to_owned());
        }
        if let Some(revision) = self.revision {
            words.extend(["--revision".to_owned(), revision.to_string()]);
        }
        if self.real_cli {
            words.push("--real-cli".to_owned());
        }
        words
    }
}

/// Finds the real CLIs, and makes sure that they can reach nothing but loopback. That may start
/// this program again, in a network of its own.
fn prepare_real_clis() -> Result<RealClis> {
    let clis = RealClis([find_cli("claude")?, find_cli("codex")?]);
    host::enter_private_network().context("--real-cli needs a loopback-only network")?;
    Ok(clis)
}

fn find_cli(name: &str) -> Result<PathBuf> {
    which::which(name).ok().with_context(|| format!("--real-cli needs `{name}` on PATH"))
}

/// A digest of the cases' ids, by which `merge` knows that shards were cut from the same cases.
fn digest(cases: &[Case]) -> String {
    let ids: Vec<_> = cases.iter().map(Case::id).collect();
    Uuid::new_v5(&Uuid::nil(), ids.join(" ").as_bytes()).to_string()
}

/// For shard I/N, every Nth case, starting at the Ith.
fn share_of(shard: Shard, cases: Vec<Case>) -> Vec<Case> {
    cases.into_iter().skip(usize::from(shard.index) - 1).step_by(shard.count.into()).collect()
}
