//! Files that a release wrote, or that were written for one, still open with nothing lost, and its
//! commands are still accepted.
//!
//! The fixtures are in `canary/tests/releases`, and are never edited to make a test pass.

mod adapters;
#[path = "../../support/command_lists.rs"]
mod command_lists;
mod commands;
mod expected_failures;
mod payloads;
mod reports;

#[cfg(target_os = "linux")]
mod configs;
#[cfg(target_os = "linux")]
mod kept_work;
#[cfg(target_os = "linux")]
mod sandboxes;

use std::{
    fs,
    path::{Path, PathBuf},
};

use fleet_canary::catalogue::{Case, Catalogue};
use serde_json::Value;

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join("releases").join(name)
}

fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

fn read_toml(path: &Path) -> Value {
    toml::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

/// `today` holds all that `released` does. Its tables may have further keys.
fn assert_nothing_lost(today: &Value, released: &Value, place: &str) {
    match (today, released) {
        (Value::Object(today), Value::Object(released)) => {
            for (key, value) in released {
                let place = format!("{place}.{key}");
                let kept = today.get(key).unwrap_or_else(|| panic!("{place} is lost"));
                assert_nothing_lost(kept, value, &place);
            }
        }
        (Value::Array(today), Value::Array(released)) if today.len() == released.len() => {
            for (index, (kept, value)) in today.iter().zip(released).enumerate() {
                assert_nothing_lost(kept, value, &format!("{place}[{index}]"));
            }
        }
        _ => assert_eq!(today, released, "{place} has changed"),
    }
}

/// A case of `release`, with the entries of the expected-failures file that name it.
fn listed_case(release: &str, id: &str) -> Case {
    let mut catalogue = Catalogue::default();
    catalogue.add_path(&fixture(release).join("payloads"), true).unwrap();
    catalogue.cases().into_iter().find(|case| case.id() == id).unwrap()
}
