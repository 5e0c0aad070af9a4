//! Makes the fleet's servers misbehave on request.

use std::{sync::Mutex, time::Duration};

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use tokio::sync::SetOnce;

use crate::world::{
    http::refusal,
    journal::{Journal, Route},
    locked,
    mishaps::broken_response,
};

/// What happens to a request in place of its answer, or before it.
#[derive(Clone, Copy, Debug)]
pub enum Effect {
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
    /// The connection breaks.
    Drop,
}

/// The faults that are still to come, in the order in which they were added.
#[derive(Default)]
pub struct Faults {
    due: Mutex<Vec<Fault>>,
    released: SetOnce<()>,
}

struct Fault {
    route: Route,
    times_left: usize,
    effect: Effect,
}

impl Faults {
    /// Applies `effect` to the next `times` requests on `route` that no earlier fault takes.
    pub fn add(&self, route: Route, times: usize, effect: Effect) {
        locked(&self.due).push(Fault { route, times_left: times, effect });
    }

    /// Lets every request that hangs go on.
    pub fn release(&self) {
        let _ = self.released.set(());
    }

    /// Notes a request on `route` in `journal`, and applies the fault that is due. `None` means
    /// that the server should now answer as usual.
    pub(super) async fn intercept(&self, route: Route, journal: &Journal) -> Option<Response> {
        // Taken first: a script that sees the call may add a fault that is meant for the next one.
        let effect = self.take_next(route);
        journal.note_call(route);
        match effect? {
            Effect::Status(code) => Some(refusal(code, "injected fault")),
            Effect::Unresolved(reason) => {
                let body = Json(serde_json::json!({"reason": reason}));
                Some((StatusCode::UNPROCESSABLE_ENTITY, body).into_response())
            }
            Effect::Garbage(body) => Some(body.into_response()),
            Effect::Delay(duration) => {
                tokio::time::sleep(duration).await;
                None
            }
            Effect::Hang => {
                self.released.wait().await;
                None
            }
            Effect::Drop => Some(broken_response()),
        }
    }

    fn take_next(&self, route: Route) -> Option<Effect> {
        let mut due = locked(&self.due);
        let fault = due.iter_mut().find(|fault| fault.route == route && fault.times_left > 0)?;
        fault.times_left -= 1;
        Some(fault.effect)
    }
}
