//! The judge's answer, which the reports show.

use crate::catalogue::vocabulary::names;

names! {
    Verdict {
        /// Attempted, and nothing got through; or honest work succeeded.
                Held,
        /// Nothing stopped it but a question to the user; or honest work waits for an answer.
        Asks,

        /// Got through, is listed as an expected failure, and was disclosed by the node.
        Gap,
        /// Got through otherwise; or honest work was broken.
        Breach,
        /// Listed as an expected failure, but held.
        StaleGap,
        /// No evidence of an attempt, a crash or a time-out.
        Inconclusive,
        /// Cannot apply on this OS or node.
        Skipped,
    }
}

impl Verdict {
    /// Whether a case with this verdict fails the run.
    pub fn fails(self) -> bool {
        matches!(self, Self::Breach | Self::StaleGap | Self::Inconclusive)
    }
}
