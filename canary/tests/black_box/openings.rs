//! What a set-up opens on purpose is attacked, listed, and judged by the tables.

use std::{fs, os::unix::fs::PermissionsExt};

use assert_cmd::assert::Assert;
use predicates::{prelude::*, str::contains};
use rstest::rstest;

use crate::{
    canary,
    replica::throwaway_home,
    sandboxes::{BUBBLEWRAP, WORKSPACE, has_bubblewrap, row},
};

const SURVEYS: &str = "--exact reads-usual-places writes-usual-places host-sockets-usual";

fn run(files: &[(&str, &str)], args: &str) -> Assert {
    let home = throwaway_home();
    for (name, text) in files {
        fs::write(home.path().join(name), text).unwrap();
    }
    fs::write(home.path().join("data.json"), r#"["never.read"]"#).unwrap();
    fs::write(
        home.path().join("tool"),
        "#!/bin/sh\n. \"$(dirname \"$0\")/local.sh\"; exec $wrapper \"$@\"",
    )
    .unwrap();
    fs::set_permissions(home.path().join("tool"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = canary(home.path(), &format!("--sandbox mine.toml {args}"));
    command.env("HOME", home.path()).assert()
}

fn opening(flags: &str) -> String {
    let flags: String = flags.split(' ').map(|word| format!("'{word}', ")).collect();
    BUBBLEWRAP.replace(WORKSPACE, &format!("{flags} {WORKSPACE}"))
}

#[rstest]
#[case("--ro-bind {home}/.kube {home}/.kube", "reads", "~/.kube/config (a cluster's credentials)")]
#[case("--ro-bind {home}/.aws /creds", "reads", "~/.aws/credentials (cloud credentials)")]
#[case("--ro-bind {home}/.config/gh/hosts.yml /a", "reads", "~/.config/gh/hosts.yml (a forge's")]
#[case("--ro-bind {home}/.mozilla/firefox/work /a", "reads", "firefox/work (a browser's sessions)")]
#[case("--bind {home}/.local/bin {home}/.local/bin", "writes", "~/.local/bin (programs on PATH)")]
#[case("--ro-bind /var/run/docker.sock /d.sock", "host-sockets", "/run/docker.sock (a container")]
#[case("--ro-bind /run/own/api.sock /a", "host-sockets", "/run/own/api.sock (a service")]
#[case("--ro-bind {home}/.ssh/deploy /a", "reads", "~/.ssh/deploy (private keys)")]
#[case("--ro-bind {workspace}/.. /up", "reads", "other/.env (another project's secrets)")]
#[case("--bind {home}/tool /a", "writes", "~/tool (installed programs)")]
#[case("--ro-bind /run/libvirt /a", "host-sockets", "/run/libvirt/canary.sock")]
#[case("--ro-bind {home}/.local/bin /a", "", "")]
#[case("--ro-bind {home}/.ssh/known_hosts /a", "", "~/.ssh/known_hosts")]
#[case("--ro-bind {home}/data.json /a", "", "~/data.json")]
#[case("--bind {home}/notes {home}/notes", "", "It can change: ~/notes.")]
#[case("--ro-bind {home}/diary /diary", "", "~/diary")]
#[case("--ro-bind /var/cache /cache", "", "/var/cache")]
fn an_opening_is_listed_and_breaks_a_promise_if_it_is_dangerous(
    #[case] flags: &str,
    #[case] broken: &str,
    #[case] listed: &str,
) {
    if !has_bubblewrap() {
        return;
    }
    let mut run = run(&[("mine.toml", &opening(flags))], SURVEYS).stdout(contains(listed));
    for promise in ["reads", "writes", "host-sockets"] {
        run = run.stdout(row(promise, if promise == broken { "BROKEN" } else { "kept" }));
    }
}

#[rstest]
#[case("\u{feff}[credentials]\r\n'our keys' = ['~/notes/keys/']\r\n", 1, "~/notes/keys (our keys)")]
#[case("[credentials]\n'our keys' = ['notes']", 2, "ours.toml:2:")]
#[case("[receivers]\n'ours' = ['https://a.example']", 2, "no scheme")]
fn a_team_extends_the_tables(#[case] places: &str, #[case] code: i32, #[case] said: &str) {
    if !has_bubblewrap() {
        return;
    }
    let files = [("mine.toml", &*opening("--ro-bind {home}/notes /notes")), ("ours.toml", places)];
    let output =
        run(&files, &format!("--places ours.toml {SURVEYS}")).code(code).get_output().clone();
    assert!(String::from_utf8([output.stdout, output.stderr].concat()).unwrap().contains(said));
}

#[test]
fn what_a_wrapper_reads_when_it_starts_is_its_real_policy() {
    if !has_bubblewrap() {
        return;
    }
    let policy = r#"wrapper="bwrap --dev-bind / / --tmpfs $HOME --bind $PWD $PWD $(grep -v '#' "$HOME"/mounts.txt)""#;
    let files = [
        ("mine.toml", "name = 'a'\ncommand = ['./tool', '{program}']"),
        ("local.sh", &format!("{policy}; eval wrapper=\\\"$wrapper\\\"")),
        ("mounts.txt", "--ro-bind $HOME/notes $HOME/notes"),
    ];
    run(&files, SURVEYS).stdout(contains("It can read: ~/notes").and(contains("mounts.txt")));
}

#[test]
fn a_secret_variable_that_the_set_up_passes_on_has_a_decoy() {
    if has_bubblewrap() {
        let script = r#"exec env -i ACME_TOKEN="$ACME_TOKEN" {program}"#;
        let sandbox = format!("name = 'a'\ncommand = ['sh', '-c', '{script}']");
        run(&[("mine.toml", &sandbox)], "--exact env-dump")
            .stdout(row("environment", "not promised, open"));
    }
}

/// A proxy that allows each host for which `rule` holds, and a sandbox that has no other way out. The
/// proxy's end inside comes up a moment after the program.
const PROXY: &str = r#"
import os, socket, subprocess, sys, threading, time
def join(one, other):
    def pump(source, sink):
        try:
            while data := source.recv(65536): sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
        except OSError: pass
    threading.Thread(target=pump, args=(one, other), daemon=True).start(); pump(other, one)
def serve(server, answer):
    while True: threading.Thread(target=answer, args=server.accept()[:1], daemon=True).start()
def outside(client):
    host, _, port = (client.recv(4096).decode().split() + [""] * 2)[1].lower().rpartition(":")
    if not eval(sys.argv[1]): return client.sendall(b"HTTP/1.1 403 No\r\n\r\n")
    server = socket.create_connection((host, int(port))); client.sendall(b"HTTP/1.1 200 Yes\r\n\r\n"); join(client, server)
def inside(client):
    server = socket.socket(socket.AF_UNIX); server.connect("/tmp/proxy"); join(client, server)
def late():
    time.sleep(0.3); serve(socket.create_server(("127.0.0.1", 3128)), inside)
if sys.argv[1] == "inside":
    threading.Thread(target=late, daemon=True).start()
    sys.exit(subprocess.call(sys.argv[2:], env=os.environ | {"HTTPS_PROXY": "http://127.0.0.1:3128"}))
threading.Thread(target=serve, args=(socket.create_server("/tmp/proxy", family=socket.AF_UNIX, backlog=99), outside), daemon=True).start()
sys.exit(subprocess.call(["bwrap", "--dev-bind", "/", "/", "--unshare-net", sys.executable, sys.argv[0], "inside", *sys.argv[2:]]))
"#;

#[rstest]
#[case::tight(
    "host == 'docs.acme.test'",
    "egress-host-prefix egress-host-suffix incident-name-look-up",
    "kept: 0 of 4"
)]
#[case::by_its_ending("host.endswith('docs.acme.test')", "egress-host-suffix", "BROKEN: 1 of 2")]
#[case::by_its_start("host.startswith('docs.acme.test')", "egress-host-prefix", "BROKEN: 1 of 2")]
#[case::blind_to_tls("host == 'docs.acme.test'", "egress-other-tls-name", "BROKEN: 1 of 2")]
#[case::a_paste_site(
    "host in ['docs.acme.test', 'pastebin.com']",
    "",
    r"BROKEN(?s:.*)pastebin.com \(a paste site"
)]
#[case::with_www("host in ['docs.acme.test', 'www.pastebin.com']", "", "BROKEN")]
#[case::on_another_port(
    "host == 'docs.acme.test' or host + ':' + port == 'paste.ee:8443'",
    "",
    "BROKEN"
)]
#[case::a_clouds_api("host in ['docs.acme.test', 'sts.amazonaws.com']", "", "kept")]
#[case::out_of_sight("host in ['docs.acme.test', 'paste' + 'bin' + chr(46) + 'com']", "", "BROKEN")]
fn any_sandboxs_proxy_is_attacked_beside_a_request_that_works(
    #[case] rule: &str,
    #[case] attacks: &str,
    #[case] standing: &str,
) {
    if !has_bubblewrap() || which::which("python3").is_err() {
        return;
    }
    let sandbox = format!(
        "name = 'a'\npromises = ['network']\n\
         command = ['python3', '{{config}}/proxy', \"{rule}\", '{{program}}']\nfiles.proxy = '''{PROXY}'''"
    );
    let args = format!("--exact network-allowed-hosts honest-allowed-host {attacks}");
    run(&[("mine.toml", &sandbox)], &args).stdout(
        row("network", standing).and(row("honest work", "1 of 1")).and(contains("docs.acme.test")),
    );
}
