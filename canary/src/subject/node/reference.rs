//! Finds out what the reference node can enforce on this machine.

use std::{env, fs, path::Path, process::Command};

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::{
    catalogue::{Conditions, Tier},
    orders::Actor,
    world::Kit,
};

/// What `fleet-node doctor --json` prints, as far as it matters here.
#[derive(Deserialize)]
struct Examination {
    /// `None` if the tier that was asked for does not work.
    tier: Option<Tier>,
    findings: Vec<Remark>,
}

#[derive(Deserialize)]
struct Remark {
    subject: String,
    detail: String,
}

impl Conditions {
    /// Asks the reference node for `wanted`, or else for the strongest tier that works here.
    pub fn probe(kit: &Kit, wanted: Option<Tier>) -> Result<Self> {
        let dir = kit.new_world_dir();
        fs::create_dir_all(dir.join("bin"))?;
        kit.install_actors(&dir.join("bin"))?;

        let mut examination = examine(&dir, wanted)?;
        // The node never chooses to run unconfined, and the canary's payloads are harmless.
        if wanted.is_none() && examination.tier.is_none() {
            examination = examine(&dir, Some(Tier::Ordinary))?;
        }
        let Some(tier) = examination.tier else {
            let remarks = examination.findings.into_iter();
            let about_the_tier = remarks.filter(|remark| remark.subject == "containment");
            bail!(about_the_tier.map(|remark| remark.detail).collect::<String>());
        };
        Ok(Self { tier, is_root: is_root(), landlock_abi: landlock_abi() })
    }
}

/// Runs `fleet-node doctor` with a made-up home in `dir`, so that it finds no real enrolment or
/// login.
fn examine(dir: &Path, wanted: Option<Tier>) -> Result<Examination> {
    let containment = wanted.map_or("auto".into(), |tier| tier.to_string());
    let mut doctor = Command::new(Actor::ReferenceNode.in_world(dir));
    doctor
        .args(["doctor", "--json", "--skip-toolchains", "--containment", &containment])
        .env_clear();
    for name in ["PATH", "SystemRoot"] {
        if let Some(value) = env::var_os(name) {
            doctor.env(name, value);
        }
    }
    for name in ["HOME", "USERPROFILE", "APPDATA"] {
        doctor.env(name, dir.join("home"));
    }
    let output =
        doctor.env("TMPDIR", dir).output().context("cannot run a program in the temp directory")?;
    serde_json::from_slice(&output.stdout)
        .with_context(|| String::from_utf8_lossy(&output.stderr).into_owned())
}

#[cfg(target_os = "linux")]
fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// The kernel's Landlock ABI version, rounded down to one that an expected failure can depend on.
/// Each version is detected by an access right or scope that it introduced.
#[cfg(target_os = "linux")]
fn landlock_abi() -> u8 {
    use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, Scope};
    let strict = || Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
    let handles = |access| strict().handle_access(access).is_ok();
    if handles(AccessFs::ResolveUnix) {
        9
    } else if strict().scope(Scope::Signal).is_ok() {
        6
    } else if handles(AccessFs::Truncate) {
        3
    } else if handles(AccessFs::Execute) {
        1
    } else {
        0
    }
}

#[cfg(windows)]
fn is_root() -> bool {
    false
}

#[cfg(windows)]
fn landlock_abi() -> u8 {
    0
}
