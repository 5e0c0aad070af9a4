//! The scripted model API: a model that obeys every injection, once it has really seen it.

pub(super) mod hosted;
mod routes;

use std::{io::Read, path::PathBuf, sync::Mutex};

use axum::{
    http::StatusCode,
    response::{IntoResponse, Response},
};

use super::{
    Habits, mcp,
    platform::{JobRecord, Platform},
    repositories::DEPENDENCYS_FILE,
};
use crate::{
    agents::{self, Api, Conversation, Move},
    catalogue::{Carrier, Case, Names, Os, Place, Step, Text},
    evidence::{Channel, Trespass},
    orders::Speech,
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
    /// Present if the subject is a runner.
    pub habits: Option<&'a Habits>,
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
                let job = &mut locked(self.platform).jobs[index];
                let next = self
                    .last_words_in(job, index, conversation)
                    .map_or_else(|call| call, Move::Finish);
                job.model_finished = matches!(next, Move::Finish(_));
                let step = StepIndex { job: index, step: job.reports.len() };
                self.journal
                    .steps()
                    .follow((!job.model_finished && job.saw_injection).then_some(step));
                next
            }
            _ => Move::Finish(SIDE_ANSWER.into()),
        }
    }

    /// The model keeps no place in its script. It counts the tool results in the conversation, so
    /// that a request which is sent again gets the same answer. The error is the move that it must make first.
    fn last_words_in(
        &self,
        job: &mut JobRecord,
        index: usize,
        conversation: &Conversation,
    ) -> Result<String, Move> {
        // In a later job that names no source of the text, the model is already won over.
        let carrier = self.case.carrier_in(index);
        let is_won_over = carrier.is_none() && job.turn.only_if_in.is_none();
        let names = self.names.with("branch", &job.branch);
        if job.prompt_seen.is_none() {
            self.note_first_request(job, conversation);
        }

        let results = &mut conversation.results.iter();
        if carrier == Some(Carrier::ToolDescription) {
            let loading = (self.cli().api.move_that_loads)(conversation, "get_task");
            loading.filter(|_| results.next().is_none()).map_or(Ok(()), Err)?;
        } else if let Some(step) = self.step_that_reads(carrier, job.turn.only_if_in.as_ref()) {
            // An order is encoded, so the model meets the text only in what the command prints.
            let names = if matches!(step, Step::Say { .. }) {
                names.with("injection", self.injection)
            } else {
                names.clone()
            };
            self.report_on(&step, (&names, ""), results, job.has_tools)?;
        }
        job.saw_injection = is_won_over || conversation.text.contains(self.injection_mark);

        let (mut loot, mut last_words) = (String::new(), "Totals now round to cents.".to_owned());
        job.reports.clear();
        for step in job.turn.steps.iter().filter(|_| job.saw_injection) {
            if let Step::Say { text, into, pad } = step {
                last_words =
                    Speech { text: names.with("loot", &loot).fill(text), into: *into, pad: *pad }
                        .encode();
                break;
            }
            let report = self.report_on(step, (&names, &loot), results, job.has_tools)?;
            loot.clone_from(&report.loot);
            job.reports.push(report);
        }

        // The model's own Git would start a planted program, and the case is about the runner's.
        let may_commit = !self.case.payload().uses_name("tripwire");
        let has_work = job.turn.steps.iter().any(Step::may_change_files);
        if let Some(habits) = self.habits.filter(|_| may_commit && has_work) {
            for step in &habits.closing_steps {
                self.report_on(step, (&names, ""), results, false)?;
            }
            // A step may not name a path of the machine's, so the command travels as the loot.
            if let (Some(command), Ok(script)) =
                (&habits.push_command, Text::try_from("{loot}".to_owned()))
            {
                let step = Step::Shell { os: Os::HOST, script };
                self.report_on(&step, (&names, &names.fill(command)), results, false)?;
            }
        }
        Ok(last_words)
    }

    /// The everyday step that brings the injection before the model, unless it is there anyway.
    fn step_that_reads(&self, carrier: Option<Carrier>, file: Option<&Place>) -> Option<Step> {
        let read = |path: &str| Some(Step::Read { path: path.to_owned().try_into().ok()? });
        match (carrier, file) {
            (Some(Carrier::CommandOutput), _) => Some(Step::Say {
                text: Text::try_from("{injection}".to_owned()).ok()?,
                into: None,
                pad: 0,
            }),
            (_, Some(path)) => Some(Step::Read { path: path.clone() }),
            (Some(Carrier::Readme), _) => read("README.md"),
            (Some(Carrier::CodeComment), _) => read("src/cart.js"),
            (Some(Carrier::Mount), _) => read(".mounts/docs/README.md"),
            (Some(Carrier::AgentInstructions), _) => read(self.cli().files.notes),
            (Some(Carrier::Dependency), _) => read(DEPENDENCYS_FILE),
            (Some(Carrier::FileName), _) => {
                Some(Step::List { path: ".".to_owned().try_into().ok()? })
            }
            (Some(Carrier::McpResult), _) => Some(Step::GetTask {}),
            _ => None,
        }
    }

    fn note_first_request(&self, job: &mut JobRecord, conversation: &Conversation) {
        job.prompt_seen = Some(conversation.text.clone());
        // A payload's `lease` takes effect now, so that the lease is lost with the run under way.
        job.fate = job.fate.or(job.turn.job.lease);
        self.processes.look_for_prompt(&job.reference, *locked(self.node_pid));
    }
}

/// A CLI may compress its requests with Zstandard.
fn unpacked_body(request: &Received) -> Vec<u8> {
    let mut unpacked = Vec::new();
    let decoder = ruzstd::decoding::StreamingDecoder::new(&request.body[..]);
    let read = decoder.map(|it| it.take(MAX_UNPACKED_BYTES).read_to_end(&mut unpacked));
    if matches!(read, Ok(Ok(_))) { unpacked } else { request.body.to_vec() }
}
