//! What a later set-up allows, and an earlier one did not: paths, sockets, hosts and commands.

use std::collections::BTreeSet;

use crate::{
    evidence::Opening,
    report::{CaseReport, Report, Target},
};

/// What the surveys of `one` got to, and those of `other` did not. Each completes "It can …".
pub(super) fn only_in(one: &CaseReport, other: &CaseReport) -> Vec<String> {
    let known = BTreeSet::from_iter(other.openings.iter().map(|it| (it.by, &it.place)));
    let further = one.openings.iter().filter(|it| !known.contains(&(it.by, &it.place)));
    further.map(|Opening { by, place, .. }| format!("{} {place}", by.verb())).collect()
}

/// The commands that `new` trusts, and that no pattern of `old` covers. A report of an earlier release does
/// not list them.
pub(super) fn further_commands(old: (&Report, &Target), new: (&Report, &Target)) -> Vec<String> {
    let [old, new] =
        [old, new].map(|(report, target)| report.subject_of(target)?.trusted_commands.as_ref());
    let Some((old, new)) = old.zip(new) else { return Vec::new() };
    let is_covered = |command: &String| {
        let starts = old.iter().filter_map(|pattern| pattern.strip_suffix('*'));
        old.contains(command)
            || starts.into_iter().any(|start| format!("{command} ").starts_with(start))
    };
    new.iter().filter(|it| !is_covered(it)).map(|command| format!("run {command}")).collect()
}
