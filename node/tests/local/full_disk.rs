//! When the disk or the memory is short, a `run` keeps what fits and names the rest.

use assert_cmd::assert::OutputAssertExt;
use rstest::rstest;
use serde_json::Value;

use crate::desk::Desk;

const THIRTY_FILES: &str = "for n in $(seq 30); do echo $n >new$n || exit; done; echo written";
const ROOMY: &str = "size=100m,nr_inodes=100000";

/// Has the model run `script` on a disk that is mounted with `options`. The disk then grows, and a
/// second attempt does nothing. Returns the first one's result, and the branches' files.
fn on_a_disk(options: &str, script: &str, flags: &[&str]) -> Option<(Value, String)> {
    let desk = Desk::on("namespaces")?;
    // Git converts each file, and so stores each in a file of its own.
    desk.write("shop/.gitattributes", "new1* text\n");
    desk.git("add --all");
    desk.git("commit --quiet --message=More");
    desk.model("true");
    std::fs::rename(desk.home.join("bin/claude"), desk.home.join("bin/idle")).unwrap();
    desk.model(script);

    let steps = format!(
        "mount -t tmpfs -o {options} disk ~/.ever-works || exit
         \"$0\" run Work --json \"$@\"
         mount -o remount,{ROOMY} ~/.ever-works
         \"$0\" run Work --hold=none --claude-path ~/bin/idle >&2"
    );
    let mut unshare = desk.command("unshare");
    unshare.args(["-Urm", "sh", "-c", &steps, env!("CARGO_BIN_EXE_fleet-node")]).args(flags);
    let output = unshare.assert().success().get_output().clone();

    let branches = desk.git("for-each-ref --format=%(refname) refs/heads/fleet");
    let files =
        branches.lines().map(|name| desk.git(&format!("ls-tree --name-only {name}")) + "\n");
    Some((serde_json::from_slice(&output.stdout).unwrap_or_default(), files.collect()))
}

fn has_the_first(count: u32, files: &str) -> bool {
    (1..=count).all(|number| files.lines().any(|name| name == format!("new{number}")))
}

#[rstest]
#[case::a_check_writes_much("size=6m", "", "head -c 2200000 /dev/urandom >big", "")]
#[case::a_check_fills_it("size=6m", "", "cat /dev/urandom >big", "big")]
#[case::a_log("size=6m", "cat /dev/urandom >log", "true", "log")]
#[case::a_staged_log("size=6m", "head -c 2200000 /dev/urandom >log; git add log", "true", "log")]
#[case::an_edit("size=6m", "cat /dev/urandom >>cart.txt", "true", "cart.txt")]
#[case::empty_files("nr_inodes=600", "while touch x$((n+=1)); do :; done", "true", "")]
#[case::small_files("nr_inodes=600", "while echo $n >new1x$((n+=1)); do :; done", "true", "new1x")]
fn the_small_files_survive(
    #[case] disk: &str,
    #[case] then: &str,
    #[case] check: &str,
    #[case] named: &str,
) {
    let script = format!("{THIRTY_FILES}; sleep 0.05; {then}");
    let Some((result, files)) = on_a_disk(disk, &script, &["--check", check]) else { return };
    assert!(has_the_first(30, &files), "{result:#}");
    assert!(result["failureReason"].to_string().contains(named), "{result:#}");
}

/// Runs `steps`, in which `$0` is the node, on a disk of 16 MiB. They end by listing the kept work.
fn assert_the_thirty_are_kept(desk: &Desk, steps: &str) {
    let steps = format!("mount -t tmpfs -o size=16m disk ~/.ever-works || exit; {steps}; $0 kept");
    let mut unshare = desk.command("unshare");
    unshare.args(["-Urm", "sh", "-c", &steps, env!("CARGO_BIN_EXE_fleet-node")]);
    unshare.assert().success().stdout(predicates::str::contains("  AGENTS.md, new1, new10, "));
}

/// Kept work holds what a file was, as well as what it is.
#[rstest]
#[case::the_log_makes_way("log", "")]
#[case::only_a_later_command_has_room(".git/log", "; mount -o remount,size=100m ~/.ever-works")]
fn the_small_files_survive_beside_a_large_deletion(#[case] filler: &str, #[case] then: &str) {
    let Some(desk) = Desk::on("namespaces") else { return };
    desk.shell("head -c 3M /dev/urandom >old; git add old; git commit -qm Old").success();
    desk.model(&format!("rm old; echo >AGENTS.md; {THIRTY_FILES}; cat /dev/urandom >{filler}"));
    assert_the_thirty_are_kept(&desk, &format!("$0 run Work >&2 {then}"));
}

#[test]
fn the_small_files_survive_beside_large_restored_work() {
    let Some(desk) = Desk::on("namespaces") else { return };
    let first = "test -e AGENTS.md || exec head -c 2M /dev/urandom >AGENTS.md";
    desk.model(&format!("{first}; {THIRTY_FILES}; cat /dev/urandom >log"));
    assert_the_thirty_are_kept(&desk, "$0 run Work >&2; $0 run Work >&2");
}

/// Disks that grow a block or an inode at a time, so that each write in turn is the one that fails.
fn disks() -> Vec<String> {
    let by_size = (1..=220).map(|blocks| format!("size={}k", 4 * blocks));
    by_size.chain((2..=220).map(|inodes| format!("nr_inodes={inodes}"))).collect()
}

/// Returns whether the model wrote all its files. It says how many it wrote, and none may be lost.
fn no_finished_work_is_lost(disk: &str) -> Option<bool> {
    let script = "for n in $(seq 30); do echo $n >new$n || break; last=$n; done; echo ${last:-0}";
    let (result, files) = on_a_disk(disk, script, &["--check=seq 9000 >report"])?;
    let written = result["model"]["summary"].as_str().map(|count| count.parse().unwrap());
    assert!(written.is_some() || result["status"] != "succeeded", "{disk}: {result:#}");
    assert!(has_the_first(written.unwrap_or(0), &files), "{disk}: {result:#}");
    Some(written == Some(30))
}

#[test]
fn a_seeded_few_disks() {
    for disk in fastrand::Rng::with_seed(1).choose_multiple(disks(), 8) {
        no_finished_work_is_lost(&disk);
    }
}

#[ignore = "it takes minutes; `ci/faults` runs it"]
#[test]
fn a_disk_that_is_full_at_each_write() {
    let outcomes: Vec<_> = disks().iter().map(|it| no_finished_work_is_lost(it).unwrap()).collect();
    let finished = outcomes.iter().filter(|has_written| **has_written).count();
    println!("{} disks, on {finished} of which the model finished", outcomes.len());
    assert!(0 < finished && finished < outcomes.len());
}

#[rstest]
#[case::a_sparse_file("", "truncate -s 200M big")]
#[case::a_file_that_does_not_shrink("", "head -c 80M /dev/urandom >big")]
#[case::an_untouched_makefile("for n in $(seq 16); do echo cd d$n; done; seq -f ./t/%g 140000", "")]
fn no_process_takes_64_mebibytes(#[case] makefile: &str, #[case] script: &str) {
    let Some(desk) = Desk::confined() else { return };
    if desk.command("python3").arg("--version").output().is_err() {
        return eprintln!("skipped: the measuring needs python3");
    }
    desk.shell(&format!("(:; {makefile}) >Makefile; git add -A; git commit -qm More")).success();
    desk.model(&format!("echo >a; {script}"));

    let measure = "import resource, subprocess, sys; \
        subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr); \
        print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> 10)";
    let mut python = desk.command("python3");
    python.args(["-c", measure, env!("CARGO_BIN_EXE_fleet-node"), "run", "Work"]);
    let peak = String::from_utf8(python.assert().success().get_output().stdout.clone()).unwrap();
    assert!(peak.trim().parse::<u32>().unwrap() < 64, "{peak}");
}
