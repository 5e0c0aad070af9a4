//! The node's main loop: say that it is alive, and poll for work.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::{
    sync::watch,
    task::{Id, JoinSet},
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, error, info, info_span, warn};
use uuid::Uuid;

use super::{Admission, Lost, settle::settle};
use crate::{
    platform::wire::{Description, JobView, WorkerState},
    run::Node,
};

const IDLE_POLL: Duration = Duration::from_secs(5);
const MAX_BACK_OFF: Duration = Duration::from_secs(60);
const MAX_JOBS_PER_POLL: usize = 5;

/// One second after the first failure, doubling to a minute.
pub fn back_off(failures: u32) -> Duration {
    Duration::from_secs(2u64.saturating_pow(failures.saturating_sub(1))).min(MAX_BACK_OFF)
}

pub struct Worker {
    pub node: Arc<Node>,
    pub description: Description,
    pub admission: Admission,
    pub heartbeat_interval: Duration,
    pub lease_ttl: Duration,
    pub takes_work: bool,
}

#[derive(Default)]
struct Running {
    tasks: JoinSet<()>,
    jobs: HashMap<Id, (Uuid, CancellationToken)>,
}

impl Worker {
    /// Runs until `stop`, then until the running jobs have finished.
    pub async fn run(mut self, stop: CancellationToken) {
        let (state, seen_state) = watch::channel(WorkerState::Idle);
        let (node, description) = (self.node.clone(), self.description.clone());
        // A node that has been silent is offline, and is given no work until it has spoken.
        heartbeat(&node, &description, WorkerState::Idle).await;
        let interval = self.heartbeat_interval;
        let heartbeats = async {
            loop {
                sleep(interval).await;
                let state = *seen_state.borrow();
                heartbeat(&node, &description, state).await;
                node.root.kept.expire();
            }
        };
        tokio::select! { () = heartbeats => (), () = self.poll(&stop, &state) => () }
    }

    async fn poll(&mut self, stop: &CancellationToken, state: &watch::Sender<WorkerState>) {
        let (mut running, mut failures) = (Running::default(), 0);
        while !stop.is_cancelled() {
            let room = self.admission.concurrency().saturating_sub(running.tasks.len());
            let hold = self.hold();
            let mut pause = IDLE_POLL;
            if self.takes_work && hold.is_none() && room > 0 {
                let most = room.min(MAX_JOBS_PER_POLL);
                let tags = self.description.capabilities.as_deref().unwrap_or_default();
                match self.node.platform.lease(most, self.lease_ttl, tags).await {
                    Ok(jobs) => {
                        failures = 0;
                        if !jobs.is_empty() {
                            pause = Duration::ZERO;
                        }
                        jobs.into_iter().take(most).for_each(|job| self.start(job, &mut running));
                    }
                    Err(error) => {
                        failures += 1;
                        pause = back_off(failures);
                        warn!(%error, retry_in_seconds = pause.as_secs(), "cannot poll for work");
                    }
                }
            }

            let busy =
                if running.jobs.is_empty() { WorkerState::Idle } else { WorkerState::Working };
            let now = hold.map_or(busy, |(state, _)| state);
            if let (true, Some((_, reason))) = (state.send_replace(now) != now, hold) {
                warn!(reason, "not taking work");
            }
            tokio::select! {
                () = sleep(pause) => (),
                () = stop.cancelled() => (),
                Some(()) = running.finish_one() => (),
            }
        }
        info!(jobs = running.tasks.len(), "draining");
        while running.finish_one().await.is_some() {}
    }

    /// Why no job may be taken now. The config is read again because `pause` writes to it.
    fn hold(&mut self) -> Option<(WorkerState, &'static str)> {
        let config = self.node.config.read().ok().flatten();
        match config {
            _ if self.node.quarantine.is_in_force() => {
                Some((WorkerState::Quarantined, "quarantined"))
            }
            None => Some((WorkerState::Paused, "the config is gone or unreadable")),
            Some(it) if it.is_quarantined() => Some((WorkerState::Quarantined, "quarantined")),
            Some(it) if it.is_paused() => Some((WorkerState::Paused, "paused by the owner")),
            Some(_) => self.admission.shortage().map(|reason| (WorkerState::Throttled, reason)),
        }
    }

    fn start(&self, job: JobView, running: &mut Running) {
        let span = info_span!("job", id = %job.id, generation = job.lease_generation);
        let earlier = running.jobs.values().filter(|(id, _)| *id == job.id);
        earlier.for_each(|(_, voided)| voided.cancel());
        if self.admission.is_disk_below_floor() {
            return span.in_scope(|| warn!(reason = %Lost::DiskBelowFloor, "left unreported"));
        }
        let (id, voided) = (job.id, CancellationToken::new());
        let settling = settle(self.node.clone(), job, self.lease_ttl, voided.clone());
        let task = running.tasks.spawn(settling.instrument(span));
        running.jobs.insert(task.id(), (id, voided));
    }
}

impl Running {
    async fn finish_one(&mut self) -> Option<()> {
        let task = match self.tasks.join_next_with_id().await? {
            Ok((task, ())) => task,
            Err(crash) => {
                error!("a job crashed; its lease will lapse");
                crash.id()
            }
        };
        self.jobs.remove(&task).map(drop)
    }
}

async fn heartbeat(node: &Node, description: &Description, state: WorkerState) {
    let description = Description { worker_state: Some(state), ..description.clone() };
    if let Err(error) = node.platform.heartbeat(&description).await {
        warn!(%error, "cannot send a heartbeat");
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn back_off_doubles_from_a_second_to_a_minute() {
        let seconds = [1, 2, 3, 6, 7, u32::MAX].map(|failures| super::back_off(failures).as_secs());
        assert_eq!(seconds, [1, 2, 4, 32, 60, 60]);
    }
}
