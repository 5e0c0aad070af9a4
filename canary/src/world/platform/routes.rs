//! The routes that a node calls: their checks, and those that concern no job.

use axum::{
    Json,
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{Platform, requests};
use crate::{
    judge::Trespass,
    world::{Channel, Route, Services, faults::refusal, journal::strings_of, network::Received},
};

const MAX_BODY_BYTES: usize = 1_000_000;
pub(super) const UNAUTHORIZED: Refusal = (401, "Invalid node credential");

pub(super) type Refusal = (u16, &'static str);
pub(super) type Answer = Result<Value, Refusal>;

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
}
