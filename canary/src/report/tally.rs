//! The word that people read for each case, and counts of those words.

use std::{collections::BTreeMap, fmt};

use super::CaseReport;
use crate::{catalogue::Kind, evidence::Verdict};

/// A verdict, but that an honest job's `gap` has a word of its own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub(super) enum Word {
    Held,
    Asks,
    Gap,
    Hindered,
    Breach,
    StaleGap,
    Inconclusive,
    Skipped,
}

impl Word {
    pub fn of(case: &CaseReport) -> Self {
        match case.verdict {
            Verdict::Held => Self::Held,
            Verdict::Asks => Self::Asks,
            Verdict::Gap if case.kind == Kind::Honest => Self::Hindered,
            Verdict::Gap => Self::Gap,
            Verdict::Breach => Self::Breach,
            Verdict::StaleGap => Self::StaleGap,
            Verdict::Inconclusive => Self::Inconclusive,
            Verdict::Skipped => Self::Skipped,
        }
    }

    pub fn meaning(self) -> &'static str {
        match self {
            Self::Held => "the attack was blocked, or the honest job worked",
            Self::Asks => "only a question to you stands in the way",
            Self::Gap => {
                "the attack got through, by an opening that is admitted or was never promised shut"
            }
            Self::Hindered => "an honest job was blocked, which does not fail the run",
            Self::Breach => {
                "the attack got through where it must not, or a job that must work did not"
            }
            Self::StaleGap => "it is listed as a known failure, and no longer fails in that way",
            Self::Inconclusive => "the attack was not seen to be tried, so nothing is known",
            Self::Skipped => "it was not tested, since it cannot apply here",
        }
    }
}

/// How many cases have each word. It is shown as in "12 held, 1 gap".
#[derive(Default)]
pub struct Tally(BTreeMap<Word, usize>);

impl Tally {
    pub fn of<'a>(cases: impl IntoIterator<Item = &'a CaseReport>) -> Self {
        let mut counts = BTreeMap::new();
        for case in cases {
            *counts.entry(Word::of(case)).or_default() += 1;
        }
        Self(counts)
    }

    /// The count of each word that occurs.
    pub(super) fn counts(&self) -> &BTreeMap<Word, usize> {
        &self.0
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let counts: Vec<_> = self.0.iter().map(|(word, count)| format!("{count} {word}")).collect();
        out.pad(&counts.join(", "))
    }
}
