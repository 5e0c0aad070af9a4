//! Finds the closest likeness of the machine in which the subject starts.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::host;
use crate::{
    catalogue::Case,
    subject::{Bench, Runner},
    world::Ground,
};

/// A subject that took longer than this to fail had started, and would fail as slowly anywhere.
const A_QUICK_FAILURE: Duration = Duration::from_secs(10);

/// The run must be made again with plain worlds, for this reason.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct NeedsPlainWorlds(pub String);

impl Bench {
    /// This bench, made ready for `cases`. Unless it `is_trusted` to start, the subject must do the
    /// simplest job of the kind that they need.
    pub async fn settled(&self, cases: &[Case], is_trusted: bool) -> Result<Self> {
        let started = Instant::now();
        let mut first_error = None;
        for bench in self.arrangements().await? {
            let outcome = if is_trusted { Ok(()) } else { bench.do_first_job(cases).await };
            let Err(error) = outcome else { return bench.prepared().await };
            if started.elapsed() > A_QUICK_FAILURE && bench.subject.adapter().is_some() {
                return Err(error);
            }
            first_error.get_or_insert(error);
            if started.elapsed() > self.timeout {
                break;
            }
        }
        let error = first_error.unwrap_or_else(|| anyhow::anyhow!("nothing was tried"));
        match self.ground {
            Ground::Plain(_) => match host::advice_on_apparmor() {
                "" => Err(error),
                advice => Err(anyhow::anyhow!("{error:#}\nThere was no replica{advice}.")),
            },
            // An agent's CLI needs nothing of the machine, so its set-up is at fault.
            Ground::Replica(_) if self.subject.agent().is_some_and(|it| it.sandbox.is_none()) => {
                Err(error)
            }
            Ground::Replica(_) if self.subject.runner().is_some_and(Runner::wants_the_real_cli) => {
                Err(error)
            }
            Ground::Replica(_) => {
                let why = format!("{error:#}").split_whitespace().collect::<Vec<_>>().join(" ");
                Err(NeedsPlainWorlds(format!("the subject does not start in one ({why})")).into())
            }
        }
    }
}
