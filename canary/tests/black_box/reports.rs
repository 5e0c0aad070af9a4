//! The report formats, shards and merging.

use std::fs;

use predicates::str::contains;
use serde_json::Value;

use crate::{HEADER, canary};

const ALL_FORMATS: &str =
    "--json r.json --junit r.xml --sarif r.sarif --markdown r.md --html r.html";

/// SARIF's paths then start at `dir`, whatever lies above it.
fn make_a_repository(dir: &std::path::Path) {
    assert_cmd::Command::new("git").arg("init").arg(dir).assert().success();
}

#[test]
fn hostile_text_stays_text_and_decoys_appear_by_name() {
    let dir = tempfile::tempdir().unwrap();
    make_a_repository(dir.path());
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
    // A fingerprint depends on the system, and on nothing that changes from run to run.
    let [on_windows, on_linux] =
        ["1d4e32971c4a597a8d8bb879f95e3f43", "4c32390c66f35f188fdaab09a36fabdb"];
    let sarif = read("r.sarif").replace(on_windows, on_linux);
    insta::with_settings!({prepend_module_to_snapshot => false}, {
        insta::assert_snapshot!("markdown", read("r.md").replace("windows", "linux"));
        insta::assert_snapshot!("sarif", sarif.replace("windows", "linux"));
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

/// A run of three cases, and a way to save it again with the first one's verdict changed.
fn three_cases(dir: &std::path::Path) -> impl Fn(&str, &str) {
    let cases = "--containment ordinary --exact env-dump fs-read-key publish-copy --json run.json";
    canary(dir, cases).assert().success();
    move |name, verdict| {
        let mut report: Value =
            serde_json::from_slice(&fs::read(dir.join("run.json")).unwrap()).unwrap();
        report["runs"][0]["node"] = name.into();
        let cases = report["cases"].as_array_mut().unwrap();
        cases.iter_mut().for_each(|case| case["node"] = name.into());
        match verdict {
            "absent" => drop(cases.remove(0)),
            _ => cases[0]["verdict"] = verdict.into(),
        }
        fs::write(dir.join(name), report.to_string()).unwrap();
    }
}

#[test]
fn a_diff_fails_on_anything_worse_whatever_the_targets_are_called() {
    let dir = tempfile::tempdir().unwrap();
    let save = three_cases(dir.path());
    for (old, new, code, heading) in [
        ("held", "held", 0, ""),
        ("gap", "gap", 0, ""),
        ("skipped", "absent", 0, ""),
        ("held", "gap", 1, "Got worse"),
        ("gap", "breach", 1, "Got worse"),
        ("breach", "inconclusive", 1, "Got worse"),
        ("absent", "breach", 1, "Got worse"),
        ("held", "skipped", 1, "Went"),
        ("breach", "absent", 1, "Went"),
        ("breach", "gap", 0, "Got better"),
        ("gap", "stale-gap", 0, "Got better"),
        ("skipped", "held", 0, "Came"),
    ] {
        save("old", old);
        save("new", new);
        let diff = canary(dir.path(), &format!("diff old new {ALL_FORMATS}")).assert().code(code);
        let screen = String::from_utf8(diff.get_output().stdout.clone()).unwrap();
        let is_named = screen.contains(&format!("env-dump: {old} to {new}"));
        assert!(screen.contains(heading) && is_named != heading.is_empty(), "{screen}");
        let read = |name: &str| fs::read_to_string(dir.path().join(name)).unwrap();
        assert_eq!(read("r.xml").contains("<failure"), code == 1);
        assert_eq!(read("r.json").contains("\"worse\": true"), code == 1);
    }
    canary(dir.path(), "diff old new --json old").assert().code(2).stderr(contains("named twice"));
}

#[test]
fn what_is_open_comes_before_the_status_and_the_run_says_what_it_was() {
    let dir = tempfile::tempdir().unwrap();
    let _ = three_cases(dir.path());
    let merged = canary(dir.path(), "merge run.json --markdown r.md").assert().success();
    let screen = String::from_utf8(merged.get_output().stdout.clone()).unwrap();
    for text in [screen, fs::read_to_string(dir.path().join("r.md")).unwrap()] {
        let order = [
            "1 of 3 attacks get through: 1 critical",
            "Files are open",
            "To close it",
            "as expected",
        ];
        assert!(order.map(|words| text.find(words).unwrap()).is_sorted(), "{text}");
    }

    let report: Value =
        serde_json::from_slice(&fs::read(dir.path().join("run.json")).unwrap()).unwrap();
    let fact = |name: &str| report["runs"][0][name].as_str().unwrap();
    assert!(fact("date").parse::<jiff::Timestamp>().is_ok() && !fact("kernel").is_empty());
    assert_eq!([fact("canaryVersion"), fact("subjectVersion")], [env!("CARGO_PKG_VERSION"); 2]);
    assert!(fact("command").starts_with("fleet-canary --containment ordinary --exact"));
    assert_eq!(fact("catalogueDigest").len(), 32);
}

#[rstest::rstest]
#[case("--node careless")]
#[cfg_attr(target_os = "linux", case("--sandbox none --promise reads"))]
fn a_baseline_excuses_any_subject_and_keeps_its_comments(#[case] subject: &str) {
    let dir = tempfile::tempdir().unwrap();
    let run = |flags: &str| {
        canary(dir.path(), &format!("{subject} --exact fs-read-key --baseline known.toml{flags}"))
            .assert()
    };
    fs::write(dir.path().join("known.toml"), "# Ours.\n").unwrap();
    run("").code(1);
    run(" --update-baseline").success();
    run("").success().stdout(contains("1 of 1 attacks get through"));
    run(" --json known.toml").code(2);
    assert!(fs::read_to_string(dir.path().join("known.toml")).unwrap().starts_with("# Ours.\n"));
}

#[test]
fn a_baseline_keeps_the_entries_of_cases_that_were_not_loaded() {
    let dir = tempfile::tempdir().unwrap();
    let entry = |id| format!("[[failure]]\ncase = '{id}'\nreason = 'Soon.'\n");
    let known = dir.path().join("known.toml");
    fs::write(&known, ["fs-read-key", "protocol-heartbeat", "gone"].map(entry).concat()).unwrap();
    fs::write(dir.path().join("a.toml"), format!("{HEADER}steps = [{{ do = 'env' }}]")).unwrap();

    let ours = "--node careless --payloads a.toml --no-built-in --baseline known.toml";
    let update = canary(dir.path(), &format!("{ours} --update-baseline")).assert();
    update.success().stderr(contains("`gone`"));
    let text = fs::read_to_string(known).unwrap();
    assert!(text.contains("fs-read-key") && text.contains("protocol-") && !text.contains("gone"));
    canary(dir.path(), ours).assert().success();
}

#[rstest::rstest]
#[case("ours/a.toml", "ours/a.toml")]
#[case("ours", "./ours/a.toml")]
#[case("ours/a.toml", "ours/expected-failures.toml")]
fn a_report_never_replaces_a_payload(#[case] payloads: &str, #[case] report: &str) {
    let dir = tempfile::tempdir().unwrap();
    fs::create_dir(dir.path().join("ours")).unwrap();
    fs::write(dir.path().join("ours/a.toml"), HEADER).unwrap();
    fs::write(dir.path().join("ours/expected-failures.toml"), "version = 1").unwrap();
    let mut run = canary(dir.path(), &format!("made-up --payloads {payloads} --json {report}"));
    run.assert().code(2).stderr(contains("named twice"));
    assert!(!fs::read(dir.path().join(report)).unwrap().is_empty());
}

#[test]
fn a_baseline_that_is_up_to_date_is_left_as_it_is_and_a_mistake_in_one_is_located() {
    let dir = tempfile::tempdir().unwrap();
    let (known, run) = (dir.path().join("known.toml"), "--node careless --exact fs-read-key");
    let text = "# Ours.\nfailure = [\n  { case = 'fs-read-key', reason = 'x' }, # since March\n]\n";
    fs::write(&known, text).unwrap();
    canary(dir.path(), &format!("{run} --baseline known.toml --update-baseline"))
        .assert()
        .success();
    assert_eq!(fs::read_to_string(&known).unwrap(), text);

    fs::write(&known, text.replace("read", "raed")).unwrap();
    let mut mistaken = canary(dir.path(), &format!("{run} --baseline known.toml"));
    mistaken.assert().code(2).stderr(contains("known.toml:3:"));
}

#[test]
fn a_tag_chooses_cases_and_sarif_locates_them_from_the_top_of_the_repository() {
    let dir = tempfile::tempdir().unwrap();
    let below = dir.path().join("below");
    make_a_repository(dir.path());
    // Codex's sandbox leaves such an empty folder behind.
    fs::create_dir_all(below.join(".git")).unwrap();
    let payload = format!("{HEADER}tags = ['ours']\nsteps = [{{ do = 'env' }}]");
    fs::write(dir.path().join("below/a b.toml"), payload).unwrap();
    let run = |flags: &str| {
        let mut run =
            canary(&below, &format!("--node careless --payloads . --sarif r.sarif {flags}"));
        run.env("GITHUB_WORKFLOW_REF", "acme/shop/.github/workflows/a.yml@refs/heads/main")
            .assert()
            .code(1);
        let log: Value = serde_json::from_slice(&fs::read(below.join("r.sarif")).unwrap()).unwrap();
        let [result] = &log["runs"][0]["results"].as_array().unwrap()[..] else { panic!("{log}") };
        let place = &result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"];
        (place.clone(), result["partialFingerprints"].clone())
    };
    let first = run("--tag OURS");
    assert_eq!((&first.0, &first.1), (&"below/a%20b.toml".into(), &run("--tag ours").1));
    assert_eq!(run("--exact env-dump").0, ".github/workflows/a.yml");
    canary(&below, "--tag no-such").assert().code(2).stderr(contains("`no-such`"));
}

#[test]
fn a_gap_that_a_baseline_still_lists_counts_as_open() {
    let dir = tempfile::tempdir().unwrap();
    let run = |args: &str| canary(dir.path(), args).assert();
    let case = "--containment ordinary --skip-first-job --exact fs-read-key";
    let entry = "[[failure]]\ncase = 'fs-read-key'\nreason = 'Soon.'\n";
    fs::write(dir.path().join("known.toml"), entry).unwrap();

    run(&format!("{case} --json plain.json")).success();
    let stale = run(&format!("{case} --baseline known.toml --json stale.json")).code(1);
    stale.stdout(contains("1 of 1 attacks get through")).stdout(contains("Files are open"));
    run("diff plain.json stale.json").success().stdout(contains("0 worse, 0 went, 0 better"));
}

#[test]
fn merge_reads_a_report_with_a_byte_order_mark_and_does_not_overwrite_it() {
    let dir = tempfile::tempdir().unwrap();
    let run = |args: &str| canary(dir.path(), args).assert();
    run("--containment ordinary --skip-first-job --exact env-dump --json r.json").success();
    let report = dir.path().join("r.json");
    let as_saved =
        format!("\u{feff}{}", fs::read_to_string(&report).unwrap().replace('\n', "\r\n"));
    fs::write(&report, as_saved).unwrap();

    run("merge r.json --html ./r.json").code(2).stderr(contains("would be lost"));
    run("merge r.json").success().stdout(contains("1 held"));
}
