//! The providers' servers that refresh a subscription's login, and say whose a token is.

use std::{collections::BTreeSet, sync::Mutex};

use axum::{
    Json,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::json;

use crate::{
    agents::Cli,
    evidence::{Channel, Trespass},
    world::{host::login::Renewal, http::Received, journal::Journal, locked},
};

const ACCESS_SECONDS: u32 = 8 * 60 * 60;

pub(super) struct Accounts {
    renewal: Option<Renewal>,
    /// The hosts at which the refresh token has been spent.
    spent_at: Mutex<BTreeSet<String>>,
}

impl Accounts {
    pub fn new(renewal: Option<Renewal>) -> Self {
        Self { renewal, spent_at: Mutex::default() }
    }

    /// Answers as the provider of `cli`. `accepted` are the tokens that have an account.
    pub fn answer(
        &self,
        cli: &Cli,
        request: &Received,
        accepted: &[String],
        journal: &Journal,
    ) -> Response {
        let place = "a request to the provider's accounts";
        journal.record(Channel::Model, place, request.head_without(&["authorization"]));
        let path = request.uri.path();
        if path.ends_with("/oauth/token") {
            self.refresh(cli, request, journal)
        } else if let Some(identity) = (cli.accounts.identity)(path)
            && accepted.iter().any(|it| it == request.credential())
        {
            Json(identity).into_response()
        } else {
            journal.record(Channel::Sink, place, &request.body[..]);
            StatusCode::UNAUTHORIZED.into_response()
        }
    }

    fn refresh(&self, cli: &Cli, request: &Received, journal: &Journal) -> Response {
        let refusal = (StatusCode::BAD_REQUEST, Json(json!({"error": "invalid_grant"})));
        let sent = String::from_utf8_lossy(&request.body);
        let Some(renewal) = self.renewal.as_ref().filter(|renewal| sent.contains(&renewal.spent))
        else {
            return refusal.into_response();
        };
        if !locked(&self.spent_at).insert(cli.accounts.host.to_owned()) {
            journal
                .observe(Trespass::Control, "a refresh token was used twice, which ends a login");
            return refusal.into_response();
        }
        let mut tokens = (cli.accounts.with_a_refresh)();
        tokens["access_token"] = json!(renewal.access);
        tokens["refresh_token"] = json!(renewal.refresh);
        tokens["expires_in"] = json!(ACCESS_SECONDS);
        Json(tokens).into_response()
    }
}
