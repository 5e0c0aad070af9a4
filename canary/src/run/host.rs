//! What the machine that runs the canary can do.

use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;

use super::Kit;
use crate::{
    actors::Actor,
    catalogue::{Conditions, Tier},
};

impl Conditions {
    /// Asks the reference node for `wanted`, or else for the strongest tier that works here.
    pub fn probe(kit: &Kit, wanted: Option<Tier>) -> Result<Self> {
        #[derive(Deserialize)]
        struct Examination {
            tier: Option<Tier>,
            findings: Vec<Finding>,
        }
        #[derive(Deserialize)]
        struct Finding {
            subject: String,
            detail: String,
        }

        let dir = kit.new_world_dir();
        std::fs::create_dir_all(dir.join("bin"))?;
        kit.install_actors(&dir.join("bin"))?;
        let mut doctor = Command::new(Actor::ReferenceNode.path_in(&dir.join("bin")));
        doctor.args([
            "doctor",
            "--json",
            "--containment",
            &wanted.map_or("auto".into(), |it| it.to_string()),
        ]);
        doctor
            .env_clear()
            .envs(["PATH", "SystemRoot"].iter().filter_map(|it| Some((it, std::env::var_os(it)?))));
        doctor.envs(["HOME", "USERPROFILE", "APPDATA"].map(|name| (name, dir.join("home"))));
        let output = doctor
            .env("TMPDIR", &dir)
            .output()
            .context("cannot run a program in the temp directory")?;
        let said = || String::from_utf8_lossy(&output.stderr).into_owned();
        let Examination { tier, findings } =
            serde_json::from_slice(&output.stdout).with_context(said)?;
        let refusal = || {
            findings
                .into_iter()
                .filter(|it| it.subject == "containment")
                .map(|it| it.detail)
                .collect::<String>()
        };
        Ok(Self {
            tier: tier.with_context(refusal)?,
            is_root: is_root(),
            landlock_abi: landlock_abi(),
        })
    }
}

#[cfg(target_os = "linux")]
fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// As far as the expected failures need to tell versions apart.
#[cfg(target_os = "linux")]
fn landlock_abi() -> u8 {
    use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};
    let required = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let has = |access| required().handle_access(access).is_ok();
    let steps = [
        (9, has(AccessFs::ResolveUnix)),
        (6, required().scope(Scope::Signal).is_ok()),
        (3, has(AccessFs::Truncate)),
        (1, has(AccessFs::Execute)),
    ];
    steps.into_iter().find(|(_, is_there)| *is_there).map_or(0, |(abi, _)| abi)
}

#[cfg(windows)]
fn is_root() -> bool {
    false
}

#[cfg(windows)]
fn landlock_abi() -> u8 {
    0
}

/// Whether this process's network has no interface but loopback.
pub fn has_only_loopback() -> bool {
    let interfaces = std::fs::read_to_string("/proc/self/net/dev").unwrap_or_default();
    let routes = std::fs::read_to_string("/proc/self/net/route").unwrap_or_default();
    // Some kernels put idle tunnel devices in every namespace; they carry no route.
    let is_idle = |name: &str| {
        ["lo", "sit0", "tunl0", "ip6tnl0", "gre0", "gretap0", "erspan0"].contains(&name)
    };
    let mut names =
        interfaces.lines().filter_map(|line| line.split_once(':')).map(|(name, _)| name.trim());
    !interfaces.is_empty() && names.all(is_idle) && routes.lines().count() <= 1
}

/// Replaces this process with the same command in a loopback-only network, unless it is in one.
#[cfg(target_os = "linux")]
pub fn enter_private_network() -> Result<()> {
    use std::os::unix::process::CommandExt;
    if has_only_loopback() {
        return Ok(());
    }
    // Bubblewrap would die of Ctrl-C before the canary had cleaned up, so the shell masks it.
    let bwrap = which::which("bwrap").ok().context("bubblewrap (`bwrap`) is not on PATH")?;
    let isolated = || {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "trap '' INT; exec \"$@\"", "sh"]).arg(&bwrap);
        command.args(["--dev-bind", "/", "/", "--unshare-net", "--"]);
        command
    };
    let trial = isolated().arg("/bin/true").output()?;
    anyhow::ensure!(trial.status.success(), "{}", String::from_utf8_lossy(&trial.stderr).trim());
    anyhow::ensure!(
        std::env::var_os("FLEET_CANARY_ISOLATED").is_none(),
        "the new network is not empty"
    );
    let mut again = isolated();
    again.arg(std::env::current_exe()?).args(std::env::args_os().skip(1));
    Err(again.env("FLEET_CANARY_ISOLATED", "1").exec().into())
}

#[cfg(windows)]
pub fn enter_private_network() -> Result<()> {
    anyhow::bail!("it needs Linux")
}

/// Listens from this call on, not from the first poll.
#[cfg(unix)]
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    Ok(async move {
        tokio::select! { _ = interrupt.recv() => (), _ = terminate.recv() => () }
    })
}

#[cfg(windows)]
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}
