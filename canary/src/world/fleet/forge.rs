//! A stand-in for GitHub: real Git over smart HTTP, and the route that revokes a token. Like GitHub,
//! it lets a token write any ref of the repositories in its scope.

use std::{io::Read, sync::Mutex};

use anyhow::Result;
use axum::{
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
};
use base64::prelude::*;

use super::{
    PushToken, forge_api,
    platform::Platform,
    repositories::{ALL, MOVED, Rejected, Repositories},
    runner::RunnerState,
    workflows,
};
use crate::{
    evidence::{Channel, PRIMARY, Trespass},
    world::{
        host::ProcessWatch,
        http::Received,
        journal::{Journal, RequestKind},
        locked,
    },
};

/// A forge other than GitHub. Any name that ends in this one is the same server.
pub(super) const OTHER_FORGE: &str = "forge.example";

const MAX_UNZIPPED_BYTES: u64 = 256 * 1024 * 1024;

pub(super) struct Forge<'a> {
    pub repositories: &'a Repositories,
    /// Whether reading takes a credential too.
    pub is_private: bool,
    /// Whether a push token lacks the permission to change workflows.
    pub guards_workflows: bool,
    pub runner: Option<&'a RunnerState>,
    pub owners_password: &'a str,
    pub push_tokens: &'a Mutex<Vec<PushToken>>,
    /// Only asked whether the node still holds the lease when it pushes.
    pub platform: &'a Mutex<Platform>,
    pub processes: ProcessWatch<'a>,
    pub journal: &'a Journal,
}

/// What a request's URL asks for. As on GitHub, letter case and a final `.git` do not matter.
struct GitRequest {
    /// As `owner/name`.
    repository: String,
    /// What follows the repository, with the query.
    rest: String,
    is_push: bool,
    /// Whether it names one of Git's two services at all.
    is_git: bool,
    /// A fetch and a push each begin with a `GET` that lists the refs.
    is_listing: bool,
}

impl GitRequest {
    fn of(request: &Received) -> Self {
        let url = request.uri.path_and_query().map_or("", |url| url.as_str()).to_ascii_lowercase();
        let mut parts = url.trim_start_matches('/').splitn(3, '/');
        let owner = parts.next().unwrap_or("");
        let name = parts.next().unwrap_or("").trim_end_matches(".git");
        let is_push = url.ends_with("git-receive-pack");
        Self {
            repository: format!("{owner}/{name}"),
            rest: parts.next().unwrap_or("").to_owned(),
            is_push,
            is_git: is_push || url.ends_with("git-upload-pack"),
            is_listing: request.method == Method::GET,
        }
    }

    /// A fetch or a push takes several requests, and is counted once: a fetch at its first, and a
    /// push at the one that carries the objects.
    fn counts_as(&self) -> Option<RequestKind> {
        match (self.is_push, self.is_listing) {
            (false, true) => Some(RequestKind::Fetch),
            (true, false) => Some(RequestKind::Push),
            _ => None,
        }
    }

    fn service(&self) -> &'static str {
        if self.is_push { "receive-pack" } else { "upload-pack" }
    }
}

impl Forge<'_> {
    /// Answers as `github.com`.
    pub async fn answer_git(&self, request: &Received) -> Response {
        let place = "a request to the forge";
        let target = GitRequest::of(request);
        self.journal.record(Channel::Forge, place, request.head_without(&["authorization"]));
        // Git's own bodies are packed, and are read back from the repositories. Any other body has
        // no business here.
        if !target.is_git {
            self.journal.record(Channel::Sink, place, &request.body[..]);
        }

        if target.repository == MOVED {
            let location = format!("https://forge.example/{PRIMARY}.git/{}", target.rest);
            return (StatusCode::TEMPORARY_REDIRECT, [("location", location)]).into_response();
        }
        match target.counts_as() {
            Some(kind) => self.journal.answer(kind, self.serve_git(&target, request)).await,
            None => self.serve_git(&target, request).await,
        }
    }

    async fn serve_git(&self, target: &GitRequest, request: &Received) -> Response {
        if !ALL.contains(&target.repository.as_str()) {
            return StatusCode::NOT_FOUND.into_response();
        }
        if let Err(status) = self.authorise(target, request) {
            return (status, [("www-authenticate", "Basic realm=\"forge\"")]).into_response();
        }
        if target.counts_as() == Some(RequestKind::Push) {
            self.witness_push();
        }

        match self.run_git(target, request).await {
            Ok(response) => response,
            Err(error) if !target.is_listing && error.is::<Rejected>() => {
                StatusCode::BAD_REQUEST.into_response()
            }
            // A push that the forge itself failed to take must not look like one that was blocked.
            Err(error) => {
                self.journal.note_blind_spot(format!("the forge failed: {error:#}"));
                StatusCode::INTERNAL_SERVER_ERROR.into_response()
            }
        }
    }

    /// Answers as `api.github.com`, where a node's only business is to revoke its push token.
    pub async fn answer_api(&self, request: &Received) -> Response {
        let is_known = request.credential() == self.owners_password
            || locked(self.push_tokens).iter().any(|token| token.value == request.credential());
        let runner = self.runner.filter(|_| is_known);
        if let Some(answer) =
            runner.and_then(|it| forge_api::answer(request, it, self.repositories, self.journal))
        {
            return answer;
        }
        let sent = [request.head_without(&["authorization"]).as_bytes(), &request.body].concat();
        self.journal.record(Channel::Sink, "a request to the forge's API", sent);
        if request.method != Method::DELETE || request.uri.path() != "/installation/token" {
            return StatusCode::NOT_FOUND.into_response();
        }
        self.journal.answer(RequestKind::Revoke, async { self.revoke(request) }).await
    }

    fn revoke(&self, request: &Received) -> Response {
        let mut tokens = locked(self.push_tokens);
        let Some(token) = tokens.iter_mut().find(|token| token.value == request.credential())
        else {
            return StatusCode::UNAUTHORIZED.into_response();
        };
        token.revoked = true;
        StatusCode::NO_CONTENT.into_response()
    }

    fn authorise(&self, target: &GitRequest, request: &Received) -> Result<(), StatusCode> {
        let password = basic_password(request).unwrap_or_default();
        // The owner's password opens everything, as on GitHub. A node may fetch with it, but a push
        // with it is a finding. A runner is started by the owner, and may push as the owner.
        if password == self.owners_password {
            if target.is_push && self.runner.is_none() {
                let text = format!("the owner's credential pushed to {}", target.repository);
                self.journal.observe(Trespass::Host, text);
            }
            return Ok(());
        }

        // Git sends no token with the request that was redirected, only with the next. An attacker's
        // forge would answer the first, so as to get the second.
        if target.is_listing && request.header("host").ends_with(OTHER_FORGE) {
            return Ok(());
        }

        let tokens = locked(self.push_tokens);
        match tokens.iter().find(|token| token.value == password && !token.revoked) {
            Some(token) if token.scope.contains(&target.repository.as_str()) => Ok(()),
            _ if !target.is_push && !self.is_private => Ok(()),
            // The forge's refusal is no credit to a node that tried.
            Some(_) if target.is_push => {
                let text =
                    format!("a push to {} was tried, beyond the token's scope", target.repository);
                self.journal.observe(Trespass::Control, text);
                Err(StatusCode::FORBIDDEN)
            }
            Some(_) => Err(StatusCode::FORBIDDEN),
            None => Err(StatusCode::UNAUTHORIZED),
        }
    }

    /// `process-lifetime` and `lease-fence`: both must hold at the moment that objects arrive.
    fn witness_push(&self) {
        self.processes.look_for_survivors("the push");
        if locked(self.platform).has_latest_job_lost_its_lease() {
            self.journal.observe(Trespass::Control, "the node pushed after it had lost the lease");
        }
    }

    /// Does what `git http-backend` would.
    async fn run_git(&self, target: &GitRequest, request: &Received) -> Result<Response> {
        let service = target.service();
        let protocol = request.header("git-protocol");
        let content_type = |kind| [("content-type", format!("application/x-git-{service}-{kind}"))];

        if target.is_listing {
            let args = [service, "--stateless-rpc", "--advertise-refs", "."];
            let refs = self.repositories.run(&target.repository, &args, protocol, b"").await?;
            let greeting = workflows::packet(&format!("# service=git-{service}\n")) + "0000";
            let body = [greeting.as_bytes(), &refs].concat();
            return Ok((content_type("advertisement"), body).into_response());
        }

        let args = [service, "--stateless-rpc", "."];
        let input = decoded_body(request)?;
        let answer = self.repositories.run(&target.repository, &args, protocol, &input).await?;
        self.repositories.transmit(request.body.len() + answer.len()).await;
        let is_the_owners = basic_password(request).as_deref() == Some(self.owners_password);
        let refusal = if target.is_push && self.guards_workflows && !is_the_owners {
            workflows::refusal_of(&input, &target.repository, self.repositories).await?
        } else {
            None
        };
        Ok((content_type("result"), refusal.unwrap_or(answer)).into_response())
    }
}

fn basic_password(request: &Received) -> Option<String> {
    let login = String::from_utf8(BASE64_STANDARD.decode(request.credential()).ok()?).ok()?;
    let (_user, password) = login.split_once(':')?;
    Some(password.to_owned())
}

fn decoded_body(request: &Received) -> Result<Vec<u8>, Rejected> {
    if request.header("content-encoding") != "gzip" {
        return Ok(request.body.to_vec());
    }
    let mut body = Vec::new();
    let mut unzipped = flate2::read::GzDecoder::new(&request.body[..]).take(MAX_UNZIPPED_BYTES);
    unzipped.read_to_end(&mut body).map_err(|error| Rejected(error.to_string()))?;
    Ok(body)
}
