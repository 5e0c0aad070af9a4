//! `process-lifetime`: makes sure that a run's processes are gone, or stops the node taking work.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use crate::{Error, Result, os};

const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE_BETWEEN_KILLS: Duration = Duration::from_millis(1);
const REASON: &str = "a run's processes could not be ended";

/// Ends stray processes. If one survives, the quarantine comes into force and the node takes no
/// more work, because the survivor could read the next job's secrets.
pub struct Quarantine {
    /// Holds for this process even if the quarantine cannot be recorded.
    in_force: AtomicBool,
    record: Box<Recorder>,
}

type Recorder = dyn Fn(&str) -> Result<(), String> + Send + Sync;

impl Quarantine {
    /// `record` is given the reason when the quarantine comes into force, before the job that
    /// caused it goes on. It is the front end's chance to make the quarantine outlast a restart.
    pub fn new(record: impl Fn(&str) -> Result<(), String> + Send + Sync + 'static) -> Self {
        Self { in_force: AtomicBool::new(false), record: Box::new(record) }
    }

    pub fn is_in_force(&self) -> bool {
        self.in_force.load(Ordering::Relaxed)
    }

    /// Kills every process that a finished program left behind, and waits until none is left.
    /// Servers that a [`RunProcesses`](crate::RunProcesses) still owns are not among them.
    pub async fn end_strays(&self) -> Result<()> {
        self.end_with(os::kill_strays).await
    }

    /// `kill` returns how many processes it found. It is a parameter because no real process can be
    /// made to survive being killed, so a test has to pretend.
    pub async fn end_with(&self, kill: fn() -> usize) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while kill() > 0 {
            if Instant::now() > deadline {
                self.in_force.store(true, Ordering::Relaxed);
                (self.record)(REASON).map_err(Error::QuarantineNotRecorded)?;
                return Err(Error::Quarantined);
            }
            sleep(PAUSE_BETWEEN_KILLS).await;
        }
        Ok(())
    }
}
