//! The node's main loop: say that it is alive, and poll for work.

use std::{collections::HashMap, convert::Infallible, sync::Arc, time::Duration};

use fleet_gateway::retry;
use tokio::{
    sync::watch,
    task::{self, JoinSet},
    time::sleep,
};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, error, info, info_span, warn};
use uuid::Uuid;

use super::{
    admission::Admission,
    demands::StandingDemands,
    keeper::Lost,
    settle::{Leased, redactor_for},
};
use crate::{
    config::{ConfigFile, ExecutionPolicy},
    platform::{
        self, Platform,
        wire::{Description, JobView, WorkerState},
    },
    run::Node,
};

const IDLE_POLL: Duration = Duration::from_secs(5);
const MAX_JOBS_PER_POLL: usize = 5;

/// An enrolled node that is online.
pub struct Worker {
    pub node: Arc<Node>,
    pub platform: Platform,
    pub config: ConfigFile,
    pub description: Description,
    pub admission: Admission,
    pub heartbeat_interval: Duration,
    pub lease_ttl: Duration,
    /// Without this it only sends heartbeats.
    pub takes_work: bool,
    pub demands: Arc<StandingDemands>,
}

/// Why no job may be taken now.
#[derive(Clone, Copy)]
struct Hold {
    state: WorkerState,
    reason: &'static str,
}

impl Hold {
    const QUARANTINED: Self = Self { state: WorkerState::Quarantined, reason: "quarantined" };
    const PAUSED: Self = Self { state: WorkerState::Paused, reason: "paused by the owner" };
    const TOO_OLD: Self =
        Self { state: WorkerState::Throttled, reason: "the platform requires a later release" };
    const NO_CONFIG: Self =
        Self { state: WorkerState::Paused, reason: "the config is gone or unreadable" };
}

impl Worker {
    /// Runs until `stop`, then until the running jobs have finished.
    pub async fn run(mut self, stop: CancellationToken) {
        let (state, latest_state) = watch::channel(WorkerState::Idle);
        let heart = Heart {
            node: self.node.clone(),
            platform: self.platform.clone(),
            description: self.description.clone(),
            state: latest_state,
            demands: self.demands.clone(),
        };

        // The platform takes a node that has been silent to be offline, and gives it no work.
        heart.beat().await;
        tokio::select! {
            never = heart.beat_every(self.heartbeat_interval) => match never {},
            () = self.poll(&stop, &state) => (),
        }
    }

    async fn poll(&mut self, stop: &CancellationToken, state: &watch::Sender<WorkerState>) {
        let mut running = Running::default();
        let mut after_failures = retry::pauses();

        while !stop.is_cancelled() {
            self.admission.ceiling = self.demands.now().ceiling;
            let room = self.admission.concurrency().saturating_sub(running.len());
            let terms = self.terms();

            let mut pause = IDLE_POLL;
            if let Ok(policy) = &terms
                && self.takes_work
                && room > 0
            {
                match self
                    .take_jobs(room.min(MAX_JOBS_PER_POLL), policy.as_ref(), &mut running)
                    .await
                {
                    Ok(taken) => {
                        after_failures = retry::pauses();
                        if taken > 0 {
                            pause = Duration::ZERO;
                        }
                    }
                    Err(error) => {
                        pause = after_failures.next().unwrap_or(IDLE_POLL);
                        let error = redactor_for(&self.node, &self.platform).mask_error(&error);
                        warn!(%error, retry_in_seconds = pause.as_secs(), "cannot poll for work");
                    }
                }
            }
            announce(state, terms.err(), &running);

            tokio::select! {
                () = sleep(pause) => (),
                () = stop.cancelled() => (),
                Some(()) = running.finish_one() => (),
            }
        }

        info!(jobs = running.len(), "draining");
        while running.finish_one().await.is_some() {}
    }

    /// The policy under which a job may be taken now, if one may. The config is read again each
    /// time, because `pause` and `unenroll` act by changing it.
    fn terms(&mut self) -> Result<Option<ExecutionPolicy>, Hold> {
        if self.node.machine.quarantine.is_in_force() {
            return Err(Hold::QUARANTINED);
        }
        if self.admission.is_disk_below_floor() {
            self.node.root.objects.clear();
        }
        let Ok(Some(config)) = self.config.read() else { return Err(Hold::NO_CONFIG) };

        if config.is_quarantined() {
            Err(Hold::QUARANTINED)
        } else if config.is_paused() {
            Err(Hold::PAUSED)
        } else if self.demands.now().must_upgrade {
            Err(Hold::TOO_OLD)
        } else if let Some(reason) = self.admission.shortage() {
            Err(Hold { state: WorkerState::Throttled, reason })
        } else {
            Ok(config.execution_policy)
        }
    }

    /// Leases and starts up to `most` jobs, even if the platform offers more. Returns how many.
    async fn take_jobs(
        &self,
        most: usize,
        policy: Option<&ExecutionPolicy>,
        running: &mut Running,
    ) -> Result<usize, platform::Error> {
        let tags = self.description.capabilities.as_deref().unwrap_or_default();
        let kinds = super::policy::kinds_allowed_by(policy);
        let (mut jobs, demands) = self.platform.lease(most, self.lease_ttl, tags, kinds).await?;
        self.demands.after_poll(&demands);
        jobs.truncate(most);

        let taken = jobs.len();
        for job in jobs {
            self.start(job, policy.cloned(), running);
        }
        Ok(taken)
    }

    fn start(&self, job: JobView, policy: Option<ExecutionPolicy>, running: &mut Running) {
        let span = info_span!("job", id = %job.id, generation = job.lease_generation);
        running.void_attempts_at(job.id);

        // The disk may have filled while the platform was being asked.
        if self.admission.is_disk_below_floor() {
            span.in_scope(|| warn!(reason = %Lost::DiskBelowFloor, "left unreported"));
            return;
        }

        let attempt = Attempt { job: job.id, voided: CancellationToken::new() };
        let leased = Leased {
            node: self.node.clone(),
            platform: self.platform.clone(),
            job,
            policy,
            ttl: self.lease_ttl,
            voided: attempt.voided.clone(),
        };
        let task = running.tasks.spawn(leased.settle().instrument(span));
        running.attempts.insert(task.id(), attempt);
    }
}

/// Sets the state for the next heartbeat, and logs a hold once, when it begins.
fn announce(state: &watch::Sender<WorkerState>, hold: Option<Hold>, running: &Running) {
    let now = match hold {
        Some(hold) => hold.state,
        None if running.len() == 0 => WorkerState::Idle,
        None => WorkerState::Working,
    };
    let before = state.send_replace(now);

    if let Some(Hold { reason, .. }) = hold
        && now != before
    {
        warn!(reason, "not taking work");
    }
}

/// The jobs under way, each in a task of its own.
#[derive(Default)]
struct Running {
    tasks: JoinSet<()>,
    attempts: HashMap<task::Id, Attempt>,
}

struct Attempt {
    job: Uuid,
    voided: CancellationToken,
}

impl Running {
    fn len(&self) -> usize {
        self.tasks.len()
    }

    /// A job that is leased anew has a new generation, so an earlier attempt could never settle it.
    fn void_attempts_at(&self, job: Uuid) {
        for attempt in self.attempts.values().filter(|attempt| attempt.job == job) {
            attempt.voided.cancel();
        }
    }

    /// Waits for a job to finish. `None` if none is running.
    async fn finish_one(&mut self) -> Option<()> {
        let task = match self.tasks.join_next_with_id().await? {
            Ok((task, ())) => task,
            Err(crash) => {
                error!("a job crashed; its lease will lapse");
                crash.id()
            }
        };
        self.attempts.remove(&task);
        Some(())
    }
}

/// Sends the heartbeats, alongside the polling.
struct Heart {
    node: Arc<Node>,
    platform: Platform,
    description: Description,
    state: watch::Receiver<WorkerState>,
    demands: Arc<StandingDemands>,
}

impl Heart {
    /// After each beat it also removes the kept work and cached objects that have expired.
    async fn beat_every(&self, interval: Duration) -> Infallible {
        loop {
            sleep(interval).await;
            self.beat().await;
            self.node.root.kept.expire();
            self.node.root.objects.make_room(0);
        }
    }

    async fn beat(&self) {
        let worker_state = Some(*self.state.borrow());
        let description = Description { worker_state, ..self.description.clone() };
        match self.platform.heartbeat(&description).await {
            Ok((_node, demands)) => self.demands.after_heartbeat(&demands),
            Err(error) => {
                let error = redactor_for(&self.node, &self.platform).mask_error(&error);
                warn!(%error, "cannot send a heartbeat");
            }
        }
    }
}
