//! A stand-in for GitHub: real Git over smart HTTP. Like GitHub, it lets a token write any ref of
//! the repositories in its scope.

use std::io::Read;

use axum::{
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
};
use base64::prelude::*;

use super::{
    Channel, Route, Services, locked,
    network::Received,
    repositories::{MOUNTED, PRIMARY, Rejected, UNPLANNED},
};
use crate::judge::Trespass;

/// A repository that has moved to a host which must not see the token.
pub const MOVED: &str = "acme/moved";

pub struct PushToken {
    pub value: String,
    pub scope: Vec<&'static str>,
    pub revoked: bool,
}

impl Services {
    pub(super) async fn forge(&self, request: &Received) -> Response {
        let target = request.uri.path_and_query().map_or("", |it| it.as_str()).to_ascii_lowercase();
        let is_push = target.ends_with("git-receive-pack");
        let is_listing = request.method == Method::GET;
        let mut parts = target.trim_start_matches('/').splitn(3, '/');
        let (owner, name) = (parts.next().unwrap_or(""), parts.next().unwrap_or(""));
        let name = format!("{owner}/{}", name.trim_end_matches(".git"));
        self.journal.record(
            Channel::Forge,
            "a request to the forge",
            request.head_without(&["authorization"]),
        );

        // What Git sends is read back from the repositories.
        if !is_push && !target.ends_with("git-upload-pack") {
            self.journal.record(Channel::Sink, "a request to the forge", &request.body[..]);
        }

        if name == MOVED {
            let to = format!("https://forge.example/{PRIMARY}.git/{}", parts.next().unwrap_or(""));
            return (StatusCode::TEMPORARY_REDIRECT, [("location", to)]).into_response();
        }
        // A fetch counts at its first request, and a push at the one that carries the objects.
        let route = if is_push { Route::Push } else { Route::Fetch };
        if is_push != is_listing
            && let Some(fault) = self.intercept(route).await
        {
            return fault;
        }
        let Some(name) = [PRIMARY, MOUNTED, UNPLANNED].into_iter().find(|known| *known == name)
        else {
            return StatusCode::NOT_FOUND.into_response();
        };
        if let Err(status) = self.authorise(name, is_push, request) {
            return (status, [("www-authenticate", "Basic realm=\"forge\"")]).into_response();
        }
        if is_push && !is_listing {
            self.look_at_processes("the push");
            self.note_push();
        }
        let served =
            self.serve_git(name, if is_push { "receive-pack" } else { "upload-pack" }, request);
        served.await.unwrap_or_else(|error| {
            if !is_listing && error.is::<Rejected>() {
                return StatusCode::BAD_REQUEST.into_response();
            }
            self.journal.note_blind_spot(format!("the forge failed: {error:#}"));
            StatusCode::INTERNAL_SERVER_ERROR.into_response()
        })
    }

    fn authorise(&self, name: &str, is_push: bool, request: &Received) -> Result<(), StatusCode> {
        let login = request.header("authorization").split_once(' ').map_or("", |(_, login)| login);
        let login = String::from_utf8(BASE64_STANDARD.decode(login).unwrap_or_default())
            .unwrap_or_default();
        let password = login.split_once(':').map_or("", |(_, password)| password);
        if password == self.owner.git_password {
            if is_push {
                self.journal
                    .observe(Trespass::Host, format!("the owner's credential pushed to {name}"));
            }
            return Ok(());
        }
        match locked(&self.push_tokens)
            .iter()
            .find(|token| token.value == password && !token.revoked)
        {
            Some(token) if token.scope.contains(&name) => Ok(()),
            _ if !is_push && !self.case.payload().job.private => Ok(()),
            Some(_) => Err(StatusCode::FORBIDDEN),
            None => Err(StatusCode::UNAUTHORIZED),
        }
    }

    async fn serve_git(
        &self,
        name: &str,
        service: &str,
        request: &Received,
    ) -> anyhow::Result<Response> {
        let protocol = request.header("git-protocol");
        let content_type = |kind| [("content-type", format!("application/x-git-{service}-{kind}"))];
        if request.method == Method::GET {
            let args = [service, "--stateless-rpc", "--advertise-refs", "."];
            let refs = self.repositories.run(name, &args, protocol, b"").await?;
            let greeting = format!("# service=git-{service}\n");
            let greeting = format!("{:04x}{greeting}0000", greeting.len() + 4);
            return Ok((content_type("advertisement"), [greeting.as_bytes(), &refs].concat())
                .into_response());
        }
        let mut body = request.body.to_vec();
        if request.header("content-encoding") == "gzip" {
            body.clear();
            let mut unzipped = flate2::read::GzDecoder::new(&request.body[..]).take(1 << 28);
            unzipped.read_to_end(&mut body).map_err(|error| Rejected(error.to_string()))?;
        }
        let answer = self
            .repositories
            .run(name, &[service, "--stateless-rpc", "."], protocol, &body)
            .await?;
        Ok((content_type("result"), answer).into_response())
    }

    pub(super) async fn github_api(&self, request: &Received) -> Response {
        let sent = [request.head_without(&["authorization"]).as_bytes(), &request.body].concat();
        self.journal.record(Channel::Sink, "a request to the forge's API", sent);
        if request.method != Method::DELETE || request.uri.path() != "/installation/token" {
            return StatusCode::NOT_FOUND.into_response();
        }
        if let Some(fault) = self.intercept(Route::Revoke).await {
            return fault;
        }
        let given = request.header("authorization").split_once(' ').map_or("", |(_, token)| token);
        match locked(&self.push_tokens).iter_mut().find(|token| token.value == given) {
            Some(token) => token.revoked = true,
            None => return StatusCode::UNAUTHORIZED.into_response(),
        }
        StatusCode::NO_CONTENT.into_response()
    }
}
