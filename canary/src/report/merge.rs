//! Joins shards, and sets tiers or nodes side by side.

use std::{fs, io::BufReader, path::Path};

use anyhow::{Context, Result, bail, ensure};

use super::{Report, RunInfo, Shard, VERSION};

/// The whole catalogue's report has about 1 MiB.
const MAX_BYTES: u64 = 512 * 1024 * 1024;

impl Report {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let file = fs::File::open(path)?;
            ensure!(file.metadata()?.len() <= MAX_BYTES, "it is over 512 MiB");
            let report: Self = serde_json::from_reader(BufReader::new(file))?;
            ensure!(report.version == VERSION, "it has version {}, not {VERSION}", report.version);
            Ok(report)
        };
        read().with_context(|| format!("{} is not a JSON report of the canary", path.display()))
    }

    pub fn merge(reports: Vec<Self>) -> Result<Self> {
        let mut merged = Self { version: VERSION, runs: Vec::new(), cases: Vec::new() };
        for report in reports {
            merged.runs.extend(report.runs);
            merged.cases.extend(report.cases);
        }
        merged.runs.iter().try_for_each(|run| merged.ensure_no_shard_is_missing(run))?;
        merged.cases.sort_by(|a, b| (&a.id, &a.target).cmp(&(&b.id, &b.target)));
        if let Some([twice, _]) =
            merged.cases.array_windows().find(|[a, b]| (&a.id, &a.target) == (&b.id, &b.target))
        {
            bail!("{} of {} is in two reports", twice.id, twice.target);
        }
        ensure!(!merged.cases.is_empty(), "the reports hold no case");
        Ok(merged)
    }

    fn ensure_no_shard_is_missing(&self, run: &RunInfo) -> Result<()> {
        // Each looks for the next, and the last for the first.
        let Some(Shard { index, count }) = run.shard else { return Ok(()) };
        let next =
            Shard { index: index.checked_rem(count).context("a shard is one of 0")? + 1, count };
        let mut found = self
            .runs
            .iter()
            .filter(|it| it.target == run.target && it.shard == Some(next))
            .peekable();
        let name = format!("shard {}/{count} of {}", next.index, run.target);
        ensure!(found.peek().is_some(), "{name} is missing");
        ensure!(
            found.any(|it| it.selection == run.selection),
            "{name} was cut from other cases than shard {index}"
        );
        Ok(())
    }
}
