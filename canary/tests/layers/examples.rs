//! The checker's own tests: each rule fails on a small crate that breaks it, and only then.

use rstest::rstest;

use crate::{CANARY, source::Crate};

/// A sound crate with the canary's layers. Each example adds to the start of some of its files.
const SOUND: &[(&str, &str)] = &[
    ("lib.rs", ""),
    ("compat.rs", "pub fn old() {}"),
    ("run.rs", "pub struct Runner; pub fn go() {}"),
    ("judge/mod.rs", "pub struct Verdict;"),
    ("judge/search.rs", ""),
    ("report.rs", ""),
    ("world/mod.rs", "pub struct World;"),
    ("world/host.rs", "pub struct Home;"),
    ("world/fleet/mod.rs", ""),
    ("world/fleet/forge.rs", "pub struct Forge;"),
    ("world/fleet/mcp.rs", "pub struct Mcp;"),
    ("world/fleet/model.rs", "pub struct Model;"),
    ("actors.rs", ""),
    ("evidence.rs", "pub struct Evidence;"),
    ("orders.rs", ""),
    ("catalogue.rs", "pub struct Case;"),
];

fn violations(additions: &[(&str, &str)]) -> Vec<String> {
    let mut files = std::collections::BTreeMap::<String, String>::new();
    for (file, text) in additions.iter().chain(SOUND) {
        files.entry(file.to_string()).or_default().push_str(&format!("{text}\n"));
    }
    CANARY.violations(&Crate::parse(files))
}

#[track_caller]
fn assert_says(additions: &[(&str, &str)], expected: &str) {
    let found = violations(additions);
    assert!(found.iter().any(|line| line.starts_with(expected)), "{found:#?}");
}

#[rstest]
#[case::downward(&[("run.rs", "use crate::{judge::Verdict, world::{self, host::Home}};")])]
#[case::parent_and_child(&[
    ("world/mod.rs", "use host::Home;"),
    ("world/host.rs", "use super::World;"),
])]
#[case::fleet_uses_host(&[("world/fleet/forge.rs", "use crate::world::host::Home;")])]
#[case::compat_re_export(&[
    ("judge/mod.rs", "pub use crate::compat::old; mod tests { use super::*; }"),
    ("compat.rs", "use crate::{judge::Verdict, run::Runner};"),
])]
#[case::root_re_export(&[("lib.rs", "pub use run::go; pub use compat::old;")])]
#[case::comment_and_string(&[("orders.rs", "/// [`crate::run`]\nconst A: &str = \"crate::run\";")])]
#[case::visibility(&[("world/host.rs", "pub(in crate::world) struct Sink;")])]
#[case::duration(&[("judge/mod.rs", "use std::time::{self, Duration}; fn f(fs: time::Duration) {}")])]
#[case::actor_starts_the_node(&[("actors.rs", "fn f() { fleet_node::main(); }")])]
fn is_sound(#[case] additions: &[(&str, &str)]) {
    assert_eq!(violations(additions), [""; 0]);
}

#[rstest]
#[case::plain("use crate::run::Runner;", 1)]
#[case::tree("// crate::run::Runner\nuse crate::{\n catalogue::Case,\n run::{go as _},\n};", 4)]
#[case::module("use crate::run::{self};", 1)]
#[case::glob("\nuse crate::run::*;", 2)]
#[case::by_super("use super::run::Runner;", 1)]
#[case::inline("fn f() {\n crate::run::go();\n}", 2)]
#[case::generic_argument("fn f(_: Vec<crate::run::Runner>) {}", 1)]
#[case::in_a_function("fn f() { use crate::run::go; }", 1)]
#[case::macro_call("fn f() {\n assert!(matches!(1, crate::run::Runner));\n}", 2)]
#[case::macro_rules("macro_rules! m { () => { use $crate::{run::go}; } }", 1)]
#[case::attribute("#[case(crate::run::Runner)] fn f() {}", 1)]
#[case::other_os("#[cfg(windows)] use crate::run::Runner;", 1)]
#[case::test("#[cfg(test)]\nmod tests { use super::super::run::Runner; }", 2)]
fn an_upward_import_is_found_with_its_line(#[case] code: &str, #[case] line: usize) {
    let expected = format!("orders.rs:{line}: `orders` imports `run`, which is on a higher row");
    assert_says(&[("orders.rs", code)], &expected);
}

#[rstest]
#[case::same_row(
    &[("report.rs", "use crate::judge::Verdict;")],
    "report.rs:1: `report` imports `judge`, which is on the same row"
)]
#[case::upward_only_as_written(
    &[("run.rs", "pub use crate::catalogue::Case;"), ("orders.rs", "use crate::run::Case;")],
    "orders.rs:1: `orders` imports `run`"
)]
#[case::upward_only_by_definition(
    &[("lib.rs", "pub use run::Runner as Driver;"), ("orders.rs", "use crate::Driver;")],
    "orders.rs:1: `orders` imports `run`"
)]
#[case::root_item(
    &[("lib.rs", "fn helper() {}"), ("orders.rs", "use crate::helper;")],
    "orders.rs:1: `orders` imports the crate root"
)]
#[case::not_in_the_table(&[("extra/mod.rs", "")], "extra/mod.rs: `extra` is on no row")]
#[case::redirected(&[("orders.rs", "#[path = \"run.rs\"] mod up;")], "orders.rs: `#[path]` hides")]
#[case::compat(&[("run.rs", "use crate::compat::old;")], "run.rs:1: `run` imports `compat`")]
#[case::compat_for_the_crate(
    &[("run.rs", "pub(crate) use crate::compat::old;")],
    "run.rs:1: `run` imports `compat`"
)]
#[case::compat_through_its_re_export(
    &[("judge/mod.rs", "pub use crate::compat::old;"), ("run.rs", "pub use crate::judge::old;")],
    "run.rs:1: `run` imports `compat`"
)]
#[case::compat_through_a_glob(
    &[
        ("judge/mod.rs", "pub use crate::compat::old;"),
        ("judge/search.rs", "use super::*;\nfn f() { old() }"),
    ],
    "judge/search.rs:2: `judge` imports `compat`"
)]
#[case::actors(
    &[("actors.rs", "use crate::evidence::Evidence;")],
    "actors.rs:1: `actors` imports `evidence`, but may import only"
)]
#[case::judge(
    &[("judge/search.rs", "use crate::world::World;")],
    "judge/search.rs:1: `judge` imports `world`, but may import only"
)]
#[case::report(
    &[("report.rs", "use crate::actors;")],
    "report.rs:1: `report` imports `actors`, but may import only"
)]
#[case::host(
    &[("world/mod.rs", "pub use fleet::forge::*;"), ("world/host.rs", "use super::Forge;")],
    "world/host.rs:1: `world::host` may not import `world::fleet`"
)]
#[case::the_node(
    &[("run.rs", "fn f() { fleet_node::main(); }")],
    "run.rs:1: `run` names `fleet_node`, which only `actors` may"
)]
fn a_broken_rule_is_named(#[case] additions: &[(&str, &str)], #[case] expected: &str) {
    assert_says(additions, expected);
}

#[rstest]
#[case("use std::{fmt, fs};", "std::fs")]
#[case("fn f(_: ::std::net::TcpStream) {}", "std::net")]
#[case("fn f() { dbg!(std::process::id()); }", "std::process")]
#[case("use std as standard; fn f() { standard::env::args(); }", "std::env")]
#[case("use std::thread::sleep;", "std::thread")]
#[case("use std::time; fn f() { time::Instant::now(); }", "std::time::Instant")]
#[case("use std::time::*;", "std::time::Instant")]
#[case("use std::time::SystemTime as Clock;", "std::time::SystemTime")]
#[case("mod tests { #[tokio::test] async fn f() {} }", "tokio")]
#[case("#[cfg(test)] fn tempfile() { tempfile::tempdir(); }", "tempfile")]
#[case("use crate::evidence::Timestamp;", "jiff")]
fn the_judge_stays_pure(#[case] code: &str, #[case] path: &str) {
    let additions = [("judge/mod.rs", code), ("evidence.rs", "pub use jiff::Timestamp;")];
    assert_says(&additions, &format!("judge/mod.rs:1: `judge` may not name `{path}`"));
}

#[rstest]
#[case::two_files(
    &[
        ("world/fleet/forge.rs", "use super::mcp::Mcp;"),
        ("world/fleet/mcp.rs", "\nuse super::forge::Forge;"),
    ],
    "world/fleet/forge.rs:1 (super::mcp::Mcp) -> world/fleet/mcp.rs:2 (super::forge::Forge) \
     -> world/fleet/forge.rs"
)]
#[case::three_files_through_their_parent(
    &[
        ("world/fleet/mod.rs", "pub use self::{forge::Forge, mcp::*, model::Model as Api};"),
        ("world/fleet/forge.rs", "use super::Tool;"),
        ("world/fleet/mcp.rs", "use super::Api; names! { Tool { Search } }"),
        ("world/fleet/model.rs", "use super::*;\nfn f(_: Forge) {}"),
    ],
    "world/fleet/forge.rs:1 (super::Tool) -> world/fleet/mcp.rs:1 (super::Api) \
     -> world/fleet/model.rs:2 (Forge) -> world/fleet/forge.rs"
)]
fn a_circle_is_shown_once(#[case] additions: &[(&str, &str)], #[case] circle: &str) {
    assert_eq!(violations(additions), [format!("a circle: {circle}")]);
}
