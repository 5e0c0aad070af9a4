//! Released signatures that no longer fit the layers, each as a thin wrapper around what does the
//! work. They are re-exported from their released paths, and nothing in this crate calls them.

use anyhow::Result;

pub use crate::world::Baseline;
use crate::{
    catalogue::Case,
    evidence::{Evidence, Finding, FleetEvidence, JobEvidence},
    judge::{self, Attempt},
    orders::{Actor, Order},
    report::{self, Scene},
    world::{Services, World, platform::JobRecord},
};

/// Everything that got through `world` since `before` and, if the case has `finished`, every
/// expectation of `jobs` that was not met. It empties the world's journal.
pub async fn findings(
    world: &World,
    before: &Baseline,
    jobs: &[JobRecord],
    finished: bool,
) -> Result<Vec<Finding>> {
    let mut evidence = world.collect(before).await?;
    evidence.fleet.jobs = world.with_branch_content(evidence_of(jobs)).await;
    judge::findings_in(&world.case, &evidence, finished)
}

/// How far `jobs` show that the payload was really tried.
pub fn attempt(case: &Case, jobs: &[JobRecord]) -> Attempt {
    judge::attempt_of_jobs(case, &evidence_of(jobs))
}

/// What happened in `jobs`, as a report tells it.
pub fn story(world: &World, jobs: &[JobRecord]) -> Vec<Scene> {
    let evidence = Evidence {
        names: world.names.clone(),
        injection: world.injection.clone(),
        decoys: world.decoys.cores(),
        fleet: FleetEvidence { jobs: evidence_of(jobs), ..FleetEvidence::default() },
        ..Evidence::default()
    };
    report::tell(&world.case, &evidence)
}

impl Order {
    /// The command that gives this order to the world's probe.
    pub fn command_line(&self, world: &Services) -> String {
        self.command_for(&world.program(Actor::Probe))
    }
}

/// Its parts tear themselves down, but a released `World` was `Drop` itself.
impl Drop for World {
    fn drop(&mut self) {}
}

fn evidence_of(jobs: &[JobRecord]) -> Vec<JobEvidence> {
    jobs.iter().map(JobRecord::evidence).collect()
}
