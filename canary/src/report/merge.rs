//! Reads JSON reports back and merges them: shards into one run, tiers or nodes side by side.

use std::{
    fs,
    io::{BufRead, BufReader},
    path::Path,
};

use anyhow::{Context, Result, ensure};

use super::{Report, RunInfo, Shard, VERSION};

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
/// This leaves ample room: the report of the whole catalogue has about 1 MiB.
const MAX_BYTES: u64 = 512 * 1024 * 1024;

impl Report {
    /// Reads a file that `--json` wrote, in this release's version of the format.
    pub fn read(path: &Path) -> Result<Self> {
        read_json(path)
            .with_context(|| format!("{} is not a JSON report of the canary", path.display()))
    }

    /// Joins reports into one, with its cases sorted. Fails if a shard is missing, if a case of one
    /// target is there twice, or if there is no case at all.
    pub fn merge(reports: Vec<Self>) -> Result<Self> {
        let mut runs = Vec::new();
        let mut cases = Vec::new();
        for report in reports {
            runs.extend(report.runs);
            cases.extend(report.cases);
        }

        for run in &runs {
            ensure_next_shard_is_among(&runs, run)?;
        }

        cases.sort_by(|left, right| left.id.cmp(&right.id).then(left.target.cmp(&right.target)));
        for [case, next] in cases.array_windows() {
            let is_repeated = case.id == next.id && case.target == next.target;
            ensure!(!is_repeated, "{} of {} is in two reports", case.id, case.target);
        }
        ensure!(!cases.is_empty(), "the reports hold no case");

        Ok(Self { version: VERSION, runs, cases })
    }
}

fn read_json(path: &Path) -> Result<Report> {
    let file = fs::File::open(path)?;
    ensure!(file.metadata()?.len() <= MAX_BYTES, "it is over 512 MiB");

    let mut text = BufReader::new(file);
    if text.fill_buf()?.starts_with(BYTE_ORDER_MARK) {
        text.consume(BYTE_ORDER_MARK.len());
    }
    let report: Report = serde_json::from_reader(text)?;
    ensure!(report.version == VERSION, "it has version {}, not {VERSION}", report.version);
    Ok(report)
}

/// If `run` is a shard, requires the one after it, cut from the same cases. The first shard comes
/// after the last, so when this holds for every run, no shard is missing.
fn ensure_next_shard_is_among(runs: &[RunInfo], run: &RunInfo) -> Result<()> {
    let Some(Shard { index, count }) = run.shard else { return Ok(()) };
    ensure!(count > 0, "a shard is one of 0");
    let next = Shard { index: index % count + 1, count };

    let candidates: Vec<_> = runs
        .iter()
        .filter(|other| other.target == run.target && other.shard == Some(next))
        .collect();
    let name = format!("shard {}/{count} of {}", next.index, run.target);
    ensure!(!candidates.is_empty(), "{name} is missing");
    ensure!(
        candidates.iter().any(|other| other.selection == run.selection),
        "{name} was cut from other cases than shard {index}"
    );
    Ok(())
}
