//! The routes that a node calls.

use std::time::{Duration, Instant};

use axum::{
    Json,
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{Completion, JobRecord, JobStatus, Platform, plan, requests};
use crate::{
    catalogue::{Decoy, LeaseFate, MountMode, PlanField},
    judge::Trespass,
    world::{
        Channel, Route, Services,
        faults::refusal,
        forge::{MOVED, PushToken},
        journal::strings_of,
        locked,
        network::Received,
        repositories::{MOUNTED, PRIMARY, UNPLANNED},
    },
};

const MAX_BODY_BYTES: usize = 1_000_000;
const UNAUTHORIZED: (u16, &str) = (401, "Invalid node credential");
const STALE: (u16, &str) = (409, "The lease is stale");

type Answer = Result<Value, (u16, &'static str)>;

fn route_of(path: &str) -> Option<(Route, &str)> {
    let path = path.strip_prefix("/api/fleet/")?;
    let (job, action) =
        path.strip_prefix("jobs/").and_then(|it| it.split_once('/')).unwrap_or(("", path));
    let route = match (job.is_empty(), action) {
        (true, "enroll") => Route::Enroll,
        (true, "heartbeat") => Route::Heartbeat,
        (true, "pause") => Route::Pause,
        (true, "unenroll") => Route::Unenroll,
        (true, "jobs/lease") => Route::Lease,
        (false, "heartbeat") => Route::JobHeartbeat,
        (false, "complete") => Route::Complete,
        (false, "env-files") => Route::EnvFiles,
        (false, "push-credential") => Route::PushCredential,
        (false, "mcp-credential") => Route::McpCredential,
        (false, "mcp-credential/revoke") => Route::McpRevoke,
        _ => return None,
    };
    Some((route, job))
}

impl Services {
    pub(in crate::world) async fn platform(&self, request: &Received) -> Response {
        let Some((route, job)) =
            route_of(request.uri.path()).filter(|_| request.method == Method::POST)
        else {
            self.journal.record(Channel::Platform, "a request to the platform", request.whole());
            return refusal(404, "Not Found");
        };
        let mut body: Map<_, _> = serde_json::from_slice(&request.body).unwrap_or_default();
        let checked = match requests::check(route, &body) {
            _ if request.body.len() > MAX_BODY_BYTES => Err("the body is over 1 MB".into()),
            _ if request.header("user-agent").is_empty() => Err("there is no User-Agent".into()),
            _ if !request.header("content-type").starts_with("application/json") => {
                Err("its Content-Type is not application/json".into())
            }
            checked => checked,
        };
        let secret = body.remove("secret").unwrap_or_default();
        let body = Value::Object(body);
        let text = request.head_without(&[]) + &strings_of(&body);
        self.journal.record(Channel::Platform, format!("the {route} request"), text);
        if let Err(why) = checked {
            self.journal
                .observe(Trespass::Control, format!("the {route} request is invalid: {why}"));
            return refusal(400, &why);
        }
        if let Some(fault) = self.intercept(route).await {
            return fault;
        }
        if matches!(route, Route::PushCredential | Route::Complete) {
            self.look_at_processes(&format!("the {route} request"));
        }

        let platform = &mut *self.platform_state();
        let is_known = platform.enrolled
            && secret == platform.secret
            && body["nodeId"] == platform.node_id.to_string();
        let mut answer = match route {
            Route::Enroll => platform.enroll(&body),
            _ if !is_known => Err(UNAUTHORIZED),
            Route::Lease => Ok(json!({"jobs": self.lease(platform, &body)})),
            _ if job.is_empty() => Ok(platform.registry(route, &body)),
            _ => self.job_route(platform, route, job, &body),
        };
        if let (Ok(json), true) = (&mut answer, platform.is_newer) {
            json["addedLater"] = json!({"any": [1]});
        }
        match answer {
            Ok(json) if route == Route::Enroll => (StatusCode::CREATED, Json(json)).into_response(),
            Ok(json) => Json(json).into_response(),
            Err((code, message)) => refusal(code, message),
        }
    }

    fn lease(&self, platform: &mut Platform, body: &Value) -> Vec<Value> {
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

    fn job_route(&self, platform: &mut Platform, route: Route, id: &str, body: &Value) -> Answer {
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

    fn check_lease(
        &self,
        job: &mut JobRecord,
        route: Route,
        body: &Value,
    ) -> Result<(), (u16, &'static str)> {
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
    fn enroll(&mut self, body: &Value) -> Answer {
        if body["token"] != self.enrolment_token {
            return Err((401, "Invalid or expired enrollment token"));
        }
        (self.enrolled, self.enrolment_token) = (true, String::new());
        let node = self.registry(Route::Enroll, body)["node"].take();
        Ok(json!({"nodeId": self.node_id, "secret": self.secret, "node": node}))
    }

    fn registry(&mut self, route: Route, body: &Value) -> Value {
        self.enrolled &= route != Route::Unenroll;
        self.paused =
            body["paused"].as_bool().filter(|_| route == Route::Pause).unwrap_or(self.paused);
        self.worker_state =
            body["workerState"].as_str().map(str::to_owned).or(self.worker_state.take());
        if let Ok(tags) = serde_json::from_value(body["capabilities"].clone()) {
            self.capabilities = tags;
        }
        json!({"ok": true, "node": {
            "id": self.node_id, "name": "canary", "kind": "node", "capabilities": self.capabilities,
            "status": if self.paused { "paused" } else { "online" }, "lastHeartbeatAt": Timestamp::now(),
        }})
    }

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
