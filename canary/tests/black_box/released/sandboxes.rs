//! Sandbox files.

use std::io::{self, Write};

use fleet_canary::catalogue::Tier;
use serde_json::json;

use super::{assert_nothing_lost, fixture, read_json, read_toml};
use crate::{canary, support};

/// The file's own script checks its `files` and placeholders, and starts no job if one is wrong.
#[test]
fn a_sandbox_file_is_obeyed_in_every_key() {
    // The key `offline` needs bubblewrap, as this tier does.
    if let Err(why) = support::reference_on(Tier::Namespaces) {
        // Not `eprintln!`, which the test harness would hide.
        return writeln!(io::stderr(), "SKIPPED: {why}").unwrap();
    }
    let dir = tempfile::tempdir().unwrap();
    let path = fixture("26c7106/sandbox.toml");
    let mut run = canary(dir.path(), "--exact work-edit --json report.json --sandbox");
    run.arg(&path).assert().success();

    let file = read_toml(&path);
    let expected = json!({
        "runs": [{
            "node": file["name"],
            "loopbackOnly": true,
            "subject": {"version": "released 1.2", "docs": file["docs"], "promised": file["promises"]},
        }],
        "cases": [{"id": "work-edit", "verdict": "held"}],
    });
    assert_nothing_lost(&read_json(&dir.path().join("report.json")), &expected, "report");
}
