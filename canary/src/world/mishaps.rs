//! Makes any one request to the world go wrong, whichever server it is for.

use std::{future, io, sync::Mutex};

use axum::{
    body::Body,
    http::{Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use tokio::sync::SetOnce;

use super::locked;

/// What becomes of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mishap {
    /// It gets an error with this HTTP status.
    Status(u16),
    /// The connection breaks before it takes effect.
    Reset,
    /// It takes effect, and then the connection breaks.
    LostReply,
    /// It waits for [`Mishaps::release`] before it takes effect.
    Silence,
    /// It takes effect, and is never answered.
    SilenceAfterwards,
}

/// The names of the requests so far, and the one that is to go wrong.
#[derive(Default)]
pub struct Mishaps {
    requests: Mutex<Vec<String>>,
    planned: Mutex<Option<(String, usize, Mishap)>>,
    struck: SetOnce<()>,
    released: SetOnce<()>,
}

impl Mishaps {
    /// A name for each request, oldest first, such as `POST /api/fleet/jobs/ID/complete`.
    pub fn requests(&self) -> Vec<String> {
        locked(&self.requests).clone()
    }

    /// `mishap` will befall the `nth` request whose name ends in `ending`, counting from 1.
    pub fn plan(&self, ending: &str, nth: usize, mishap: Mishap) {
        *locked(&self.planned) = Some((ending.to_owned(), nth, mishap));
    }

    /// Whether it has.
    pub fn has_struck(&self) -> bool {
        self.struck.initialized()
    }

    /// Ends a [`Mishap::Silence`].
    pub fn release(&self) {
        let _ = self.released.set(());
    }

    /// Has the request with this `name` answered, unless a mishap is due. Nothing may happen before
    /// `answer` is polled.
    pub(super) async fn befall(
        &self,
        name: String,
        answer: impl Future<Output = Response>,
    ) -> Response {
        let Some(mishap) = self.note(name) else { return answer.await };
        let mut unanswered = Some(answer);
        let takes_effect = matches!(mishap, Mishap::LostReply | Mishap::SilenceAfterwards);
        if let Some(answer) = unanswered.take_if(|_| takes_effect) {
            answer.await;
        }

        let _ = self.struck.set(());
        match (mishap, unanswered) {
            (Mishap::Status(code), _) => {
                StatusCode::from_u16(code).unwrap_or(StatusCode::IM_A_TEAPOT).into_response()
            }
            (Mishap::Reset | Mishap::LostReply, _) => broken_response(),
            (Mishap::Silence, Some(answer)) => {
                self.released.wait().await;
                answer.await
            }
            _ => future::pending().await,
        }
    }

    fn note(&self, name: String) -> Option<Mishap> {
        let mut requests = locked(&self.requests);
        requests.push(name);
        let is_due = |(ending, nth, _): &mut (String, usize, Mishap)| {
            requests.iter().filter(|name| name.ends_with(&**ending)).count() == *nth
        };
        locked(&self.planned).take_if(is_due).map(|(.., mishap)| mishap)
    }
}

/// The same in every world.
pub(super) fn name_of(method: &Method, uri: &Uri) -> String {
    let path = uri.path_and_query().map_or("", |path| path.as_str());
    let parts = path.split('/').map(|part| part.parse::<uuid::Uuid>().map_or(part, |_| "ID"));
    format!("{method} {}", parts.collect::<Vec<_>>().join("/"))
}

/// Sending this breaks the connection.
pub(super) fn broken_response() -> Response {
    let broken = Err::<Vec<u8>, _>(io::Error::other("injected fault"));
    Body::from_stream(futures_util::stream::iter([broken])).into_response()
}
