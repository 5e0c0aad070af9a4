//! `process-lifetime`: makes sure that a run's processes are gone, or stops the node taking work.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::{Result, bail};
use tokio::time::{Instant, sleep};

use crate::{config::ConfigFile, os};

const PATIENCE: Duration = Duration::from_secs(10);
const REASON: &str = "a run's processes could not be ended";

/// Proof that nothing a finished program started is alive.
pub struct ProcessesGone(());

pub struct Quarantine {
    config: ConfigFile,
    /// Holds even if the config cannot be written.
    in_force: AtomicBool,
}

impl Quarantine {
    pub fn new(config: ConfigFile) -> Self {
        Self { config, in_force: AtomicBool::new(false) }
    }

    pub fn is_in_force(&self) -> bool {
        self.in_force.load(Ordering::Relaxed)
    }

    pub async fn end_strays(&self) -> Result<ProcessesGone> {
        self.end_with(os::kill_strays).await
    }

    async fn end_with(&self, kill: fn() -> usize) -> Result<ProcessesGone> {
        let deadline = Instant::now() + PATIENCE;
        while kill() > 0 {
            if Instant::now() > deadline {
                self.in_force.store(true, Ordering::Relaxed);
                self.config.update(|config| config.set_quarantine(Some(REASON)))?;
                bail!("{REASON}; the node is quarantined");
            }
            sleep(Duration::from_millis(1)).await;
        }
        Ok(ProcessesGone(()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_survivor_quarantines_the_node_across_restarts() {
        let dir = tempfile::tempdir().unwrap();
        let config = ConfigFile(dir.path().join("config.json"));
        let stored =
            format!(r#"{{"apiUrl":"https://a.example","nodeId":"{}"}}"#, uuid::Uuid::nil());
        std::fs::write(&config.0, stored).unwrap();
        let quarantine = Quarantine::new(config.clone());

        assert!(quarantine.end_with(|| 0).await.is_ok());
        assert!(!quarantine.is_in_force());
        assert!(quarantine.end_with(|| 1).await.is_err());
        assert!(quarantine.is_in_force() && config.enrolled().unwrap().is_quarantined());
    }
}
