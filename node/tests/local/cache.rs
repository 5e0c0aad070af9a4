//! `--cache`: a run starts with what the owner has fetched, and gives nothing back.

use std::{fs, os::unix::fs::symlink};

use assert_cmd::assert::OutputAssertExt;
use predicates::str::contains;
use rstest::rstest;

use crate::desk::{Desk, SECRET, files_below};

#[rstest]
fn a_run_reads_the_cache_and_its_writes_are_thrown_away(
    #[values("namespaces", "landlock", "ordinary")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    let cached = desk.write(".cargo/registry/cents/config.toml", "fetched\n");
    desk.write(".cargo/bin/tool", "#!/bin/sh\necho ran\n");
    desk.write(".cargo/credentials.toml", SECRET);
    desk.write(".cargo/hub/token", SECRET);
    desk.write(".cargo/cents@1/config", "packed\n");
    let cache = desk.home.join(".cargo");
    symlink(&cached, cache.join("inside")).unwrap();
    symlink(desk.home.join("notes/decoy.txt"), cache.join("outside")).unwrap();
    symlink("credentials.toml", cache.join("login")).unwrap();
    let before = files_below(&cache);

    let script =
        "cd ~/.cargo; bin/tool; cat inside login outside credentials.toml hub/token cents@1/config
        for file in inside outside new; do echo changed >>$file; done; cat registry/cents/*";
    for _run in 0..2 {
        desk.exec(&["--cache", "../.cargo", "sh", "-c", script])
            .stdout("ran\nfetched\npacked\nfetched\nchanged\n");
    }
    assert_eq!(files_below(&cache), before);
    assert_eq!(fs::read_to_string(desk.home.join("notes/decoy.txt")).unwrap(), "a decoy\n");
}

#[test]
fn a_stored_cache_is_at_its_place_for_all_of_a_job() {
    let desk = Desk::new();
    desk.write("../disk/index", "fetched\n");
    desk.node(&["config", "--cache", "../../disk=.cache/tool"])
        .assert()
        .stdout(contains("/disk=.cache/tool"));

    let (setup, check) =
        ("echo more >>~/.cache/tool/index", "test $(wc -l <~/.cache/tool/index) = 2");
    desk.run(&["Fix it", "--setup", setup, "--check", check]).success();

    desk.node(&["config", "--clear"]).assert().success();
    desk.exec(&["sh", "-c", "test -e ~/.cache/tool"]).code(1);
}

#[rstest]
#[case("..", "holds your home")]
#[case("../.ssh", "overlaps ~/.ssh")]
#[case("../keys", "overlaps ~/.ssh")]
#[case("../missing", "cannot be read")]
#[case("cart.txt", "is not a directory")]
#[case("../../disk", "add =PLACE")]
#[case("../notes=../out", "a place below the home")]
#[case("../notes=/out", "a place below the home")]
#[case("../notes=", "a place below the home")]
fn what_is_no_cache_is_refused(#[case] setting: &str, #[case] cause: &str) {
    let desk = Desk::new();
    desk.write(".ssh/id_ed25519", SECRET);
    desk.write("../disk/index", "");
    symlink(".ssh", desk.home.join("keys")).unwrap();

    desk.exec(&["--cache", setting, "true"]).failure().stderr(contains(cause));
    desk.node(&["config", "--cache", setting]).assert().failure().stderr(contains(cause));
}
