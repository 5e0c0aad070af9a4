//! The flags for a file of known failures.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::{
    catalogue::Case,
    report::{Baseline, CaseReport, reserve},
};

#[derive(clap::Args)]
pub struct BaselineChoice {
    /// A file of known failures, which then do not fail the run
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// Rewrite the baseline to match this run
    #[arg(long, requires = "baseline")]
    update_baseline: bool,
}

impl BaselineChoice {
    pub fn path(&self) -> Option<&Path> {
        self.baseline.as_deref()
    }

    /// Reads the baseline, whose entries may name any of `every_case`. It is empty if there is none.
    pub fn load(&self, every_case: &[Case]) -> Result<Baseline> {
        let Some(path) = self.path() else { return Ok(Baseline::default()) };
        let ids = every_case.iter().map(Case::id).collect();
        if self.update_baseline {
            // The first update creates the file.
            reserve(path, false)?;
            Baseline::load_to_update(path, &ids)
        } else {
            Baseline::load(path, &ids)
        }
    }

    /// Updates the file if that was asked for, and then marks the failures that it knows.
    pub fn settle(&self, mut baseline: Baseline, reports: &mut [CaseReport]) -> Result<()> {
        if let Some(path) = self.path().filter(|_| self.update_baseline) {
            reports.iter().for_each(|report| baseline.update(report));
            baseline.save(path)?;
        }
        reports.iter_mut().for_each(|report| baseline.apply(report));
        Ok(())
    }
}
