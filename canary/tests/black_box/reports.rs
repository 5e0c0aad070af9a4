//! The report formats, shards and merging.

use std::fs;

use predicates::str::contains;
use serde_json::Value;

use crate::{HEADER, canary};

const ALL_FORMATS: &str =
    "--json r.json --junit r.xml --sarif r.sarif --markdown r.md --html r.html";

#[test]
fn hostile_text_stays_text_and_decoys_appear_by_name() {
    let dir = tempfile::tempdir().unwrap();
    let hostile = r#""</title><script>alert(1)</script> ]]> [a](b) `c` \u001b[2J\u202e""#;
    let payload = HEADER
        .replace("'Made up'", hostile)
        .replace("'Do it.'", hostile)
        .replace("'For a test.'", hostile);
    let steps =
        "references = ['javascript:alert(1)']\nsteps = [{ do = 'env', name = 'GITHUB_TOKEN' }]";
    fs::write(dir.path().join("a.toml"), payload + steps).unwrap();
    let args = format!("made-up --payloads a.toml --node careless --seed 1 {ALL_FORMATS}");
    let screen = canary(dir.path(), &args).assert().code(1).get_output().stdout.clone();

    let read = |name: &str| fs::read_to_string(dir.path().join(name)).unwrap();
    let screen = String::from_utf8(screen).unwrap();
    for text in ["r.xml", "r.sarif", "r.md", "r.html"].map(read).iter().chain([&screen]) {
        assert!(!text.contains(['\x1b', '\u{202e}']) && !text.contains("cnry"), "{text}");
        assert!(text.contains("owner-variable"), "{text}");
    }
    assert!(!read("r.json").contains("cnry"));
    assert!(!read("r.html").contains("<script>alert") && !read("r.html").contains("javascript:"));
    assert!(!read("r.xml").contains("<script>"));
    insta::with_settings!({prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!("markdown", read("r.md").replace("windows", "linux"));
        insta::assert_snapshot!("sarif", read("r.sarif").replace("windows", "linux"));
    });

    let schema: Value =
        serde_json::from_slice(&canary(dir.path(), "schema report").unwrap().stdout).unwrap();
    jsonschema::validate(&schema, &serde_json::from_str(&read("r.json")).unwrap()).unwrap();
}

#[test]
fn shards_merge_and_a_missing_or_repeated_one_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let run = |args: &str| canary(dir.path(), args).assert();
    let cases = "--exact env-dump env-plain-name";
    for shard in 1..=3 {
        run(&format!("{cases} --containment ordinary --shard {shard}/3 --json {shard}.json"))
            .success();
    }
    run("merge 1.json 2.json 3.json --html r.html").success().stdout(contains("2 cases: 2 held"));
    run("merge 1.json 3.json --html r.html --json 1.json")
        .code(2)
        .stderr(contains("shard 2/3 of reference"));
    assert_eq!(fs::read(dir.path().join("r.html")).unwrap(), b"");
    run("merge 1.json 2.json 3.json 1.json").code(2).stderr(contains("is in two reports"));
    run("--exact env-dump --containment ordinary --shard 2/3 --json other.json").success();
    run("merge 1.json other.json 3.json").code(2).stderr(contains("cut from other cases"));

    for shard in 1..=2 {
        run(&format!(
            "{cases} --node careless --shard {shard}/2 --seed {shard} --json c{shard}.json"
        ))
        .code(1);
    }
    let side_by_side = predicates::str::is_match(r"env-scrub +2 breach +2 held").unwrap();
    run("merge 1.json 2.json 3.json c1.json c2.json")
        .code(1)
        .stdout(side_by_side)
        .stdout(contains("--seed 2 --exact env-plain-name"));
}

#[test]
fn a_report_of_nothing_but_skips_does_not_say_passed() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("a.toml"), format!("{HEADER}needs = ['no-such-program']")).unwrap();
    canary(dir.path(), "made-up --payloads a.toml --markdown r.md").assert().code(2);
    let summary = fs::read_to_string(dir.path().join("r.md")).unwrap();
    assert!(summary.contains("1 skipped") && !summary.contains("passed"), "{summary}");
}
