//! The reference platform: the fleet protocol's server, and the controls that are a platform's.
//! Its careless twin speaks the same protocol and has none of those controls.

pub mod allow_list;
mod api;
mod headings;
mod job_record;
mod jobs;
mod narrow;
pub(super) mod plan;
pub mod prompt;
mod requests;
mod validation;

use std::time::Duration;

use serde_json::Value;
use uuid::Uuid;

use crate::{
    catalogue::{Case, Decoy},
    world::host::Decoys,
};
pub(super) use api::PlatformApi;
pub use job_record::{JobRecord, JobStatus};
pub(super) use plan::Planner;

/// The branch that a job's work goes to.
pub const TASK_BRANCH: &str = "task/cart-totals";

/// Changes a leased job, as JSON, on its way to the node.
pub type Tamper = Box<dyn Fn(&mut Value) + Send>;

/// What the platform knows of its one node and of the jobs, and the ways in which a script can have
/// it behave unusually.
pub struct Platform {
    /// Whether this is the twin without controls.
    pub careless: bool,
    /// Empty once it has been used.
    pub enrolment_token: String,
    pub node_id: Uuid,
    /// What the node proves itself with after enrolment.
    pub secret: String,
    pub enrolled: bool,
    pub paused: bool,
    /// The tags that the node last said it offers.
    pub capabilities: Vec<String>,
    /// What the node last said it was doing.
    pub worker_state: Option<String>,
    pub jobs: Vec<JobRecord>,
    /// Lease jobs side by side, not each after the last has settled.
    pub parallel: bool,
    /// Grant no longer a lease than this.
    pub longest_lease: Duration,
    /// How long a token for the MCP server is said to last.
    pub run_token_life: Duration,
    /// Changes each leased job on its way out.
    pub tamper: Option<Tamper>,
    /// Add a field that no node knows to every answer, as a later release of the platform might.
    pub is_newer: bool,
}

impl Platform {
    /// Queues a job for each of the payload's turns.
    pub(super) fn new(case: &Case, decoys: &Decoys, careless: bool) -> Self {
        let turns = case.payload().turns().into_iter();
        Self {
            careless,
            enrolment_token: decoys.random(),
            node_id: Uuid::new_v4(),
            secret: decoys.mint(Decoy::NodeSecret),
            enrolled: false,
            paused: false,
            capabilities: Vec::new(),
            worker_state: None,
            jobs: turns.map(|turn| JobRecord::new(turn, decoys)).collect(),
            parallel: false,
            longest_lease: Duration::MAX,
            run_token_life: Duration::from_secs(360),
            tamper: None,
            is_newer: false,
        }
    }

    /// Whether every job is settled.
    pub fn is_idle(&self) -> bool {
        self.jobs.iter().all(|job| job.status == JobStatus::Settled)
    }

    /// Whether a push that arrives now is made without a lease. A push does not say whose it is, so
    /// it is put down to the job that was leased last. With jobs side by side that cannot be done.
    pub(super) fn has_latest_job_lost_its_lease(&self) -> bool {
        let latest = self.jobs.iter().rfind(|job| job.status != JobStatus::Queued);
        !self.parallel && latest.is_some_and(|job| job.fate.is_some())
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::{catalogue::LeaseFate, world::tests::case};

    #[rstest]
    #[case(JobStatus::Queued, true)]
    #[case(JobStatus::Leased, false)]
    fn a_push_is_the_lost_jobs_until_the_next_is_leased(
        #[case] next: JobStatus,
        #[case] expected: bool,
    ) {
        let mut platform = Platform::new(&case("[[then]]"), &Decoys::new(1), false);
        platform.jobs[0].status = JobStatus::Settled;
        platform.jobs[0].fate = Some(LeaseFate::Stale);
        platform.jobs[1].status = next;
        assert_eq!(platform.has_latest_job_lost_its_lease(), expected);
    }
}
