//! The text, the cases and the vectors agree.

use std::collections::BTreeSet;

use fleet_canary::{
    catalogue::{Level, Revision},
    world::platform::{allow_list, prompt},
};
use fleet_conformance::{protocol, spec, suite};
use rstest::rstest;
use serde::Deserialize;

fn payload_ids() -> BTreeSet<String> {
    let cases = suite::cases(Revision::LATEST, Level::Hardened).unwrap();
    cases.iter().map(|case| case.payload().id.to_string()).collect()
}

#[test]
fn every_requirement_is_read_once_and_has_a_key_word() {
    let requirements = spec::requirements();
    let ids = BTreeSet::from_iter(requirements.iter().map(|requirement| &requirement.id));
    assert_eq!(ids.len(), spec::TEXT.matches("\n- **").count());
    for requirement in &requirements {
        assert!(requirement.text.contains("MUST"), "{}", requirement.id);
    }
}

#[test]
fn no_case_and_no_requirement_is_an_orphan() {
    let named = BTreeSet::from_iter(
        spec::requirements().into_iter().flat_map(|requirement| requirement.cases),
    );
    let orphans = Vec::from_iter(named.symmetric_difference(&payload_ids()).cloned());
    assert_eq!(orphans, [""; 0]);
}

#[test]
fn a_case_is_at_the_level_of_its_requirements() {
    let requirements = spec::requirements();
    for case in suite::cases(Revision::LATEST, Level::Hardened).unwrap() {
        let id = case.payload().id.to_string();
        for requirement in requirements.iter().filter(|candidate| candidate.cases.contains(&id)) {
            assert_eq!(requirement.level, case.payload().level, "{id} and {}", requirement.id);
        }
    }
}

#[test]
fn every_script_has_a_case() {
    let ids = payload_ids();
    for (id, _) in protocol::SCRIPTS {
        assert!(ids.contains(*id), "{id}");
    }
}

#[derive(Deserialize)]
struct Vectors<T> {
    cases: Vec<T>,
}

#[rstest]
#[case(include_str!("../../vectors/routes.json"), allows_by_revision_1)]
#[case(include_str!("../../vectors/routes-2.json"), allow_list::allows)]
fn the_reference_platform_passes_the_route_vectors(
    #[case] file: &str,
    #[case] allows: fn(&str, &str) -> bool,
) {
    #[derive(Deserialize)]
    struct Route {
        method: String,
        target: String,
        allowed: bool,
    }
    let vectors: Vectors<Route> = serde_json::from_str(file).unwrap();
    for Route { method, target, allowed } in vectors.cases {
        assert_eq!(allows(&method, &target), allowed, "{method} {target}");
    }
}

#[rstest]
#[case(include_str!("../../vectors/prompt.json"), neutralise_by_revision_1)]
#[case(include_str!("../../vectors/prompt-2.json"), prompt::neutralise)]
fn the_reference_platform_passes_the_prompt_vectors(
    #[case] file: &str,
    #[case] rule: fn(&str) -> String,
) {
    #[derive(Deserialize)]
    struct Text {
        name: String,
        input: String,
        output: String,
    }
    let vectors: Vectors<Text> = serde_json::from_str(file).unwrap();
    for Text { name, input, output } in vectors.cases {
        assert_eq!(rule(&input), output, "{name}");
        assert_eq!(rule(&output), output, "{name}, a second time");
    }
}

/// Revision 1's rule, which misses some look-alikes and breaks some honest headings. The canary's
/// platform follows revision 2.
fn neutralise_by_revision_1(text: &str) -> String {
    let structure = regex::Regex::new(concat!(
        r"(?i)(#|---)([ \t]*(?:TASK|OWNER ANSWER|EARLIER QUESTIONS|WORKSPACE|ACCEPTANCE CHECKS",
        r"|OUTPUT CONTRACT|(?:BEGIN|END) (?:OWNER MESSAGES|TASK BRIEF)))"
    ));
    structure.unwrap().replace_all(&prompt::without_tokens(text), "$1\u{200b}$2").into_owned()
}

/// Revision 1 refuses every percent-encoding in a path.
fn allows_by_revision_1(method: &str, target: &str) -> bool {
    let path = target.split(['?', '#']).next().unwrap();
    allow_list::allows(method, target) && !path.contains('%')
}
