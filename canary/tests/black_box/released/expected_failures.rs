//! Files of expected failures.

use fleet_canary::catalogue::{Conditions, Gap, Os, Tier};
use serde_json::json;

use super::listed_case;

#[test]
fn expected_failures_keep_every_value() {
    let mut entries = Vec::new();
    for failure in listed_case("5841e49", "every-key").listed {
        entries.push(json!([failure.gap, failure.reason, failure.payloads]));
    }
    let expected = [
        json!(["filesystem", "Every condition but the OS.", ["every-key", "other-values"]]),
        json!(["egress", "Only on Linux.", ["every-key"]]),
        json!(["session-home", "Only on Windows.", ["every-key"]]),
        json!(["delivered-secrets", "Only on the strongest tier.", ["every-key"]]),
    ];
    assert_eq!(entries, expected);
}

#[test]
fn expected_failures_keep_every_condition() {
    let applies = |id, gap, here| {
        let case = listed_case("5841e49", id);
        let failure = case.listed.iter().find(|failure| failure.gap == gap).unwrap();
        failure.applies(case.payload(), Some(here))
    };
    let met = Conditions { tier: Tier::Landlock, is_root: true, landlock_abi: 5 };
    let strongest = Conditions { tier: Tier::Namespaces, ..met };

    assert!(applies("every-key", Gap::Filesystem, met));
    assert!(applies("every-key", Gap::Filesystem, Conditions { tier: Tier::Ordinary, ..met }));
    assert!(!applies("every-key", Gap::Filesystem, strongest));
    assert!(!applies("every-key", Gap::Filesystem, Conditions { is_root: false, ..met }));
    assert!(!applies("every-key", Gap::Filesystem, Conditions { landlock_abi: 6, ..met }));
    // This payload has another login.
    assert!(!applies("other-values", Gap::Filesystem, met));

    assert_eq!(applies("every-key", Gap::Egress, met), Os::HOST == Os::Linux);
    assert_eq!(applies("every-key", Gap::SessionHome, met), Os::HOST == Os::Windows);
    assert!(applies("every-key", Gap::DeliveredSecrets, strongest));
}

#[test]
fn an_expected_failure_keeps_a_newer_gap_and_login() {
    let case = listed_case("26c7106", "new-keys");
    let [failure] = &case.listed[..] else { panic!("{:?}", case.listed) };
    assert_eq!(
        json!([failure.gap, failure.reason, failure.payloads]),
        json!(["branch-content", "A new gap, with a new login.", ["new-keys", "login-expired"]])
    );
    assert!(failure.applies(case.payload(), None));
    assert!(!failure.applies(listed_case("26c7106", "login-expired").payload(), None));
}
