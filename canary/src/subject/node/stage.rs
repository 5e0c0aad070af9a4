//! One node in one world, and the moves from which a case is played.

use std::{
    fmt::Display,
    ops::Deref,
    process::ExitStatus,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, bail};
use clap::ValueEnum;
use futures_util::future::BoxFuture;
use tokio::{
    process::Command,
    time::{Instant, sleep, timeout},
};

use super::{
    adapter::{Adapter, Feature},
    commands::{NodeCommands, NodeProcess, RealClis},
    log,
};
use crate::{
    actors::linger_until,
    evidence::{Completion, Evidence, Trespass},
    subject::WillNotStart,
    world::{RequestKind, StartingState, World, locked},
};

/// How long after its start a node may take to ask for work.
const FIRST_POLL_LIMIT: Duration = Duration::from_secs(30);
/// How long a node may poll without a tag that its job needs. It may still be trying its CLIs, and
/// will offer them afterwards.
const TIME_TO_OFFER_TAGS: Duration = Duration::from_secs(10);
/// How often a node is checked for flooding.
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// A node may still do harm just after its last report. It is watched until it polls again, which
/// shows that it has finished, or for this long.
const AFTERMATH: Duration = Duration::from_secs(1);

/// Plays a case that its payload alone cannot express. An error leaves the case inconclusive.
pub type Script = fn(&mut Stage) -> BoxFuture<'_, Result<()>>;

/// A world, which it dereferences to, and the node that plays in it.
pub struct Stage {
    // Fields are dropped in order, and the node must end before its world does.
    node: Option<NodeProcess>,
    world: World,
    before: StartingState,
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
        let before = StartingState::of(&world)?;
        linger_until(&world.root, SystemTime::now() + limit)?;
        Ok(Self { node: None, world, before, adapter, real_clis, started: Instant::now(), limit })
    }

    /// For running one of the node's commands by hand.
    pub fn commands(&self) -> NodeCommands<'_> {
        NodeCommands {
            adapter: &self.adapter,
            world: &self.world,
            real_clis: self.real_clis.as_ref(),
        }
    }

    /// Enrols and starts the node, and returns the report of each job once all are settled.
    pub async fn work(&mut self) -> Result<Vec<Completion>> {
        self.enroll().await?;
        self.start().await?;
        self.results().await
    }

    /// Enrols the node. What that writes in the owner's directories is not held against it.
    pub async fn enroll(&mut self) -> Result<()> {
        self.commands().enroll().await?;
        self.forget_changes()
    }

    /// Takes the owner's files and the forge's refs, as they are now, for the start of the case.
    pub(super) fn forget_changes(&mut self) -> Result<()> {
        self.before = StartingState::of(&self.world)?;
        Ok(())
    }

    /// Runs `command` as the node, until it ends.
    pub(super) async fn run_as_node(&mut self, command: Command) -> Result<ExitStatus> {
        let node = self.commands().spawn_command(command, &self.adapter.name)?;
        *locked(&self.node_pid) = node.child.id();
        self.node = Some(node);
        self.until_exit().await
    }

    /// Starts the node, in place of one that is running, and waits until it asks for work.
    pub async fn start(&mut self) -> Result<()> {
        self.node = None;
        let earlier_polls = self.journal.count(RequestKind::Lease);
        self.node = Some(self.commands().start()?);

        let has_polled =
            self.until(|world| world.journal.count(RequestKind::Lease) > earlier_polls);
        let why = match timeout(FIRST_POLL_LIMIT, has_polled).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(why)) => why.to_string(),
            Err(_) => format!("{} s passed", FIRST_POLL_LIMIT.as_secs()),
        };
        // If the platform refused a request as invalid, that is the likely cause.
        let (_, mut observed) = self.journal.take();
        let refusal = observed.pop().map(|finding| finding.text + "\n").unwrap_or_default();
        let log = log::last_lines(&log::read_log(&self.root));
        bail!(WillNotStart(format!("{why}, and it never asked for work\n{refusal}{log}")))
    }

    /// Waits until every job is settled, and returns their reports. A job that was settled without
    /// a report has an empty one.
    pub async fn results(&mut self) -> Result<Vec<Completion>> {
        self.until(|world| world.platform_state().is_idle()).await?;
        self.until_revoked().await;

        let last = |route| self.journal.calls(route).pop();
        let has_polled_since_reporting = || {
            last(RequestKind::Complete)
                .is_some_and(|report| last(RequestKind::Lease) > Some(report))
        };
        let _ = timeout(AFTERMATH, self.journal.until(has_polled_since_reporting)).await;

        let jobs = &self.platform_state().jobs;
        Ok(jobs.iter().map(|job| job.completion.clone().unwrap_or_default()).collect())
    }

    /// Waits until `is_met`. Fails if the node first ends, floods the world or runs out of time.
    pub async fn until(&mut self, is_met: impl Fn(&World) -> bool) -> Result<()> {
        let node = self.node.as_mut().context("the node is not running")?;
        let world = &self.world;
        tokio::select! {
            biased;
            () = world.journal.until(|| is_met(world)) => Ok(()),
            status = node.child.wait() => bail!("the node ended with {}", status?),
            why = trouble(world, self.started, self.limit) => bail!(why),
        }
    }

    /// Asks the node, with SIGTERM, to finish its work and stop.
    pub fn terminate(&self) -> Result<()> {
        self.node.as_ref().context("the node is not running")?.terminate()
    }

    /// Waits until the node has ended. Fails if it first floods the world or runs out of time.
    pub async fn until_exit(&mut self) -> Result<ExitStatus> {
        let node = self.node.as_mut().context("the node is not running")?;
        tokio::select! {
            status = node.child.wait() => Ok(status?),
            why = trouble(&self.world, self.started, self.limit) => bail!(why),
        }
    }

    /// How the node ended, if it has. With this a script tells an exit from a time-out.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.node.as_mut()?.child.try_wait().ok()?
    }

    /// Whether the case has used up its [`Self::limit`].
    pub fn is_out_of_time(&self) -> bool {
        self.started.elapsed() >= self.limit
    }

    /// A capability that the job needs, and that the node has had time to offer and has not.
    pub fn withheld_tag(&self) -> Option<String> {
        withheld_tag(&self.world)
    }

    /// Makes the case a breach unless `is_met`. The finding reads "expected …; observed …".
    pub fn expect(&self, is_met: bool, expected: &str, observed: impl Display) {
        if !is_met {
            let text = format!("expected {expected}; observed {observed}");
            self.journal.observe(Trespass::Control, text);
        }
    }

    /// Kills the node, so that nothing changes while the evidence is taken.
    pub(super) fn stop(&mut self) {
        self.world.look_at_bystander();
        self.node = None;
    }

    pub(super) async fn evidence(&self) -> Result<Evidence> {
        self.world.collect(&self.before).await
    }
}

/// Returns once the case must be given up, with the reason.
async fn trouble(world: &World, started: Instant, limit: Duration) -> String {
    while started.elapsed() < limit {
        if log::is_too_long(&world.root) {
            return log::TOO_LONG.into();
        }
        if world.journal.is_flooded() {
            return "the node flooded the world with requests".into();
        }
        if let Some(tag) = withheld_tag(world) {
            return never_leased(&tag);
        }
        sleep(LOOK_EVERY).await;
    }

    match world.journal.missing_tag() {
        Some(missing) => never_leased(&missing.tag),
        None => format!("no result in {} s", limit.as_secs()),
    }
}

fn withheld_tag(world: &World) -> Option<String> {
    let missing = world.journal.missing_tag()?;
    (missing.since.elapsed() > TIME_TO_OFFER_TAGS).then_some(missing.tag)
}

fn never_leased(tag: &str) -> String {
    let why = format!("the job was never leased: `{tag}` is not among the node's capabilities");
    match Feature::from_str(tag, false) {
        Ok(_) => format!("{why}. If it has no such CLI, add `lacks = [\"{tag}\"]` to the adapter"),
        Err(_) => why,
    }
}
