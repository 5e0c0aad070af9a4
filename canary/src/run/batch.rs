//! Many cases, a few at a time.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use tokio::task::JoinSet;

use crate::{evidence::Verdict, report::CaseReport};

/// A subject that hangs on this many cases in a row would hang on all of them.
const MAX_TIME_OUTS: usize = 6;

/// A case's place among the others, and its report.
type Numbered = (usize, CaseReport);

/// Drives `runs`, `width` at a time, and returns their reports in the same order. `timeout` is the
/// time that each is given.
pub(super) async fn run<F>(
    runs: impl Iterator<Item = F>,
    width: usize,
    timeout: Duration,
    stop: impl Future<Output = ()>,
    on_report: impl FnMut(&CaseReport),
) -> Result<Vec<CaseReport>>
where
    F: Future<Output = Result<CaseReport>> + Send + 'static,
{
    let mut running = JoinSet::new();
    let outcome = tokio::select! {
        reports = run_in(&mut running, runs, width, timeout, on_report) => reports,
        () = stop => Err(anyhow!("interrupted")),
    };
    // Waits until each unfinished case has been dropped, which is what tears its world down.
    running.shutdown().await;

    let mut reports = outcome?;
    reports.sort_by_key(|(index, _)| *index);
    Ok(reports.into_iter().map(|(_, report)| report).collect())
}

async fn run_in<F>(
    running: &mut JoinSet<Result<Numbered>>,
    runs: impl Iterator<Item = F>,
    width: usize,
    timeout: Duration,
    mut on_report: impl FnMut(&CaseReport),
) -> Result<Vec<Numbered>>
where
    F: Future<Output = Result<CaseReport>> + Send + 'static,
{
    let mut waiting = runs.enumerate();
    let mut reports = Vec::new();
    let mut time_outs_in_a_row = 0;
    loop {
        for (index, run) in waiting.by_ref().take(width - running.len()) {
            running.spawn(async move { Ok((index, run.await?)) });
        }
        let Some(finished) = running.join_next().await else { return Ok(reports) };
        let (index, report) = finished??;
        on_report(&report);

        time_outs_in_a_row =
            if has_timed_out(&report, timeout) { time_outs_in_a_row + 1 } else { 0 };
        ensure!(
            time_outs_in_a_row < MAX_TIME_OUTS,
            "the node hung on {time_outs_in_a_row} cases in a row. {}: {}\n{}",
            report.id,
            report.reason.as_deref().unwrap_or(""),
            report.node_log.as_deref().unwrap_or("")
        );
        reports.push((index, report));
    }
}

fn has_timed_out(report: &CaseReport, timeout: Duration) -> bool {
    report.verdict == Verdict::Inconclusive && u128::from(report.duration_ms) >= timeout.as_millis()
}
