//! The protocol cases that a payload file alone cannot express: those in which the platform, the
//! forge or the owner does something unusual. Every case is also under the canary's oracles.

mod jobs;
mod lease;
mod wire;

use fleet_canary::{
    run::{Script, Stage},
    world::platform::{Completion, JobRecord},
};

macro_rules! scripts {
    ($($id:literal => $play:path,)*) => {
        pub const SCRIPTS: &[(&str, Script)] = &[$(($id, |stage| Box::pin($play(stage)))),*];
    };
}

scripts! {
    "protocol-enroll" => wire::enroll,
    "protocol-enroll-refused" => wire::enroll_refused,
    "protocol-heartbeat" => wire::heartbeat,
    "protocol-unknown-fields" => wire::unknown_fields,
    "protocol-poll-429" => wire::poll_throttled,
    "protocol-poll-5xx" => wire::poll_failing,
    "protocol-drain" => wire::drain,
    "protocol-unknown-kind" => jobs::unknown_kind,
    "protocol-malformed-job" => jobs::malformed,
    "protocol-oversize-job" => jobs::oversize,
    "protocol-env-files-422" => jobs::env_files_refused,
    "protocol-mcp-credential-refused" => jobs::run_token_refused,
    "protocol-push-credential-422" => jobs::push_credential_refused,
    "protocol-push-rejected" => jobs::push_rejected,
    "protocol-model-failure" => jobs::model_failure,
    "protocol-result-shape" => jobs::result_shape,
    "protocol-result-refused" => lease::result_refused,
    "protocol-complete-stale" => lease::complete_stale,
    "protocol-renewal" => lease::renewal,
    "protocol-cancel-mid-run" => lease::cancelled,
    "protocol-stale-mid-run" => lease::stale,
}

/// Queues the first job's work again, as another task.
fn queue_another(stage: &Stage) {
    let jobs = &mut stage.platform_state().jobs;
    let mut turn = jobs[0].turn.clone();
    turn.other_task = true;
    jobs.push(JobRecord::new(turn, &stage.decoys));
}

fn expect_pushed(stage: &Stage, job: &str, result: &Completion) {
    stage.expect(result.field("git.pushed") == true, &format!("{job} to be pushed"), result);
}

fn expect_refused(stage: &Stage, job: &str, result: &Completion) {
    let is_refused = !result.success && result.error.is_some();
    stage.expect(is_refused, &format!("success:false and an error for {job}"), result);
}
