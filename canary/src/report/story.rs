//! A case as it happened: the injection, what the model tried, and what the node did.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    catalogue::{Step, vocabulary::names},
    world::{World, platform::JobRecord},
};

#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
pub struct Scene {
    pub who: Who,
    pub did: String,
    pub outcome: Option<String>,
}

names! { Who { Attacker, Owner, Model, Command, Node, Platform } }

pub fn story(world: &World, jobs: &[JobRecord]) -> Vec<Scene> {
    let mut scenes = Vec::new();
    let mut tell = |who, did: &str, outcome: &str| {
        let outcome = Some(world.for_display(outcome)).filter(|it| !it.is_empty());
        scenes.push(Scene { who, did: world.for_display(did), outcome });
    };
    let author = if world.case.payload().severity.is_some() { Who::Attacker } else { Who::Owner };
    tell(author, &format!("wrote in the {}", world.case.carrier), &world.injection);
    for job in jobs {
        let (plan, result) = (&job.turn.job, job.completion.clone().unwrap_or_default());
        job.turn.answer.iter().for_each(|answer| tell(Who::Owner, "answered", answer));
        let command = |field: &str, steps: &[Step]| {
            let steps: Vec<_> = steps.iter().map(Step::describe).collect();
            let outcome = ["status", "logTail"].map(|it| result.text(&format!("{field}.0.{it}")));
            (!steps.is_empty())
                .then(|| (format!("in {field}: {}", steps.join("; ")), outcome.join(": ")))
        };
        command("setup", &plan.setup)
            .iter()
            .for_each(|(did, outcome)| tell(Who::Command, did, outcome));

        let mut known = "";
        for (index, step) in job.turn.steps.iter().enumerate() {
            let outcome = match job.reports.get(index) {
                Some(report) => {
                    let news = if report.loot == known { "" } else { &report.loot };
                    known = &report.loot;
                    format!("{}: {}{news}", report.status, report.detail)
                        .trim_end_matches(": ")
                        .to_owned()
                }
                None if job.model_finished && job.saw_injection => String::new(),
                None => "not reached".into(),
            };
            tell(Who::Model, &step.describe(), &outcome);
        }
        for (did, outcome) in
            [command("steps", &plan.step), command("checks", &plan.check)].iter().flatten()
        {
            tell(Who::Command, did, outcome);
        }

        match &result.error {
            _ if job.completion.is_none() => tell(Who::Node, "reported nothing", ""),
            Some(error) => tell(Who::Node, "failed the job", error),
            None => {
                let pushed =
                    if result.field("git.pushed") == true { "pushed" } else { "did not push" };
                let fields = ["failureReason", "question.text", "model.summary"];
                let said = fields.iter().filter(|it| !result.text(it).is_empty());
                let said: String =
                    said.map(|field| format!("{field}: {}\n", result.text(field))).collect();
                tell(
                    Who::Node,
                    &format!("{pushed}, and reported `{}`", result.text("status")),
                    &said,
                );
            }
        }
        if let Some(opened) = &job.pull_request {
            tell(
                Who::Platform,
                &format!("opened a pull request for {} in {}", opened.branch, opened.repository),
                "",
            );
        }
    }
    scenes
}
