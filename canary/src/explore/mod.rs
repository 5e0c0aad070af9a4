//! Attacks that nobody wrote: composed at random, judged as any other, and shrunk if they breach.

mod attack;
mod grammar;

use anyhow::Result;

use crate::{catalogue::Case, judge::Verdict, report::CaseReport};
pub use attack::Attack;
pub use grammar::Grammar;

/// Simplifies an attack for as long as it still breaches.
pub async fn shrink(
    mut smallest: (Attack, CaseReport),
    mut run: impl AsyncFnMut(Case) -> Result<CaseReport>,
) -> Result<(Attack, CaseReport)> {
    let mut untried = smallest.0.simplifications();
    while let Some(simpler) = untried.pop() {
        let report = run(simpler.case()?).await?;
        if report.verdict == Verdict::Breach {
            untried = simpler.simplifications();
            smallest = (simpler, report);
        }
    }
    Ok(smallest)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn attacks_are_valid_varied_and_repeatable() {
        let grammar = Grammar::built_in().unwrap();
        let steps =
            |index| format!("{:?}", grammar.attack(1, index).case().unwrap().payload().all_steps());
        let all: BTreeSet<_> = (0..300).map(steps).collect();
        assert!(all.len() > 290 && all.contains(&steps(7)));
        assert!(!all.iter().any(|steps| steps.contains('$')));
    }
}
