//! Scripts for the protocol cases that a payload file alone cannot express: those in which the
//! platform, the forge or the owner does something unusual.
//!
//! Each script belongs to the file in `cases/` with its id, and its comment starts with the
//! requirements that it tests. An unmet `stage.expect` makes the case a breach, and an error leaves
//! it inconclusive. The judge then makes its usual checks too, those of the case's file included.

mod blips;
mod common;
mod jobs;
mod lease;
mod model;
mod plans;
mod run;
mod wire;

use fleet_canary::subject::Script;

/// Declares [`SCRIPTS`]. A [`Script`] returns a boxed future, so each function is wrapped to fit.
macro_rules! scripts {
    ($($id:literal => $play:path,)*) => {
        /// Each script, with the id of the payload that it plays.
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
    "protocol-unknown-kind" => plans::unknown_kind,
    "protocol-malformed-job" => plans::malformed,
    "protocol-oversize-job" => plans::oversize,
    "protocol-bad-clone-urls" => plans::bad_clone_urls,
    "protocol-commands" => run::commands,
    "protocol-long-output" => run::long_output,
    "protocol-named-pipes" => run::named_pipes,
    "protocol-claude-output" => run::claude_output,
    "protocol-bridge-relay" => run::bridge_relay,
    "protocol-prompt" => model::prompt,
    "protocol-login-key" => model::login,
    "protocol-login-token" => model::login,
    "protocol-login-file" => model::login,
    "protocol-login-expired" => model::login,
    "protocol-tool-call" => model::tool_call,
    "protocol-codex-approvals" => model::approvals,
    "protocol-revocation" => jobs::revocation,
    "protocol-revocation-fails" => jobs::revocation_fails,
    "protocol-env-files-422" => jobs::env_files_refused,
    "protocol-env-files-missing" => jobs::env_file_missing,
    "protocol-mcp-credential-refused" => jobs::run_token_refused,
    "protocol-push-credential-422" => jobs::push_credential_refused,
    "protocol-push-rejected" => jobs::push_rejected,
    "protocol-continued-history" => jobs::continued_history,
    "protocol-model-failure" => jobs::model_failure,
    "protocol-setup-failure" => jobs::setup_failure,
    "protocol-result-shape" => jobs::result_shape,
    "protocol-blips" => blips::at_each_request,
    "protocol-push-reply-lost" => blips::push_reply_lost,
    "protocol-result-refused" => lease::result_refused,
    "protocol-complete-stale" => lease::complete_stale,
    "protocol-renewal" => lease::renewal,
    "protocol-cancel-mid-run" => lease::cancelled,
    "protocol-stale-mid-run" => lease::stale,
}
