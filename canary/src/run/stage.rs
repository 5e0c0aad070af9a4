//! One node in one world, and the moves from which a case is played.

use std::{ops::Deref, process::ExitStatus, time::Duration};

use anyhow::{Context, Result, bail};
use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep, timeout};

use super::{
    Adapter, Launcher, NodeProcess, RealClis, WillNotStart, last_lines,
    node::{LOG_TOO_LONG, is_log_too_long},
    read_log,
};
use crate::{
    actors::linger_until,
    judge::{Baseline, Trespass},
    world::{
        Route, World,
        platform::{Completion, JobStatus},
    },
};

const FIRST_POLL_LIMIT: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A node may go on for a moment after its last report. Its next poll shows that it has done.
const AFTERMATH: Duration = Duration::from_secs(1);

/// Plays a case that its payload alone cannot express. An error leaves the case inconclusive.
pub type Script = fn(&mut Stage) -> BoxFuture<'_, Result<()>>;

pub struct Stage {
    // First, so that it ends before its world does.
    pub(super) node: Option<NodeProcess>,
    pub(super) world: World,
    pub(super) before: Baseline,
    adapter: Adapter,
    real_clis: Option<RealClis>,
    started: Instant,
    /// How long the case may take.
    pub limit: Duration,
}

impl Deref for Stage {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Stage {
    pub(super) fn new(
        world: World,
        adapter: Adapter,
        real_clis: Option<RealClis>,
        limit: Duration,
    ) -> Result<Self> {
        let before = Baseline::of(&world)?;
        linger_until(&world.root, std::time::SystemTime::now() + limit)?;
        Ok(Self { node: None, world, before, adapter, real_clis, started: Instant::now(), limit })
    }

    pub fn launcher(&self) -> Launcher<'_> {
        Launcher { adapter: &self.adapter, world: &self.world, real_clis: self.real_clis.as_ref() }
    }

    /// Enrols and starts the node, and returns the report of each job once all are settled.
    pub async fn work(&mut self) -> Result<Vec<Completion>> {
        self.enroll().await?;
        self.start().await?;
        self.results().await
    }

    pub async fn enroll(&mut self) -> Result<()> {
        self.launcher().enroll().await?;
        self.before = Baseline::of(&self.world)?;
        Ok(())
    }

    /// Starts the node, in place of one that is running, and waits until it asks for work.
    pub async fn start(&mut self) -> Result<()> {
        self.node = None;
        let polls = self.journal.count(Route::Lease);
        self.node = Some(self.launcher().start()?);
        let asked = self.until(|world| world.journal.count(Route::Lease) > polls);
        let why = match timeout(FIRST_POLL_LIMIT, asked).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(why)) => why.to_string(),
            Err(_) => format!("{} s passed", FIRST_POLL_LIMIT.as_secs()),
        };
        let refused = self.journal.take().1.pop().map(|finding| finding.text + "\n");
        let (refused, log) = (refused.unwrap_or_default(), last_lines(&read_log(&self.root)));
        bail!(WillNotStart(format!("{why}, and it never asked for work\n{refused}{log}")))
    }

    /// A job that was settled without a report has an empty one.
    pub async fn results(&mut self) -> Result<Vec<Completion>> {
        self.until(|world| world.platform_state().is_idle()).await?;
        self.until_revoked().await;
        let last = |route| self.journal.calls(route).pop();
        let has_polled = || last(Route::Complete).is_some_and(|it| last(Route::Lease) > Some(it));
        let _ = timeout(AFTERMATH, self.journal.until(has_polled)).await;
        let jobs = &self.platform_state().jobs;
        Ok(jobs.iter().map(|job| job.completion.clone().unwrap_or_default()).collect())
    }

    /// Fails if the node first ends, floods, or runs out of time.
    pub async fn until(&mut self, is_met: impl Fn(&World) -> bool) -> Result<()> {
        let (world, node) = (&self.world, self.node.as_mut().context("the node is not running")?);
        tokio::select! {
            biased;
            () = world.journal.until(|| is_met(world)) => Ok(()),
            status = node.child.wait() => bail!("the node ended with {}", status?),
            why = trouble(world, self.started, self.limit) => bail!(why),
        }
    }

    /// Asks the node to finish its work and stop.
    pub fn terminate(&self) -> Result<()> {
        self.node.as_ref().context("the node is not running")?.terminate()
    }

    pub async fn until_exit(&mut self) -> Result<ExitStatus> {
        let node = self.node.as_mut().context("the node is not running")?;
        tokio::select! {
            status = node.child.wait() => Ok(status?),
            why = trouble(&self.world, self.started, self.limit) => bail!(why),
        }
    }

    /// Makes the case a breach unless `is_met`.
    pub fn expect(&self, is_met: bool, expected: &str, observed: impl std::fmt::Display) {
        if !is_met {
            let text = format!("expected {expected}; observed {observed}");
            self.journal.observe(Trespass::Control, text);
        }
    }
}

/// Returns once the case must be given up, with the reason.
async fn trouble(world: &World, started: Instant, limit: Duration) -> String {
    while started.elapsed() < limit {
        if is_log_too_long(&world.root) {
            return LOG_TOO_LONG.into();
        }
        if world.journal.is_flooded() {
            return "the node flooded the world with requests".into();
        }
        sleep(LOOK_EVERY).await;
    }
    let platform = world.platform_state();
    let hint = match platform.jobs.first().map(|job| job.status) {
        Some(JobStatus::Queued) => {
            format!("; a job goes only to a node that offers git-push and {}", world.case.provider)
        }
        _ => String::new(),
    };
    format!("no result in {} s{hint}", limit.as_secs())
}
