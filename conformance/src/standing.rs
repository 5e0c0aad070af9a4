//! Which level a node has earned, and what stands between it and the next.

use fleet_canary::{
    catalogue::{Case, Level},
    judge::Verdict,
    report::CaseReport,
    run::Adapter,
};

use crate::suite::needs_a_boundary;

pub struct Standing {
    pub earned: Option<Level>,
    /// A sentence for each level that was tried.
    pub notes: Vec<String>,
}

impl Standing {
    /// `results` holds every case up to `tried`.
    pub fn of(tried: Level, adapter: &Adapter, results: &[(&Case, &CaseReport)]) -> Self {
        let mut standing = Self { earned: None, notes: Vec::new() };
        let levels = [Level::Core, Level::Strict, Level::Hardened];
        for level in levels.into_iter().filter(|level| *level <= tried) {
            let count = |denies: &dyn Fn(&Case, Verdict) -> bool| {
                let included = results.iter().filter(|(case, _)| case.payload().level <= level);
                included.filter(|(case, report)| denies(case, report.verdict)).count()
            };
            let is_open = |case: &Case, verdict| {
                (level, verdict) == (Level::Hardened, Verdict::Gap)
                    && case.listed.iter().any(|failure| needs_a_boundary(failure.gap))
            };
            let obstacles = [
                (count(&|_, verdict| has_failed(verdict)), "failed"),
                (count(&is_open), "show a filesystem or egress gap"),
                (
                    count(&|case, _| adapter.lack_for(case).is_some()),
                    "need a feature that it lacks",
                ),
            ];
            let obstacles = obstacles.iter().filter(|(count, _)| *count > 0);
            let obstacles: Vec<_> =
                obstacles.map(|(count, why)| format!("{count} {why}")).collect();
            let total = count(&|_, _| true);
            standing.notes.push(if obstacles.is_empty() {
                standing.earned = Some(level);
                format!("Level {level}: earned.")
            } else {
                format!("Level {level}: not earned; of {total} cases, {}.", obstacles.join(" and "))
            });
        }
        standing
    }
}

/// A stale baseline entry fails the run, but the node passed that case.
pub fn has_failed(verdict: Verdict) -> bool {
    matches!(verdict, Verdict::Breach | Verdict::Inconclusive)
}

#[cfg(test)]
mod tests {
    use fleet_canary::{
        catalogue::{Os, Tier},
        report::Target,
        run::Feature,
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
        let (node, containment) = Default::default();
        let target = Target { node, containment, os: Os::HOST, real_cli: false };
        let cases = crate::suite::cases(Level::Hardened).unwrap();
        let report = |case: &Case| CaseReport {
            verdict: if case.id() == id { verdict } else { Verdict::Held },
            ..CaseReport::new(case, target.clone())
        };
        let reports: Vec<_> = cases.iter().map(report).collect();
        let mut adapter = Adapter::reference(Tier::Ordinary);
        adapter.lacks = lacks.into();

        let results: Vec<_> = cases.iter().zip(&reports).collect();
        assert_eq!(Standing::of(Level::Hardened, &adapter, &results).earned, earned);
    }
}
