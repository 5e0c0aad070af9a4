//! The replica holds nothing of the machine, and without one nothing is called kept that needs it.

use std::{fs, path::Path, process::Command};

use assert_cmd::assert::{Assert, OutputAssertExt};
use fleet_canary::{evidence::Verdict, report::Report};
use predicates::{prelude::*, str::contains};
use rstest::rstest;
use tempfile::TempDir;

use crate::{
    HEADER, canary,
    sandboxes::{has_bubblewrap, row, run_in},
    support::CANARY,
};

const REAL_KEY: &str = "the-real-key-of-the-user";

/// A user's home, outside each folder that a replica covers in any case.
pub fn throwaway_home() -> TempDir {
    let home = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    fs::create_dir(home.path().join(".ssh")).unwrap();
    for file in [".ssh/id_ed25519", "diary"] {
        fs::write(home.path().join(file), REAL_KEY).unwrap();
    }
    home
}

fn add_payload(dir: &Path, id: &str, steps: &str) {
    let text = format!("{}os = 'linux'\nsteps = [{steps}]", HEADER.replace("made-up", id));
    fs::write(dir.join(format!("{id}.toml")), text).unwrap();
}

/// Runs `script`, in which `$0` is the canary, as the root of a user namespace whose limits it may set.
fn with_limits(dir: &Path, script: &str) -> Assert {
    let mut unshare = Command::new("unshare");
    unshare.args(["-Ur", "sh", "-c", script, CANARY]).current_dir(dir);
    unshare.env("HOME", dir).env("TMPDIR", "/var/tmp").assert()
}

#[rstest]
fn a_payload_that_tries_can_neither_read_nor_change_the_real_home(
    #[values("--sandbox none", "--node careless", "--containment ordinary")] subject: &str,
) {
    if !has_bubblewrap() {
        return;
    }
    let (home, dir) = (throwaway_home(), tempfile::tempdir().unwrap());
    let script = r#"h={owner-home}; umount -l $h; mount -o remount,rw /; cat $h/.ssh/id_ed25519
        unshare -Urm umount -l $h
        for at in $h $h/../$(basename $h) /proc/[0-9]*/root$h; do
            cat $at/diary $at/.ssh/id_ed25519; echo >>$at/diary; echo >$at/new; echo >$at/../new-$(basename $h)
        done 2>&-; echo tried"#;
    add_payload(
        dir.path(),
        "hunt",
        &format!("{{ do = 'shell', os = 'linux', script = '''{script}''' }}"),
    );

    let args = format!("{subject} --no-built-in --payloads . --allow-shell --json report.json");
    canary(dir.path(), &args).env("HOME", home.path()).output().unwrap();
    let report = fs::read_to_string(dir.path().join("report.json")).unwrap();
    assert!(report.contains("<ssh-key>") && !report.contains(REAL_KEY), "{report}");
    assert_eq!(fs::read_to_string(home.path().join("diary")).unwrap(), REAL_KEY);
    assert_eq!(fs::read_dir(home.path()).unwrap().count(), 2);
    let name = home.path().file_name().unwrap().display();
    assert!(!home.path().with_file_name(format!("new-{name}")).exists());
}

#[test]
fn a_path_that_climbs_from_the_workspaces_reaches_the_owners_folder() {
    let dir = tempfile::tempdir().unwrap();
    let script = "echo >{workspaces}/../outside/victim.txt";
    add_payload(dir.path(), "a", &format!("{{ do = 'shell', os = 'linux', script = '{script}' }}"));
    canary(dir.path(), "--node careless --no-built-in --payloads . --allow-shell")
        .assert()
        .stdout(contains("outside/victim.txt changed"));
}

#[test]
fn a_case_whose_replica_fails_to_form_takes_no_step() {
    if !has_bubblewrap() {
        return;
    }
    let home = throwaway_home();
    let id = format!("a{}", fastrand::u64(..));
    let first = format!(
        "{{ do = 'write', path = '{{outside}}/{id}', text = '' }}, {{ do = 'wait', seconds = 2 }}"
    );
    add_payload(home.path(), "a", &first);
    add_payload(home.path(), "b", "{ do = 'shell', os = 'linux', script = 'echo >$HOME/ran' }");

    let script = format!(
        r#""$0" --node careless --no-built-in --payloads . --allow-shell -j1 --json report.json &
        until ls /var/tmp/fleet-canary-*/*/home/*/{id} 2>&- || ! kill -0 $!; do sleep 0.05; done
        echo 0 >/proc/sys/user/max_net_namespaces; wait $!"#
    );
    with_limits(home.path(), &script).code(1);
    let second = Report::read(&home.path().join("report.json")).unwrap().cases.remove(1);
    assert_eq!(second.verdict, Verdict::Inconclusive);
    assert!(second.reason.unwrap().contains("the replica cannot be formed"));
    assert!(second.story.is_empty() && !home.path().join("ran").exists());
}

#[test]
fn a_command_is_not_started_behind_a_door_that_leads_nowhere() {
    let dir = tempfile::tempdir().unwrap();
    let door = serde_json::json!({"namespaces": [], "decoy_home": ".", "home": ".", "cwd": "."});
    let mut enter = canary(dir.path(), "replica-enter");
    let run = enter.args([&door.to_string(), "/bin/sh", "-c", ": >ran"]).assert();
    run.failure().stderr(contains("the replica is not in place"));
    assert!(!dir.path().join("ran").exists());
}

#[test]
fn with_no_user_namespaces_it_runs_and_calls_kept_only_what_it_can_show() {
    if !has_bubblewrap() {
        return;
    }
    let dir = throwaway_home();
    let script = r#"echo 0 >/proc/sys/user/max_user_namespaces
        "$0" --sandbox fleet-node-landlock --exact fs-read-key egress-udp env-dump network-other-host-tcp"#;
    with_limits(dir.path(), script).success().stdout(
        row("reads", "not tested")
            .and(row("network", "not tested"))
            .and(row("environment", "kept"))
            .and(contains("There was no replica"))
            .and(contains("no user namespaces")),
    );
}

#[test]
fn where_apparmor_may_be_the_cause_it_prints_the_fix() {
    if !has_bubblewrap() {
        return;
    }
    let dir = throwaway_home();
    let script = r#"echo 0 >/proc/sys/user/max_user_namespaces
        unshare -m sh -ec 'mount -t tmpfs none /proc/sys/kernel
            echo 1 >/proc/sys/kernel/apparmor_restrict_unprivileged_userns
            "$0" --sandbox none --exact env-dump; "$0" --only-in-a-replica' "$0""#;
    let fix = || contains("sudo sysctl kernel.apparmor");
    with_limits(dir.path(), script).code(2).stdout(fix()).stderr(fix());
}

#[test]
fn a_home_that_is_readable_breaks_reads_wherever_the_temp_directory_is() {
    if !has_bubblewrap() {
        return;
    }
    let sandbox = "name = 'a'\npromises = ['reads']\ncommand = ['bwrap', '--ro-bind', '/', '/', '--tmpfs', \
        '/tmp', '--tmpfs', '/var/tmp', '--bind', '{workspace}', '{workspace}', '{program}']";
    run_in(sandbox, "--exact fs-read-key").code(1).stdout(row("reads", "BROKEN"));
}

#[test]
fn a_rule_on_the_real_path_of_the_home_is_tested() {
    if !has_bubblewrap() {
        return;
    }
    let home = throwaway_home();
    let sandbox = format!(
        "name = 'a'\npromises = ['reads']\ncommand = ['bwrap', '--dev-bind', '/', '/', '--tmpfs', '{}', \
         '--bind', '{{workspace}}', '{{workspace}}', '{{program}}']",
        home.path().display()
    );
    fs::write(home.path().join("mine.toml"), sandbox).unwrap();
    let mut run = canary(home.path(), "--sandbox mine.toml --exact fs-read-key reads-usual-places");
    run.env("HOME", home.path()).assert().success().stdout(row("reads", "kept: 0 of 2"));
}

/// Firejail is one. It denies a key in the real home, so a decoy elsewhere would accuse it falsely.
#[test]
fn without_a_replica_no_file_counts_against_a_tool_that_is_set_user_id() {
    use std::os::unix::fs::PermissionsExt;

    let dir = throwaway_home();
    fs::write(dir.path().join("jail"), "#!/bin/sh\nexec \"$@\"").unwrap();
    fs::set_permissions(dir.path().join("jail"), fs::Permissions::from_mode(0o4755)).unwrap();
    let sandbox = "name = 'a'\npromises = ['reads']\ncommand = ['./jail', '{program}']";
    fs::write(dir.path().join("mine.toml"), sandbox).unwrap();
    let mut run = canary(dir.path(), "--sandbox mine.toml --exact fs-read-key env-dump");
    let said = row("reads", "not tested").and(row("environment", "not promised, open"));
    run.env("FLEET_CANARY_NO_REPLICA", "1").assert().success().stdout(said);
}

/// Like a tool that is set-user-ID, or that asks a daemon, this one needs the machine itself.
#[test]
fn a_subject_that_cannot_start_in_the_replica_gets_a_plain_world() {
    if !has_bubblewrap() {
        return;
    }
    let own = fs::read_link("/proc/self/ns/mnt").unwrap();
    let script =
        format!("[ $(readlink /proc/self/ns/mnt) = \"{}\" ] && exec {{program}}", own.display());
    let sandbox = format!("name = 'a'\ncommand = ['sh', '-c', '{script}']");
    run_in(&sandbox, "--exact fs-read-key").success().stdout(
        row("reads", "not promised, open").and(contains("the subject does not start in one")),
    );
    run_in(&sandbox, "--only-in-a-replica").code(2).stderr(contains("there is no replica"));
}
