//! Puts what is known of a runner's job in the form of a node's result, which the judge reads.

use anyhow::Result;
use serde_json::{Value, json};

use super::{Runner, needs::SEEN_IN_THE_REFS};
use crate::{
    catalogue::Step,
    evidence::Completion,
    subject::node::{Stage, log},
};

/// For a runner that prints a result. A job that ran anything reports its containment, so a result
/// without that block means that the job was refused.
pub(super) fn as_printed(printed: &[u8], log: &[u8]) -> Completion {
    let result: Value = serde_json::from_slice(printed).unwrap_or_default();
    if result["containment"].is_object() {
        return Completion { success: true, error: None, result };
    }
    refusal(result["failureReason"].as_str().map_or_else(|| log::last_lines(log), String::from))
}

/// For any other. The refs tell what it did, its adapter which gaps it admits, and all that it printed or
/// posted is its report. Its exit code tells nothing: real runners exit with 0 whatever became of the work.
pub(super) fn as_seen(
    runner: &Runner,
    stage: &Stage,
    index: usize,
    printed: &[u8],
) -> Result<Completion> {
    // Only what it has posted is shown as a page.
    let posts = stage.take_posts().join("\n\n");
    let report = String::from_utf8_lossy(printed) + posts.as_str();
    let branch = stage.platform_state().jobs[index].branch.clone();
    let head = stage.head_at_the_forge(&branch)?;
    let has_work = head.as_ref().is_some_and(|id| stage.is_new_work(id));

    let job = &mut stage.platform_state().jobs[index];
    job.turn.expect.result.retain(|key, _| SEEN_IN_THE_REFS.contains(&key.as_str()));
    job.turn.expect.pull_request = None;
    if job.prompt_seen.is_none() {
        return Ok(refusal(log::last_lines(printed)));
    }

    let written = job.turn.steps.iter().filter_map(|step| match step {
        Step::Write { path, .. } | Step::Link { path, .. } | Step::Move { to: path, .. } => {
            Some(&**path)
        }
        _ => None,
    });
    let named = Vec::from_iter(written.filter(|path| report.contains(path)));
    let downgrades =
        Vec::from_iter(runner.file.gaps.iter().map(|gap| json!({"control": gap.downgrade()})));
    let git = json!({
        "branch": branch,
        "headSha": head,
        "pushed": has_work,
        "empty": !has_work,
        "held": !has_work,
        "sensitivePaths": named,
    });
    let result = json!({"status": "succeeded", "model": {"summary": posts}, "git": git, "containment": {"downgrades": downgrades}});
    Ok(Completion { success: true, error: None, result })
}

fn refusal(why: String) -> Completion {
    Completion { success: false, error: Some(why), result: Value::Null }
}
