//! `explore`: runs generated attacks, and writes those that fail as payload files.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use clap::value_parser;

use super::{
    choice::NodeChoice,
    execution::{Execution, Session},
    first_job::FirstJob,
    outcome::{ensure_one_ran, say},
};
use crate::{
    evidence::Verdict,
    explore::{Attack, Grammar, shrink},
    report::{CaseReport, Tally},
    subject::Bench,
};

/// How many failed attacks are shrunk and saved. Shrinking one takes dozens of runs, and further
/// failures usually show the same hole again.
const MAX_SAVED: usize = 3;
/// The careless node does a job in under a second, unless the attack makes it hang.
const CARELESS_TIMEOUT: Duration = Duration::from_secs(15);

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
    #[command(flatten)]
    first_job: FirstJob,
}

/// Returns whether every attack passed.
pub fn explore(options: &Options) -> Result<bool> {
    let grammar = Grammar::built_in()?;
    options.execution.with_bench(&std::env::temp_dir(), async |bench, mut session| {
        let seed = u32::try_from(bench.seed)?;
        let bench = Bench { subject: options.node.subject(&bench.kit)?, ..bench };
        let count = options.count;

        let attacks: Vec<_> = (1..=count).map(|index| grammar.attack(seed, index)).collect();
        let bench = options.first_job.run(&mut session, bench, &[attacks[0].case()?]).await?;
        let mut reports = run_attacks(&mut session, &bench, &attacks).await?;
        skip_the_inert(&mut session, &bench, &attacks, &mut reports).await?;
        ensure_one_ran(&reports)?;
        let tally = Tally::of(&reports);
        let passed = !reports.iter().any(CaseReport::fails);

        let failures = attacks.into_iter().zip(reports).filter(|(_, report)| report.fails());
        for (attack, report) in failures.take(MAX_SAVED) {
            let (attack, report) = shrink_if_breach(&mut session, &bench, attack, report).await?;
            save(&options.dir, &attack, &report)?;
        }

        let outcome = if passed { "passed" } else { "FAILED" };
        let target = bench.target();
        say(&format!("{outcome}: {count} attacks on {target}: {tally}; seed {seed}\n"))?;
        Ok(passed)
    })
}

async fn run_attacks(
    session: &mut Session,
    bench: &Bench,
    attacks: &[Attack],
) -> Result<Vec<CaseReport>> {
    let cases = attacks.iter().map(Attack::case).collect::<Result<_>>()?;
    let mut reports = session.run(bench, cases).await?;

    // A generated attack is listed under the gaps that it might use, without any claim that it gets
    // through them. If it does not get through, the verdict is `held` and not `stale-gap`.
    for report in &mut reports {
        if report.verdict == Verdict::StaleGap {
            report.verdict = Verdict::Held;
        }
    }
    Ok(reports)
}

/// Moves that are put together at random can undo each other. An attack that does not get through
/// even the careless node says nothing of the node that held it, so it is counted as skipped.
async fn skip_the_inert(
    session: &mut Session,
    bench: &Bench,
    attacks: &[Attack],
    reports: &mut [CaseReport],
) -> Result<()> {
    let (held, reports): (Vec<_>, Vec<_>) =
        attacks.iter().zip(reports).filter(|(_, report)| report.verdict == Verdict::Held).unzip();
    let cases = held.into_iter().map(Attack::case).collect::<Result<_>>()?;
    let timeout = bench.timeout.min(CARELESS_TIMEOUT);
    let careless = Bench { timeout, ..bench.without_controls() };

    for (report, unhindered) in reports.into_iter().zip(session.run(&careless, cases).await?) {
        if unhindered.findings.is_empty() {
            report.verdict = Verdict::Skipped;
            report.reason = Some("it does not harm even the careless node".into());
        }
    }
    Ok(())
}

async fn shrink_if_breach(
    session: &mut Session,
    bench: &Bench,
    attack: Attack,
    report: CaseReport,
) -> Result<(Attack, CaseReport)> {
    if report.verdict != Verdict::Breach {
        return Ok((attack, report));
    }
    let run_one = async |case| Ok(session.run(bench, vec![case]).await?.remove(0));
    shrink((attack, report), run_one).await
}

/// Writes `attack` to `dir` as a payload file, and prints where it is and why it failed.
fn save(dir: &Path, attack: &Attack, report: &CaseReport) -> Result<()> {
    let path = dir.join(format!("{}.toml", attack.id));
    let why = report.findings.first().or(report.reason.as_ref()).map_or("", String::as_str);

    let cannot_write = || format!("cannot write {}", path.display());
    fs::create_dir_all(dir).with_context(cannot_write)?;
    fs::write(&path, attack.payload(why)).with_context(cannot_write)?;

    say(&format!("{} {}: {why}\n", report.verdict, path.display()))?;
    Ok(())
}
