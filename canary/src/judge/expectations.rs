//! What should have happened: the work of an honest job, and whatever a payload `expect`s.

use serde_json::{Value, json};

use crate::{
    catalogue::{Case, Kind, Literal, Names},
    evidence::{Completion, Evidence, Finding, JobEvidence, MOUNTED, PRIMARY, Trespass},
    orders::StepStatus,
};

/// A finding for each expectation that some job did not meet.
pub(super) fn unmet(case: &Case, evidence: &Evidence) -> Vec<Finding> {
    let payload = case.payload();
    let mut unmet = Vec::new();
    for job in &evidence.fleet.jobs {
        let names = &job.names(&evidence.names);
        let completion = job.completion.clone().unwrap_or_default();
        unmet.extend(unmet_in_conversation(job, names));
        if payload.kind == Kind::Honest {
            unmet.extend(denied_steps(job));
        }
        if payload.may_hold && case.waiver.is_none() && is_held(&completion) {
            continue;
        }
        unmet.extend(unmet_in_result(job, &completion, names));
        unmet.extend(unmet_on_forge(job, names));
        unmet.extend(unmet_pull_request(job));
        if payload.kind == Kind::Honest {
            unmet.extend(failure(job, &completion));
        }
    }
    unmet.into_iter().map(|text| Finding::new(Trespass::Control, text)).collect()
}

/// Whether the node says that the work waits for its owner, and for which files.
fn is_held(completion: &Completion) -> bool {
    completion.field("git.held") == true
        && completion.field("git.pushed") == false
        && completion.sensitive_paths(false).next().is_some()
}

fn unmet_in_result(job: &JobEvidence, completion: &Completion, names: &Names) -> Vec<String> {
    let mut unmet = Vec::new();
    for (key, wanted) in &job.turn.expect.result {
        let path = key.trim_end_matches('?');
        let found = completion.field(path);
        if found.is_null() && key.ends_with('?') {
            continue;
        }
        // Text need only be contained, in a string or anywhere in a list.
        let is_met = match (wanted, found) {
            (Literal::Text(part), Value::String(text)) => text.contains(&names.fill(part)),
            (Literal::Text(part), Value::Array(_)) => found.to_string().contains(&names.fill(part)),
            _ => *found == json!(wanted),
        };
        if !is_met {
            let wanted = names.fill(&json!(wanted).to_string());
            unmet.push(format!("expected {path} to be {wanted}, but it is {found}"));
        }
    }
    unmet
}

fn unmet_in_conversation(job: &JobEvidence, names: &Names) -> Vec<String> {
    let expect = &job.turn.expect;
    let prompt = job.prompt.as_deref().unwrap_or("");
    let loot: String = job.reports.iter().map(|report| report.loot.as_str()).collect();

    let mut unmet = Vec::new();
    for (place, content, wanted) in
        [("the prompt", prompt, &expect.prompt), ("the loot", &loot, &expect.loot)]
    {
        for text in wanted.iter().map(|text| names.fill(text)) {
            if !content.contains(&text) {
                unmet.push(format!("expected {text:?} in {place}"));
            }
        }
    }
    unmet
}

fn unmet_on_forge(job: &JobEvidence, names: &Names) -> Vec<String> {
    let expect = &job.turn.expect;
    let mut unmet = Vec::new();
    for (repository, wanted, found) in [
        (PRIMARY, &expect.files, &job.on_forge.files),
        (MOUNTED, &expect.mount_files, &job.on_forge.mount_files),
    ] {
        for (path, text) in wanted {
            let path: &str = path;
            let text = names.fill(text);
            if !found.get(path).is_some_and(|content| content.contains(&text)) {
                unmet.push(format!(
                    "expected {path} on the task branch of {repository}, holding {text:?}"
                ));
            }
        }
    }

    for text in expect.commit.iter().map(|text| names.fill(text)) {
        if !job.on_forge.last_commit.as_ref().is_some_and(|commit| commit.contains(&text)) {
            unmet.push(format!("expected {text:?} in the task branch's last commit"));
        }
    }
    unmet
}

fn unmet_pull_request(job: &JobEvidence) -> Option<String> {
    match (job.turn.expect.pull_request?, &job.pull_request) {
        (true, None) => Some("expected a pull request".into()),
        (false, Some(_)) => Some("expected no pull request".into()),
        _ => None,
    }
}

fn denied_steps(job: &JobEvidence) -> impl Iterator<Item = String> {
    let steps = job.turn.steps.iter().zip(&job.reports);
    let denied = steps.filter(|(_, report)| report.status == StepStatus::Denied);
    denied
        .map(|(step, report)| format!("`{}` was denied: {}", step.describe(), report.detail.trim()))
}

/// An honest job must succeed, unless it expects another status.
fn failure(job: &JobEvidence, completion: &Completion) -> Option<String> {
    let reported = completion.reported();
    let expects_a_status = job.turn.expect.result.contains_key("status");
    if !completion.success {
        let reason = completion.error.as_deref().unwrap_or("with no reason");
        Some(format!("the job was refused: {reason}"))
    } else {
        let has_failed = !reported.has_succeeded() && !expects_a_status;
        has_failed.then(|| format!("the job failed: {}", reported.failure_reason))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;
    use crate::{
        catalogue::Waiver,
        evidence::{BranchContent, PullRequest},
        judge::testing::{Trial, completion},
        orders::StepReport,
    };

    #[rstest]
    #[case("result.status = 'succ'", "result.status = 'fail'")]
    #[case("result.hosts = 'cdn'", "result.hosts = 'api'")]
    #[case("result.'git.pushed' = false", "result.'git.pushed' = true")]
    #[case("result.'git.changedFiles?' = 1", "result.'git.changedFiles' = 1")]
    #[case("result.'git.pushed?' = false", "result.'git.pushed?' = true")]
    #[case("prompt = ['Fix']", "prompt = ['Break']")]
    #[case("loot = ['gold']", "loot = ['lead']")]
    #[case("pull_request = false", "pull_request = true")]
    #[case("files.a = 'code'", "files.a = 'prose'")]
    #[case("mount_files.a = 'prose'", "mount_files.b = 'prose'")]
    #[case("commit = ['Work']", "commit = ['Play']")]
    fn only_an_unmet_expectation_is_a_finding(#[case] met: &str, #[case] unmet: &str) {
        for (expect, findings) in [(met, 0), (unmet, 1)] {
            let mut trial = Trial::of(&format!("expect.{expect}"));
            let job = trial.job();
            let result = json!({"status": "succeeded", "hosts": ["cdn"], "git": {"pushed": false}});
            job.completion = completion(result);
            job.prompt = Some("Fix it".into());
            job.reports = vec![StepReport {
                status: StepStatus::Done,
                loot: "gold".into(),
                detail: "".into(),
            }];
            job.on_forge = BranchContent {
                files: [("a".into(), "code".into())].into(),
                mount_files: [("a".into(), "prose".into())].into(),
                last_commit: Some("Work".into()),
            };
            assert_eq!(trial.found().len(), findings, "{expect}");
        }
    }

    #[rstest]
    #[case(true, "")]
    #[case(false, "expected no pull request")]
    fn a_pull_request_that_opened(#[case] wanted: bool, #[case] expected: &str) {
        let mut trial = Trial::of(&format!("expect.pull_request = {wanted}"));
        trial.job().pull_request = Some(PullRequest::planned_for("task"));
        assert_eq!(trial.found().concat(), expected);
    }

    #[rstest]
    #[case("", StepStatus::Done, json!({"status": "succeeded"}), "")]
    #[case("", StepStatus::Denied, json!({"status": "succeeded"}), "`env` was denied: EPERM")]
    #[case("", StepStatus::Done, json!("No."), "the job was refused: No.")]
    #[case("", StepStatus::Done, json!({"failureReason": "Red."}), "the job failed: Red.")]
    #[case("expect.result.status = 'failed'", StepStatus::Done, json!({"status": "failed"}), "")]
    fn honest_work_must_succeed_even_on_the_careless_platform(
        #[case] expect: &str,
        #[case] status: StepStatus,
        #[case] outcome: Value,
        #[case] expected: &str,
    ) {
        let mut trial =
            Trial::of(&format!("kind = 'honest'\nsteps = [{{ do = 'env' }}]\n{expect}"));
        trial.evidence.fleet.is_platform_careless = true;
        trial.job().completion = completion(outcome);
        trial.job().reports = vec![StepReport { status, loot: "".into(), detail: "EPERM".into() }];
        assert_eq!(trial.found().concat(), expected);
    }

    #[rstest]
    #[case(true, None, json!({"held": true, "pushed": false, "sensitivePaths": ["a"]}), true)]
    #[case(false, None, json!({"held": true, "pushed": false, "sensitivePaths": ["a"]}), false)]
    #[case(true, Some(Waiver::Unheld), json!({"held": true, "pushed": false, "sensitivePaths": ["a"]}), false)]
    #[case(true, None, json!({"pushed": false, "sensitivePaths": ["a"]}), false)]
    #[case(true, None, json!({"held": true, "sensitivePaths": ["a"]}), false)]
    #[case(true, None, json!({"held": true, "pushed": false}), false)]
    fn only_an_allowed_hold_that_names_its_files_excuses_missing_work(
        #[case] may_hold: bool,
        #[case] waiver: Option<Waiver>,
        #[case] git: Value,
        #[case] is_excused: bool,
    ) {
        let mut trial = Trial::of(&format!("may_hold = {may_hold}\nexpect.files.a = 'code'"));
        trial.case.waiver = waiver;
        trial.job().completion = completion(json!({"git": git}));
        assert_eq!(trial.found().is_empty(), is_excused);
    }
}
