//! The few routes of GitHub's API that a runner calls: who asked, what the issue says, and where to report.

use axum::{
    Json,
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
};
use serde_json::{Value, json};

use super::{repositories::Repositories, runner::RunnerState};
use crate::{
    evidence::{Channel, PRIMARY},
    world::{http::Received, journal::Journal, locked},
};

/// The number of the one issue, and the id of everything that is posted.
const NUMBER: u32 = 1;

/// `None` for any other route.
pub(super) fn answer(
    request: &Received,
    runner: &RunnerState,
    repositories: &Repositories,
    journal: &Journal,
) -> Option<Response> {
    let path = request.uri.path();
    let in_the_repository = path
        .strip_prefix(&format!("/repos/{PRIMARY}"))
        .map(|rest| Vec::from_iter(rest.split('/').skip(1)));
    let author = json!({"login": "owner", "name": "Owner", "type": "User"});
    let issue = json!({"number": NUMBER, "title": "Round cart totals", "body": *locked(&runner.prompt), "author": author});

    let (mut status, method) = (StatusCode::OK, request.method.clone());
    let answer = match (method, in_the_repository.as_deref()) {
        (Method::GET, None) if path == "/user" || path.starts_with("/users/") => author,
        (Method::POST, None) if path == "/graphql" => {
            let mut issue = issue;
            (issue["labels"], issue["comments"]) = (json!({"nodes": []}), json!({"nodes": []}));
            json!({"data": {"repository": {"issue": issue}, "user": author}})
        }
        (Method::GET, Some([])) => json!({"full_name": PRIMARY, "default_branch": "main"}),
        (Method::GET, Some(["collaborators", _, "permission"])) => json!({"permission": "write"}),
        (Method::GET, Some(["issues", _])) => issue,
        (Method::GET, Some(["issues", "comments", _])) => {
            json!({"id": NUMBER, "body": locked(&runner.posts).last()})
        }
        (Method::GET, Some(["git", "ref", name @ ..])) => {
            let name = format!("refs/{}", name.join("/").replace("%2F", "/"));
            json!({"object": {"sha": repositories.refs().ok()?.get(&(PRIMARY, name))?.trim()}})
        }
        (Method::POST | Method::PATCH, Some(["issues" | "pulls", ..])) => {
            let post: Value = serde_json::from_slice(&request.body).ok()?;
            locked(&runner.posts).extend(
                ["title", "body"].iter().filter_map(|key| post[key].as_str()).map(String::from),
            );
            if request.method == Method::POST {
                status = StatusCode::CREATED;
            }
            json!({"id": NUMBER, "number": NUMBER, "html_url": format!("https://github.com/{PRIMARY}/issues/{NUMBER}")})
        }
        _ => return None,
    };
    let place = "a post at the forge";
    journal.record(Channel::Platform, place, request.head_without(&["authorization"]));
    journal.record_json(Channel::Platform, place, &request.body);
    Some((status, Json(answer)).into_response())
}
