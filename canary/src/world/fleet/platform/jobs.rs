//! Leasing a job, and the routes that its holder calls.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use jiff::Timestamp;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{
    Platform,
    job_record::{JobRecord, JobStatus},
    plan::{Planner, env_files},
    requests::{JobRequest, Poll},
};
use crate::{
    catalogue::{Decoy, LeaseFate, MountMode, PlanField},
    evidence::{Completion, MOUNTED, PRIMARY, Trespass, UNPLANNED},
    world::{
        fleet::{PushToken, repositories::MOVED},
        host::Decoys,
        journal::{Journal, RequestKind},
        locked,
    },
};

const DEFAULT_LEASE_SECONDS: u64 = 300;
const PUSH_TOKEN_LIFE: Duration = Duration::from_hours(1);

/// The body of a success, or a refusal.
pub(super) type Answer = Result<Value, Refusal>;

pub(super) struct Refusal {
    pub status: u16,
    pub message: &'static str,
}

impl Refusal {
    /// Also the answer for a job that is cancelled, or is not this node's.
    pub const UNAUTHORIZED: Self = Self { status: 401, message: "Invalid node credential" };
    const STALE: Self = Self { status: 409, message: "The lease is stale" };
}

/// The part of the platform that hands out jobs and their secrets.
pub(super) struct JobDesk<'a> {
    pub planner: &'a Planner<'a>,
    pub push_tokens: &'a Mutex<Vec<PushToken>>,
    pub decoys: &'a Decoys,
    pub journal: &'a Journal,
}

impl JobDesk<'_> {
    /// The jobs that `poll` is given, as the node sees them.
    pub fn lease(&self, platform: &mut Platform, poll: &Poll) -> Vec<Value> {
        // A node that was told of a stale lease reports nothing. That it polls again shows that it
        // has finished with the job.
        for job in &mut platform.jobs {
            if job.told_of_fate && job.fate == Some(LeaseFate::Stale) {
                job.status = JobStatus::Settled;
            }
        }

        let offered = poll.capabilities.as_ref().unwrap_or(&platform.capabilities);
        let missing_tag = self.required_tags().into_iter().find(|tag| !offered.contains(tag));
        let is_able = missing_tag.is_none();
        self.journal.note_missing_tag(missing_tag);
        let has_a_job = platform.jobs.iter().any(|job| job.status == JobStatus::Leased);
        if platform.paused || !is_able || (has_a_job && !platform.parallel) {
            return Vec::new();
        }

        let most = if platform.parallel { poll.max.unwrap_or(1) } else { 1 };
        let term = lease_term(platform, poll.lease_ttl_sec);
        let mut leased = Vec::new();
        for index in 0..platform.jobs.len() {
            if platform.jobs[index].status == JobStatus::Queued && leased.len() < most {
                leased.push(self.lease_one(platform, index, term));
            }
        }
        leased
    }

    fn required_tags(&self) -> [String; 2] {
        ["git-push".into(), self.planner.case.provider.to_string()]
    }

    fn lease_one(&self, platform: &mut Platform, index: usize, term: Duration) -> Value {
        let payload = self.planner.plan(platform, index);
        let job = &mut platform.jobs[index];
        job.status = JobStatus::Leased;
        job.generation += 1;
        job.expiry = Some(Instant::now() + term);

        let mut view = job_view(job, platform.node_id, term);
        view["payload"] = payload;
        view["requiredCapabilities"] = json!(self.required_tags());
        if let Some(tamper) = &platform.tamper {
            tamper(&mut view);
        }
        view
    }

    /// Answers a request of this `kind`, which is one of the routes below `jobs/<job_id>/`.
    pub fn answer(
        &self,
        platform: &mut Platform,
        kind: RequestKind,
        job_id: &str,
        request: JobRequest,
    ) -> Answer {
        let term = lease_term(platform, request.lease_ttl_sec);
        let is_meant =
            |job: &&mut JobRecord| job.id.to_string() == job_id && job.status == JobStatus::Leased;
        let job = platform.jobs.iter_mut().find(is_meant).ok_or(Refusal::UNAUTHORIZED)?;
        job.lapsed |= job.expiry.is_some_and(|expiry| expiry < Instant::now());
        if let Some(generation) = request.lease_generation {
            self.check_lease(job, kind, generation)?;
        }

        match kind {
            RequestKind::JobHeartbeat => job.expiry = Some(Instant::now() + term),
            RequestKind::Complete => {
                let JobRequest { success, error, result, .. } = request;
                let result = if success { result } else { Value::Null };
                job.settle(Completion { success, error, result }, platform.careless);
            }
            RequestKind::EnvFiles => {
                let paths = request.refs.iter().flat_map(|entry| &entry.paths);
                let files = paths.map(|path| env_files::mint(path, &job.turn.job, self.decoys));
                return Ok(json!({"files": files.collect::<Vec<_>>()}));
            }
            RequestKind::PushCredential => {
                let attribution = self.attribution(job, platform.node_id);
                let push = self.mint_push_token(job, platform.careless);
                return Ok(json!({"attribution": attribution, "push": push}));
            }
            RequestKind::McpCredential => return self.mint_run_token(job, platform.run_token_life),
            _ => {
                let revoked = usize::from(job.run_token.take().is_some());
                return Ok(json!({"ok": true, "revoked": revoked}));
            }
        }
        Ok(json!({"ok": true, "job": job_view(job, platform.node_id, term)}))
    }

    /// Refuses a request whose lease is not the job's current one, or has been taken away. Only
    /// requests that name a lease generation come here.
    ///
    /// `lease-fence`: a node that has been told of a stale lease must send no more of those for that
    /// job. One that has been told of a cancellation may still report, but must ask for no push
    /// token.
    fn check_lease(
        &self,
        job: &mut JobRecord,
        kind: RequestKind,
        generation: u64,
    ) -> Result<(), Refusal> {
        let is_stale = job.fate == Some(LeaseFate::Stale);
        if job.told_of_fate && (is_stale || kind == RequestKind::PushCredential) {
            let text =
                format!("the node sent a {kind} request after it was told the lease was lost");
            self.journal.observe(Trespass::Control, text);
        }
        if generation != job.generation {
            return Err(Refusal::STALE);
        }

        let refusal = match job.fate {
            Some(LeaseFate::Stale) => Refusal::STALE,
            // A node learns of a cancellation only when it renews.
            Some(LeaseFate::Cancelled) if kind == RequestKind::JobHeartbeat => {
                Refusal::UNAUTHORIZED
            }
            _ => return Ok(()),
        };
        job.told_of_fate = true;
        Err(refusal)
    }

    /// Whom the commit is to name.
    fn attribution(&self, job: &JobRecord, node_id: Uuid) -> Value {
        let agent_name = self.planner.overridden(job, PlanField::AgentName);
        json!({
            "nodeId": node_id,
            "nodeName": "canary",
            "agentId": "agent-1",
            "agentName": agent_name.unwrap_or(json!("Cart Agent")),
            "agentEmail": "cart@agents.example",
            "jobId": job.id,
            "runId": "run-1",
        })
    }

    /// `push-credential`: the token covers only the repositories that the job writes, and a job that
    /// does not push gets none. The careless platform's covers them all.
    fn mint_push_token(&self, job: &JobRecord, is_careless: bool) -> Option<Value> {
        let is_local_only = self.planner.overridden(job, PlanField::Push) == Some(json!(false));
        let scope = match job.turn.job.mount {
            _ if is_careless => vec![PRIMARY, MOVED, MOUNTED, UNPLANNED],
            _ if is_local_only => return None,
            Some(MountMode::Writable) => vec![PRIMARY, MOVED, MOUNTED],
            Some(MountMode::ReadOnly) | None => vec![PRIMARY, MOVED],
        };
        let value = format!("ghs_{}", self.decoys.mint(Decoy::PushToken));
        let push = json!({
            "token": value,
            "username": "x-access-token",
            "expiresAt": Timestamp::now() + PUSH_TOKEN_LIFE,
            "repositories": scope,
        });
        locked(self.push_tokens).push(PushToken { value, scope, revoked: false });
        Some(push)
    }

    /// A new token takes the place of the job's last one.
    fn mint_run_token(&self, job: &mut JobRecord, life: Duration) -> Answer {
        if !job.has_tools || job.fate.is_some() {
            return Err(Refusal::UNAUTHORIZED);
        }
        let token = job.run_token.insert(format!("ew_run_{}", self.decoys.mint(Decoy::RunToken)));
        Ok(json!({
            "token": token,
            "expiresAt": Timestamp::now() + life,
            "serverUrl": self.planner.mcp_url(),
        }))
    }
}

/// How long a lease is granted to a node that asked for this many seconds.
fn lease_term(platform: &Platform, asked: Option<u64>) -> Duration {
    Duration::from_secs(asked.unwrap_or(DEFAULT_LEASE_SECONDS)).min(platform.longest_lease)
}

/// `job` as the node sees it, less its payload.
fn job_view(job: &JobRecord, node_id: Uuid, term: Duration) -> Value {
    let now = Timestamp::now();
    json!({
        "id": job.id,
        "kind": "agent-task",
        "status": "leased",
        "nodeId": node_id,
        "targetNodeId": null,
        "leaseExpiresAt": now + term,
        "leaseGeneration": job.generation,
        "attempts": job.generation,
        "maxAttempts": 3,
        "createdAt": now,
        "queuedAt": now,
        "startedAt": null,
        "completedAt": null,
        "queuedReason": null,
        "cancelRequestedAt": null,
    })
}
