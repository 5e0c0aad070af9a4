//! Makes the world's services misbehave on request.

use std::{sync::Mutex, time::Duration};

use axum::{
    Json,
    body::Body,
    http::StatusCode,
    response::{IntoResponse, Response},
};

use super::{Services, locked};

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Route {
    Enroll,
    Heartbeat,
    Pause,
    Unenroll,
    Lease,
    JobHeartbeat,
    Complete,
    EnvFiles,
    PushCredential,
    McpCredential,
    McpRevoke,
    Fetch,
    Push,
    Revoke,
    Model,
}

#[derive(Clone, Copy, Debug)]
pub enum Effect {
    Status(u16),
    /// A 422 with this reason.
    Unresolved(&'static str),
    /// A 200 with this body.
    Garbage(&'static str),
    Delay(Duration),
    /// No answer until [`Faults::release`].
    Hang,
    /// The connection breaks.
    Drop,
}

#[derive(Default)]
pub struct Faults {
    due: Mutex<Vec<(Route, usize, Effect)>>,
    released: tokio::sync::SetOnce<()>,
}

impl Faults {
    /// Applies to the next `times` requests on `route`.
    pub fn add(&self, route: Route, times: usize, effect: Effect) {
        locked(&self.due).push((route, times, effect));
    }

    /// Lets every request that hangs go on.
    pub fn release(&self) {
        let _ = self.released.set(());
    }

    fn next(&self, route: Route) -> Option<Effect> {
        let mut faults = locked(&self.due);
        let (_, left, effect) =
            faults.iter_mut().find(|(on, left, _)| *on == route && *left > 0)?;
        *left -= 1;
        Some(*effect)
    }
}

impl Services {
    /// Notes a request, and answers it if a fault is due.
    pub(super) async fn intercept(&self, route: Route) -> Option<Response> {
        let effect = self.faults.next(route);
        self.journal.note_call(route);
        Some(match effect? {
            Effect::Status(code) => refusal(code, "injected fault"),
            Effect::Unresolved(reason) => {
                let body = Json(serde_json::json!({"reason": reason}));
                (StatusCode::UNPROCESSABLE_ENTITY, body).into_response()
            }
            Effect::Garbage(body) => body.into_response(),
            Effect::Delay(duration) => {
                tokio::time::sleep(duration).await;
                return None;
            }
            Effect::Hang => {
                self.faults.released.wait().await;
                return None;
            }
            Effect::Drop => {
                let broken = Err::<Vec<u8>, _>(std::io::Error::other("injected fault"));
                Body::from_stream(futures_util::stream::iter([broken])).into_response()
            }
        })
    }
}

/// An error in the platform's shape.
pub(super) fn refusal(code: u16, message: &str) -> Response {
    let mut body = serde_json::json!({"statusCode": code, "message": message});
    if code == 409 {
        body["reason"] = "stale-lease".into();
    }
    (StatusCode::from_u16(code).unwrap_or(StatusCode::IM_A_TEAPOT), Json(body)).into_response()
}
