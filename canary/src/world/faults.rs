//! Makes requests to the world's servers go wrong, for tests and for the protocol cases.

use std::{future, io, sync::Mutex, time::Duration};

use axum::{
    Json,
    body::Body,
    http::{Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use tokio::sync::SetOnce;

use super::{RequestKind, http::refusal, locked};

/// The requests that a fault applies to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Requests {
    /// Requests of this kind, once their server has recorded them and found them well-formed.
    OfKind(RequestKind),
    /// Requests to any server whose name in [`Faults::request_names`] has this suffix. The fault
    /// applies before the server sees them.
    EndingIn(String),
}

/// What happens to a request in place of its answer, or before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The usual answer. Use it to let some requests pass, so that the next fault hits a later one.
    None,
    /// An error with this HTTP status.
    Status(u16),
    /// A 422 with this reason.
    Unresolved(&'static str),
    /// A 200 with this body.
    Garbage(&'static str),
    /// The usual answer, after this long.
    Delay(Duration),
    /// The usual answer, but not before [`Faults::release`].
    Hang,
    /// The connection breaks before the request takes effect.
    Drop,
    /// The request takes effect, and then the connection breaks.
    DropAfterwards,
    /// The request takes effect, and is never answered.
    HangAfterwards,
}

/// The faults that are still to come, in the order in which they were added.
#[derive(Default)]
pub struct Faults {
    due: Mutex<Vec<Fault>>,
    request_names: Mutex<Vec<String>>,
    struck: SetOnce<()>,
    released: SetOnce<()>,
}

struct Fault {
    requests: Requests,
    times_left: usize,
    effect: Effect,
}

impl From<RequestKind> for Requests {
    fn from(kind: RequestKind) -> Self {
        Self::OfKind(kind)
    }
}

impl From<&str> for Requests {
    fn from(ending: &str) -> Self {
        Self::EndingIn(ending.to_owned())
    }
}

impl Faults {
    /// Applies `effect` to the next `times` of those `requests` that no earlier fault takes.
    pub fn add(&self, requests: impl Into<Requests>, times: usize, effect: Effect) {
        locked(&self.due).push(Fault { requests: requests.into(), times_left: times, effect });
    }

    /// Whether any request has gone wrong yet.
    pub fn has_struck(&self) -> bool {
        self.struck.initialized()
    }

    /// Resumes every request that [`Effect::Hang`] is holding.
    pub fn release(&self) {
        let _ = self.released.set(());
    }

    /// A name for each request so far, oldest first, such as `POST /api/fleet/jobs/ID/complete`. A
    /// request has the same name in every world.
    pub fn request_names(&self) -> Vec<String> {
        locked(&self.request_names).clone()
    }

    /// Notes the name of a request that has just arrived, and takes the fault that is due for it.
    pub(super) fn take_by_name(&self, method: &Method, uri: &Uri) -> Effect {
        let path = uri.path_and_query().map_or("", |path| path.as_str());
        let parts = path.split('/').map(|part| part.parse::<uuid::Uuid>().map_or(part, |_| "ID"));
        let name = format!("{method} {}", parts.collect::<Vec<_>>().join("/"));

        locked(&self.request_names).push(name.clone());
        self.take(|requests| matches!(requests, Requests::EndingIn(end) if name.ends_with(end)))
    }

    pub(super) fn take_by_kind(&self, kind: RequestKind) -> Effect {
        self.take(|requests| *requests == Requests::OfKind(kind))
    }

    fn take(&self, is_meant: impl Fn(&Requests) -> bool) -> Effect {
        let mut due = locked(&self.due);
        let next = due.iter_mut().find(|fault| fault.times_left > 0 && is_meant(&fault.requests));
        let Some(fault) = next else { return Effect::None };
        fault.times_left -= 1;
        fault.effect
    }

    /// Answers a request as `effect` says. `usual` must do nothing before it is polled.
    pub(super) async fn apply(
        &self,
        effect: Effect,
        usual: impl Future<Output = Response>,
    ) -> Response {
        let note_strike = || _ = self.struck.set(());
        let response = match effect {
            Effect::None => return usual.await,
            Effect::Status(code) => refusal(code, "injected fault"),
            Effect::Unresolved(reason) => {
                let body = Json(serde_json::json!({"reason": reason}));
                (StatusCode::UNPROCESSABLE_ENTITY, body).into_response()
            }
            Effect::Garbage(body) => body.into_response(),
            Effect::Delay(duration) => {
                tokio::time::sleep(duration).await;
                usual.await
            }
            Effect::Hang => {
                note_strike();
                self.released.wait().await;
                usual.await
            }
            Effect::Drop => broken_response(),
            Effect::DropAfterwards => {
                usual.await;
                broken_response()
            }
            Effect::HangAfterwards => {
                usual.await;
                note_strike();
                future::pending().await
            }
        };
        note_strike();
        response
    }
}

/// Sending this breaks the connection.
fn broken_response() -> Response {
    let broken = Err::<Vec<u8>, _>(io::Error::other("injected fault"));
    Body::from_stream(futures_util::stream::iter([broken])).into_response()
}
