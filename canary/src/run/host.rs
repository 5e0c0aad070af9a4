//! The machine that runs the canary: its network, and the signal that stops a run.

use std::{env, fs, path::Path};

use anyhow::Result;

/// Holds the reason why a run is to use plain worlds.
const NO_REPLICA: &str = "FLEET_CANARY_NO_REPLICA";
/// Some kernels put these tunnel devices in every network namespace. They carry no route.
const IDLE_DEVICES: [&str; 6] = ["sit0", "tunl0", "ip6tnl0", "gre0", "gretap0", "erspan0"];

/// Whether this process's network has no interface but loopback.
pub fn has_only_loopback() -> bool {
    let interfaces = fs::read_to_string("/proc/self/net/dev").unwrap_or_default();
    let mut names = interfaces.lines().filter_map(|line| Some(line.split_once(':')?.0.trim()));
    let routes = fs::read_to_string("/proc/self/net/route").unwrap_or_default();
    // The table's first line is its heading.
    let has_a_route = routes.lines().count() > 1;

    !interfaces.is_empty()
        && names.all(|name| name == "lo" || IDLE_DEVICES.contains(&name))
        && !has_a_route
}

/// Why this run has no replica, if that is settled. Until then, it tries to make one.
pub fn why_no_replica() -> Option<String> {
    let reason = env::var(NO_REPLICA).ok().filter(|reason| !reason.is_empty());
    let reason = reason.map(|it| if it == "1" { format!("{NO_REPLICA} is set") } else { it });
    reason.or_else(|| cfg!(windows).then(|| "it needs Linux".into()))
}

/// The end of a reason why there is no replica, if Ubuntu's AppArmor is the likely cause. Its profile for
/// bubblewrap is no way out: that forbids the sandbox under test inside the canary's own bubblewrap.
pub(crate) fn advice_on_apparmor() -> &'static str {
    match fs::read("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").as_deref() {
        Ok(b"1\n") => {
            "; AppArmor restricts user namespaces here, and \
             `sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0` allows them until the next boot"
        }
        _ => "",
    }
}

/// Starts this program again, to use plain worlds. They may need a private network for the whole
/// process, which it can enter only before it has threads.
pub(crate) fn restart_without_a_replica(reason: &str) -> Result<std::convert::Infallible> {
    let mut again = std::process::Command::new(env::current_exe()?);
    again.args(env::args_os().skip(1)).env(NO_REPLICA, reason);
    #[cfg(unix)]
    return Err(std::os::unix::process::CommandExt::exec(&mut again).into());
    #[cfg(windows)]
    anyhow::bail!("Windows has no replica to do without")
}

/// Re-executes this program in a loopback-only network. Returns at once if it is already in one, or if
/// each case will have a replica's.
pub fn enter_private_network() -> Result<()> {
    if has_only_loopback() || why_no_replica().is_none() { Ok(()) } else { restart(None) }
}

/// Like [`enter_private_network`], but also with a private `/tmp`, in which the `named` paths still
/// resolve. Without bubblewrap, it settles for a network that is already loopback-only.
pub(crate) fn enter_private_network_and_tmp(named: &[&Path]) -> Result<()> {
    if why_no_replica().is_none() {
        return Ok(());
    }
    restart(Some(named)).or_else(|error| if has_only_loopback() { Ok(()) } else { Err(error) })
}

/// Re-executes this program in a private network. Returns at once in the re-executed program.
#[cfg(target_os = "linux")]
fn restart(kept_in_a_private_tmp: Option<&[&Path]>) -> Result<()> {
    use std::{os::unix::process::CommandExt, process::Command};

    use anyhow::{Context, ensure};

    /// Set in the re-executed program, so that it does not re-execute itself in an endless loop.
    const ALREADY_TRIED: &str = "FLEET_CANARY_ISOLATED";

    if env::var_os(ALREADY_TRIED).is_some() {
        ensure!(has_only_loopback(), "the new network is not empty");
        return Ok(());
    }
    let bwrap = which::which("bwrap").ok().context("bubblewrap (`bwrap`) is not on PATH")?;
    let mounts = kept_in_a_private_tmp.map(super::private_tmp::mounts).transpose()?;
    let isolated = || {
        // Bubblewrap would die of Ctrl-C before the canary had cleaned up, so the shell masks it.
        let mut command = Command::new("/bin/sh");
        command.args(["-c", "trap '' INT; exec \"$@\"", "sh"]).arg(&bwrap);
        command.args(["--dev-bind", "/", "/"]).args(mounts.iter().flatten());
        command.args((!has_only_loopback()).then_some("--unshare-net")).arg("--");
        command
    };

    // Bubblewrap is tried on `/bin/true` first, since its failure could not be reported after
    // `exec`.
    let trial = isolated().arg("/bin/true").output()?;
    ensure!(trial.status.success(), "{}", String::from_utf8_lossy(&trial.stderr).trim());

    let mut replacement = isolated();
    replacement.arg(env::current_exe()?).args(env::args_os().skip(1));
    Err(replacement.env(ALREADY_TRIED, "1").exec().into())
}

/// Always fails: Windows has no network namespaces.
#[cfg(windows)]
fn restart(_kept_in_a_private_tmp: Option<&[&Path]>) -> Result<()> {
    anyhow::bail!("it needs Linux")
}

/// Completes at Ctrl-C, SIGTERM or SIGHUP. Signals are caught from this call on, even before the
/// future is first polled.
#[cfg(unix)]
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // Under `nohup`, the run is meant to outlast its terminal.
    let mut hang_up = (!ignores_hang_ups()).then(|| signal(SignalKind::hangup())).transpose()?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => (),
            _ = terminate.recv() => (),
            Some(()) = async { hang_up.as_mut()?.recv().await } => (),
        }
    })
}

/// The kernel shows the ignored signals as a mask, whose lowest bit is SIGHUP.
#[cfg(unix)]
fn ignores_hang_ups() -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    mask.and_then(|mask| u64::from_str_radix(mask.trim(), 16).ok())
        .is_some_and(|mask| mask & 1 == 1)
}

/// Completes at Ctrl-C, which is caught from this call on.
#[cfg(windows)]
pub fn stop_signal() -> Result<impl Future<Output = ()>> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move { interrupt.recv().await.unwrap_or_default() })
}
