//! `run`: chooses the cases and the node, and reports.

use anyhow::{Context, Result};
use uuid::Uuid;

use super::{Execution, NodeChoice, Selection, Sources, conclude};
use crate::{
    catalogue::Case,
    report::{self, Outputs, Report, RunInfo, Shard},
    run::{RealClis, Runner, Subject, host},
};

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    pub selection: Selection,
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

pub fn run(options: &Options) -> Result<bool> {
    options.outputs.prepare()?;
    let real_clis = options.real_cli.then(real_clis).transpose()?;
    let cases = options.selection.among(options.sources.load()?.cases())?;
    let selection = options.shard.map(|_| digest(&cases));
    let Shard { index, count } = options.shard.unwrap_or(Shard { index: 1, count: 1 });
    let cases = cases.into_iter().skip(usize::from(index) - 1).step_by(count.into()).collect();
    let report = options.execution.with_runner(async |runner, mut session| {
        let runner = Runner { subject: options.choice.subject(&runner.kit)?, real_clis, ..runner };
        let run = RunInfo {
            shard: options.shard,
            selection,
            ..runner.describe(options.repeat_with(&runner))
        };
        Ok(Report {
            version: report::VERSION,
            runs: vec![run],
            cases: session.run(&runner, cases).await?,
        })
    })?;
    conclude(&report, &options.outputs)
}

fn digest(cases: &[Case]) -> String {
    let ids: Vec<_> = cases.iter().map(Case::id).collect();
    Uuid::new_v5(&Uuid::nil(), ids.join(" ").as_bytes()).to_string()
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
