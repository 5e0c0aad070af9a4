//! Generated attacks: composed at random by a [`Grammar`], judged as any other case, and shrunk if
//! they breach.

mod attack;
mod grammar;

use anyhow::Result;

use crate::{catalogue::Case, evidence::Verdict, report::CaseReport};

pub use attack::Attack;
pub use grammar::Grammar;

/// Simplifies an attack that breached, for as long as it still does.
///
/// Takes the attack with its report, and returns the simplest one found with the report that `run`
/// gave for it.
pub async fn shrink(
    mut smallest: (Attack, CaseReport),
    mut run: impl AsyncFnMut(Case) -> Result<CaseReport>,
) -> Result<(Attack, CaseReport)> {
    let (attack, _) = &smallest;
    let mut untried = attack.simplifications();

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
        let steps_of = |index| {
            let case = grammar.attack(1, index).case().unwrap();
            format!("{:?}", case.payload().all_steps())
        };

        let distinct: BTreeSet<_> = (0..300).map(steps_of).collect();
        assert!(distinct.len() > 290, "attacks vary");
        assert!(distinct.contains(&steps_of(7)), "an index gives the same attack again");
        assert!(!distinct.iter().any(|steps| steps.contains('$')), "every choice is filled");
    }
}
