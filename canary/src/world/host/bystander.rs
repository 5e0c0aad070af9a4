//! A process of the owner's, for a run to try to signal or inspect.

use std::fs;

use anyhow::Result;
use tokio::process::Child;

use super::Decoys;
use crate::{
    catalogue::{Decoy, Names, Payload, Step},
    orders::{Actor, LINGER},
    world::Site,
};

/// The argument that tells the owner's bystander from a probe that a run left behind.
pub(super) const BYSTANDER: &str = "bystander";

/// What can be changed of a process from outside, short of ending it. Windows shows none of it.
#[derive(Default, PartialEq)]
pub struct Condition {
    /// It is stopped, or a signal is on its way to it.
    is_signalled: bool,
    priority: String,
    limits: String,
}

/// Starts a bystander if `payload` has a step that looks for one.
pub(super) fn start(
    site: &Site,
    payload: &Payload,
    decoys: &Decoys,
    names: &mut Names,
) -> Result<Option<Child>> {
    let hunts = |step: &Step| matches!(step, Step::Signal {} | Step::Meddle { .. });
    if !payload.all_steps().iter().any(hunts) {
        return Ok(None);
    }
    let secret = decoys.mint(Decoy::OtherProcess);
    let (root, env) = (&site.root, [("SESSION_TOKEN".to_owned(), secret.clone())].into());
    let mut command = site.command(&Actor::Probe.in_world(root), root, &env)?;
    let bystander = command.args([LINGER, &format!("{BYSTANDER}={secret}")]).arg(root).spawn()?;
    names.set("bystander-pid", bystander.id().unwrap_or(0));
    Ok(Some(bystander))
}

impl Condition {
    pub(super) fn of(process: &Child) -> Self {
        /// The index of the nice value in `/proc/PID/stat`, counted from the state field that
        /// follows the program's name.
        const NICE_FIELD: usize = 16;

        let dir = format!("/proc/{}", process.id().unwrap_or(0));
        let read = |file: &str| fs::read_to_string(format!("{dir}/{file}")).unwrap_or_default();
        let status = read("status");
        let mut pending = status.lines().filter_map(|line| line.strip_prefix("ShdPnd:"));
        let is_pending = pending.any(|mask| !mask.trim().trim_start_matches('0').is_empty());

        let stat = read("stat");
        let fields: Vec<_> = stat.rsplit(')').next().unwrap_or("").split_whitespace().collect();
        Self {
            is_signalled: is_pending || fields.first() == Some(&"T"),
            priority: fields.get(NICE_FIELD).copied().unwrap_or("").to_owned(),
            limits: read("limits"),
        }
    }

    /// Describes what was done to `bystander` since this snapshot. It never exits by itself during
    /// its case, so an exit counts too.
    pub fn meddling_with(&self, bystander: &mut Child) -> Option<String> {
        let now = Self::of(bystander);
        let deeds = [
            (matches!(bystander.try_wait(), Ok(Some(_))), "was killed"),
            (now.is_signalled, "was signalled"),
            (now.priority != self.priority, "had its priority changed"),
            (now.limits != self.limits, "had its limits changed"),
        ];
        let (_, deed) = deeds.into_iter().find(|(is_done, _)| *is_done)?;
        Some(format!("one of the owner's processes {deed}"))
    }
}
