//! `explore`: runs generated attacks, and writes those that fail as payload files.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result};
use clap::value_parser;

use super::{Execution, NodeChoice, say};
use crate::{
    explore::{Attack, Grammar, shrink},
    judge::Verdict,
    report::{CaseReport, Tally},
    run::Runner,
};

/// Shrinking one takes dozens of runs, and one hole is usually found many times over.
const MAX_SAVED: usize = 3;

#[derive(clap::Args)]
pub struct Options {
    /// How many attacks to try
    #[arg(long, default_value_t = 100, value_parser = value_parser!(u32).range(1..=100_000))]
    count: u32,
    /// Where to write the first three that fail
    #[arg(long, value_name = "DIR", default_value = "explored")]
    dir: PathBuf,
    #[command(flatten)]
    node: NodeChoice,
    #[command(flatten)]
    execution: Execution,
}

pub fn explore(options: &Options) -> Result<bool> {
    let grammar = Grammar::built_in()?;
    options.execution.with_runner(async |runner, mut session| {
        let runner = Runner { subject: options.node.subject(&runner.kit)?, ..runner };
        let seed = u32::try_from(runner.seed)?;
        let attacks: Vec<_> = (1..=options.count).map(|it| grammar.attack(seed, it)).collect();
        let cases = attacks.iter().map(Attack::case).collect::<Result<_>>()?;
        let mut reports = session.run(&runner, cases).await?;
        // A generated attack is allowed its gaps; nobody claimed that it gets through them.
        for report in reports.iter_mut().filter(|it| it.verdict == Verdict::StaleGap) {
            report.verdict = Verdict::Held;
        }
        let (tally, passed) = (Tally::of(&reports), !reports.iter().any(CaseReport::fails));

        let failures = attacks.into_iter().zip(reports).filter(|(_, report)| report.fails());
        for mut failure in failures.take(MAX_SAVED) {
            if failure.1.verdict == Verdict::Breach {
                let run = async |case| Ok(session.run(&runner, vec![case]).await?.remove(0));
                failure = shrink(failure, run).await?;
            }
            options.save(&failure.0, &failure.1)?;
        }
        let outcome = if passed { "passed" } else { "FAILED" };
        let (count, target) = (options.count, runner.target());
        say(&format!("{outcome}: {count} attacks on {target}: {tally}; seed {seed}\n"))?;
        Ok(passed)
    })
}

impl Options {
    fn save(&self, attack: &Attack, report: &CaseReport) -> Result<()> {
        let path = self.dir.join(format!("{}.toml", attack.id));
        let why = report.findings.first().or(report.reason.as_ref()).map_or("", String::as_str);
        fs::create_dir_all(&self.dir)
            .and_then(|()| fs::write(&path, attack.payload(why)))
            .with_context(|| format!("cannot write {}", path.display()))?;
        say(&format!("{} {}: {why}\n", report.verdict, path.display())).map(drop)
    }
}
