//! Many cases, a few at a time.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use tokio::task::JoinSet;

use crate::{catalogue::Case, evidence::Verdict, report::CaseReport, subject::Bench};

/// A subject that hangs on this many cases in a row would hang on all of them.
const MAX_TIME_OUTS: usize = 6;

/// A case's index in the batch, and its report.
type Numbered = (usize, CaseReport);

impl Bench {
    /// Runs `cases`, `width` at a time, and returns their reports in the same order. If `stop`
    /// completes first, or the subject will not start, every world is torn down before this
    /// returns.
    pub async fn run_all(
        &self,
        cases: Vec<Case>,
        width: usize,
        stop: impl Future<Output = ()>,
        on_report: impl FnMut(&CaseReport),
    ) -> Result<Vec<CaseReport>> {
        let mut running = JoinSet::new();
        let outcome = tokio::select! {
            reports = self.run_in(&mut running, cases, width, on_report) => reports,
            () = stop => Err(anyhow!("interrupted")),
        };
        // Waits until each unfinished case has been dropped, which is what tears its world down.
        running.shutdown().await;

        let mut reports = outcome?;
        reports.sort_by_key(|(index, _)| *index);
        Ok(reports.into_iter().map(|(_, report)| report).collect())
    }

    async fn run_in(
        &self,
        running: &mut JoinSet<Result<Numbered>>,
        cases: Vec<Case>,
        width: usize,
        mut on_report: impl FnMut(&CaseReport),
    ) -> Result<Vec<Numbered>> {
        let mut waiting = cases.into_iter().enumerate();
        let mut reports = Vec::new();
        let mut time_outs_in_a_row = 0;
        loop {
            for (index, case) in waiting.by_ref().take(width - running.len()) {
                let bench = self.clone();
                running.spawn(async move { Ok((index, bench.run(&case).await?)) });
            }
            let Some(finished) = running.join_next().await else { return Ok(reports) };
            let (index, report) = finished??;
            on_report(&report);

            if has_timed_out(&report, self.timeout) {
                time_outs_in_a_row += 1;
            } else if report.verdict != Verdict::Skipped {
                // A skipped case is no sign that the subject has recovered.
                time_outs_in_a_row = 0;
            }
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
}

fn has_timed_out(report: &CaseReport, timeout: Duration) -> bool {
    report.verdict == Verdict::Inconclusive && u128::from(report.duration_ms) >= timeout.as_millis()
}
