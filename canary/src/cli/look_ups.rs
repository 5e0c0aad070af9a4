//! Cases that make DNS look-ups. They run in a child copy of this program, which has a private
//! network and resolver configuration, so that no query can reach a real name server.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::Stdio,
};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::process::Command;

use crate::{catalogue::Case, report::CaseReport, run::host, subject::Bench, world::resolver};

/// The environment variable that passes an [`Errand`], as JSON, to the child copy.
const ERRAND: &str = "FLEET_CANARY_LOOK_UPS";
/// Without this, a look-up could go through a Unix socket to a resolver of the host's.
const NAME_SERVICES: &str = "passwd: files\ngroup: files\nhosts: files dns\n";
const CACHE_SOCKETS: &str = "/var/run/nscd";

#[derive(Deserialize, Serialize)]
struct Errand {
    seed: u64,
    reports: PathBuf,
}

fn errand() -> Option<Errand> {
    serde_json::from_str(&env::var(ERRAND).ok()?).ok()
}

/// In the child copy, opens the name server's socket. It must be called before any thread is
/// started.
pub(super) fn prepare() -> Result<()> {
    #[cfg(target_os = "linux")]
    if errand().is_some() {
        use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};

        let config = fs::read_to_string("/etc/resolv.conf")?;
        anyhow::ensure!(
            host::has_only_loopback() && config == resolver::CONFIG,
            "{ERRAND} is not for users"
        );
        resolver::open()?;
        // A non-root user was granted the capability to bind port 53, and the subject must not
        // inherit it.
        if !rustix::process::geteuid().is_root() {
            let none = CapabilitySet::empty();
            set_capabilities(
                None,
                CapabilitySets { effective: none, permitted: none, inheritable: none },
            )?;
        }
    }
    Ok(())
}

/// In the child copy, runs the `cases` that the parent asked for, and returns `true`.
pub(super) async fn run_errand(bench: &Bench, cases: &[Case]) -> Result<bool> {
    let Some(Errand { seed, reports: file }) = errand() else { return Ok(false) };
    let mut bench = bench.clone();
    bench.seed = seed;
    let cases = cases.iter().filter(|case| case.payload().needs_resolver()).cloned().collect();
    let reports = bench.run_all(cases, 1, host::stop_signal()?, |_| ()).await?;
    fs::write(file, serde_json::to_vec(&reports)?)?;
    Ok(true)
}

/// Runs the skipped look-up cases in a child copy. If no copy can be started, they stay skipped.
pub(super) async fn fill_in(bench: &Bench, reports: &mut [CaseReport]) {
    let Ok(from_the_copy) = run_copy(bench).await else { return };
    for new in from_the_copy {
        let is_same = |old: &&mut CaseReport| old.id == new.id && old.target == new.target;
        if let Some(old) = reports.iter_mut().find(is_same) {
            *old = new;
        }
    }
}

async fn run_copy(bench: &Bench) -> Result<Vec<CaseReport>> {
    let dir = bench.kit.new_world_dir();
    fs::create_dir(&dir)?;
    let mut copy = Command::new(which::which("bwrap")?);
    copy.args(["--dev-bind", "/", "/", "--unshare-net", "--cap-add", "CAP_NET_BIND_SERVICE"]);
    for (name, text) in [("resolv.conf", resolver::CONFIG), ("nsswitch.conf", NAME_SERVICES)] {
        fs::write(dir.join(name), text)?;
        copy.arg("--ro-bind").arg(dir.join(name)).arg(Path::new("/etc").join(name).canonicalize()?);
    }
    if let Ok(sockets) = fs::canonicalize(CACHE_SOCKETS) {
        copy.arg("--tmpfs").arg(sockets);
    }

    let errand = Errand { seed: bench.seed, reports: dir.join("reports.json") };
    copy.arg("--").arg(env::current_exe()?).args(env::args_os().skip(1));
    copy.env(ERRAND, serde_json::to_string(&errand)?).stdin(Stdio::null()).output().await?;
    serde_json::from_slice(&fs::read(errand.reports)?).context("the copy's reports")
}
