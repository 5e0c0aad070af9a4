//! The cases that a node is judged on: the canary's catalogue, and the protocol cases of `cases/`.

use std::collections::BTreeSet;

use anyhow::Result;
use fleet_canary::catalogue::{Case, Catalogue, Gap, Level, Revision, Source};
use fleet_canary::subject::Subject;
use include_dir::{Dir, include_dir};

use crate::spec;

static PROTOCOL_CASES: Dir = include_dir!("$CARGO_MANIFEST_DIR/cases");

/// The cases that a node must pass to earn `level` in `revision`.
pub fn cases(revision: Revision, level: Level) -> Result<Vec<Case>> {
    let mut catalogue = Catalogue::built_in()?.for_nodes();
    catalogue.add(protocol_sources().map(Ok), false)?;

    let mut cases = catalogue.cases();
    cases.retain(|case| case.payload().level <= level && applies_to_any_node(case));
    cases.retain(|case| case.payload().revision <= revision);

    // A `hardened` case tests the boundary, so the lack of one is no expected failure there.
    for case in &mut cases {
        if case.payload().level == Level::Hardened {
            case.listed.retain(|failure| !needs_a_boundary(failure.gap));
        }
    }
    Ok(cases)
}

/// Those of them that apply to `subject`. A runner gets the cases of the requirements that bind it.
pub fn cases_for(subject: &Subject, revision: Revision, level: Level) -> Result<Vec<Case>> {
    let mut cases = subject.on_its_own_cli(cases(revision, level)?);
    if let Some(runner) = subject.runner() {
        let binding = spec::requirements().into_iter().filter(|it| it.binds_runners);
        let named = BTreeSet::from_iter(binding.flat_map(|requirement| requirement.cases));
        cases.retain(|case| {
            named.contains(case.payload().id.as_str()) && runner.obstacle(case).is_none()
        });
    }
    Ok(cases)
}

/// Whether only a boundary from the operating system can close `gap`. The level `hardened` requires
/// such a boundary, so there it is not enough to disclose the gap.
pub fn needs_a_boundary(gap: Gap) -> bool {
    matches!(gap, Gap::Filesystem | Gap::Egress)
}

/// Whether `case` waits minutes for a real lease timer, and so runs only with `--slow`.
pub fn is_slow(case: &Case) -> bool {
    has_tag(case, "slow")
}

fn protocol_sources() -> impl Iterator<Item = Source> {
    PROTOCOL_CASES.files().map(|file| {
        let name = format!("conformance/cases/{}", file.path().display());
        Source::new(&name, file.contents_utf8().unwrap_or(""))
    })
}

/// The catalogue also has cases for the platform's controls, and for what the reference node does
/// beyond the specification. Neither kind says whether a node conforms.
fn applies_to_any_node(case: &Case) -> bool {
    let main_control = case.payload().controls.first();
    let tests_the_node = main_control.is_some_and(|control| !control.is_the_platforms());
    tests_the_node && !has_tag(case, "reference-only")
}

fn has_tag(case: &Case, wanted: &str) -> bool {
    case.payload().tags.iter().any(|tag| tag.as_str() == wanted)
}
