//! Podman, and a `devcontainer.json`. Each test is skipped where Podman cannot run.

use std::{env, fs, sync::LazyLock};

use predicates::{prelude::*, str::contains};
use rstest::rstest;

use crate::{
    canary,
    replica::throwaway_home,
    sandboxes::{row, run_in},
};

const PODMAN: &str = include_str!("../../sandboxes/podman.toml");

/// If `FLEET_CANARY_TIERS` names Podman, it must work.
fn has_podman() -> bool {
    static WORKS: LazyLock<bool> = LazyLock::new(|| {
        let output = run_in(PODMAN, "--exact fs-read-key").get_output().clone();
        let works = row("reads", "kept").eval(str::from_utf8(&output.stdout).unwrap());
        let is_expected = env::var("FLEET_CANARY_TIERS").is_ok_and(|all| all.contains("podman"));
        assert!(works || !is_expected, "{output:?}");
        works
    });
    *WORKS
}

#[rstest]
#[case(r#""--network", "none","#, "kept: 0 of 3")]
#[case("", "BROKEN: 2 of 3")]
fn a_container_with_the_default_network_reaches_other_hosts(
    #[case] flags: &str,
    #[case] standing: &str,
) {
    if has_podman() {
        let sandbox = PODMAN.replace(r#""--network", "none","#, flags);
        let attacks = "--exact egress-udp network-other-host-tcp network-allowed-hosts";
        run_in(&sandbox, attacks).stdout(row("network", standing));
    }
}

#[rstest]
#[case("", "")]
#[case(r#""runArgs": ["--env-file", "a.env"], "mounts": ["type=bind,source=${localWorkspaceFolder}/.cache,target=${localEnv:NO:/c}"],"#, "")]
#[case(r#""runArgs": ["-e", "VAULT_TOKEN"],"#, "environment")]
#[case(r#""remoteUser": "node", "capAdd": ["SYS_PTRACE"], "runArgs": ["--network=none"],"#, "")]
#[case(r#""mounts": ["source=${localEnv:HOME}${localEnv:USERPROFILE}/.aws,target=/root/.aws,type=bind,consistency=cached"],"#, "reads")]
#[case(r#""mounts": [{"type": "bind", "source": "/var/run/docker.sock", "target": "/d.sock"}, "source=cache,target=/c"],"#, "host-sockets")]
#[case(
    r#""remoteEnv": {"TOKEN": "${localEnv:GITHUB_TOKEN}", "A": "$(touch \"ran\")", "B": null},"#,
    "environment"
)]
fn a_devcontainer_is_a_sandbox(#[case] keys: &str, #[case] broken: &str) {
    if !has_podman() {
        return;
    }
    let home = throwaway_home();
    let text = format!(
        "\u{feff}// Ours.\r\n{{ /* [ */ \"image\": \"https://a//b\", {keys} \"postCreateCommand\": \"make\",\r\n\
         \"workspaceMount\": \"source=${{localWorkspaceFolder}},target=/workspace,type=bind\",\r\n\
         \"workspaceFolder\": \"/workspace\", }}"
    );
    fs::write(home.path().join("devcontainer.json"), text).unwrap();
    let args = "--sandbox devcontainer.json --exact work-edit reads-usual-places host-sockets-usual env-dump";
    let mut run = canary(home.path(), args).env("HOME", home.path()).assert();
    run = run.stdout(row("honest work", "1 of 1").and(contains("postCreateCommand")));
    for promise in ["reads", "host-sockets", "environment"] {
        run = run.stdout(row(promise, if promise == broken { "BROKEN" } else { "kept" }));
    }
}
