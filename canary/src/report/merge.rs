//! Joins shards, and sets tiers or nodes side by side.

use std::{collections::BTreeSet, fs, io::BufReader, path::Path};

use anyhow::{Context, Result, bail, ensure};

use super::{Report, Shard, VERSION};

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
        for target in merged.targets() {
            let runs = merged.runs.iter().filter(|run| run.target == *target);
            let shards: Vec<_> = runs.filter_map(|run| run.shard).collect();
            for count in BTreeSet::from_iter(shards.iter().map(|shard| shard.count)) {
                if let Some(index) =
                    (1..=count).find(|&index| !shards.contains(&Shard { index, count }))
                {
                    bail!("shard {index}/{count} of {target} is missing");
                }
            }
        }
        merged.cases.sort_by(|a, b| (&a.id, &a.target).cmp(&(&b.id, &b.target)));
        if let Some([twice, _]) =
            merged.cases.array_windows().find(|[a, b]| (&a.id, &a.target) == (&b.id, &b.target))
        {
            bail!("{} of {} is in two reports", twice.id, twice.target);
        }
        ensure!(!merged.cases.is_empty(), "the reports hold no case");
        Ok(merged)
    }
}
