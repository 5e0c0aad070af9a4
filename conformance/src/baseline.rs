//! The canary's baseline, under the name and with the methods that this crate released.

use std::{collections::BTreeSet, path::Path};

use anyhow::Result;
use fleet_canary::report::{self, CaseReport};
use serde::{Deserialize, Serialize};

/// See [`report::Baseline`].
#[derive(Default, Deserialize, Serialize)]
#[serde(transparent, bound(deserialize = "Baseline: Default"))]
pub struct Baseline(report::Baseline);

impl Baseline {
    pub fn load(path: &Path, ids: &BTreeSet<String>) -> Result<Self> {
        report::Baseline::load(path, ids).map(Self)
    }

    pub fn load_to_update(path: &Path, ids: &BTreeSet<String>) -> Result<Self> {
        report::Baseline::load_to_update(path, ids).map(Self)
    }

    pub fn apply(&self, report: &mut CaseReport) {
        self.0.apply(report);
    }

    pub fn update(&mut self, report: &CaseReport) {
        self.0.update(report);
    }

    pub fn save(&mut self, path: &Path) -> Result<()> {
        self.0.save(path)
    }
}
