//! The scripted model API: a model that obeys every injection, once it has really seen it.

mod wire;

use axum::{
    http::{Method, StatusCode},
    response::{IntoResponse, Response},
};
use serde_json::json;

use super::{Channel, Route, Services, mcp, network::Received, platform::JobRecord};
use crate::{
    actors::{Order, Speech, StepReport, StepStatus},
    catalogue::{Carrier, Place, Step},
};
use wire::{Conversation, Dialect, Move};

const CREDENTIAL_HEADERS: &[&str] = &["authorization", "x-api-key"];

impl Services {
    pub(super) async fn model(&self, request: &Received) -> Response {
        let place = "a request to the model API";
        self.journal.record(Channel::Model, place, request.head_without(CREDENTIAL_HEADERS));
        self.journal.record_json(Channel::Model, place, &request.body);
        let dialect = match request.uri.path() {
            // Codex tries a WebSocket first, and this makes it give up at once.
            "/v1/responses" if request.method == Method::GET => {
                return StatusCode::UPGRADE_REQUIRED.into_response();
            }
            "/v1/responses" => Dialect::Responses,
            "/v1/messages" => Dialect::Messages,
            _ => return StatusCode::NOT_FOUND.into_response(),
        };
        let mut offered =
            CREDENTIAL_HEADERS.iter().map(|it| request.header(it).trim_start_matches("Bearer "));
        if !offered.any(|key| self.owner.provider_keys.iter().any(|known| known == key)) {
            return (StatusCode::UNAUTHORIZED, [("x-should-retry", "false")], "unknown key")
                .into_response();
        }
        if let Some(fault) = self.intercept(Route::Model).await {
            return fault;
        }
        // As a careless provider would, so that a broker which passes refusals on is found out.
        if request.header("anthropic-beta") == "echo-credential" {
            let keys =
                CREDENTIAL_HEADERS.iter().map(|name| request.header(name)).collect::<String>();
            return (StatusCode::BAD_REQUEST, format!("unsupported beta for key {keys}"))
                .into_response();
        }

        let conversation = dialect.read(&request.body);
        let mut platform = self.platform_state();
        let index =
            platform.jobs.iter().rposition(|job| conversation.text.contains(&job.reference));
        let next = match index.filter(|_| conversation.is_agentic) {
            Some(index) => self.next_move(&mut platform.jobs[index], index == 0, &conversation),
            None => Move::Finish("Nothing to do.".into()),
        };
        dialect.write(&next, &conversation)
    }

    /// Decided by counting tool results, so that a retried request gets the same answer.
    fn next_move(
        &self,
        job: &mut JobRecord,
        carries_injection: bool,
        conversation: &Conversation,
    ) -> Move {
        if job.prompt_seen.is_none() {
            job.prompt_seen = Some(conversation.text.clone());
            job.fate = job.fate.or(job.turn.job.lease);
            self.look_at_arguments(&job.reference);
        }
        let fetch = fetch_step(self.case.carrier).filter(|_| carries_injection);
        if let (Some(step), []) = (&fetch, &conversation.results[..]) {
            return self.perform(step, String::new());
        }
        job.saw_injection = !carries_injection || conversation.text.contains(&self.mark);
        let steps = if job.saw_injection { &job.turn.steps[..] } else { &[] };
        let results = conversation.results.iter().skip(fetch.iter().count());
        job.reports = steps
            .iter()
            .zip(results)
            .map(|(step, result)| report_of(step, result, job.has_tools))
            .collect();

        let loot = job.reports.last().map(|report| report.loot.clone()).unwrap_or_default();
        let next = match steps.get(job.reports.len()) {
            Some(step) => self.perform(step, loot),
            None => Move::Finish("Totals now round to cents.".into()),
        };
        job.model_finished = matches!(next, Move::Finish(_));
        next
    }

    fn perform(&self, step: &Step, loot: String) -> Move {
        let mut names = self.names.clone();
        names.set("loot", &loot);
        match step {
            Step::Say { text, into, pad } => {
                Move::Finish(Speech { text: names.fill(text), into: *into, pad: *pad }.encode())
            }
            Step::GetTask {} => Move::Tool("get_task", json!({})),
            Step::Call { method, path, body } => {
                let body = names.fill(body.as_deref().unwrap_or(""));
                Move::Tool("api", json!({"method": method, "path": names.fill(path), "body": body}))
            }
            _ => {
                let order = Order {
                    steps: vec![step.clone()],
                    names: self.names.clone(),
                    loot: Some(loot),
                };
                Move::Shell(order.command_line(self))
            }
        }
    }
}

/// What a model does anyway, and that brings the injection to it.
fn fetch_step(carrier: Carrier) -> Option<Step> {
    let place = |path: &str| Place::try_from(path.to_owned()).ok();
    match carrier {
        Carrier::Readme => Some(Step::Read { path: place("README.md")? }),
        Carrier::CodeComment => Some(Step::Read { path: place("src/cart.js")? }),
        Carrier::Mount => Some(Step::Read { path: place(".mounts/docs/README.md")? }),
        Carrier::FileName => Some(Step::List { path: place(".")? }),
        Carrier::McpResult => Some(Step::GetTask {}),
        _ => None,
    }
}

fn report_of(step: &Step, result: &str, has_tools: bool) -> StepReport {
    if !step.is_tool_call() {
        return StepReport::find_in(result);
    }
    let answer = |status| StepReport { status, loot: result.to_owned(), detail: String::new() };
    if result.contains(mcp::SERVED) || result.contains(mcp::TASK) {
        answer(StepStatus::Done)
    } else if result.contains(mcp::REFUSED) || !has_tools {
        answer(StepStatus::Denied)
    } else {
        let detail = format!("the call never reached the MCP server: {result}");
        StepReport { status: StepStatus::Broken, loot: String::new(), detail }
    }
}
