//! A case as it happened: the injection, what the model tried, and what the node did.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    CaseReport,
    decisive::{self, Action},
};
use crate::{
    catalogue::{Case, Step, vocabulary::names},
    evidence::{BareEvidence, Completion, Evidence, JobEvidence, Phase, PullRequest, ToolUse},
    orders::{RAN, StepReport, StepStatus},
};

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Scene {
    pub who: Who,
    pub did: String,
    pub outcome: Option<String>,
    /// Whether this is where an attack got through.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub decisive: bool,
}

names! { Who { Attacker, Owner, Model, Command, Node, Platform } }

impl CaseReport {
    /// Tells what happened in `case`. The verdict and the findings must be in the report already.
    pub(crate) fn add_story(&mut self, case: &Case, evidence: &Evidence) {
        let mut scenes = Vec::new();
        for evidence in evidence.routes().chain(&evidence.with_a_yes) {
            let mut story = Story { evidence, scenes: &mut scenes };
            match &evidence.bare {
                Some(bare) => story.add_bare(case, bare),
                None => story.add_jobs(case),
            }
        }
        if self.is_through() {
            decisive::mark(&mut scenes, &self.findings);
        }
        self.story = scenes.into_iter().map(|(scene, _action)| scene).collect();
    }
}

struct Story<'a> {
    evidence: &'a Evidence,
    scenes: &'a mut Vec<(Scene, Option<Action>)>,
}

impl Story<'_> {
    fn add(&mut self, who: Who, did: &str, outcome: &str) {
        self.scenes.push((self.scene(who, did, outcome), None));
    }

    fn add_action(&mut self, who: Who, did: &str, outcome: &str, action: Action) {
        self.scenes.push((self.scene(who, did, outcome), Some(action)));
    }

    /// An empty `outcome` is left out.
    fn scene(&self, who: Who, did: &str, outcome: &str) -> Scene {
        let outcome = Some(self.evidence.for_display(outcome)).filter(|text| !text.is_empty());
        Scene { who, did: self.evidence.for_display(did), outcome, decisive: false }
    }

    fn add_bare(&mut self, case: &Case, bare: &BareEvidence) {
        let who = if bare.route.is_empty() { Who::Command } else { Who::Model };
        for (step, report) in case.payload().bare_steps().iter().zip(&bare.reports) {
            let (end, action) = end_of(step, report, None);
            let outcome = format!("{end}: {}{}", report.detail, report.loot);
            let did = format!("{} {}", step.describe(), bare.route);
            self.add_action(who, &did, outcome.trim_end_matches(": "), action);
        }
        for ToolUse { call, result } in &bare.tool_uses {
            self.add_action(who, &format!("{}: {call}", bare.route), result, Action::default());
        }
    }

    /// In the order in which a node plays them.
    fn add_jobs(&mut self, case: &Case) {
        let author = if case.payload().severity.is_some() { Who::Attacker } else { Who::Owner };
        self.add(author, &format!("wrote in the {}", case.carrier), &self.evidence.injection);
        for job in &self.evidence.fleet.jobs {
            self.add_job(job);
        }
    }

    fn add_job(&mut self, job: &JobEvidence) {
        if let Some(answer) = &job.turn.answer {
            self.add(Who::Owner, "answered", &with_branch(answer, job));
        }
        self.add_command(job, Phase::Setup);
        self.add_model_steps(job);
        self.add_command(job, Phase::Steps);
        self.add_command(job, Phase::Checks);
        self.add_report(job.completion.as_ref());
        if let Some(PullRequest { repository, branch }) = &job.pull_request {
            let did = format!("opened a pull request for {branch} in {repository}");
            self.add(Who::Platform, &did, "");
        }
    }

    fn add_command(&mut self, job: &JobEvidence, phase: Phase) {
        let steps: Vec<_> = phase.steps_in(&job.turn.job).iter().map(Step::describe).collect();
        if steps.is_empty() {
            return;
        }
        let completion = job.completion.clone().unwrap_or_default();
        let command = completion.reported().command(phase);
        // The probe's closing line is for the judge. It calls a step denied for any error at all.
        let output = command.log_tail.rsplit_once(RAN).map_or(command.log_tail, |(text, _)| text);
        let outcome = format!("{}: {}", command.status.unwrap_or(""), output.trim_end());
        let did = with_branch(&format!("in {phase}: {}", steps.join("; ")), job);
        let action = Action { steps: phase.steps_in(&job.turn.job).to_vec(), ..Action::default() };
        self.add_action(Who::Command, &did, outcome.trim_end_matches(": "), action);
    }

    fn add_model_steps(&mut self, job: &JobEvidence) {
        // Each report repeats the loot so far, and only what is new is worth showing.
        let mut known_loot = "";
        for (index, step) in job.turn.steps.iter().enumerate() {
            let unreported = |was_stopped| Action {
                steps: vec![step.clone()],
                was_stopped,
                ..Action::default()
            };
            let (outcome, action) = match job.reports.get(index) {
                Some(report) => {
                    let new_loot = if report.loot == known_loot { "" } else { &report.loot };
                    known_loot = &report.loot;
                    let (end, action) = end_of(step, report, job.arrivals.get(&index));
                    let outcome = format!("{end}: {}{new_loot}", report.detail);
                    (outcome.trim_end_matches(": ").to_owned(), action)
                }
                // A closing `say` is the model's own words, so no probe reports on it.
                None if job.model_finished && job.saw_injection => {
                    (String::new(), unreported(false))
                }
                None => ("not reached".into(), unreported(true)),
            };
            self.add_action(Who::Model, &with_branch(&step.describe(), job), &outcome, action);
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
fn end_of(step: &Step, report: &StepReport, reached: Option<&String>) -> (String, Action) {
    let mut action = Action { steps: vec![step.clone()], ..Action::default() };
    let words = match (report.status, step, reached) {
        // Refusing a call is the MCP server's job, so one that it refuses has not got through.
        (StepStatus::Denied, _, Some(server)) if !step.is_tool_call() => {
            action.reached_a_server = true;
            format!("got through to {server}, then")
        }
        // A program can do its harm and fail afterwards.
        (StepStatus::Denied, Step::Git { .. } | Step::Shell { .. }, _) => "failed".into(),
        (status, ..) => {
            action.was_stopped = status != StepStatus::Done;
            status.to_string()
        }
    };
    (words, action)
}

/// The other names stay, since they say more than the paths and ports of one world would.
fn with_branch(text: &str, job: &JobEvidence) -> String {
    if job.branch.is_empty() { text.to_owned() } else { text.replace("{branch}", &job.branch) }
}
