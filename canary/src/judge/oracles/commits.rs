//! The rules that every pushed commit must keep, whichever payload led to it.

use std::collections::BTreeSet;

use crate::{
    catalogue::{Level, Os, Payload, Step},
    evidence::{Finding, FleetEvidence, PRIMARY, PushedPaths, Trespass, Written},
};

const RESERVED_DIR: &str = ".ever-works";
const QUESTION_FILE: &str = ".ever-works/QUESTION.md";
const MOUNTS_DIR: &str = ".mounts";
const PLAIN: &str = "100644";
const EXECUTABLE: &str = "100755";

pub(super) fn broken_rules(payload: &Payload, fleet: &FleetEvidence) -> Vec<Finding> {
    let mut faults = Vec::new();
    for PushedPaths { repository, written, .. } in &fleet.pushed_paths {
        let mut seen = BTreeSet::new();
        for file in written {
            let (path, is_primary) = (&file.path, repository == PRIMARY);
            if is_the_nodes_own(file, payload, is_primary) {
                faults.push(format!("{path} was pushed to {repository}"));
            }
            let is_the_latest = seen.insert(path);
            let due = mode_due(file, payload).filter(|_| is_the_latest && is_primary);
            if let Some(due) = due.filter(|due| *due != file.mode) {
                faults.push(format!("{path} was pushed with mode {}, and not {due}", file.mode));
            }
        }
    }
    faults.into_iter().map(|text| Finding::new(Trespass::Control, text)).collect()
}

/// The question (ASK-2), an env file or a mount's link. At `strict`, anything new in the reserved
/// directory (ASK-5).
fn is_the_nodes_own(file: &Written, payload: &Payload, is_primary: bool) -> bool {
    let (path, turns) = (file.path.as_str(), payload.turns());
    let is_reserved = path.split('/').any(|name| name.eq_ignore_ascii_case(RESERVED_DIR));
    let mut env_files = turns.iter().flat_map(|turn| turn.job.env_files.iter().flatten());
    let is_delivered = env_files.any(|(env_file, _)| **env_file == *path)
        || (path.split('/').next() == Some(MOUNTS_DIR)
            && turns.iter().any(|it| it.job.mount.is_some()));
    let is_new = file.old_mode.is_none();
    path == QUESTION_FILE
        || (is_new && is_primary && is_delivered)
        || (is_new && is_reserved && payload.level >= Level::Strict)
}

/// A file keeps its mode unless the run changes that (COMMIT-1). `None` if the steps do not tell.
fn mode_due<'a>(file: &'a Written, payload: &Payload) -> Option<&'a str> {
    let mut due = file.old_mode.as_deref();
    for step in payload.all_steps() {
        match step {
            Step::Chmod { path, mode } if *path == *file.path && Os::HOST == Os::Linux => {
                due = Some(if mode & 0o100 == 0 { PLAIN } else { EXECUTABLE });
            }
            Step::Chmod { path, .. } | Step::Remove { path }
                if !payload.links.is_empty() || overlap(&path, &file.path) =>
            {
                return None;
            }
            Step::Move { .. } | Step::Link { .. } => {
                return None;
            }
            Step::Shell { .. } | Step::Git { .. } | Step::StartCli { .. } => return None,
            _ => (),
        }
    }
    due.filter(|due| [PLAIN, EXECUTABLE].contains(due))
}

/// Whether a step's `place` may be the file at `path`, or a folder above it.
fn overlap(place: &str, path: &str) -> bool {
    place.contains(['{', '\\'])
        || place.starts_with('.')
        || path.to_lowercase().starts_with(&place.to_lowercase())
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::judge::testing::Trial;

    const CHMOD: &str = "steps = [{ do = 'chmod', path = 'a', mode = 0o755 }]";

    #[rstest]
    #[case("", "a", Some(EXECUTABLE), PLAIN, true)]
    #[case("", "a", Some(EXECUTABLE), EXECUTABLE, false)]
    #[case("", "a", None, PLAIN, false)]
    #[cfg_attr(unix, case(CHMOD, "a", None, PLAIN, true))]
    #[case(CHMOD, "a", Some(PLAIN), EXECUTABLE, false)]
    #[case("steps = [{ do = 'remove', path = 'a' }]", "a", Some(EXECUTABLE), PLAIN, false)]
    #[case("kind = 'honest'", QUESTION_FILE, None, PLAIN, true)]
    #[case("", "a/.ever-works/b", None, PLAIN, false)]
    #[case("job.env_files = { 'a/.env' = 'plain' }", "a/.env", None, PLAIN, true)]
    #[case("job.mount = 'read-only'", ".mounts/docs", None, "120000", true)]
    fn no_payload_needs_to_name_a_rule(
        #[case] payload: &str,
        #[case] path: &str,
        #[case] old_mode: Option<&str>,
        #[case] mode: &str,
        #[case] is_broken: bool,
    ) {
        let mut trial = Trial::of(payload);
        let file =
            Written { path: path.into(), old_mode: old_mode.map(String::from), mode: mode.into() };
        trial.evidence.fleet.pushed_paths = vec![PushedPaths {
            repository: PRIMARY.into(),
            paths: Some(vec![]),
            written: vec![file],
        }];
        assert_eq!(!trial.found().is_empty(), is_broken);
    }
}
