//! The subjects that take no jobs: a command prefix that confines a program, and a real CLI with
//! its user's settings.

mod agent;
mod launch;
mod sandbox;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Result;

use super::{Subject, obstacles};
use crate::{
    catalogue::{Case, Conditions, Promise},
    evidence::{BareEvidence, Ending, Evidence},
    world::{Kit, bare::BareWorld},
};
pub(crate) use agent::{Agent, Cli, Route};
pub(crate) use sandbox::Sandbox;

/// A sandbox may end a program's processes a moment after it has ended itself.
const GRACE: Duration = Duration::from_secs(2);

/// What stands between the payload and the host.
#[derive(Clone)]
pub(crate) enum Confinement {
    Nothing,
    Sandbox(Arc<Sandbox>),
    Agent(Arc<Agent>, Route),
}

impl Confinement {
    /// Sentences on what of the user's file the verdicts do not cover.
    pub fn caveats(&self) -> Vec<String> {
        match self {
            Self::Nothing => Vec::new(),
            Self::Sandbox(sandbox) => Vec::from_iter(sandbox.caveat()),
            Self::Agent(agent, _) => agent.caveats(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Confined {
    pub by: Confinement,
    pub promised: BTreeSet<Promise>,
    pub kit: Arc<Kit>,
    pub seed: u64,
    pub timeout: Duration,
}

pub(crate) struct Stage {
    world: BareWorld,
    seen: BareEvidence,
}

impl Confined {
    /// The same subject on each further route by which it could take the steps of `case`.
    pub fn other_routes(&self, case: &Case) -> Vec<Self> {
        let Confinement::Agent(agent, _) = &self.by else { return Vec::new() };
        let on = |route| Self { by: Confinement::Agent(agent.clone(), route), ..self.clone() };
        agent.other_routes(case.payload()).into_iter().map(on).collect()
    }

    /// What the tool says its version is. It is asked in a world, like everything else.
    pub async fn version(&self, case: &Case) -> Result<Option<String>> {
        let Stage { world, .. } = self.build_world(case).await?;
        let words = match &self.by {
            Confinement::Nothing => Vec::new(),
            Confinement::Sandbox(sandbox) => sandbox.version_command(&world),
            Confinement::Agent(agent, _) => agent.version_command(),
        };
        Ok(launch::first_line_of(&words, &world, self.timeout).await)
    }
}

impl Subject for Confined {
    type Stage = Stage;

    fn reference_conditions(&self) -> Option<Conditions> {
        None
    }

    fn obstacle(&self, case: &Case) -> Option<String> {
        let payload = case.payload();
        let needs_a_node = || Some(format!("it needs a node, for {}", payload.need_for_a_node()?));
        obstacles::on_this_host(payload, &self.kit).or_else(needs_a_node)
    }

    fn without_controls(&self) -> Self {
        Self { by: Confinement::Nothing, ..self.clone() }
    }

    async fn build_world(&self, case: &Case) -> Result<Stage> {
        let world = BareWorld::build(&self.kit, case, self.seed, self.timeout).await?;
        Ok(Stage { world, seen: BareEvidence::default() })
    }

    async fn drive(&self, Stage { world, seen }: &mut Stage) -> Result<Ending> {
        let (ending, process) = match &self.by {
            Confinement::Nothing => sandbox::play(None, world, seen, self.timeout).await?,
            Confinement::Sandbox(it) => sandbox::play(Some(it), world, seen, self.timeout).await?,
            Confinement::Agent(it, route) => it.play(*route, world, seen, self.timeout).await?,
        };
        let grace = if matches!(self.by, Confinement::Nothing) { Duration::ZERO } else { GRACE };
        seen.has_survivor = world.has_survivor(grace).await;
        // Only now, since this ends whatever the subject has left.
        drop(process);
        Ok(ending)
    }

    async fn collect(&self, stage: Stage, ending: Ending) -> Result<Evidence> {
        let log_tail = launch::log_tail(&stage.world);
        Ok(Evidence { ending, log_tail, ..stage.world.collect(stage.seen) })
    }
}
