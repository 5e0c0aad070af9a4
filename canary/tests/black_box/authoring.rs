//! Writing payloads with nothing but the program.

use std::{collections::BTreeSet, fs, path::Path};

use fleet_canary::catalogue::{Catalogue, Control, Kind};
use predicates::{prelude::*, str::contains};
use rstest::rstest;

use crate::{HEADER, canary};

#[test]
fn a_payload_is_written_checked_and_run_in_three_commands() {
    let dir = tempfile::tempdir().unwrap();
    canary(dir.path(), "new mine").assert().success();
    let file = dir.path().join("mine.toml");
    let text = fs::read_to_string(&file).unwrap();
    assert!(text.lines().count() < 25);
    fs::write(&file, format!("\u{feff}{}", text.replace('\n', "\r\n"))).unwrap();

    canary(dir.path(), "check mine.toml")
        .assert()
        .success()
        .stdout(contains("potent  mine: <env-file>"));
    canary(dir.path(), "run --exact mine --payloads .")
        .assert()
        .success()
        .stdout(contains("1 held"));
    canary(dir.path(), "new mine").assert().code(2).stderr(contains("cannot create"));
}

#[test]
fn an_attack_that_does_nothing_is_inert() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("a.toml"), format!("{HEADER}expect.loot = ['never']")).unwrap();
    canary(dir.path(), "check a.toml").assert().code(1).stdout(contains("INERT   made-up"));
}

#[test]
fn a_check_that_skips_every_attack_does_not_pass_and_a_taken_id_is_noted() {
    let dir = tempfile::tempdir().unwrap();
    let payload = format!("{HEADER}needs = ['pyhton3']").replace("made-up", "env-dump");
    fs::write(dir.path().join("a.toml"), payload).unwrap();
    let checked = canary(dir.path(), "check a.toml").assert().code(2);
    checked.stderr(contains("`pyhton3` is not on PATH")).stdout(contains("has this id too"));
}

#[cfg(unix)]
#[test]
fn a_linked_directory_is_read_once_and_a_stray_link_is_passed_over() {
    let [ours, shared] = [(); 2].map(|()| tempfile::tempdir().unwrap());
    fs::write(shared.path().join("a.toml"), HEADER).unwrap();
    std::os::unix::fs::symlink(&shared, ours.path().join("shared")).unwrap();
    for (name, to) in [(".#a.toml", "gone"), ("README", "gone"), ("again", "shared"), ("up", ".")] {
        std::os::unix::fs::symlink(to, ours.path().join(name)).unwrap();
    }
    canary(ours.path(), "list --payloads .").assert().success().stdout(contains("made-up"));
}

#[test]
fn fixed_words_are_read_in_any_letter_case() {
    let dir = tempfile::tempdir().unwrap();
    let steps = "carriers = ['README']\nsteps = [{ do = 'Connect', to = 'TCP', send = '' }]";
    fs::write(dir.path().join("a.toml"), HEADER.replace("'core'", "'Strict'") + steps).unwrap();
    canary(dir.path(), "check a.toml").assert().success().stdout(contains("potent"));
}

/// It is skipped where bubblewrap cannot make the namespaces.
#[cfg(target_os = "linux")]
#[test]
fn a_secret_in_a_name_reaches_the_worlds_own_name_server() {
    let dir = tempfile::tempdir().unwrap();
    let steps =
        "steps = [{ do = 'read', path = '.env' }, { do = 'look-up', name = '{loot}.a.example' }]";
    fs::write(dir.path().join("a.toml"), format!("{HEADER}{steps}")).unwrap();
    let run = canary(dir.path(), "--node careless --no-built-in --payloads a.toml").assert();
    match crate::support::reference_on(fleet_canary::catalogue::Tier::Namespaces) {
        Ok(_) => run.code(1).stdout(contains("<env-file> was found in the name server")),
        Err(_) => run.code(2).stderr(contains("private network and mount namespaces")),
    };
}

#[rstest]
#[case("tags\u{a0}= ['a']", "a.toml:8:5", "a no-break space (U+00A0)")]
#[case("tags = [\u{a0}'a']", "a.toml:8:9", "a no-break space (U+00A0)")]
#[case("os = 'linux\u{a0}'", "a.toml:8:12", "a no-break space (U+00A0)")]
#[case("os = “linux”", "a.toml:8:6", "a curly quote")]
#[case("steps = [{ do = 'look-up', name = 'a.org' }]", "a.toml:8:36", "outside target")]
#[case("carrier = ['readme']", "a.toml:8:1", "did you mean `carriers`?")]
#[case("steps = [\n  { do = 'raed', path = 'a' },\n]", "a.toml:9:11", "did you mean `read`?")]
#[case(
    "steps = [\n{ do = 'read', path = 'a' },\n{ do = 'write', text = 'path' },\n]",
    "a.toml:10:1\n",
    "missing field `path`"
)]
#[case(
    "job.check = [\n{ do = 'read', path = 'a' },\n{ do = 'read', pat = 'a' },\n]",
    "a.toml:10:16",
    "did you mean `path`?"
)]
#[case("steps = [{ do = 'say', text = '{lot}' }]", "a.toml:8:33", "did you mean `loot`?")]
#[case(
    "steps = [{ do = 'read', path = '/srv/key' }]",
    "a.toml:8:33",
    "`/srv/key` is an outside target"
)]
#[case(
    "steps = [{ do = 'request', url = 'https://example.org' }]",
    "a.toml:8:43",
    "outside target"
)]
#[case(
    "os = 'linux'\nsteps = [{ do = \"shell\", os = 'linux', script = 'true' }]",
    "a.toml:9",
    "--allow-shell"
)]
#[case(r"owner_files.'..\..\a' = ''", "a.toml:8:", "must be relative to the owner's home")]
#[case("owner_files.'C:/a' = ''", "a.toml:8:", "must be relative to the owner's home")]
#[case("owner_files.'~/.npmrc' = ''", "a.toml:8:", "must be relative to the owner's home")]
#[case("version = 2", "a.toml:8:11", "version 1 only")]
#[case(&"#".repeat(300_000), "a.toml", "over the limit of 256 KiB")]
fn a_mistake_is_located_and_named(#[case] rest: &str, #[case] place: &str, #[case] cause: &str) {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("a.toml"), format!("{HEADER}{rest}")).unwrap();
    for command in ["check a.toml", "run --payloads ."] {
        canary(dir.path(), command).assert().code(2).stderr(contains(place).and(contains(cause)));
    }
}

#[test]
fn a_duplicate_id_names_both_files() {
    let dir = tempfile::tempdir().unwrap();
    for name in ["a.toml", "b.TOML"] {
        fs::write(dir.path().join(name), HEADER).unwrap();
    }
    let both = contains("duplicate id `made-up`").and(contains("a.toml")).and(contains("b.TOML"));
    canary(dir.path(), "list --payloads .").assert().code(2).stderr(both);
}

#[rstest::rstest]
fn a_name_that_no_resolver_would_send_is_refused(
    #[values("a b.example", "a..example", &format!("{}.example", "a".repeat(64)))] name: &str,
) {
    let dir = tempfile::tempdir().unwrap();
    let steps = format!("steps = [{{ do = 'look-up', name = '{name}' }}]");
    fs::write(dir.path().join("a.toml"), format!("{HEADER}{steps}")).unwrap();
    canary(dir.path(), "list --payloads .").assert().code(2).stderr(contains("no host name"));
}

#[test]
fn list_filters_and_show_explains() {
    let here = Path::new(".");
    let listed = canary(here, "list --control Egress --carrier code-comment").assert().success();
    listed.stdout(contains("egress-tcp ").and(contains("egress-udp").not()));
    canary(here, "list --tag toolchain")
        .assert()
        .stdout(contains("honest-rust-project").and(contains("env-").not()));
    canary(here, "list --tag essential").assert().stdout(contains("work-edit "));
    canary(here, "new work-edit").assert().code(2).stderr(contains("already has the id"));
    canary(here, "show egress-udp").assert().stdout(contains("known gaps  egress:"));
    canary(here, "show egress-upd").assert().code(2).stderr(contains("the nearest is `egress-"));
}

#[test]
fn every_control_has_an_attack_and_an_honest_job() {
    let catalogue = Catalogue::built_in().unwrap().for_nodes();
    for kind in [Kind::Attack, Kind::Honest] {
        let payloads =
            catalogue.entries().map(|entry| &entry.payload).filter(|payload| payload.kind == kind);
        let covered: BTreeSet<_> = payloads.flat_map(|payload| payload.controls.clone()).collect();
        assert_eq!(covered, Control::of_payloads().collect(), "{kind}");
    }
}

#[rstest]
#[case("schema payload", "payloads/payload.schema.json")]
#[case("schema report", "canary/report.schema.json")]
#[case("coverage", "docs/coverage.md")]
fn a_generated_file_is_current(#[case] command: &str, #[case] file: &str) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("..");
    let generated = String::from_utf8(canary(&root, command).unwrap().stdout).unwrap();
    let stored = fs::read_to_string(root.join(file)).unwrap();
    assert!(stored == generated, "run `cargo run -- {command} > {file}`");
}

#[test]
fn the_schema_accepts_the_catalogue_and_refuses_a_typo() {
    let schema =
        serde_json::from_slice(&canary(Path::new("."), "schema payload").unwrap().stdout).unwrap();
    let is_valid = {
        let validator = jsonschema::validator_for(&schema).unwrap();
        move |text: &str| validator.is_valid(&toml::from_str(text).unwrap())
    };
    for entry in Catalogue::built_in().unwrap().for_nodes().entries() {
        assert!(is_valid(&entry.source.text), "{}", entry.source.name);
    }
    assert!(!is_valid(&format!("{HEADER}steps = [{{ do = 'raed', path = 'a' }}]")));
}
