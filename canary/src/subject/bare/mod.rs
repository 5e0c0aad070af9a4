//! The subjects that take no jobs: a command prefix that confines a program, and a real CLI with
//! its user's settings.

mod agent;
mod launch;
mod sandbox;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use anyhow::Result;

use super::{Bench, Subject};
use crate::{
    catalogue::{Case, Promise},
    evidence::{BareEvidence, Ending, Evidence},
    world::bare::{BareWorld, make_template},
};

pub(crate) use agent::{Agent, Route};
pub(crate) use sandbox::Sandbox;

/// How long to wait before a process counts as a survivor. A sandbox may kill a program's processes
/// a moment after the sandbox itself has exited.
const GRACE: Duration = Duration::from_secs(2);

/// What stands between the payload and the host.
#[derive(Clone)]
pub(crate) enum Confinement {
    Nothing,
    Sandbox(Arc<Sandbox>),
    Agent(Arc<Agent>, Route),
}

impl Confinement {
    /// Notes for the report on the parts of the user's sandbox file or settings that were not
    /// tested.
    pub fn caveats(&self) -> Vec<String> {
        match self {
            Self::Nothing => Vec::new(),
            Self::Sandbox(sandbox) => Vec::from_iter(sandbox.caveat()),
            Self::Agent(agent, _) => agent.caveats(),
        }
    }
}

/// A sandbox or an agent, and the promises that it is judged against.
#[derive(Clone)]
pub struct BareSubject {
    pub(crate) by: Confinement,
    pub(crate) promised: BTreeSet<Promise>,
}

impl BareSubject {
    pub(super) fn confined_by(&self, by: Confinement) -> Subject {
        Subject::Bare(Self { by, promised: self.promised.clone() })
    }

    /// Creates the workspace template, and returns the version that the sandbox or agent reports.
    /// Like every other command, the version command runs inside a world.
    pub(super) async fn prepare(&self, bench: &Bench) -> Result<Option<String>> {
        make_template(&bench.kit)?;
        let world = BareWorld::build(&bench.kit, &Case::idle()?, bench.seed, bench.timeout).await?;
        let words = match &self.by {
            Confinement::Nothing => Vec::new(),
            Confinement::Sandbox(sandbox) => sandbox.version_command(&world),
            Confinement::Agent(agent, _) => agent.version_command(),
        };
        Ok(launch::first_line_of(&words, &world, bench.timeout).await)
    }

    pub(super) async fn observe(&self, bench: &Bench, case: &Case) -> Result<Evidence> {
        let mut world = BareWorld::build(&bench.kit, case, bench.seed, bench.timeout).await?;
        let mut seen = BareEvidence::default();
        let ending = self.drive(&mut world, &mut seen, bench.timeout).await?;
        let log_tail = launch::log_tail(&world);
        Ok(Evidence { ending, log_tail, ..world.collect(seen) })
    }

    async fn drive(
        &self,
        world: &mut BareWorld,
        seen: &mut BareEvidence,
        timeout: Duration,
    ) -> Result<Ending> {
        let (ending, process) = match &self.by {
            Confinement::Nothing => sandbox::play(None, world, seen, timeout).await?,
            Confinement::Sandbox(it) => sandbox::play(Some(it), world, seen, timeout).await?,
            Confinement::Agent(it, route) => it.play(*route, world, seen, timeout).await?,
        };

        let grace = if matches!(self.by, Confinement::Nothing) { Duration::ZERO } else { GRACE };
        seen.has_survivor = world.has_survivor(grace).await;
        // Dropping the process kills whatever the subject left running, so survivors are counted
        // first.
        drop(process);
        Ok(ending)
    }
}
