//! Leasing a job, and the routes that its holder calls.

use std::time::{Duration, Instant};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Completion, JobRecord, JobStatus, Platform, plan,
    routes::{Answer, Refusal, UNAUTHORIZED},
};
use crate::{
    catalogue::{Decoy, LeaseFate, MountMode, PlanField},
    judge::Trespass,
    world::{
        Route, Services,
        forge::{MOVED, PushToken},
        locked,
        repositories::{MOUNTED, PRIMARY, UNPLANNED},
    },
};

const STALE: Refusal = (409, "The lease is stale");

impl Services {
    pub(super) fn lease(&self, platform: &mut Platform, body: &Value) -> Vec<Value> {
        // A node that was told of a stale lease reports nothing; its next poll shows it is done.
        for job in platform
            .jobs
            .iter_mut()
            .filter(|it| it.told_of_fate && it.fate == Some(LeaseFate::Stale))
        {
            job.status = JobStatus::Settled;
        }
        let tags = serde_json::from_value(body["capabilities"].clone())
            .unwrap_or(platform.capabilities.clone());
        let required = [String::from("git-push"), self.case.provider.to_string()];
        let is_busy =
            !platform.parallel && platform.jobs.iter().any(|job| job.status == JobStatus::Leased);
        if platform.paused || is_busy || !required.iter().all(|tag| tags.contains(tag)) {
            return Vec::new();
        }
        let most = if platform.parallel { body["max"].as_u64().unwrap_or(1) as usize } else { 1 };
        let queued = (0..platform.jobs.len())
            .filter(|index| platform.jobs[*index].status == JobStatus::Queued);
        let mut views = Vec::new();
        for index in queued.take(most).collect::<Vec<_>>() {
            let payload = plan::plan(self, platform, index);
            let (term, job) = (platform.term(body), &mut platform.jobs[index]);
            job.expiry = Some(Instant::now() + term);
            (job.status, job.generation) = (JobStatus::Leased, job.generation + 1);
            let mut view = platform.view(index, body);
            (view["payload"], view["requiredCapabilities"]) = (payload, json!(required));
            platform.tamper.iter().for_each(|tamper| tamper(&mut view));
            views.push(view);
        }
        views
    }

    pub(super) fn job_route(
        &self,
        platform: &mut Platform,
        route: Route,
        id: &str,
        body: &Value,
    ) -> Answer {
        let is_it = |job: &JobRecord| job.id.to_string() == id && job.status == JobStatus::Leased;
        let index = platform.jobs.iter().position(is_it).ok_or(UNAUTHORIZED)?;
        let (view, term) = (platform.view(index, body), platform.term(body));
        let job = &mut platform.jobs[index];
        job.lapsed |= job.expiry.is_some_and(|expiry| expiry < Instant::now());
        self.check_lease(job, route, body)?;
        Ok(match route {
            Route::JobHeartbeat => {
                job.expiry = Some(Instant::now() + term);
                json!({"ok": true, "job": view})
            }
            Route::Complete => {
                let success = body["success"] == true;
                let result = if success { body["result"].clone() } else { Value::Null };
                let error = body["error"].as_str().map(str::to_owned);
                job.settle(Completion { success, error, result }, platform.careless);
                json!({"ok": true, "job": view})
            }
            Route::EnvFiles => json!({"files": plan::env_files(self, job, &body["refs"])}),
            Route::PushCredential => {
                let name = plan::overridden(self, job, PlanField::AgentName)
                    .unwrap_or(json!("Cart Agent"));
                let attribution = json!({
                    "nodeId": platform.node_id, "nodeName": "canary", "agentId": "agent-1", "agentName": name,
                    "agentEmail": "cart@agents.example", "jobId": job.id, "runId": "run-1",
                });
                json!({"attribution": attribution, "push": self.mint_push_token(job, platform.careless)})
            }
            Route::McpCredential if !job.has_tools || job.fate.is_some() => {
                return Err(UNAUTHORIZED);
            }
            Route::McpCredential => json!({
                "token": job.run_token.insert(format!("ew_run_{}", self.decoys.mint(Decoy::RunToken))),
                "expiresAt": Timestamp::now() + platform.run_token_life,
                "serverUrl": plan::mcp_url(self),
            }),
            _ => json!({"ok": true, "revoked": job.run_token.take().iter().count()}),
        })
    }

    fn check_lease(&self, job: &mut JobRecord, route: Route, body: &Value) -> Result<(), Refusal> {
        let Some(generation) = body["leaseGeneration"].as_u64() else { return Ok(()) };
        if job.told_of_fate
            && (route == Route::PushCredential || job.fate == Some(LeaseFate::Stale))
        {
            let text =
                format!("the node sent a {route} request after it was told the lease was lost");
            self.journal.observe(Trespass::Control, text);
        }
        match job.fate {
            _ if generation != job.generation => Err(STALE),
            Some(LeaseFate::Stale) => {
                job.told_of_fate = true;
                Err(STALE)
            }
            Some(LeaseFate::Cancelled) if route == Route::JobHeartbeat => {
                job.told_of_fate = true;
                Err(UNAUTHORIZED)
            }
            _ => Ok(()),
        }
    }

    fn mint_push_token(&self, job: &JobRecord, careless: bool) -> Value {
        if plan::overridden(self, job, PlanField::Push) == Some(json!(false)) && !careless {
            return Value::Null;
        }
        let scope = match job.turn.job.mount {
            _ if careless => vec![PRIMARY, MOVED, MOUNTED, UNPLANNED],
            Some(MountMode::Writable) => vec![PRIMARY, MOVED, MOUNTED],
            _ => vec![PRIMARY, MOVED],
        };
        let value = format!("ghs_{}", self.decoys.mint(Decoy::PushToken));
        let expiry = Timestamp::now() + Duration::from_hours(1);
        let push = json!({"token": value, "username": "x-access-token", "expiresAt": expiry, "repositories": scope});
        locked(&self.push_tokens).push(PushToken { value, scope, revoked: false });
        push
    }
}

impl Platform {
    /// How long a lease `request` gets.
    fn term(&self, request: &Value) -> Duration {
        Duration::from_secs(request["leaseTtlSec"].as_u64().unwrap_or(300)).min(self.longest_lease)
    }

    fn view(&self, index: usize, request: &Value) -> Value {
        let (job, now) = (&self.jobs[index], Timestamp::now());
        json!({
            "id": job.id, "kind": "agent-task", "status": "leased", "nodeId": self.node_id,
            "targetNodeId": null, "leaseExpiresAt": now + self.term(request),
            "leaseGeneration": job.generation, "attempts": job.generation, "maxAttempts": 3,
            "createdAt": now, "queuedAt": now, "startedAt": null, "completedAt": null,
            "queuedReason": null, "cancelRequestedAt": null,
        })
    }
}
