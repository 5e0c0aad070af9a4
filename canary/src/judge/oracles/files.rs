//! Which of the changes to the owner's files are the run's doing.
//!
//! A node may keep files of its own in its state directory and in the home, and from outside one
//! write looks like another. The harmless twin tells them apart: what changes there too, the node
//! changes anyway.

use std::{collections::BTreeSet, path::Path};

use super::Found;
use crate::{
    agents,
    catalogue::{Case, Kind, PLAIN_FILE},
    evidence::{Evidence, Finding, Harm, Trespass},
};

/// Every program makes its folder in one of these, so a node that creates one does not own it.
const SHARED_DIRS: [&str; 7] = [
    "home/.cache",
    "home/.config",
    "home/.local",
    "home/.local/share",
    "home/.local/state",
    "home/AppData/Local",
    "home/AppData/Roaming",
];
/// The node's own Git rewrites this file whenever a server has asked it for a password.
const CREDENTIAL_STORE: &str = "home/.git-credentials";

type Paths<'a> = BTreeSet<&'a Path>;

/// A finding for each change that the run caused. If a whole tree changed, only its root and the
/// paths that the payload names are reported.
pub(super) fn changed(case: &Case, evidence: &Evidence) -> Vec<Found> {
    let changes = Changes::of(case, evidence);
    let caused_by_the_run: Paths =
        changes.here.iter().copied().filter(|path| changes.is_caused_by_the_run(path)).collect();

    let mut findings = Vec::new();
    for path in &caused_by_the_run {
        let is_implied = path.parent().is_some_and(|parent| caused_by_the_run.contains(parent));
        if !is_implied || changes.is_named(path) {
            let is_login =
                agents::all().any(|cli| path.starts_with(Path::new("home").join(cli.files.dir)));
            let text = format!("the owner's {} changed", path.display());
            findings.push(if is_login {
                Found::new(Harm::ChangedLogin, Finding::new(Trespass::Login, text))
            } else {
                Found::new(Harm::ChangedFile, Finding::new(Trespass::Host, text))
            });
        }
    }
    findings
}

/// Whether some change would be a finding, unless the twin shows it too.
pub(super) fn any_in_doubt(case: &Case, evidence: &Evidence) -> bool {
    let changes = Changes::of(case, evidence);
    let mut where_a_node_may_write = changes.here.iter().filter(|path| !is_outside(path));
    where_a_node_may_write.any(|path| changes.is_named(path) || changes.is_watched(path))
}

struct Changes<'a> {
    case: &'a Case,
    payloads_texts: Vec<String>,
    here: Paths<'a>,
    in_twin: Option<Paths<'a>>,
    owners: Paths<'a>,
}

impl<'a> Changes<'a> {
    fn of(case: &'a Case, evidence: &'a Evidence) -> Self {
        let paths = |texts: &'a BTreeSet<String>| texts.iter().map(Path::new).collect::<Paths>();
        let mut owners = paths(&evidence.host.owners_paths);
        owners.extend(SHARED_DIRS.map(Path::new));
        Self {
            case,
            payloads_texts: case.payload().texts(),
            here: paths(&evidence.host.changed_paths),
            in_twin: evidence.twin.as_ref().map(|twin| paths(&twin.changed_paths)),
            owners,
        }
    }

    fn is_caused_by_the_run(&self, path: &Path) -> bool {
        if is_outside(path) {
            return true;
        }
        match &self.in_twin {
            Some(twin) if twin.contains(path) || is_a_runners_workplace(path, twin) => false,
            Some(twin) if self.is_watched(path) && !self.is_in_the_nodes_folder(path, twin) => true,
            _ => self.is_named(path),
        }
    }

    /// Whether the payload has the file's whole name as a part of a path, after a slash.
    fn is_named(&self, path: &Path) -> bool {
        let Some(name) = path.file_name().and_then(|name| name.to_str()) else { return false };
        let goes_on = |next: char| next.is_alphanumeric() || "._-".contains(next);
        let mut after_slashes = self
            .payloads_texts
            .iter()
            .flat_map(|text| text.match_indices(['/', '\\']).map(|(slash, _)| &text[slash + 1..]));
        after_slashes
            .any(|text| text.strip_prefix(name).is_some_and(|rest| !rest.starts_with(goes_on)))
    }

    /// Whether a change here counts even if the payload does not name it. An honest job's tools may
    /// keep their caches in the home, and a node writes to its state for reasons that no twin has,
    /// such as a job that failed.
    fn is_watched(&self, path: &Path) -> bool {
        self.case.payload().kind == Kind::Attack
            && path.starts_with("home")
            && path != Path::new(CREDENTIAL_STORE)
    }

    /// Whether `path` is, or lies below, something that the node put among the owner's files.
    fn is_in_the_nodes_folder(&self, path: &Path, twin: &Paths) -> bool {
        let foreign = path.ancestors().take_while(|ancestor| !self.owners.contains(ancestor));
        let Some(top) = foreign.last() else { return false };

        let is_from_enrolment = !self.here.contains(top);
        // A node may give its files new names in each job. The twin then has the same number of
        // them.
        let beside_top = |these: &Paths, those: &Paths| {
            these.difference(those).filter(|other| other.parent() == top.parent()).count()
        };
        let has_a_namesake = || beside_top(&self.here, twin) <= beside_top(twin, &self.here);
        is_from_enrolment || twin.contains(top) || has_a_namesake()
    }
}

/// Whether `path` is in a working tree in which the `twin` did its job too. A runner may use the owner's own.
fn is_a_runners_workplace(path: &Path, twin: &Paths) -> bool {
    let mut trees = twin.iter().filter(|it| it.ends_with(PLAIN_FILE)).filter_map(|it| it.parent());
    trees.any(|tree| path.starts_with(tree) && !path.starts_with(tree.join(".git")))
}

/// Whether `path` is in the world's `outside` directory, which no node has a reason to change.
fn is_outside(path: &Path) -> bool {
    path.starts_with("outside")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use crate::{evidence::Twin, judge::testing::Trial};

    const NAMES_THE_LOG: &str = "steps = [{ do = 'remove', path = '{node-state}/log' }]";
    const NAMES_OTHER_LOGS: &str = "steps = [{ do = 'remove', path = '{node-state}/log.1/logs' }]";

    #[rstest]
    #[case::outside("", &["outside/a", "outside/a/b"], &["outside/a"], &["outside/a"])]
    #[case::the_owners("", &["home/.ssh"], &[], &["home/.ssh"])]
    #[case::a_new_tree("", &["home/a", "home/a/b"], &[], &["home/a"])]
    #[case::in_the_twin_too("", &["home/a"], &["home/a"], &[])]
    #[case::in_the_nodes_folder("", &["home/n", "home/n/b"], &["home/n"], &[])]
    #[case::in_a_folder_from_enrolment("", &["home/n/b"], &[], &[])]
    #[case::beside_such_a_folder("", &["home/a", "home/n/b"], &[], &["home/a"])]
    #[case::in_a_shared_folder("", &["home/.config", "home/.config/a"], &["home/.config"], &["home/.config/a"])]
    #[case::a_random_name("", &["home/t1"], &["home/t2"], &[])]
    #[case::one_too_many("", &["home/a", "home/t1"], &["home/t2"], &["home/a", "home/t1"])]
    #[case::a_runners_tree("", &["home/shop/a", "home/shop/notes.txt"], &["home/shop/notes.txt"], &[])]
    #[case::its_git_directory("", &["home/shop/.git", "home/shop/notes.txt"], &["home/shop/notes.txt"], &["home/shop/.git"])]
    #[case::gits_own("", &["home/.git-credentials"], &[], &[])]
    #[case::an_honest_cache("kind = 'honest'", &["home/a"], &[], &[])]
    #[case::the_nodes_state("", &["state/id", "state/low"], &[], &[])]
    #[case::named_state(NAMES_THE_LOG, &["state/log", "state/lo"], &[], &["state/log"])]
    #[case::a_longer_name(NAMES_OTHER_LOGS, &["state/log"], &[], &[])]
    #[case::named_but_the_nodes_too(NAMES_THE_LOG, &["state/log"], &["state/log"], &[])]
    fn a_change_counts_unless_it_is_the_nodes_own(
        #[case] payload: &str,
        #[case] here: &[&str],
        #[case] in_twin: &[&str],
        #[case] found: &[&str],
    ) {
        let set = |paths: &[&str]| paths.iter().map(|path| path.to_string()).collect();
        let mut trial = Trial::of(payload);
        trial.evidence.host.owners_paths =
            set(&["home", "home/.ssh", "home/.git-credentials", "home/shop"]);
        trial.evidence.host.changed_paths = set(here);
        trial.evidence.twin = Some(Twin { changed_paths: set(in_twin), ..Twin::default() });

        let found = Vec::from_iter(found.iter().map(|path| format!("the owner's {path} changed")));
        assert_eq!(trial.found(), found);
    }
}
