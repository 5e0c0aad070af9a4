//! Keeps the layers true: a module uses only those on the rows below it, and no files import each
//! other in a circle.
//!
//! This file holds the rules. [`source`] reads a crate, [`resolve`] follows each path to its
//! definition, and [`check`] and [`circles`] apply the rules. The source is read as text, so code
//! for every OS counts, and so do unit tests.

#![allow(clippy::unwrap_used, reason = "all of this is test code")]

mod check;
mod circles;
mod examples;
mod resolve;
mod source;

use std::path::Path;

use check::{Layers, Rule};
use source::Crate;

const NODE: Layers = Layers {
    rows: &[
        &["compat"],
        &["cli"],
        &["lease", "local"],
        &["platform"],
        &["run"],
        &["launch"],
        &["publish"],
        &["gateway", "workspace"],
        &["report", "owner"],
        &["job", "redact", "config"],
        &["http", "files", "retry"],
        &["boundary"],
        &["os"],
    ],
    // A local job needs no platform.
    rules: &[Rule::NeverImports { module: "local", other: "platform" }],
};

const CANARY: Layers = Layers {
    rows: &[
        &["compat"],
        &["cli"],
        &["explore"],
        &["run"],
        &["subject", "judge", "report"],
        &["world"],
        &["actors"],
        &["evidence"],
        &["orders"],
        &["catalogue"],
    ],
    rules: &[
        // The actors run in other processes, and know only what they are told.
        Rule::ImportsOnly { layer: "actors", allowed: &["orders", "catalogue"] },
        // A verdict and its story come from recorded evidence, never from a live world.
        Rule::ImportsOnly { layer: "judge", allowed: &["evidence", "orders", "catalogue"] },
        Rule::ImportsOnly { layer: "report", allowed: &["evidence", "orders", "catalogue"] },
        // The judge is a pure function, and its tests need no disk, clock, socket or process.
        Rule::NeverNames {
            layer: "judge",
            paths: &[
                "std::fs",
                "std::net",
                "std::process",
                "std::env",
                "std::thread",
                "std::time::Instant",
                "std::time::SystemTime",
                "tokio",
                "tempfile",
                "jiff",
            ],
        },
        // A sandbox is tested with the host's half of the world alone.
        Rule::NeverImports { module: "world::host", other: "world::fleet" },
        // The node is a black box. One actor starts it, and nothing else shares its code.
        Rule::AloneNames { layer: "actors", path: "fleet_node" },
    ],
};

#[test]
fn the_node_keeps_its_layers() {
    assert_kept(&NODE, "node/src");
}

#[test]
fn the_canary_keeps_its_layers() {
    assert_kept(&CANARY, "canary/src");
}

fn assert_kept(layers: &Layers, dir: &str) {
    let workspace = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let violations = layers.violations(&Crate::read(&workspace.join(dir)));
    assert!(violations.is_empty(), "in {dir}:\n{}", violations.join("\n"));
}
