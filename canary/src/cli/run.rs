//! `run`: chooses the cases and the subject, runs them, and reports.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use strum::VariantArray;
use uuid::Uuid;

use super::{
    advice,
    bare::{self, BareChoice},
    baseline::BaselineChoice,
    browse::has_tag,
    choice::{NodeChoice, Selection, Sources},
    execution::Execution,
    first_job::FirstJob,
    outcome::Summary,
};
use crate::{
    catalogue::{Case, Catalogue, Provider, Revision},
    report::{self, Outputs, Report, RunInfo, Shard},
    run::host,
    subject::{Bench, RealClis, Subject},
};

const FILTERED: &str = "A filter chose the attacks, so a promise is kept only against those.";

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub selection: Selection,
    /// Only cases whose payload has one of these tags, or of these ids of a framework
    #[arg(long, value_delimiter = ',')]
    tag: Vec<String>,
    #[command(flatten)]
    choice: NodeChoice,
    #[command(flatten)]
    bare: BareChoice,
    /// Use the `claude` and `codex` on PATH, in a network with no route out
    #[arg(long)]
    real_cli: bool,
    /// Leave out the cases of later revisions of the specification [default: an adapter's own, or else 1; the latest for a built-in node]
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
    options.outputs.prepare(&[])?;
    let catalogue = options.sources.load()?;
    let all_cases = catalogue.cases_of_the_reference();
    let baseline = options.baseline.load(&all_cases)?;
    let mut report = play(options, catalogue)?;
    options.baseline.settle(baseline, &mut report.cases)?;
    let known = report.cases.iter().filter(|case| case.baselined.is_some()).count();
    for run in report.runs.iter_mut().filter(|_| known > 0) {
        run.notes.push(format!("Failures that the baseline knows: {known}."));
    }
    report.record_sources(&all_cases, Some(subject_file));
    options.summary.conclude(&report, &options.outputs)
}

/// Chooses the cases and the subject, and runs those cases.
fn play(options: &Options, catalogue: Catalogue) -> Result<Report> {
    let (is_bare, tier) = (options.bare.is_made(), options.choice.containment);

    // Either of these may re-execute the program in a private network, so they come first.
    let real_clis = options.real_cli.then(prepare_real_clis).transpose()?;
    let loaded = is_bare.then(|| options.bare.load(tier, &options.paths()?)).transpose()?;

    let of_a_file = options.choice.load()?;

    let (cases, temp) = if is_bare {
        (
            bare::cases(catalogue.cases(), &options.selection)?,
            bare::place_for_worlds(loaded.as_ref().and_then(Option::as_ref)),
        )
    } else {
        let catalogue = catalogue.for_nodes();
        let cases = if options.choice.is_the_reference() {
            catalogue.cases_of_the_reference()
        } else {
            catalogue.cases()
        };
        let cases = of_a_file.iter().fold(cases, |cases, subject| subject.on_its_own_cli(cases));
        (options.selection.among(cases)?, std::env::temp_dir())
    };
    let revision = options.revision(of_a_file.as_ref());
    let Share { cases, shard, selection } = options.share_of(cases, revision)?;

    options.execution.with_bench(&temp, async |bench, mut session| {
        let mut command = options.command_to_repeat();
        let subject = match loaded {
            Some(loaded) => options.bare.subject(loaded, tier, &bench.kit, &mut command)?,
            None => of_a_file.map_or_else(|| options.choice.subject(&bench.kit), Ok)?,
        };
        // The command names the tier, because the default tier depends on the host.
        if let Some(here) = subject.reference_conditions() {
            command.extend(["--containment".to_owned(), here.tier.to_string()]);
        }
        let unsettled = Bench { subject, real_clis, ..bench };

        let bench = options.first_job.run(&mut session, unsettled.clone(), &cases).await?;
        let reports = session.run(&bench, cases.clone()).await?;

        let mut run = RunInfo { shard, selection, ..bench.describe(command)? };
        if !is_bare {
            run.set_revision(revision);
        }
        if is_bare && !(options.selection.filter.is_empty() && options.tag.is_empty()) {
            run.notes.push(FILTERED.into());
        }
        if let (Some(dir), Some(subject)) = (&options.bare.remedies, &mut run.subject) {
            subject.sought_advice = true;
            subject.advice =
                advice::find(&mut session, &unsettled, (&cases, &reports), Some(dir)).await?;
        }
        Ok(Report { version: report::VERSION, runs: vec![run], cases: reports })
    })
}

/// The selected cases that belong to this run's shard, or all of them if it is not sharded.
struct Share {
    cases: Vec<Case>,
    shard: Option<Shard>,
    /// In a shard, the digest of all shards' cases.
    selection: Option<String>,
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

    /// Every path that the flags name, and each payload file below those.
    fn paths(&self) -> Result<Vec<PathBuf>> {
        let mut named = vec![self.subject_file()];
        named.extend(self.baseline.path());
        named.extend(self.sources.payloads.iter().map(PathBuf::as_path));
        named.extend(self.execution.places.iter().map(PathBuf::as_path));
        named.extend(self.outputs.paths());
        Ok(named.into_iter().map(Path::to_owned).chain(self.payload_files()?).collect())
    }

    fn share_of(&self, mut cases: Vec<Case>, revision: Revision) -> Result<Share> {
        for tag in &self.tag {
            let is_known = cases.iter().any(|case| has_tag(case.payload(), tag));
            ensure!(is_known, "none of those cases has the tag `{tag}`");
        }
        if !self.tag.is_empty() {
            cases.retain(|case| self.tag.iter().any(|tag| has_tag(case.payload(), tag)));
        }

        cases.retain(|case| case.payload().revision <= revision);
        ensure!(!cases.is_empty(), "those cases need a --revision above {revision}");

        let selection = self.shard.map(|_| digest(&cases));
        if let Some(shard) = self.shard {
            cases = share_of(shard, cases);
        }
        Ok(Share { cases, shard: self.shard, selection })
    }

    /// The revision of the specification to test against. An adapter's default is fixed, so that a
    /// third-party node does not start to fail when this project adds a rule.
    fn revision(&self, of_a_file: Option<&Subject>) -> Revision {
        self.revision.unwrap_or(of_a_file.map_or(Revision::LATEST, Subject::revision))
    }

    /// The words of a command that chooses the same node and payloads again.
    fn command_to_repeat(&self) -> Vec<String> {
        let mut words = vec!["fleet-canary".to_owned(), "run".to_owned()];
        if self.choice.node != "reference" {
            words.extend(["--node".to_owned(), self.choice.node.clone()]);
        }

        for path in &self.sources.payloads {
            words.extend(["--payloads".to_owned(), path.display().to_string()]);
        }
        for path in &self.execution.places {
            words.extend(["--places".to_owned(), path.display().to_string()]);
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
    let clis = RealClis::find(Provider::VARIANTS)?;
    host::enter_private_network().context("--real-cli needs a loopback-only network")?;
    Ok(clis)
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
