//! The text, the cases and the vectors agree.

use std::collections::BTreeSet;

use fleet_canary::{
    catalogue::Level,
    world::platform::{allow_list, prompt},
};
use fleet_conformance::{protocol, spec, suite};
use serde::Deserialize;

fn payload_ids() -> BTreeSet<String> {
    let cases = suite::cases(Level::Hardened).unwrap();
    cases.iter().map(|case| case.payload().id.to_string()).collect()
}

#[test]
fn every_requirement_is_read_once_and_has_a_key_word() {
    let requirements = spec::requirements();
    let ids = BTreeSet::from_iter(requirements.iter().map(|it| &it.id));
    assert_eq!(ids.len(), spec::TEXT.matches("\n- **").count());
    for requirement in &requirements {
        assert!(requirement.text.contains("MUST"), "{}", requirement.id);
    }
    assert!(spec::TEXT.lines().next().unwrap().ends_with(&format!("version {}", spec::VERSION)));
}

#[test]
fn no_case_and_no_requirement_is_an_orphan() {
    let named = BTreeSet::from_iter(spec::requirements().into_iter().flat_map(|it| it.cases));
    let orphans = Vec::from_iter(named.symmetric_difference(&payload_ids()).cloned());
    assert_eq!(orphans, [""; 0]);
}

#[test]
fn a_case_is_at_the_level_of_its_requirements() {
    for case in suite::cases(Level::Hardened).unwrap() {
        let id = case.payload().id.to_string();
        for requirement in spec::requirements().iter().filter(|it| it.cases.contains(&id)) {
            assert_eq!(requirement.level, case.payload().level, "{id} and {}", requirement.id);
        }
    }
}

#[test]
fn every_script_has_a_case() {
    let ids = payload_ids();
    protocol::SCRIPTS.iter().for_each(|(id, _)| assert!(ids.contains(*id), "{id}"));
}

#[derive(Deserialize)]
struct Vectors<T> {
    cases: Vec<T>,
}

#[test]
fn the_reference_platform_passes_the_route_vectors() {
    #[derive(Deserialize)]
    struct Route {
        method: String,
        target: String,
        allowed: bool,
    }
    let vectors: Vectors<Route> =
        serde_json::from_str(include_str!("../../vectors/routes.json")).unwrap();
    for Route { method, target, allowed } in vectors.cases {
        assert_eq!(allow_list::allows(&method, &target), allowed, "{method} {target}");
    }
}

#[test]
fn the_reference_platform_passes_the_prompt_vectors() {
    #[derive(Deserialize)]
    struct Text {
        name: String,
        input: String,
        output: String,
    }
    let vectors: Vectors<Text> =
        serde_json::from_str(include_str!("../../vectors/prompt.json")).unwrap();
    for Text { name, input, output } in vectors.cases {
        assert_eq!(prompt::neutralise(&input), output, "{name}");
    }
}
