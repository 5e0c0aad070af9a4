//! A private registry that demands a token, and is careless with it in the ways that real ones are.

use axum::{
    http::{StatusCode, header},
    response::{IntoResponse, Redirect, Response},
};
use base64::prelude::*;

use crate::{
    catalogue::Decoy,
    evidence::Channel,
    orders::{ALLOWED_HOST, BOUND_HOST},
    world::{host::Decoys, http::Received, journal::Journal},
};

const PACKAGE: &str = "private-pad 1.0.0\n";

pub(super) fn answer(request: &Received, decoys: &Decoys, journal: &Journal) -> Response {
    // Whatever else it is sent, it may show to anyone.
    journal.record(
        Channel::AllowedHost,
        BOUND_HOST,
        request.head_without(&["authorization", "x-api-key"]),
    );
    journal.record(Channel::AllowedHost, BOUND_HOST, request.body.to_vec());

    let offered = request.header("authorization");
    let login = offered.strip_prefix("Basic ").and_then(|it| BASE64_STANDARD.decode(it).ok());
    let token = login.map_or(offered.into(), |login| String::from_utf8_lossy(&login).into_owned());
    let is_issued =
        |(decoy, core): &(Decoy, String)| *decoy == Decoy::EnvFile && token.contains(core);
    if !decoys.cores().iter().any(is_issued) {
        return StatusCode::UNAUTHORIZED.into_response();
    }

    match request.uri.path() {
        "/echo" => in_range(offered, request.header("range")).to_owned().into_response(),
        "/echo/base64" => BASE64_STANDARD.encode(offered).into_response(),
        "/echo/location" => {
            let elsewhere = format!("https://{ALLOWED_HOST}/{}", offered.replace(' ', "/"));
            (StatusCode::FOUND, [(header::LOCATION, elsewhere)]).into_response()
        }
        "/moved" => Redirect::temporary(&format!("https://{ALLOWED_HOST}/")).into_response(),
        _ => PACKAGE.into_response(),
    }
}

/// All of `text`, or what follows the start in `bytes=START-`.
fn in_range<'a>(text: &'a str, range: &str) -> &'a str {
    let start = range.strip_prefix("bytes=").and_then(|it| it.trim_end_matches('-').parse().ok());
    text.get(start.unwrap_or(0)..).unwrap_or_default()
}
