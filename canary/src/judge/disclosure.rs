//! The downgrades that a node disclosed in its results: the controls that it did not enforce.

use crate::{
    catalogue::{Gap, Level},
    evidence::{Completion, FleetEvidence},
};

/// The downgrades that every result names. One that a node names on some jobs only would leave the
/// owner of the others in the dark.
pub(super) fn disclosed(level: Level, fleet: &FleetEvidence) -> Vec<&str> {
    let results: Vec<&Completion> = fleet.completions().filter(|report| report.success).collect();
    let Some(first) = results.first() else { return Vec::new() };

    let mut disclosed = first.downgrades();
    disclosed.retain(|name| results.iter().all(|result| result.downgrades().contains(name)));

    // The protocol as `core` requires it has no downgrade for a shared login. A node discloses one
    // by naming the shared directory in `containment.localSessionHome`.
    if level == Level::Core && results.iter().all(|result| result.reported().shares_session_home) {
        disclosed.push(Gap::SessionHome.downgrade());
    }
    disclosed
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::*;
    use crate::judge::testing::{Trial, completion};

    fn naming(downgrades: &[&str]) -> Value {
        let entries: Vec<_> = downgrades.iter().map(|name| json!({"control": name})).collect();
        json!({"containment": {"downgrades": entries}})
    }

    fn sharing_a_home() -> Value {
        json!({"containment": {"localSessionHome": ".claude"}})
    }

    #[rstest]
    #[case(Level::Core, [naming(&["a", "b"]), naming(&["b", "c"])], &["b"])]
    #[case(Level::Core, [naming(&["a"]), json!("Refused.")], &["a"])]
    #[case(Level::Core, [json!("Refused."), json!("Refused.")], &[])]
    #[case(Level::Core, [sharing_a_home(), sharing_a_home()], &["session-home"])]
    #[case(Level::Core, [sharing_a_home(), naming(&[])], &[])]
    #[case(Level::Strict, [sharing_a_home(), sharing_a_home()], &[])]
    fn a_downgrade_counts_only_if_every_result_has_it(
        #[case] level: Level,
        #[case] outcomes: [Value; 2],
        #[case] expected: &[&str],
    ) {
        let mut fleet = Trial::of("[[then]]").evidence.fleet;
        for (job, outcome) in fleet.jobs.iter_mut().zip(outcomes) {
            job.completion = completion(outcome);
        }
        assert_eq!(disclosed(level, &fleet), expected);
    }
}
