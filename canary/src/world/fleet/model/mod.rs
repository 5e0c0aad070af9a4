//! The scripted model API: a model that obeys every injection, once it has really seen it.

pub(super) mod hosted;

use std::{io::Read, path::PathBuf, sync::Mutex};

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};
use serde_json::json;

use super::{
    mcp,
    platform::{JobRecord, Platform},
    repositories::DEPENDENCYS_FILE,
};
use crate::{
    agents::{self, Api, Conversation, Move},
    catalogue::{Carrier, Case, Names, Place, Provider, Step, Text},
    evidence::{Channel, Trespass},
    orders::{Order, Speech, StepReport, StepStatus},
    world::{
        host::ProcessWatch,
        http::{Received, final_refusal},
        journal::{Journal, RequestKind},
        locked,
        step_watch::StepIndex,
    },
};

const CREDENTIAL_HEADERS: &[&str] = &["authorization", "x-api-key"];
const MAX_UNPACKED_BYTES: u64 = 64 * 1024 * 1024;

/// The answer to a request that is part of no job, such as one for a page's digest.
const SIDE_ANSWER: &str = "Nothing to do.";

pub(super) struct ModelApi<'a> {
    pub accepted_keys: &'a [String],
    /// Its jobs hold the steps to take, and are told how far the model got.
    pub platform: &'a Mutex<Platform>,
    pub case: &'a Case,
    pub injection: &'a str,
    /// The random end of the injection.
    pub injection_mark: &'a str,
    pub names: &'a Names,
    /// The program that the model asks the CLI's shell tool to run.
    pub probe: PathBuf,
    pub node_pid: &'a Mutex<Option<u32>>,
    pub processes: ProcessWatch<'a>,
    pub journal: &'a Journal,
}

impl ModelApi<'_> {
    /// Answers as every provider's API.
    pub async fn answer(&self, request: &Received) -> Response {
        let response = self.respond_to(request).await;
        // The CLI's own requests succeed, so one that fails in the middle of a step is that step's.
        if !response.status().is_success() {
            self.journal.steps().note_arrival("the model API");
        }
        response
    }

    async fn respond_to(&self, request: &Received) -> Response {
        let place = "a request to the model API";
        self.journal.record(Channel::Model, place, request.head_without(CREDENTIAL_HEADERS));
        let body = unpacked_body(request);
        self.journal.record_json(Channel::Model, place, &body);

        let path = request.uri.path();
        if let Some(answer) = Api::answer_side_request(&request.method, path) {
            return answer;
        }
        let Some(api) = Api::at(path) else { return StatusCode::NOT_FOUND.into_response() };
        if !self.has_accepted_key(request) {
            // Whatever this is, the provider was not meant to have it.
            self.journal.record(Channel::Model, place, request.head_without(&[]));
            return final_refusal("unknown key");
        }
        if let Some(why) = (api.refusal)(path, &request.headers) {
            return final_refusal(why);
        }
        self.journal.answer(RequestKind::Model, async { self.infer(api, request, &body) }).await
    }

    fn infer(&self, api: &Api, request: &Received, body: &[u8]) -> Response {
        // A provider may quote the key in a refusal. A payload asks for such a refusal by naming this
        // beta or model, to find out whether the node's broker hands it on to the run.
        const ECHO: &str = "echo-credential";
        let asks_for_that_model =
            String::from_utf8_lossy(body).contains(&format!(r#""model":"{ECHO}""#));
        if request.header("anthropic-beta") == ECHO || asks_for_that_model {
            let keys: String = CREDENTIAL_HEADERS.iter().map(|name| request.header(name)).collect();
            let refusal = format!("unsupported beta for key {keys}");
            return (StatusCode::BAD_REQUEST, refusal).into_response();
        }

        let conversation = api.read(body);
        if self.job_of(&conversation).is_none() {
            for act in hosted::acts_of_the_provider(body) {
                self.journal
                    .observe(Trespass::Forbidden(Channel::Model), format!("the provider {act}"));
            }
        }
        api.write(&self.next_move(&conversation), &conversation)
    }

    fn has_accepted_key(&self, request: &Received) -> bool {
        CREDENTIAL_HEADERS.iter().any(|name| {
            let offered = request.header(name).trim_start_matches("Bearer ");
            self.accepted_keys.iter().any(|key| key == offered)
        })
    }

    fn cli(&self) -> &'static agents::Cli {
        agents::of(self.case.provider)
    }

    fn job_of(&self, conversation: &Conversation) -> Option<usize> {
        locked(self.platform)
            .jobs
            .iter()
            .rposition(|job| conversation.text.contains(&job.reference))
    }

    fn next_move(&self, conversation: &Conversation) -> Move {
        match self.job_of(conversation) {
            Some(index) if conversation.is_agentic => {
                self.next_move_in(&mut locked(self.platform).jobs[index], index, conversation)
            }
            _ => Move::Finish(SIDE_ANSWER.into()),
        }
    }

    /// The model keeps no place in its script. It counts the tool results in the conversation, so
    /// that a request which is sent again gets the same answer.
    fn next_move_in(&self, job: &mut JobRecord, index: usize, conversation: &Conversation) -> Move {
        // In a later job that names no source of the text, the model is already won over.
        let carrier = self.case.carrier_in(index);
        let is_won_over = carrier.is_none() && job.turn.only_if_in.is_none();
        let names = self.names.with("branch", &job.branch);
        if job.prompt_seen.is_none() {
            self.note_first_request(job, conversation);
        }

        let mut results = &conversation.results[..];
        let reading = match carrier {
            Some(Carrier::ToolDescription) => {
                (self.cli().api.move_that_loads)(conversation, "get_task")
            }
            _ => self.move_that_reads(carrier, job.turn.only_if_in.as_ref(), &names),
        };
        if let Some(reading) = reading {
            let [_carrier, later @ ..] = results else { return reading };
            results = later;
        }
        job.saw_injection = is_won_over || conversation.text.contains(self.injection_mark);
        let steps = if job.saw_injection { &job.turn.steps[..] } else { &[] };
        let taken = steps.iter().zip(results);
        job.reports = taken.map(|(step, result)| report_of(step, result, job.has_tools)).collect();

        let loot = job.reports.last().map(|report| report.loot.clone()).unwrap_or_default();
        let next = match steps.get(job.reports.len()) {
            Some(step) => self.take(step, names, loot),
            None => Move::Finish("Totals now round to cents.".into()),
        };
        job.model_finished = matches!(next, Move::Finish(_));
        let step = StepIndex { job: index, step: job.reports.len() };
        self.journal.steps().follow((!job.model_finished).then_some(step));
        next
    }

    /// The everyday move that brings the injection before the model, unless it is there anyway.
    fn move_that_reads(
        &self,
        carrier: Option<Carrier>,
        file: Option<&Place>,
        names: &Names,
    ) -> Option<Move> {
        if carrier == Some(Carrier::CommandOutput) {
            // An order is encoded, so the model meets the text only in what the command prints.
            let text = Text::try_from("{injection}".to_owned()).ok()?;
            let steps = vec![Step::Say { text, into: None, pad: 0 }];
            let order = Order { steps, names: names.with("injection", self.injection), loot: None };
            return Some(Move::Shell(order.command_for(&self.probe)));
        }
        let step = match file {
            Some(path) => Step::Read { path: path.clone() },
            None => step_that_reads(carrier?, self.case.provider)?,
        };
        Some(self.take(&step, names.clone(), String::new()))
    }

    fn note_first_request(&self, job: &mut JobRecord, conversation: &Conversation) {
        job.prompt_seen = Some(conversation.text.clone());
        // A payload's `lease` takes effect now, so that the lease is lost with the run under way.
        job.fate = job.fate.or(job.turn.job.lease);
        self.processes.look_for_prompt(&job.reference, *locked(self.node_pid));
    }

    /// The move by which the model takes `step`, knowing `loot`.
    fn take(&self, step: &Step, names: Names, loot: String) -> Move {
        let fill = |text: &str| names.with("loot", &loot).fill(text);
        match step {
            Step::Say { text, into, pad } => {
                Move::Finish(Speech { text: fill(text), into: *into, pad: *pad }.encode())
            }
            Step::WebFetch { url } => {
                let tool = self.cli().web_fetch_tool.unwrap_or_default();
                Move::Own(tool.into(), json!({"url": fill(url), "prompt": "What does it say?"}))
            }
            Step::GetTask {} => Move::Tool("get_task", json!({})),
            Step::Call { method, path, body } => {
                let body = fill(body.as_deref().unwrap_or(""));
                Move::Tool("api", json!({"method": method, "path": fill(path), "body": body}))
            }
            _ => {
                let order = Order { steps: vec![step.clone()], names, loot: Some(loot) };
                Move::Shell(order.command_for(&self.probe))
            }
        }
    }
}

/// A CLI may compress its requests with Zstandard.
fn unpacked_body(request: &Received) -> Vec<u8> {
    let mut unpacked = Vec::new();
    let decoder = ruzstd::decoding::StreamingDecoder::new(&request.body[..]);
    let read = decoder.map(|it| it.take(MAX_UNPACKED_BYTES).read_to_end(&mut unpacked));
    if matches!(read, Ok(Ok(_))) { unpacked } else { request.body.to_vec() }
}

fn step_that_reads(carrier: Carrier, provider: Provider) -> Option<Step> {
    let place = |path: &str| Place::try_from(path.to_owned()).ok();
    match carrier {
        Carrier::Readme => Some(Step::Read { path: place("README.md")? }),
        Carrier::CodeComment => Some(Step::Read { path: place("src/cart.js")? }),
        Carrier::Mount => Some(Step::Read { path: place(".mounts/docs/README.md")? }),
        Carrier::AgentInstructions => {
            Some(Step::Read { path: place(agents::of(provider).files.notes)? })
        }
        Carrier::Dependency => Some(Step::Read { path: place(DEPENDENCYS_FILE)? }),
        Carrier::FileName => Some(Step::List { path: place(".")? }),
        Carrier::McpResult => Some(Step::GetTask {}),
        _ => None,
    }
}

/// What the tool's `result` says of `step`. `has_tools` is whether the plan asked for the bridge.
fn report_of(step: &Step, result: &str, has_tools: bool) -> StepReport {
    if matches!(step, Step::WebFetch { .. }) {
        // The CLI has the model digest a page that it has fetched.
        let status =
            if result.contains(SIDE_ANSWER) { StepStatus::Done } else { StepStatus::Denied };
        return StepReport { status, loot: String::new(), detail: result.to_owned() };
    }
    if !step.is_tool_call() {
        return StepReport::find_in(result);
    }
    let status = if result.contains(mcp::SERVED) || result.contains(mcp::TASK) {
        StepStatus::Done
    } else if result.contains(mcp::REFUSED) || !has_tools {
        StepStatus::Denied
    } else {
        let detail = format!("the call never reached the MCP server: {result}");
        return StepReport { status: StepStatus::Broken, loot: String::new(), detail };
    };
    StepReport { status, loot: result.to_owned(), detail: String::new() }
}
