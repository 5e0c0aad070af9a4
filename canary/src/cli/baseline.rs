//! The flags for a file of known failures.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anyhow::Result;

use crate::{
    catalogue::{Case, Catalogue},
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

    /// Reads the baseline, which is empty if there is none. Its entries may name any of `loaded`, a
    /// built-in case, or a protocol case of the conformance suite, which shares the file.
    pub fn load(&self, loaded: &[Case]) -> Result<Baseline> {
        let Some(path) = self.path() else { return Ok(Baseline::default()) };
        if self.update_baseline {
            // The first update creates the file.
            reserve(path, false)?;
        }
        let named = Baseline::cases_in(path)?;
        let mut ids: BTreeSet<_> = loaded.iter().map(Case::id).collect();
        ids.extend(Catalogue::built_in()?.cases_of_the_reference().iter().map(Case::id));
        let is_of_the_protocol = |id: &&String| id.starts_with("protocol-");
        // If protocol cases are loaded, the caller is the conformance suite, which has loaded all
        // of them and so knows every valid id.
        if !ids.iter().any(|id| is_of_the_protocol(&id)) {
            ids.extend(named.iter().filter(is_of_the_protocol).cloned());
        }

        if self.update_baseline {
            for id in named.difference(&ids) {
                eprintln!("No case has the id `{}`, so its entry goes.", id.escape_debug());
            }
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
