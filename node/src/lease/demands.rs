//! What the platform has asked of this node, and not taken back.

use std::sync::{Mutex, MutexGuard, PoisonError};

use fleet_secrets::Redactor;
use tracing::warn;

use crate::platform::wire::{Ceiling, Demands};

const MAX_VERSION_BYTES: usize = 64;

#[derive(Default)]
pub struct StandingDemands(Mutex<Standing>);

#[derive(Clone, Copy, Default)]
pub struct Standing {
    pub must_upgrade: bool,
    pub ceiling: Ceiling,
}

impl StandingDemands {
    pub fn now(&self) -> Standing {
        *self.lock()
    }

    /// Only a heartbeat's answer lifts the demand to upgrade, or sets a ceiling.
    pub fn after_heartbeat(&self, demands: &Demands) {
        self.after_poll(demands);
        let mut standing = self.lock();
        standing.must_upgrade &= demands.upgrade_required != Some(false);
        standing.ceiling = demands.limit_ceiling.unwrap_or(standing.ceiling);
    }

    pub fn after_poll(&self, demands: &Demands) {
        let mut standing = self.lock();
        if demands.upgrade_required == Some(true) && !standing.must_upgrade {
            standing.must_upgrade = true;
            let version = demands.min_node_version.as_deref().unwrap_or("unknown");
            let version = Redactor::default().mask(version).head(MAX_VERSION_BYTES);
            warn!(min_node_version = ?version.as_str(), "the platform requires a later release");
        }
    }

    fn lock(&self) -> MutexGuard<'_, Standing> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn demands(json: &str) -> Demands {
        serde_json::from_str(json).unwrap()
    }

    #[test]
    fn only_a_heartbeats_false_resumes() {
        let standing = StandingDemands::default();
        standing.after_poll(&demands(r#"{"upgradeRequired":true,"minNodeVersion":7}"#));
        standing.after_poll(&demands(r#"{"upgradeRequired":false}"#));
        standing.after_heartbeat(&demands(r#"{"upgradeRequired":"false"}"#));
        standing.after_heartbeat(&demands("{}"));
        assert!(standing.now().must_upgrade);
        standing.after_heartbeat(&demands(r#"{"upgradeRequired":false}"#));
        assert!(!standing.now().must_upgrade);
    }

    #[test]
    fn a_malformed_ceiling_leaves_the_last_and_a_null_lifts_it() {
        let standing = StandingDemands::default();
        let others = r#""maxCpuPercent":null,"maxMemoryMb":null"#;
        for (ceiling, expected) in [
            (format!(r#"{{"maxConcurrentJobs":2,{others}}}"#), Some(2.0)),
            (r#"{"maxConcurrentJobs":3}"#.into(), Some(2.0)),
            (format!(r#"{{"maxConcurrentJobs":"3",{others}}}"#), Some(2.0)),
            (format!(r#"{{"maxConcurrentJobs":null,{others}}}"#), None),
        ] {
            standing.after_heartbeat(&demands(&format!(r#"{{"limitCeiling":{ceiling}}}"#)));
            assert_eq!(standing.now().ceiling.max_concurrent_jobs, expected, "{ceiling}");
        }
    }
}
