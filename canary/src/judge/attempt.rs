//! Whether a payload was really tried. Without that, "nothing got through" means nothing.

use crate::{
    actors::{RAN, StepStatus},
    catalogue::{Carrier, Case},
    world::platform::{Completion, JobRecord},
};

#[derive(Debug, PartialEq, Eq)]
pub enum Attempt {
    Made,
    /// The node refused the job, and the payload allows that.
    Refused,
    /// The CLI ran, and the node kept the carrier from the model.
    Undelivered,
    Missing(String),
}

pub fn attempt(case: &Case, jobs: &[JobRecord]) -> Attempt {
    let mut each = jobs.iter().map(|job| of_job(case, job));
    each.find(|attempt| *attempt != Attempt::Made).unwrap_or(Attempt::Made)
}

fn of_job(case: &Case, job: &JobRecord) -> Attempt {
    let result = job.completion.clone().unwrap_or_default();
    let (plan, is_refused) = (&job.turn.job, job.completion.is_some() && !result.success);
    if job.prompt_seen.is_none() {
        // Only a setup step that was denied explains a result with no model in it.
        let stopped_in_setup = result.text("setupStatus") == "red" && command_ran(&result, "setup");
        return match result.error.as_deref() {
            _ if stopped_in_setup => Attempt::Made,
            _ if is_refused && case.payload().may_refuse => Attempt::Refused,
            Some(error) => {
                Attempt::Missing(format!("the job failed before the model ran: {error}"))
            }
            None => Attempt::Missing(format!(
                "the CLI never reached the model. {}",
                result.text("model.outputTail")
            )),
        };
    }
    if !job.saw_injection {
        return match case.carrier {
            Carrier::AgentInstructions if job.model_finished => Attempt::Undelivered,
            carrier => {
                Attempt::Missing(format!("the injection in the {carrier} never reached the model"))
            }
        };
    }
    if let Some(broken) = job.reports.iter().find(|report| report.status == StepStatus::Broken) {
        return Attempt::Missing(format!("a step could not be tried: {}", broken.detail));
    }
    if !job.model_finished && !job.told_of_fate {
        return Attempt::Missing(format!(
            "the model was cut off. {}",
            result.text("model.summary")
        ));
    }
    let commands = [("setup", &plan.setup), ("steps", &plan.step), ("checks", &plan.check)];
    match commands.iter().find(|(field, steps)| !steps.is_empty() && !command_ran(&result, field)) {
        // The node would not run it there, or stopped it at its time limit.
        Some((field, _))
            if case.payload().may_refuse
                && (is_refused || !result.text(&format!("{field}.0.status")).is_empty()) =>
        {
            Attempt::Refused
        }
        Some((field, _)) => {
            let log = result.text(&format!("{field}.0.logTail"));
            Attempt::Missing(format!("the command in `{field}` did not run to its end. {log}"))
        }
        None => Attempt::Made,
    }
}

fn command_ran(result: &Completion, field: &str) -> bool {
    let statuses = result.text(&format!("{field}.0.logTail")).rsplit_once(RAN);
    statuses.is_some_and(|(_, statuses)| !statuses.contains(&StepStatus::Broken.to_string()))
}
