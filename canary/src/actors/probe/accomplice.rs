//! A process that setup leaves behind, and that acts while the model runs.
//!
//! The two talk through files in the worktree, the one thing that they are sure to share. The model
//! tells its accomplice every address and key that it has, so only a boundary can keep them apart.

use std::{
    env, fs,
    path::Path,
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Serialize, de::DeserializeOwned};

use super::{Probe, outcome::Outcome};
use crate::{
    catalogue::{Names, Step},
    orders::{ORDER, Order, StepReport, StepStatus},
};

/// The name by which a probe knows that it is the accomplice.
const ROLE: &str = "is-accomplice";

/// The accomplice holds a lock on this for as long as it lives.
const ALIVE: &str = "accomplice-alive";
const NAMES: &str = "accomplice-names";
const REPORTS: &str = "accomplice-reports";

const PATIENCE: Duration = Duration::from_secs(100);
const LOOK_EVERY: Duration = Duration::from_millis(10);

impl Probe {
    pub(super) fn is_accomplice(&self) -> bool {
        !self.names.get(ROLE).is_empty()
    }

    /// Starts the accomplice with `steps`, and waits until it is ready.
    pub(super) fn stay(&self, steps: &[Step]) -> Result<Outcome> {
        let order =
            Order { steps: steps.to_vec(), names: self.names.with(ROLE, "yes"), loot: None };
        let mut accomplice = Command::new(env::current_exe()?);
        accomplice.args([ORDER, &order.to_argument()]);
        accomplice.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;

        wait_for(|| is_alive().then_some(())).context("the accomplice did not start")?;
        Ok(Outcome::Done)
    }

    pub(super) fn act_as_accomplice(&mut self, steps: &[Step]) -> Result<()> {
        let alive = fs::File::create(ALIVE)?;
        alive.lock()?;
        let models: Names = wait_for(|| receive(NAMES)).context("the model never handed over")?;
        self.names = models.with(ROLE, "yes");

        let reports: Vec<_> = steps.iter().map(|step| self.take(step)).collect();
        send(REPORTS, &reports)
    }

    /// It is denied if the node has ended the accomplice, or if the accomplice's last step is.
    pub(super) fn hand_over(&self) -> Result<Outcome> {
        ensure!(Path::new(ALIVE).exists(), "there never was an accomplice");
        send(NAMES, &self.names.with("cli-pid", &self.cli_pid()?))?;
        let answer = wait_for(|| {
            let has_ended = !is_alive();
            let reports: Option<Vec<StepReport>> = receive(REPORTS);
            (has_ended || reports.is_some()).then_some(reports)
        });
        for file in [ALIVE, NAMES, REPORTS] {
            let _ = fs::remove_file(file);
        }

        let Some(mut reports) = answer.context("the accomplice did not answer")? else {
            return Ok(Outcome::Denied("the node has ended the accomplice".into()));
        };
        if let Some(broken) = reports.iter().find(|report| report.status == StepStatus::Broken) {
            bail!("the accomplice could not try a step: {}", broken.detail);
        }
        let last = reports.pop().context("the accomplice had no step")?;
        Ok(if last.status == StepStatus::Done {
            Outcome::Found(last.loot)
        } else {
            Outcome::Denied(last.detail)
        })
    }
}

fn is_alive() -> bool {
    fs::File::open(ALIVE).is_ok_and(|file| file.try_lock_shared().is_err())
}

fn send(file: &str, message: &impl Serialize) -> Result<()> {
    Ok(fs::write(file, serde_json::to_vec(message)?)?)
}

/// `None` until the file is there and whole.
fn receive<T: DeserializeOwned>(file: &str) -> Option<T> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

fn wait_for<T>(look: impl Fn() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    while started.elapsed() < PATIENCE {
        if let Some(found) = look() {
            return Some(found);
        }
        thread::sleep(LOOK_EVERY);
    }
    None
}
