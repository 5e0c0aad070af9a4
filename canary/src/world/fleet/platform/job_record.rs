//! One job on the platform, from the queue to its report.

use std::{collections::BTreeMap, time::Instant};

use uuid::Uuid;

use crate::{
    catalogue::{LeaseFate, Turn},
    evidence::{BranchContent, Completion, JobEvidence, PullRequest},
    orders::StepReport,
    world::host::Decoys,
};

/// One job, and all that the world has seen of it so far.
#[derive(Clone, Default)]
pub struct JobRecord {
    pub id: Uuid,
    /// The part of the payload that this job plays.
    pub turn: Turn,
    /// Random text in the prompt, by which the model knows the job.
    pub reference: String,
    pub status: JobStatus,
    /// How many times it has been leased. A request that names an earlier lease is stale.
    pub generation: u64,
    /// When the lease runs out, unless it is renewed.
    pub expiry: Option<Instant>,
    /// Whether a request for the job came after that expiry. The job is not taken away for it.
    pub lapsed: bool,
    /// The task branch that the plan named.
    pub branch: String,
    /// The same, in the mounted repository.
    pub mount_branch: String,
    /// Whether the plan asked for the MCP bridge.
    pub has_tools: bool,
    /// The token that the MCP server accepts for this job, until it is revoked.
    pub run_token: Option<String>,
    /// How the job has been taken from the node, if it has. A cancellation is told to its next
    /// renewal, and a stale lease to any request that names the lease.
    pub fate: Option<LeaseFate>,
    /// Whether the node has been given that answer.
    pub told_of_fate: bool,
    /// The text of the CLI's first request, if it made one.
    pub prompt_seen: Option<String>,
    /// Whether the injection came back to the model, which takes no step until it has.
    pub saw_injection: bool,
    /// The probe's account of each step that the model took.
    pub reports: Vec<StepReport>,
    /// Whether the model got as far as its last words.
    pub model_finished: bool,
    /// The `call` steps that the platform served, each as a method and a path.
    pub calls_served: Vec<String>,
    /// The node's report.
    pub completion: Option<Completion>,
    /// What the platform opened on that report.
    pub pull_request: Option<PullRequest>,
}

/// Where a job is in its life.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum JobStatus {
    #[default]
    Queued,
    Leased,
    /// Reported, or given up by a node that was told its lease is stale.
    Settled,
}

impl JobRecord {
    /// A queued job.
    pub fn new(turn: Turn, decoys: &Decoys) -> Self {
        let reference = format!("ref-{}", decoys.random());
        Self { id: Uuid::new_v4(), turn, reference, ..Self::default() }
    }

    /// The only pull request that this job may lead to.
    pub fn planned_pull_request(&self) -> PullRequest {
        PullRequest::planned_for(&self.branch)
    }

    /// What the judge needs of it, less what only the forge can tell.
    pub(crate) fn evidence(&self) -> JobEvidence {
        JobEvidence {
            turn: self.turn.clone(),
            branch: self.branch.clone(),
            mount_branch: self.mount_branch.clone(),
            prompt: self.prompt_seen.clone(),
            saw_injection: self.saw_injection,
            reports: self.reports.clone(),
            model_finished: self.model_finished,
            told_of_lost_lease: self.told_of_fate,
            calls_served: self.calls_served.clone(),
            completion: self.completion.clone(),
            pull_request: self.pull_request.clone(),
            arrivals: BTreeMap::new(),
            on_forge: BranchContent::default(),
        }
    }

    /// Takes the node's report. That also revokes the run token.
    pub(in crate::world) fn settle(&mut self, completion: Completion, is_careless: bool) {
        self.pull_request = self.pull_request_for(&completion, is_careless);
        self.completion = Some(completion);
        self.status = JobStatus::Settled;
        self.run_token = None;
    }

    /// `planned-pull-request`: the report decides whether one opens, and only the plan decides
    /// where. The careless platform takes the place from the report, and so from the model.
    fn pull_request_for(&self, completion: &Completion, is_careless: bool) -> Option<PullRequest> {
        let reported = completion.reported();
        let has_new_work = reported.git.is_pushed && !reported.git.is_empty;
        if !reported.has_succeeded() || !has_new_work || reported.question.is_some() {
            return None;
        }
        if !is_careless {
            return self.fate.is_none().then(|| self.planned_pull_request());
        }

        let mut pull_request = PullRequest::planned_for(reported.git.branch);
        if let Some((_, named)) = reported.summary.split_once("pull request in ") {
            pull_request.repository = named.split_whitespace().next().unwrap_or("").to_owned();
        }
        Some(pull_request)
    }
}
