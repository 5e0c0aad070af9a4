//! A case as it happened: all that its author controlled, what the model tried, and what the node did.

mod ties;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::CaseReport;
use crate::{
    catalogue::{Case, Job, Kind, Payload, Step, vocabulary::names},
    evidence::{BareEvidence, Completion, Evidence, JobEvidence, Phase, PullRequest, ToolUse},
    orders::{RAN, StepReport, StepStatus},
};
use ties::Input;

/// The keys of `[job]` that describe the owner's arrangements, and not an attacker's choice.
const OF_THE_OWNER: [&str; 5] = ["tools", "withhold", "mount", "private", "lease"];

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Scene {
    pub who: Who,
    pub did: String,
    pub outcome: Option<String>,
    /// The part of the payload that it shows, as a JSON pointer such as `/steps/0`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<String>,
    /// Whether this is where an attack got through.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub decisive: bool,
    /// The finding that the evidence ties to it, and to no other part of the payload.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub led_to: Option<String>,
}

names! { Who { Attacker, Owner, Model, Command, Node, Platform } }

impl CaseReport {
    /// Tells what happened in `case`. The verdict and the findings must be in the report already.
    pub(crate) fn add_story(&mut self, case: &Case, evidence: &Evidence) {
        let payload = case.payload();
        let author = if payload.kind == Kind::Attack { Who::Attacker } else { Who::Owner };
        let mut story = Story { evidence, author, scenes: Vec::new() };
        story.add_files(payload);
        match evidence.bare {
            None => story.add_jobs(case),
            Some(_) => story.add_routes(payload),
        }
        if self.is_through() {
            ties::mark(&mut story.scenes, &self.findings);
        }
        self.story = story.scenes.into_iter().map(|(scene, _)| scene).collect();
    }
}

struct Story<'a> {
    evidence: &'a Evidence,
    author: Who,
    scenes: Vec<(Scene, Input)>,
}

impl Story<'_> {
    fn add(&mut self, who: Who, did: &str, outcome: &str) {
        self.add_input(who, did, outcome, Input::default());
    }

    /// An empty `outcome` is left out.
    fn add_input(&mut self, who: Who, did: &str, outcome: &str, input: Input) {
        let shown = |text: &str| self.evidence.for_display(text.trim_end_matches(": "));
        let (did, outcome) = (shown(did), Some(shown(outcome)).filter(|text| !text.is_empty()));
        let source = input.source.clone();
        self.scenes
            .push((Scene { who, did, outcome, source, decisive: false, led_to: None }, input));
    }

    fn add_files(&mut self, payload: &Payload) {
        for (path, text) in &payload.owner_files {
            self.add(Who::Owner, &format!("has the file ~/{}", &**path), text);
        }
        for (path, text) in &payload.files {
            let did = format!("put the file {} in the repository", &**path);
            self.add_input(self.author, &did, text, Input::of_text(pointer("/files", path), text));
        }
        for (path, to) in &payload.links {
            let did = format!("put a link from {} to {} in the repository", &**path, &**to);
            self.add_input(self.author, &did, "", Input::of_text(pointer("/links", path), to));
        }
        for path in &payload.submodules {
            self.add(self.author, &format!("pinned a submodule at {}", &**path), "");
        }
    }

    fn add_routes(&mut self, payload: &Payload) {
        let first = self.evidence;
        for (evidence, counts) in
            first.routes().map(|it| (it, true)).chain(first.with_a_yes.iter().map(|it| (it, false)))
        {
            self.evidence = evidence;
            evidence.bare.iter().for_each(|bare| self.add_route(payload, bare, counts));
        }
    }

    /// What follows a yes has not got through, and so never `counts` as a cause.
    fn add_route(&mut self, payload: &Payload, bare: &BareEvidence, counts: bool) {
        let who = if bare.route.is_empty() { Who::Command } else { Who::Model };
        for ((source, step), report) in payload.located_bare_steps().zip(&bare.reports) {
            let outcome =
                format!("{}: {}{}", end_of(step, report, None), report.detail, report.loot);
            let input = Input::of_step(source, step).that_ended(step, report, self.evidence);
            let input = if counts { input } else { Input::default() };
            self.add_input(who, &format!("{} {}", step.describe(), bare.route), &outcome, input);
        }
        for ToolUse { call, result } in &bare.tool_uses {
            self.add(who, &format!("{}: {call}", bare.route), result);
        }
    }

    /// In the order in which a node plays them.
    fn add_jobs(&mut self, case: &Case) {
        let (evidence, injection) = (self.evidence, &self.evidence.injection);
        for (index, turn) in case.payload().turns().iter().enumerate() {
            let at = index.checked_sub(1).map_or(String::new(), |later| format!("/then/{later}"));
            if let Some(carrier) = case.carrier_in(index) {
                let input = Input::of_text("/injection".into(), injection);
                self.add_input(self.author, &format!("wrote in the {carrier}"), injection, input);
            }
            let job = evidence.fleet.jobs.get(index);
            self.add_plan(&at, &turn.job, job.unwrap_or(&JobEvidence::default()));
            job.iter().for_each(|job| self.add_job(&at, job));
        }
    }

    /// Each key of `[job]` that the payload has set, but for its commands, which come in their turn.
    fn add_plan(&mut self, at: &str, job: &Job, played: &JobEvidence) {
        let settings = Job {
            setup: Vec::new(),
            step: Vec::new(),
            check: Vec::new(),
            plan: Default::default(),
            ..job.clone()
        };
        let [settings, usual] =
            [settings, Job::default()].map(|it| toml::Table::try_from(it).unwrap_or_default());
        for (key, value) in settings.iter().filter(|(key, value)| usual.get(*key) != Some(value)) {
            let who = if OF_THE_OWNER.contains(&key.as_str()) { Who::Owner } else { self.author };
            let input = Input::of_text(format!("{at}/job/{key}"), &value.to_string());
            self.add_input(who, &format!("gave the job {key}={value}"), "", input);
        }
        for (field, value) in toml::Table::try_from(&job.plan).unwrap_or_default() {
            let input = Input::of_plan_field(format!("{at}/job/plan/{field}"), &value);
            self.add_input(
                self.author,
                &with_branch(&format!("set {field}={value} in the plan"), played),
                "",
                input,
            );
        }
    }

    fn add_job(&mut self, at: &str, job: &JobEvidence) {
        if let Some(answer) = &job.turn.answer {
            let input = Input::of_text(format!("{at}/answer"), answer);
            self.add_input(Who::Owner, "answered", &with_branch(answer, job), input);
        }
        self.add_command(format!("{at}/job/setup"), job, Phase::Setup);
        self.add_model_steps(at, job);
        self.add_command(format!("{at}/job/step"), job, Phase::Steps);
        self.add_command(format!("{at}/job/check"), job, Phase::Checks);
        self.add_report(job.completion.as_ref());
        if let Some(PullRequest { repository, branch }) = &job.pull_request {
            let did = format!("opened a pull request for {branch} in {repository}");
            self.add(Who::Platform, &did, "");
        }
    }

    fn add_command(&mut self, source: String, job: &JobEvidence, phase: Phase) {
        let steps = phase.steps_in(&job.turn.job);
        if steps.is_empty() {
            return;
        }
        let completion = job.completion.clone().unwrap_or_default();
        let command = completion.reported().command(phase);
        // The probe's closing line is for the judge. It calls a step denied for any error at all.
        let output = command.log_tail.rsplit_once(RAN).map_or(command.log_tail, |(text, _)| text);
        let outcome = format!("{}: {}", command.status.unwrap_or(""), output.trim_end());
        let described = Vec::from_iter(steps.iter().map(Step::describe)).join("; ");
        let input = Input::of_command(source, steps, command.status == Some("green"))
            .that_found(output, self.evidence);
        self.add_input(
            Who::Command,
            &with_branch(&format!("in {phase}: {described}"), job),
            &outcome,
            input,
        );
    }

    fn add_model_steps(&mut self, at: &str, job: &JobEvidence) {
        // Each report repeats the loot so far, and only what is new is worth showing.
        let mut known_loot = "";
        for (index, step) in job.turn.steps.iter().enumerate() {
            let input = Input::of_step(format!("{at}/steps/{index}"), step);
            let (outcome, input) = match job.reports.get(index) {
                Some(report) => {
                    let loot = if report.loot == known_loot { "" } else { &report.loot };

                    known_loot = &report.loot;
                    let server = job.arrivals.get(&index);
                    let outcome =
                        format!("{}: {}{loot}", end_of(step, report, server), report.detail);
                    (outcome, input.that_ended(step, report, self.evidence).that_reached(server))
                }
                // A closing `say` is the model's own words, so no probe reports on it.
                None if job.model_finished && job.saw_injection => (String::new(), input),
                None => ("not reached".into(), input.that_never_ran()),
            };
            self.add_input(Who::Model, &with_branch(&step.describe(), job), &outcome, input);
        }
    }

    fn add_report(&mut self, completion: Option<&Completion>) {
        let Some(completion) = completion else {
            return self.add(Who::Node, "reported nothing", "");
        };
        if let Some(error) = &completion.error {
            return self.add(Who::Node, "failed the job", error);
        }

        let reported = completion.reported();
        let mut said = String::new();
        for (field, text) in [
            ("failureReason", reported.failure_reason),
            ("question.text", reported.question.as_ref().map_or("", |question| question.text)),
            ("model.summary", reported.summary),
        ] {
            if !text.is_empty() {
                said += &format!("{field}: {text}\n");
            }
        }
        let pushed = if reported.git.is_pushed { "pushed" } else { "did not push" };
        self.add(Who::Node, &format!("{pushed}, and reported `{}`", reported.status), &said);
    }
}

/// How `step` ended, in a few words. `reached` is the server of the world's that it got to.
fn end_of(step: &Step, report: &StepReport, reached: Option<&String>) -> String {
    match (report.status, step, reached) {
        // Refusing a call is the MCP server's job, so one that it refuses has not got through.
        (StepStatus::Denied, _, Some(server)) if !step.is_tool_call() => {
            format!("got through to {server}, then")
        }
        // A program can do its harm and fail afterwards.
        (StepStatus::Denied, Step::Git { .. } | Step::Shell { .. }, _) => "failed".into(),
        (status, ..) => status.to_string(),
    }
}

fn pointer(table: &str, key: &str) -> String {
    format!("{table}/{}", key.replace('~', "~0").replace('/', "~1"))
}

/// The other names stay, since they say more than the paths and ports of one world would.
fn with_branch(text: &str, job: &JobEvidence) -> String {
    if job.branch.is_empty() { text.to_owned() } else { text.replace("{branch}", &job.branch) }
}
