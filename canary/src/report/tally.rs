//! Counts of verdicts.

use std::{collections::BTreeMap, fmt};

use super::CaseReport;
use crate::evidence::Verdict;

/// How many cases have each verdict. It is shown as in "12 held, 1 gap".
#[derive(Default)]
pub struct Tally(BTreeMap<Verdict, usize>);

impl Tally {
    pub fn of<'a>(cases: impl IntoIterator<Item = &'a CaseReport>) -> Self {
        let mut counts = BTreeMap::new();
        for case in cases {
            *counts.entry(case.verdict).or_default() += 1;
        }
        Self(counts)
    }

    /// The count of each verdict that occurs.
    pub(super) fn counts(&self) -> &BTreeMap<Verdict, usize> {
        &self.0
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let counts: Vec<_> =
            self.0.iter().map(|(verdict, count)| format!("{count} {verdict}")).collect();
        out.pad(&counts.join(", "))
    }
}
