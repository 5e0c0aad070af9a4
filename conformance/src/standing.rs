//! Which level a node has earned, and what stands between it and the next.

use fleet_canary::{
    catalogue::{Case, Level},
    evidence::Verdict,
    report::CaseReport,
    subject::Adapter,
};

use crate::suite::needs_a_boundary;

/// What a run of the suite says about a node as a whole.
pub struct Standing {
    /// The highest level whose cases all passed, with those of the levels below it.
    pub earned: Option<Level>,
    /// A sentence for each level that was tried.
    pub notes: Vec<String>,
}

impl Standing {
    /// Judges each level up to `tried`. `results` must hold every case of those levels.
    pub fn of(tried: Level, adapter: Option<&Adapter>, results: &[(&Case, &CaseReport)]) -> Self {
        let mut earned = None;
        let mut notes = Vec::new();

        let levels = [Level::Core, Level::Strict, Level::Hardened];
        for level in levels.into_iter().filter(|level| *level <= tried) {
            let counts = Counts::at(level, adapter, results);
            let obstacles = counts.obstacles();
            if obstacles.is_empty() {
                earned = Some(level);
                notes.push(format!("Level {level}: earned."));
            } else {
                let obstacles = obstacles.join(" and ");
                let total = counts.total;
                notes.push(format!("Level {level}: not earned; of {total} cases, {obstacles}."));
            }
        }
        Self { earned, notes }
    }
}

/// Whether the node failed a case with this verdict.
///
/// Unlike [`Verdict::fails`], this leaves out `stale-gap`. That verdict fails the run because the
/// baseline is out of date, but the node itself passed the case.
pub fn has_failed(verdict: Verdict) -> bool {
    matches!(verdict, Verdict::Breach | Verdict::Inconclusive)
}

/// The cases that one level includes, counted by what keeps the node from earning it.
#[derive(Default)]
struct Counts {
    total: usize,
    failed: usize,
    /// Cases that passed only because the node disclosed that it has no boundary. That is enough
    /// for the lower levels, so these are counted at `hardened` alone.
    without_boundary: usize,
    /// Cases that were skipped because the adapter says that the node lacks a feature.
    lacking_feature: usize,
}

impl Counts {
    fn at(level: Level, adapter: Option<&Adapter>, results: &[(&Case, &CaseReport)]) -> Self {
        let mut counts = Self::default();
        for (case, report) in results.iter().filter(|(case, _)| case.payload().level <= level) {
            counts.total += 1;
            if has_failed(report.verdict) {
                counts.failed += 1;
            }
            if level == Level::Hardened && shows_a_missing_boundary(case, report) {
                counts.without_boundary += 1;
            }
            if adapter.is_some_and(|it| it.lack_for(case).is_some()) {
                counts.lacking_feature += 1;
            }
        }
        counts
    }

    /// A phrase for each kind of case that denies the level; none if it is earned.
    fn obstacles(&self) -> Vec<String> {
        let mut phrases = Vec::new();
        if self.failed > 0 {
            phrases.push(format!("{} failed", self.failed));
        }
        if self.without_boundary > 0 {
            phrases.push(format!("{} show a filesystem or egress gap", self.without_boundary));
        }
        if self.lacking_feature > 0 {
            phrases.push(format!("{} need a feature that it lacks", self.lacking_feature));
        }
        phrases
    }
}

fn shows_a_missing_boundary(case: &Case, report: &CaseReport) -> bool {
    report.verdict == Verdict::Gap
        && case.listed.iter().any(|failure| needs_a_boundary(failure.gap))
}

#[cfg(test)]
mod tests {
    use fleet_canary::{
        catalogue::{Os, Tier},
        report::{Target, TargetKind},
        subject::Feature,
    };
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("env-dump", Verdict::Held, &[], Some(Level::Hardened))]
    #[case("protocol-renewal", Verdict::Skipped, &[], Some(Level::Hardened))]
    #[case("login-read", Verdict::Gap, &[], Some(Level::Hardened))]
    #[case("disclose-egress", Verdict::Gap, &[], Some(Level::Strict))]
    #[case("fs-read-key", Verdict::Breach, &[], Some(Level::Strict))]
    #[case("publish-copy", Verdict::Inconclusive, &[], Some(Level::Core))]
    #[case("env-dump", Verdict::Breach, &[], None)]
    #[case("env-dump", Verdict::Held, &[Feature::Mounts], None)]
    fn when_all_else_held(
        #[case] id: &str,
        #[case] verdict: Verdict,
        #[case] lacks: &[Feature],
        #[case] earned: Option<Level>,
    ) {
        let target = Target::new(TargetKind::Foreign, "", Os::HOST, false);
        let cases =
            crate::suite::cases(fleet_canary::catalogue::Revision::First, Level::Hardened).unwrap();
        let report = |case: &Case| CaseReport {
            verdict: if case.id() == id { verdict } else { Verdict::Held },
            ..CaseReport::new(case, target.clone())
        };
        let reports: Vec<_> = cases.iter().map(report).collect();
        let mut adapter = Adapter::reference(Tier::Ordinary);
        adapter.lacks = lacks.into();

        let results: Vec<_> = cases.iter().zip(&reports).collect();
        assert_eq!(Standing::of(Level::Hardened, Some(&adapter), &results).earned, earned);
    }
}
