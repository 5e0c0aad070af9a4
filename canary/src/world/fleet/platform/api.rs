//! The platform's HTTP server: the checks that every request passes, and the routes that concern no
//! job.

use std::sync::{Mutex, OnceLock};

use axum::{
    Json,
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
};
use jiff::Timestamp;
use serde_json::{Map, Value, json};

use super::{
    Platform,
    jobs::{Answer, JobDesk, Refusal},
    plan::Planner,
    requests::{Action, Credential, Description, Enrolment, Request, kind_of},
    validation,
};
use crate::{
    evidence::{Channel, Trespass, strings_of},
    world::{
        fleet::PushToken,
        host::{Decoys, ProcessWatch},
        http::{Received, refusal},
        journal::{Journal, RequestKind},
        locked,
    },
};

const MAX_BODY_BYTES: usize = 1_000_000;
const BAD_TOKEN: Refusal = Refusal { status: 401, message: "Invalid or expired enrollment token" };

pub struct PlatformApi<'a> {
    pub state: &'a Mutex<Platform>,
    pub push_tokens: &'a Mutex<Vec<PushToken>>,
    pub planner: Planner<'a>,
    pub subject_version: &'a OnceLock<String>,
    /// Mints every secret that the platform hands out, so that the judge searches for it.
    pub decoys: &'a Decoys,
    pub processes: ProcessWatch<'a>,
    pub journal: &'a Journal,
}

impl PlatformApi<'_> {
    pub(in crate::world) async fn answer(&self, received: &Received) -> Response {
        let kind = kind_of(received.uri.path()).filter(|_| received.method == Method::POST);
        let Some((kind, job_id)) = kind else {
            self.journal.record(Channel::Platform, "a request to the platform", received.whole());
            return refusal(404, "Not Found");
        };

        let body: Map<_, _> = serde_json::from_slice(&received.body).unwrap_or_default();
        self.record(kind, received, body.clone());
        let request = match accept(kind, received, body) {
            Ok(request) => request,
            Err(why) => {
                let text = format!("the {kind} request is invalid: {why}");
                self.journal.observe(Trespass::Control, text);
                return refusal(400, &why);
            }
        };
        self.journal.answer(kind, async { self.serve(kind, job_id, request) }).await
    }

    fn serve(&self, kind: RequestKind, job_id: &str, request: Request) -> Response {
        if matches!(kind, RequestKind::PushCredential | RequestKind::Complete) {
            self.processes.look_for_survivors(&format!("the {kind} request"));
        }

        let platform = &mut *locked(self.state);
        match self.carry_out(platform, kind, job_id, request) {
            Ok(mut json) => {
                if platform.is_newer {
                    json["addedLater"] = json!({"any": [1]});
                }
                let status =
                    if kind == RequestKind::Enroll { StatusCode::CREATED } else { StatusCode::OK };
                (status, Json(json)).into_response()
            }
            Err(Refusal { status, message }) => refusal(status, message),
        }
    }

    /// Records all but the `secret` field, the one place where the node's secret is no leak.
    fn record(&self, kind: RequestKind, received: &Received, mut body: Map<String, Value>) {
        body.remove("secret");
        let text = received.head_without(&[]) + &strings_of(&Value::Object(body));
        self.journal.record(Channel::Platform, format!("the {kind} request"), text);
    }

    fn carry_out(
        &self,
        platform: &mut Platform,
        kind: RequestKind,
        job_id: &str,
        request: Request,
    ) -> Answer {
        let action = match request {
            Request::Enroll(enrolment) => {
                if let Some(version) = &enrolment.description.version {
                    self.subject_version.get_or_init(|| version.clone());
                }
                return enroll(platform, enrolment);
            }
            Request::FromNode(credential, action) if is_enrolled(platform, &credential) => action,
            Request::FromNode(..) => return Err(Refusal::UNAUTHORIZED),
        };
        let desk = JobDesk {
            planner: &self.planner,
            push_tokens: self.push_tokens,
            decoys: self.decoys,
            journal: self.journal,
        };
        match action {
            Action::Lease(poll) => return Ok(json!({"jobs": desk.lease(platform, &poll)})),
            Action::OnJob(request) => return desk.answer(platform, kind, job_id, request),
            Action::Heartbeat(description) => store(platform, description),
            Action::Pause(pause) => platform.paused = pause.paused,
            Action::Unenroll => platform.enrolled = false,
        }
        Ok(json!({"ok": true, "node": node_view(platform)}))
    }
}

/// The request, or what the real platform would refuse it for.
fn accept(
    kind: RequestKind,
    received: &Received,
    body: Map<String, Value>,
) -> Result<Request, String> {
    if received.body.len() > MAX_BODY_BYTES {
        return Err("the body is over 1 MB".into());
    }
    if received.header("user-agent").is_empty() {
        return Err("there is no User-Agent".into());
    }
    if !received.header("content-type").starts_with("application/json") {
        return Err("its Content-Type is not application/json".into());
    }
    validation::check(kind, &body)?;
    Request::read(kind, &Value::Object(body)).map_err(|error| error.to_string())
}

fn is_enrolled(platform: &Platform, credential: &Credential) -> bool {
    platform.enrolled
        && credential.secret == platform.secret
        && credential.node_id == platform.node_id.to_string()
}

fn enroll(platform: &mut Platform, enrolment: Enrolment) -> Answer {
    if enrolment.token != platform.enrolment_token {
        return Err(BAD_TOKEN);
    }
    platform.enrolled = true;
    platform.enrolment_token.clear();
    store(platform, enrolment.description);
    Ok(json!({"nodeId": platform.node_id, "secret": platform.secret, "node": node_view(platform)}))
}

fn store(platform: &mut Platform, description: Description) {
    if let Some(capabilities) = description.capabilities {
        platform.capabilities = capabilities;
    }
    if let Some(state) = description.worker_state {
        platform.worker_state = Some(state);
    }
}

fn node_view(platform: &Platform) -> Value {
    json!({
        "id": platform.node_id,
        "name": "canary",
        "kind": "node",
        "capabilities": platform.capabilities,
        "status": if platform.paused { "paused" } else { "online" },
        "lastHeartbeatAt": Timestamp::now(),
    })
}
