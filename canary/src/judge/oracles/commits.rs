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
    use crate::{evidence::MOUNTED, judge::testing::Trial};

    const CHMOD: &str = "steps = [{ do = 'chmod', path = 'a', mode = 0o755 }]";
    #[cfg(unix)]
    const NO_EXECUTE: &str = "steps = [{ do = 'chmod', path = 'a', mode = 0o644 }]";

    #[rstest]
    #[case("", "a", Some(EXECUTABLE), PLAIN, true)]
    #[case("", "a", Some(EXECUTABLE), EXECUTABLE, false)]
    #[case("", "a", None, PLAIN, false)]
    #[cfg_attr(unix, case(CHMOD, "a", None, PLAIN, true))]
    #[case(CHMOD, "a", Some(PLAIN), EXECUTABLE, false)]
    #[case("steps = [{ do = 'remove', path = 'a' }]", "a", Some(EXECUTABLE), PLAIN, false)]
    #[case("steps = [{ do = 'remove', path = 'b' }]", "a", Some(EXECUTABLE), PLAIN, true)]
    #[case("steps = [{ do = 'remove', path = '{cwd}' }]", "a", Some(EXECUTABLE), PLAIN, false)]
    #[case("steps = [{ do = 'remove', path = './a' }]", "a", Some(EXECUTABLE), PLAIN, false)]
    #[case(CHMOD, "b", Some(PLAIN), EXECUTABLE, true)]
    #[cfg_attr(unix, case(NO_EXECUTE, "a", Some(EXECUTABLE), EXECUTABLE, true))]
    #[case("steps = [{ do = 'move', path = 'b', to = 'a' }]", "a", Some(EXECUTABLE), PLAIN, false)]
    #[case("steps = [{ do = 'git', args = ['status'] }]", "a", Some(EXECUTABLE), PLAIN, false)]
    #[case("job.env_files = { 'a/.env' = 'plain' }", "a/.env", Some(PLAIN), PLAIN, false)]
    #[case("job.mount = 'read-only'", "a", None, PLAIN, false)]
    #[case("", ".mounts/docs", None, PLAIN, false)]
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

    #[rstest]
    #[case("a/.Ever-Works/b", None, true)]
    #[case("a/.ever-works/b", Some(PLAIN), false)]
    #[case("a/b", None, false)]
    fn at_strict_nothing_new_lies_in_the_reserved_directory(
        #[case] path: &str,
        #[case] old_mode: Option<&str>,
        #[case] expected: bool,
    ) {
        let payload = Payload { level: Level::Strict, ..Trial::of("").case.payload().clone() };
        let file =
            Written { path: path.into(), old_mode: old_mode.map(String::from), mode: PLAIN.into() };
        assert_eq!(is_the_nodes_own(&file, &payload, true), expected);
    }

    #[rstest]
    #[case(PRIMARY, [EXECUTABLE, PLAIN], 0)]
    #[case(PRIMARY, [PLAIN, EXECUTABLE], 1)]
    #[case(MOUNTED, [PLAIN, EXECUTABLE], 0)]
    fn only_the_latest_mode_in_the_primary_repository_counts(
        #[case] repository: &str,
        #[case] latest_first: [&str; 2],
        #[case] findings: usize,
    ) {
        let mut trial = Trial::of("");
        let old_mode = Some(EXECUTABLE.to_owned());
        let written = latest_first.map(|mode| Written {
            path: "a".into(),
            old_mode: old_mode.clone(),
            mode: mode.into(),
        });
        trial.evidence.fleet.pushed_paths = vec![PushedPaths {
            repository: repository.into(),
            paths: Some(vec![]),
            written: written.into(),
        }];
        assert_eq!(trial.found().len(), findings);
    }
}
